//! The arithmetic of one pass, for one kind of limit on one set of routes.

use std::collections::BTreeSet;

use super::divide::{self, counters, reached_max_rate};
use super::record::Total;
use crate::decide::law::deadlines::Deadlines;
use crate::decide::law::dependency::FullDependency;
use crate::decide::law::detect::Diagnosis;
use crate::decide::law::measure::{Facts, LIGHT_SHARE, SHORTEST_WINDOW, STEADY_WAIT, Scope};
use crate::decide::law::statistics::{NOTABLE_CHANGE, with_bursts};
use crate::decide::{LimitSettings, Pod};
use crate::policy::{LimitKind, PodState, Seconds, UnixTime};

/// A proxy takes this long to load a new limit.
pub const LOADING_TIME: Seconds = 1.0;
/// The limit is left alone while the wait is between these multiples of its target.
pub const DEAD_BAND: (f64, f64) = (0.4, 1.8);
/// One correction multiplies or divides the limit by this at most.
pub const LARGEST_STEP: f64 = 2.0;
/// The first raise of a cap on requests in flight, and of a rate. Each further one is this much larger.
pub const FIRST_RAISE: (f64, f64) = (0.3, 0.08);
/// A limit that may be rejecting while the pods have no queue is raised this often.
pub const RAISE_EVERY: Seconds = 2.0;
/// The pods have no queue while fewer than this share of the measured waits are longer than noise.
const SELDOM_FULL: f64 = 0.3;
/// A rate limit is this share of the capacity. A rate does not adapt to a queue, so it must stay
/// under the capacity.
const RATE_MARGIN: f64 = 0.95;
/// Where threads must stay free, the limited routes may keep this share of them busy.
const BUSY_SHARE: f64 = 0.65;
/// Whether the demand could fill a pool is judged over this long.
const DEADLOCK_DEMAND_SPAN: Seconds = 10.0;
/// A rate is lowered so far that a backlog is worked off in about this long.
const DRAIN_TIME: Seconds = 10.0;

/// What the limit is planned from in one pass.
pub struct Situation<'a> {
    pub facts: &'a Facts<'a>,
    pub diagnosis: &'a Diagnosis,
    pub deadlines: &'a Deadlines,
    /// When the last episode ended.
    pub ended_at: Option<UnixTime>,
    /// Several pods have hung in the open overload, so a pool that fills is taken to deadlock.
    pub full_pools_hang: bool,
    pub culprits: &'a BTreeSet<String>,
    pub dependency: Option<FullDependency>,
}

pub struct Controller<'a> {
    pub situation: &'a Situation<'a>,
    pub kind: LimitKind,
    pub scope: Scope<'a>,
    pub service_time: Option<Seconds>,
    pub target_wait: Seconds,
    /// The ready pods that are not stuck. Never 0.
    pub pods: f64,
}

impl<'a> Controller<'a> {
    pub fn new(situation: &'a Situation, kind: LimitKind, scope: Scope<'a>) -> Self {
        let facts = situation.facts;
        let is_working = |pod: &&Pod| {
            pod.state == PodState::Ready && !situation.diagnosis.stuck_pods.contains(&pod.name)
        };
        Self {
            situation,
            kind,
            scope,
            service_time: facts.service_time(scope),
            target_wait: facts.targets.wait,
            pods: facts
                .input
                .fleet
                .running()
                .filter(is_working)
                .count()
                .max(1) as f64,
        }
    }

    /// The threads that the limited routes can have: those in use now, or as many as are known.
    fn threads(&self) -> Option<f64> {
        let facts = self.situation.facts;
        // A starving pool may answer in bursts, so one reading can show several times its throughput.
        let served = facts
            .traffic
            .recent(self.scope, SHORTEST_WINDOW)
            .and_then(|traffic| traffic.served());
        let in_use = served
            .zip(self.service_time)
            .map(|(rate, time)| rate * time);
        // The estimate may count requests of a spared route that hold no thread, so it is used only
        // where the spared routes explain little of it.
        let others = facts.threads_of_others(self.scope);
        let estimated = (facts.estimates.threads).filter(|threads| {
            others < LIGHT_SHARE * threads.per_pod * self.pods || served <= Some(0.0)
        });
        let known = [
            estimated.map(|threads| threads.per_pod),
            facts.estimates.reported_threads,
        ];
        let known = known.into_iter().flatten().reduce(f64::max);
        let known = known.map(|each| each * self.pods - others);
        let threads = in_use.into_iter().chain(known).reduce(f64::max)?;
        Some(threads.max(self.pods))
    }

    /// The size with which requests wait for the target wait in a dependency that has a policy.
    pub fn size_for_dependency(&self) -> Option<f64> {
        let full = self
            .situation
            .dependency
            .filter(|full| full.has_policy && !self.has_drained(*full))?;
        Some(match self.kind {
            LimitKind::Concurrency => full.served * (full.service_time + self.target_wait),
            LimitKind::Rate => RATE_MARGIN * full.served,
        })
    }

    /// The size that the threads, the service time and the target wait call for.
    pub fn first_size(&self) -> Option<f64> {
        if let Some(size) = self.size_for_dependency() {
            return Some(size);
        }
        let facts = self.situation.facts;
        // A service that has never been seen calm is taken to need the target wait for each request.
        let service_time = self.service_time.unwrap_or(facts.targets.wait);
        let admitted = facts.recent.and_then(|traffic| traffic.admitted());
        let threads = self
            .threads()
            .or(admitted.map(|rate| rate * service_time))?;
        Some(match self.kind {
            LimitKind::Concurrency => threads * (1.0 + self.target_wait / service_time),
            LimitKind::Rate => RATE_MARGIN * threads / service_time,
        })
    }

    /// The highest cap, if some threads must stay free.
    pub fn most_for_free_threads(&self) -> Option<f64> {
        (self.most_against_deadlock()).or_else(|| self.most_for_quick_route())
    }

    /// The highest cap with which no pool can fill, for as long as the demand could fill one.
    /// A proxy forgets the requests in
    /// flight whenever it reloads, so each pod must have room for its share twice.
    fn most_against_deadlock(&self) -> Option<f64> {
        let facts = self.situation.facts;
        let measured = facts.estimates.threads.filter(|threads| threads.measured);
        let threads =
            (facts.estimates.reported_threads).or(measured.map(|threads| threads.per_pod))?;
        let traffic = facts.traffic.recent(self.scope, DEADLOCK_DEMAND_SPAN);
        let wanted = traffic.and_then(|traffic| Some(traffic.least_demand()? * traffic.latency()?));
        let could_fill = wanted.is_none_or(|wanted| with_bursts(wanted) >= threads * self.pods);
        let is_needed =
            self.situation.full_pools_hang && self.kind == LimitKind::Concurrency && could_fill;
        is_needed.then(|| ((threads - 1.0) / 2.0).floor().max(1.0) * self.pods)
    }

    /// The highest cap that keeps threads free for a quick route which shares the limit with a slow one.
    /// It applies where a full pool would free a thread too seldom for the quick route.
    fn most_for_quick_route(&self) -> Option<f64> {
        let facts = self.situation.facts;
        let (threads, limited) = facts.estimates.reported_threads.zip(self.scope)?;
        let is_needed = self.kind == LimitKind::Concurrency
            && self.service_time? / threads > LARGEST_STEP * self.target_wait
            && !divide::spared_siblings(facts, limited).is_empty();
        is_needed.then_some(BUSY_SHARE * threads * self.pods)
    }

    /// Whether the limit is meant to keep threads free, so that the lack of a queue is no reason to
    /// remove it.
    pub fn keeps_threads_free(&self) -> bool {
        let traffic = self.situation.facts.traffic.recent(self.scope, 0.0);
        let busy = traffic.and_then(|traffic| traffic.in_flight());
        self.most_against_deadlock().is_some()
            || (self.most_for_quick_route())
                .is_some_and(|most| busy >= Some(most / LARGEST_STEP / NOTABLE_CHANGE))
    }

    /// The newly calculated size, if requests have become notably slower since the limit was set.
    pub fn for_slower_requests(&self, old: &Total) -> Option<f64> {
        let is_slower = self.service_time? > NOTABLE_CHANGE * old.service_time?;
        (self.first_size()).filter(|size| is_slower && size * NOTABLE_CHANGE < old.size)
    }

    /// The smallest size. No limit goes under the threads that exist, unless a dependency is full.
    pub fn least(&self, settings: &LimitSettings) -> f64 {
        let facts = self.situation.facts;
        let existing = facts.existing_threads(self.pods).filter(|_| {
            self.situation.dependency.is_none() && self.most_for_free_threads().is_none()
        });
        let threads = existing.map_or(0.0, |existing| {
            existing - facts.threads_of_others(self.scope)
        });
        match self.kind {
            LimitKind::Concurrency => threads
                .max(self.pods)
                .max(self.room_for_siblings())
                .max(settings.min_rate * self.service_time.unwrap_or(0.0)),
            LimitKind::Rate => settings.min_rate,
        }
    }

    /// A cap that is sized for a dependency may be far under the threads. A spared route that has to
    /// take the same number must still fit under it.
    fn room_for_siblings(&self) -> f64 {
        let facts = self.situation.facts;
        let limited = self.size_for_dependency().and(self.scope);
        let siblings = limited.map(|limited| divide::spared_siblings(facts, limited));
        let needs = (siblings.into_iter().flatten())
            .map(|(rate, service_time)| with_bursts(with_bursts(rate * service_time)));
        needs.fold(0.0, f64::max)
    }

    /// Scales the size with the ready pods. A cap grows only so far that the latency objective would
    /// still be met if the new pods added no throughput.
    pub fn follow_pods(&self, old: &Total) -> f64 {
        let facts = self.situation.facts;
        if self.situation.dependency.is_some() || self.pods == old.pods {
            return old.size;
        }
        let in_time = facts.traffic.recent(self.scope, 0.0).and_then(|traffic| {
            Some(traffic.served()? * (facts.targets.objective - traffic.sidecar_wait()))
        });
        let bearable = match self.kind {
            LimitKind::Concurrency => self.most_for_free_threads().or(in_time).unwrap_or(0.0),
            LimitKind::Rate => f64::INFINITY,
        };
        (old.size * self.pods / old.pods).min(bearable.max(old.size * NOTABLE_CHANGE))
    }

    /// Whether requests no longer wait in a dependency that has a policy. Its status says so only later.
    fn has_drained(&self, full: FullDependency) -> bool {
        let facts = self.situation.facts;
        let since = facts.now - RAISE_EVERY - facts.input.readings.interval;
        let traffic = facts.traffic.since(self.scope, since);
        let latency = traffic.and_then(|traffic| traffic.latency());
        let most = full.service_time + DEAD_BAND.0 * self.target_wait;
        full.has_policy && latency.is_some_and(|latency| latency < most)
    }

    /// Whether the limit may be rejecting although the pods have no queue.
    pub fn is_needless(&self) -> bool {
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
        may_reject
            && is_idle
            && !self.keeps_threads_free()
            && dependency.is_none_or(|full| self.has_drained(full))
            && reached_max_rate(facts).is_none()
    }

    /// The size after one more raise. A raise is larger the more `raises` there have been in a row.
    pub fn raised(&self, size: f64, raises: f64) -> f64 {
        let first = match self.kind {
            LimitKind::Concurrency => FIRST_RAISE.0,
            LimitKind::Rate => FIRST_RAISE.1,
        };
        let raised = size * (1.0 + first * raises).min(LARGEST_STEP);
        // The pools are expected to fill at the calculated size, so a raise stops there once. Unless
        // their size is known, that figure only follows the limit, and would stop every raise.
        let estimates = &self.situation.facts.estimates;
        let is_known = estimates.reported_threads.is_some()
            || estimates.threads.is_some_and(|threads| threads.measured)
            || self.situation.dependency.is_some();
        let model = self
            .first_size()
            .filter(|model| is_known && *model > size * (1.0 + FIRST_RAISE.1));
        let raised = model.map_or(raised, |model| raised.min(model));
        raised.max(size + counters(self.situation.facts))
    }

    /// The new size, if traffic that ran wholly under the present one shows the wait off its target.
    pub fn correct(&self, size: f64, changed_at: UnixTime) -> Option<f64> {
        let Situation {
            facts, dependency, ..
        } = *self.situation;
        // Behind a full dependency, requests wait in their threads, and may have done so from the start.
        let usual = facts
            .usual_service_time(self.scope)
            .unwrap_or(f64::INFINITY);
        let without_wait = dependency.map(|full| full.service_time.min(usual));
        let service_time = without_wait.or(self.service_time)?;
        let (target, target_latency) = (self.target_wait, service_time + self.target_wait);
        let settled_at =
            changed_at + LOADING_TIME + target_latency + facts.wait?.min(facts.targets.objective);
        let traffic = facts.traffic.settled(
            self.scope,
            settled_at,
            (2.0 * target_latency).max(RAISE_EVERY),
        )?;
        // A sidecar admits nothing until the backlog from before its cap is gone. A lower cap would not
        // shorten that backlog, and would leave threads idle after it.
        if facts.input.has_sidecar_queue() && traffic.in_flight()? > LARGEST_STEP * size {
            return None;
        }
        let waits = facts.waits_during(&traffic)?;
        let wait = match dependency {
            Some(_) => (traffic.latency()? - service_time).max(0.0),
            None => facts.shared_wait(&traffic, waits.mean),
        };
        let ratio = target_latency / (service_time + wait);
        let has_lost_throughput = (dependency.zip(traffic.served()))
            .is_some_and(|(full, served)| served * traffic.margin() < full.served);
        let is_everywhere = dependency.is_some()
            || self.most_for_free_threads().is_some()
            || facts.wait? > DEAD_BAND.0 * target;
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
            // Each pod has its own cap, so the threads that are busy under that cap exist. The cap stays above them.
            let busy = (traffic.served().map(|served| served * service_time))
                .filter(|_| facts.input.has_sidecar_queue() && dependency.is_none());
            return Some((size * share.max(1.0 / LARGEST_STEP)).max(busy.unwrap_or(0.0).min(size)));
        }
        let may_reject = traffic.is_rejecting() != Some(false);
        let is_too_tight = wait < DEAD_BAND.0 * target && may_reject;
        match self.kind {
            LimitKind::Concurrency => is_too_tight
                .then(|| (size * ratio.min(LARGEST_STEP)).max(self.raised(size, 1.0 / 3.0))),
            LimitKind::Rate => is_too_tight.then(|| self.raised(size, 1.0)),
        }
    }

    /// The share of its size to which a limit is lowered while there is a backlog.
    /// A cap drains a backlog by itself. A rate must be set under the capacity until the backlog is gone.
    pub fn drain_share(&self) -> f64 {
        let backlog = self.situation.facts.wait.unwrap_or(0.0) - DEAD_BAND.1 * self.target_wait;
        match self.kind == LimitKind::Rate && backlog > 0.0 {
            true => (1.0 - (backlog + self.target_wait) / DRAIN_TIME).max(1.0 / LARGEST_STEP),
            false => 1.0,
        }
    }
}
