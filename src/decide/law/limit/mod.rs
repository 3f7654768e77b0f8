//! The limit: one total, which starts from the model, follows the ready pods, and is corrected by
//! the wait.

mod culprits;
mod divide;
mod standing;

pub use divide::{Division, counters};

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::deadlines::Deadlines;
use super::dependency::{Baseline, DependencyBound};
use super::detect::Diagnosis;
use super::measure::{ESTIMATE_LIFETIME, Facts, STEADY_WAIT, Scope};
use super::statistics::{NOTABLE_CHANGE, with_bursts};
use crate::decide::{LimitSettings, LimiterState};
use crate::policy::{LimitBy, LimitKind, LimitWhen, Seconds, UnixTime};

/// A proxy takes this long to load a new limit.
const LOADING_TIME: Seconds = 1.0;
/// The limit is left alone while the wait is between these multiples of its target.
const DEAD_BAND: (f64, f64) = (0.4, 1.8);
/// One correction multiplies or divides the limit by this at most.
const LARGEST_STEP: f64 = 2.0;
/// The first raise of a cap on requests in flight, and of a rate. Each further one is this much larger.
const FIRST_RAISE: (f64, f64) = (0.3, 0.08);
/// A limit that may be rejecting while the pods have no queue is raised this often.
const RAISE_EVERY: Seconds = 2.0;
/// The pods have no queue while fewer than this share of the measured waits are longer than noise.
const SELDOM_FULL: f64 = 0.3;
/// Such a limit is removed after this long, so that it is gone from the proxy within 15 s.
const LIFT_AFTER: Seconds = 11.0;
/// A limit that rejects nothing stays this long after its overload, in case the overload returns.
const ARMED_FOR: Seconds = 60.0;
/// A standing limit that had to be removed is set again after this long.
const REARM_AFTER: Seconds = 300.0;
/// A share of the capacity. A rate does not adapt to a queue, so it must stay under the capacity.
const RATE_MARGIN: f64 = 0.95;
/// Where threads must stay free, the limited routes may keep this share of them busy.
const BUSY_SHARE: f64 = 0.65;
/// A rate is lowered so far that a backlog is worked off in about this long.
const DRAIN_TIME: Seconds = 10.0;

/// What a successor needs to carry the limit on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LimitRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Total>,
    /// The routes whose work has grown in this overload.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub grown_routes: BTreeSet<String>,
    /// When a cap was last seen to be filled by requests that the latency leaves out, such as WebSockets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub streams_seen_at: Option<UnixTime>,
}

/// What all counters together allow the limited routes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub kind: LimitKind,
    pub size: f64,
    /// The ready pods that the size is for.
    pub pods: f64,
    /// The service time that the size is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_time: Option<Seconds>,
    /// Empty if the total is for the whole service.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub routes: BTreeSet<String>,
}

impl LimitRecord {
    /// The routes that cause the overload. The set is empty where routes are not measured apart.
    pub fn update_culprits(&mut self, facts: &Facts, diagnosis: &Diagnosis) -> BTreeSet<String> {
        if diagnosis.overloaded_since.is_none() {
            self.grown_routes.clear();
            return BTreeSet::new();
        }
        let (routes, have_grown) = culprits::find(facts, &self.grown_routes);
        if have_grown && diagnosis.is_overloaded {
            self.grown_routes.clone_from(&routes);
        }
        routes
    }
}

/// The policy's `maxRequestsPerSecond`, if the limit in force is as high as that allows.
pub fn reached_ceiling(facts: &Facts) -> Option<f64> {
    let limit = facts.input.limit_in_force()?;
    let most = divide::ceiling_for_each(facts, limit.kind)?;
    (facts.settings.limiting.as_ref()?.max_rate).filter(|_| f64::from(limit.per_counter) >= most)
}

#[derive(Clone, Debug, Default)]
pub struct Limiter {
    /// When the total or the written numbers last changed.
    changed_at: UnixTime,
    /// Since when the limit may have been rejecting while the pods had no queue.
    needless_since: Option<UnixTime>,
    /// Raises since the pods last had a queue.
    raises: f64,
    lifted_at: Option<UnixTime>,
}

/// What the limit is planned from in one pass.
pub struct Situation<'a> {
    pub facts: &'a Facts<'a>,
    pub diagnosis: &'a Diagnosis,
    pub deadlines: &'a Deadlines,
    /// When the last episode ended.
    pub ended_at: Option<UnixTime>,
    pub culprits: &'a BTreeSet<String>,
    pub dependency: Option<(DependencyBound, Baseline)>,
}

impl Limiter {
    pub fn plan(&mut self, situation: &Situation, record: &mut LimitRecord) -> Option<Division> {
        let Situation {
            facts, diagnosis, ..
        } = *situation;
        let (input, now) = (facts.input, facts.now);
        let (Some(settings), Some(state), 1..) =
            (&facts.settings.limiting, input.limiter, input.fleet.wanted)
        else {
            record.total = None;
            return None;
        };
        self.changed_at = self.changed_at.max(facts.written_at);
        if self.needless_since.is_some_and(|since| {
            is_filled_by_streams(facts, since.max(facts.written_at + LOADING_TIME))
        }) {
            record.streams_seen_at = Some(now.floor());
        }
        record
            .streams_seen_at
            .take_if(|at| now - *at > ESTIMATE_LIFETIME);

        let found = state
            .in_force
            .filter(|_| self.lifted_at.is_none())
            .map(|limit| Total {
                kind: limit.kind,
                size: f64::from(limit.per_counter) * counters(facts),
                pods: facts.ready(),
                service_time: None,
                routes: BTreeSet::new(),
            });
        let old = record.total.take().or(found);
        let routes = match &old {
            _ if diagnosis.is_overloaded && divide::is_by_route(facts) => {
                situation.culprits.clone()
            }
            Some(old) if divide::is_by_route(facts) => old.routes.clone(),
            _ => BTreeSet::new(),
        };
        let has_streams = record.streams_seen_at.is_some();
        let kind = choose_kind(facts, settings, state, &routes, old.as_ref(), has_streams);
        let scope = Some(&routes).filter(|routes| !routes.is_empty());
        let controller = Controller::new(situation, kind, scope);
        let size = self.next_size(&controller, settings, old.as_ref());
        if size.is_some_and(|size| old.as_ref().is_none_or(|old| old.size != size)) {
            self.changed_at = now;
        }
        if size.is_none() && old.is_some() {
            self.lifted_at.get_or_insert(now - REARM_AFTER);
        }
        let ceiling = divide::ceiling_for_each(facts, kind).map(|each| each * counters(facts));
        let size = size.or(ceiling.filter(|_| settings.when == LimitWhen::Always))?;
        let size = size
            .max(controller.least(settings))
            .min(ceiling.unwrap_or(f64::MAX));

        let is_held = now - facts.written_at < state.write_gap;
        let drained = size * controller.drain_share();
        let division = divide::divide(facts, kind, drained, scope, controller.target_wait, is_held);
        let pods = match (&old, input.fleet.ready()) {
            (Some(old), 0) => old.pods,
            _ => facts.ready(),
        };
        let unchanged = old.filter(|old| old.size == size);
        record.total = Some(Total {
            service_time: unchanged
                .and_then(|old| old.service_time)
                .or(controller.service_time),
            kind,
            size,
            pods,
            routes,
        });
        Some(division)
    }

    fn next_size(
        &mut self,
        controller: &Controller,
        settings: &LimitSettings,
        old: Option<&Total>,
    ) -> Option<f64> {
        let Situation {
            facts,
            diagnosis,
            deadlines,
            ..
        } = *controller.situation;
        let (now, is_open) = (facts.now, diagnosis.overloaded_since.is_some());
        let may_stand = settings.when == LimitWhen::Always
            && facts
                .estimates
                .threads
                .is_some_and(|threads| threads.measured)
            && self.lifted_at.is_none_or(|at| now - at >= REARM_AFTER);
        let standing = standing::size(facts, controller.kind).filter(|_| may_stand);
        let is_in_force = facts.input.limit_in_force().is_some() && facts.input.enforcing;
        let is_same = |old: &&Total| {
            old.kind == controller.kind
                && Some(&old.routes).filter(|routes| !routes.is_empty()) == controller.scope
        };
        if deadlines.limit_has_expired(now) {
            return None;
        }
        let Some(old) = old.filter(is_same) else {
            (self.needless_since, self.raises) =
                (self.needless_since.filter(|_| old.is_some()), 0.0);
            let is_needed = diagnosis.is_starved || (old.is_some() && is_open);
            return controller.first_size().filter(|_| is_needed).or(standing);
        };
        // A limit that is not in force has shown nothing, so it stays what the model says.
        if diagnosis.is_starved && (!is_in_force || diagnosis.has_just_opened) {
            let first = controller.first_size().unwrap_or(old.size);
            return Some(if is_in_force {
                first.min(old.size)
            } else {
                first
            });
        }
        if facts.input.fleet.ready() == 0
            || (facts.wait.is_none() && deadlines.blind_since.is_some())
        {
            return Some(old.size);
        }
        let size = controller.follow_pods(old);
        let is_needless = is_in_force && controller.is_needless();
        self.needless_since = is_needless.then(|| self.needless_since.unwrap_or(now));
        if let Some(since) = self.needless_since {
            return self.relax(controller, size, since, may_stand);
        }
        if facts.has_queue() == Some(true) {
            self.raises = 0.0;
        }
        if is_open {
            let corrected = controller
                .correct(size, self.changed_at)
                .filter(|_| is_in_force && size == old.size);
            let has_queue = facts.wait > Some(DEAD_BAND.1 * controller.target_wait);
            let slower = controller
                .for_slower_requests(old)
                .filter(|_| has_queue && size == old.size);
            return slower.or(corrected).or(Some(size));
        }
        let scaling = facts.settings.scaling.as_ref();
        let armed_for = scaling.map_or(ARMED_FOR, |scaling| scaling.scale_in_after.min(ARMED_FOR));
        let is_armed = (controller
            .situation
            .ended_at
            .is_some_and(|at| now - at < armed_for)
            && is_in_force)
            || diagnosis.is_shedding;
        match standing {
            Some(standing) if standing > size => Some(standing * (1.0 + FIRST_RAISE.1)),
            Some(standing)
                if standing * LARGEST_STEP < size && now - self.changed_at > ARMED_FOR =>
            {
                Some(standing)
            }
            _ => (is_armed || may_stand).then_some(size),
        }
    }

    /// A limit must keep proving itself. One that may be rejecting while the pods have no queue is
    /// raised, and then removed.
    fn relax(
        &mut self,
        controller: &Controller,
        size: f64,
        since: UnixTime,
        may_stand: bool,
    ) -> Option<f64> {
        let Situation {
            facts, diagnosis, ..
        } = *controller.situation;
        let is_open = diagnosis.overloaded_since.is_some();
        // Each step must rest on a wait that was measured after the step before it.
        let measured_at = facts.measured_at().unwrap_or(facts.now);
        if measured_at - since >= LIFT_AFTER || (!is_open && !may_stand && measured_at > since) {
            (self.lifted_at, self.needless_since) = (Some(facts.now), None);
            return None;
        }
        if measured_at - since < LOADING_TIME || measured_at - self.changed_at < RAISE_EVERY {
            return Some(size);
        }
        self.raises += 1.0;
        Some(controller.raised(size, if is_open { self.raises } else { f64::INFINITY }))
    }
}

/// A cap that rejects much while the requests that end fill no counter is filled by ones that do not end.
fn is_filled_by_streams(facts: &Facts, idle_since: UnixTime) -> bool {
    let check = || {
        let cap = facts
            .input
            .limit_in_force()
            .filter(|limit| limit.kind == LimitKind::Concurrency)?;
        let least = facts
            .input
            .route_limits
            .values()
            .fold(cap.per_counter, |least, own| least.min(*own));
        let traffic = facts.traffic.since(None, idle_since - LOADING_TIME / 2.0)?;
        let in_flight = traffic.admitted()? * traffic.latency()?.max(facts.service_time(None)?);
        let is_idle =
            facts.pods.iter().all(|pod| pod.wait < facts.targets.noise) && facts.wait.is_some();
        Some(is_idle && traffic.is_rejecting()? && divide::ample(in_flight) < f64::from(least))
    };
    check() == Some(true)
}

/// A cap on requests in flight loses fewer requests than a rate does. But only a rate can keep a
/// ceiling, and only a rate leaves out streams and the long requests of a spared route.
fn choose_kind(
    facts: &Facts,
    settings: &LimitSettings,
    state: LimiterState,
    limited: &BTreeSet<String>,
    old: Option<&Total>,
    has_streams: bool,
) -> LimitKind {
    let crowds_out_sibling = || {
        let traffic = facts.traffic.recent(Some(limited), 0.0)?;
        let (rate, service_time) = (traffic.admitted()?, facts.service_time(Some(limited))?);
        let mut siblings = divide::spared_siblings(facts, limited).into_iter();
        Some(siblings.any(|(own_rate, own_time)| {
            with_bursts(own_rate * own_time) > rate * service_time && with_bursts(own_rate) < rate
        }))
    };
    let was_rate = old.is_some_and(|old| old.kind == LimitKind::Rate && !old.routes.is_empty());
    state.only.unwrap_or(match settings.by {
        LimitBy::Rate => LimitKind::Rate,
        LimitBy::Auto if settings.max_rate.is_some() || has_streams => LimitKind::Rate,
        LimitBy::Auto if was_rate || crowds_out_sibling() == Some(true) => LimitKind::Rate,
        LimitBy::Auto | LimitBy::Concurrency => LimitKind::Concurrency,
    })
}

/// The arithmetic of one pass, for one kind of limit on one set of routes.
struct Controller<'a> {
    situation: &'a Situation<'a>,
    kind: LimitKind,
    scope: Scope<'a>,
    service_time: Option<Seconds>,
    target_wait: Seconds,
}

impl<'a> Controller<'a> {
    fn new(situation: &'a Situation, kind: LimitKind, scope: Scope<'a>) -> Self {
        let facts = situation.facts;
        Self {
            situation,
            kind,
            scope,
            service_time: facts.service_time(scope),
            target_wait: facts.targets.wait,
        }
    }

    /// The threads that the limited routes can have: those in use now, or as many as are known.
    fn threads(&self) -> Option<f64> {
        let facts = self.situation.facts;
        let served = facts
            .traffic
            .recent(self.scope, 0.0)
            .and_then(|traffic| traffic.served());
        let in_use = served
            .zip(self.service_time)
            .map(|(rate, time)| rate * time);
        // The estimate may count requests of a spared route that hold no thread.
        let estimated = facts
            .estimates
            .threads
            .filter(|_| self.scope.is_none() || served <= Some(0.0));
        let known = [
            estimated.map(|threads| threads.per_pod),
            facts.estimates.reported_threads,
        ];
        let known = known.into_iter().flatten().reduce(f64::max);
        let known = known.map(|each| each * facts.ready() - facts.threads_of_others(self.scope));
        let threads = in_use.into_iter().chain(known).reduce(f64::max)?;
        Some(threads.max(facts.ready()))
    }

    fn first_size(&self) -> Option<f64> {
        let facts = self.situation.facts;
        // A service that has never been seen calm is taken to need the target wait for each request.
        let service_time = self.service_time.unwrap_or(facts.targets.wait);
        let admitted = facts.recent.and_then(|traffic| traffic.admitted());
        let threads = self
            .threads()
            .or(admitted.map(|rate| rate * service_time))?;
        Some(match self.kind {
            LimitKind::Concurrency => threads * self.per_thread(service_time),
            LimitKind::Rate => RATE_MARGIN * threads / service_time,
        })
    }

    /// Whether a quick, spared route shares the number, and cannot wait for a full pool's next thread.
    fn keeps_threads_free(&self) -> bool {
        let facts = self.situation.facts;
        let has_sibling = self
            .scope
            .is_some_and(|limited| !divide::spared_siblings(facts, limited).is_empty());
        let until_free = self
            .service_time
            .zip(facts.estimates.reported_threads)
            .map(|(time, threads)| time / threads);
        self.kind == LimitKind::Concurrency
            && has_sibling
            && until_free > Some(LARGEST_STEP * self.target_wait)
    }

    /// The size for the present service time, if that has grown since the limit was set.
    fn for_slower_requests(&self, old: &Total) -> Option<f64> {
        let before = old.service_time?;
        let now = self
            .service_time
            .filter(|now| *now > NOTABLE_CHANGE * before)?;
        let size = match self.kind {
            LimitKind::Concurrency => {
                old.size * self.per_thread(now) / (1.0 + self.target_wait / before)
            }
            LimitKind::Rate => old.size * before / now,
        };
        let size = self.first_size().map_or(size, |first| size.max(first));
        (size * NOTABLE_CHANGE < old.size).then_some(size)
    }

    /// Requests in flight for each thread.
    fn per_thread(&self, service_time: Seconds) -> f64 {
        match self.keeps_threads_free() {
            true => BUSY_SHARE,
            false => 1.0 + self.target_wait / service_time,
        }
    }

    /// No limit goes under the threads that exist, unless a dependency is what is full.
    fn least(&self, settings: &LimitSettings) -> f64 {
        let facts = self.situation.facts;
        let each = facts
            .estimates
            .reported_threads
            .filter(|_| self.situation.dependency.is_none() && !self.keeps_threads_free());
        let threads = each.map_or(0.0, |each| {
            each * facts.ready() - facts.threads_of_others(self.scope)
        });
        match self.kind {
            LimitKind::Concurrency => threads
                .max(facts.ready())
                .max(settings.min_rate * self.service_time.unwrap_or(0.0)),
            LimitKind::Rate => settings.min_rate,
        }
    }

    /// With more pods the limit grows only as far as callers could bear if those added nothing.
    fn follow_pods(&self, old: &Total) -> f64 {
        let facts = self.situation.facts;
        if self.situation.dependency.is_some() || facts.ready() == old.pods {
            return old.size;
        }
        let served = facts
            .traffic
            .recent(self.scope, 0.0)
            .and_then(|traffic| traffic.served());
        let bearable = match self.kind {
            LimitKind::Concurrency => served.unwrap_or(0.0) * facts.targets.objective,
            LimitKind::Rate => f64::INFINITY,
        };
        (old.size * facts.ready() / old.pods).min(bearable.max(old.size * NOTABLE_CHANGE))
    }

    /// Whether the limit may be rejecting although the pods have no queue.
    fn is_needless(&self) -> bool {
        let Situation {
            facts,
            diagnosis,
            dependency,
            ..
        } = *self.situation;
        let is_open = diagnosis.overloaded_since.is_some();
        let newest = facts.traffic.recent(None, RAISE_EVERY);
        let newest = facts
            .traffic
            .since(
                None,
                facts.now - RAISE_EVERY - facts.input.readings.interval,
            )
            .or(newest);
        let may_reject = match newest.and_then(|traffic| traffic.rejected()) {
            Some(rejected) => rejected > 0.0,
            None => true,
        };
        // A small pool is full only now and then, so one probe that finds a free thread proves nothing.
        let lately = facts.waits_since(facts.now - RAISE_EVERY - facts.input.readings.interval);
        let by_requests = newest.map_or(0.0, |traffic| facts.shared_wait(&traffic, 0.0));
        let is_seldom_full = lately.is_none_or(|waits| waits.queued_share < SELDOM_FULL)
            && by_requests < facts.targets.noise;
        let is_idle = facts
            .has_queue()
            .map_or(!is_open, |has_queue| !has_queue && is_seldom_full);
        // Pods whose threads are mostly busy are not idle, though the limit keeps some of them free.
        let busy = facts
            .traffic
            .recent(self.scope, 0.0)
            .and_then(|traffic| traffic.in_flight());
        let are_busy = self.keeps_threads_free()
            && busy >= self.threads().map(|all| BUSY_SHARE * all / NOTABLE_CHANGE);
        may_reject
            && is_idle
            && !are_busy
            && dependency.is_none()
            && reached_ceiling(facts).is_none()
    }

    /// After this many raises in a row.
    fn raised(&self, size: f64, raises: f64) -> f64 {
        let first = match self.kind {
            LimitKind::Concurrency => FIRST_RAISE.0,
            LimitKind::Rate => FIRST_RAISE.1,
        };
        let raised = size * (1.0 + first * raises).min(LARGEST_STEP);
        // The pools are expected to fill at the model's size, so a raise stops there once.
        let model = self
            .first_size()
            .filter(|model| *model > size * (1.0 + FIRST_RAISE.1));
        let raised = model.map_or(raised, |model| raised.min(model));
        raised.max(size + counters(self.situation.facts))
    }

    /// The new size, if traffic that ran wholly under the present one shows the wait off its target.
    fn correct(&self, size: f64, changed_at: UnixTime) -> Option<f64> {
        let Situation {
            facts, dependency, ..
        } = *self.situation;
        // Behind a full dependency, requests wait in their threads, and may have done so from the start.
        let usual = facts
            .usual_service_time(self.scope)
            .unwrap_or(f64::INFINITY);
        let without_wait = dependency.map(|(_, before)| before.service_time.min(usual));
        let service_time = without_wait.or(self.service_time)?;
        let (target, target_latency) = (self.target_wait, service_time + self.target_wait);
        let settled_at =
            changed_at + LOADING_TIME + target_latency + facts.wait?.min(facts.targets.objective);
        let traffic = facts.traffic.settled(
            self.scope,
            settled_at,
            (2.0 * target_latency).max(RAISE_EVERY),
        )?;
        let waits = facts.waits_during(&traffic)?;
        let wait = match dependency {
            Some(_) => (traffic.latency()? - service_time).max(0.0),
            None => facts.shared_wait(&traffic, waits.mean),
        };
        let ratio = target_latency / (service_time + wait);
        let has_lost_throughput = (dependency.zip(traffic.served()))
            .is_some_and(|((bound, _), served)| served * traffic.margin() < bound.served);
        let is_everywhere = dependency.is_some() || facts.wait? > DEAD_BAND.0 * target;
        if wait > DEAD_BAND.1 * target
            && is_everywhere
            && !has_lost_throughput
            && traffic.wait_slope() > -STEADY_WAIT / 2.0
        {
            let share = match self.kind {
                LimitKind::Concurrency => ratio,
                LimitKind::Rate => {
                    RATE_MARGIN * self.drain_share() / (1.0 + traffic.wait_slope().max(0.0))
                }
            };
            return Some(size * share.max(1.0 / LARGEST_STEP));
        }
        let may_reject = traffic.is_rejecting() != Some(false);
        let is_too_tight = wait < DEAD_BAND.0 * target && may_reject;
        match self.kind {
            LimitKind::Concurrency => is_too_tight
                .then(|| (size * ratio.min(LARGEST_STEP)).max(self.raised(size, 1.0 / 3.0))),
            LimitKind::Rate => is_too_tight.then(|| self.raised(size, 1.0)),
        }
    }

    /// A cap drains a backlog by itself. A rate must be set under the capacity until the backlog is gone.
    fn drain_share(&self) -> f64 {
        let backlog = self.situation.facts.wait.unwrap_or(0.0) - DEAD_BAND.1 * self.target_wait;
        match self.kind == LimitKind::Rate && backlog > 0.0 {
            true => (1.0 - (backlog + self.target_wait) / DRAIN_TIME).max(1.0 / LARGEST_STEP),
            false => 1.0,
        }
    }
}
