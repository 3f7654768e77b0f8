//! Decides the limit. Its total size is first calculated from the threads and the service time. It then
//! follows the number of ready pods, and is corrected by the measured wait.

mod controller;
mod culprits;
mod divide;
mod kind;
mod queue;
mod record;
mod standing;

pub use controller::Situation;
pub use divide::{Division, counters, is_by_route, reached_max_rate};
pub use queue::queue_timeout;
pub use record::LimitRecord;

use std::collections::BTreeSet;

use super::measure::ESTIMATE_LIFETIME;
use crate::decide::LimitSettings;
use crate::policy::{LimitWhen, Seconds, UnixTime};
use controller::{Controller, DEAD_BAND, FIRST_RAISE, LARGEST_STEP, LOADING_TIME, RAISE_EVERY};
use kind::{choose_kind, is_filled_by_streams};
use record::Total;

/// A limit that may be rejecting while the pods have no queue is removed after this long, so that it
/// is gone from the proxy within 15 s.
const LIFT_AFTER: Seconds = 11.0;
/// Where the wait is read less often, the limit is removed only after this many raises.
const FEWEST_RAISES: f64 = 3.0;
/// A limit that rejects nothing stays this long after its overload, in case the overload returns.
const ARMED_FOR: Seconds = 60.0;
/// A standing limit that had to be removed is set again after this long.
const REARM_AFTER: Seconds = 300.0;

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
                keeps_threads_free: false,
                routes: BTreeSet::new(),
            });
        let old = record.total.take().or(found);
        let is_standing_in_sidecar = input.has_sidecar_queue()
            && settings.when == LimitWhen::Always
            && diagnosis.overloaded_since.is_none();
        let routes = match &old {
            _ if is_standing_in_sidecar => standing::sidecar_routes(facts),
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
        let most = controller
            .most_for_free_threads()
            .filter(|_| self.needless_since.is_none());
        let size = size.map(|size| most.map_or(size, |most| size.min(most)));
        if size.is_some_and(|size| old.as_ref().is_none_or(|old| old.size != size)) {
            self.changed_at = now;
        }
        if size.is_none() && old.is_some() {
            self.lifted_at.get_or_insert(now - REARM_AFTER);
        }
        let ceiling = divide::max_per_counter(facts, kind).map(|each| each * counters(facts));
        let size = size.or(ceiling.filter(|_| settings.when == LimitWhen::Always))?;
        let size = size
            .max(controller.least(settings))
            .min(ceiling.unwrap_or(f64::MAX));

        let is_loading = now - facts.written_at < state.write_gap;
        let drained = size * controller.drain_share();
        let division = divide::divide(
            facts,
            kind,
            drained,
            scope,
            controller.target_wait,
            is_loading,
        );
        let pods = match (&old, input.fleet.ready()) {
            (Some(old), 0) => old.pods,
            _ => controller.pods,
        };
        let unchanged = old.filter(|old| old.size == size);
        record.total = Some(Total {
            keeps_threads_free: controller.keeps_threads_free(),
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

    /// Gives the total that the limit should have now, or `None` if there should be no limit.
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
        let standing = standing::size(controller.situation, controller.kind, controller.scope)
            .filter(|_| may_stand);
        let is_in_force = facts.input.limit_in_force().is_some() && facts.input.enforcing;
        let is_same = |old: &&Total| {
            old.kind == controller.kind
                && Some(&old.routes).filter(|routes| !routes.is_empty()) == controller.scope
        };
        if deadlines.limit_has_expired(now) {
            return None;
        }
        // A limit that was sized for the service's own threads is far too large for its dependency.
        let for_dependency = controller.size_for_dependency();
        let suits_dependency = |old: &&Total| {
            for_dependency.is_none_or(|size| is_in_force && old.size <= LARGEST_STEP * size)
        };
        let Some(old) = old.filter(is_same).filter(suits_dependency) else {
            if old.is_none() {
                (self.needless_since, self.raises) = (None, 0.0);
            }
            let is_needed =
                diagnosis.is_starved || for_dependency.is_some() || (old.is_some() && is_open);
            return controller.first_size().filter(|_| is_needed).or(standing);
        };
        // A limit that is not in force has no effect that could be measured, so its size is calculated.
        if diagnosis.is_starved && (!is_in_force || diagnosis.has_just_opened) {
            let first = controller.first_size().unwrap_or(old.size);
            return Some(if is_in_force {
                first.min(old.size)
            } else {
                first
            });
        }
        if facts.input.fleet.ready() == 0
            || (is_open && facts.wait.is_none() && deadlines.blind_since.is_some())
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
        // While nothing completes, the wait says nothing of the limit's size.
        if is_open
            && controller.most_for_free_threads().is_some()
            && (diagnosis.is_blocked || !diagnosis.stuck_pods.is_empty())
        {
            return Some(size);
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

    /// Raises a limit that may have been rejecting `since` the pods had no queue, and in the end
    /// removes that limit.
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
        let is_overdue = measured_at - since >= LIFT_AFTER && self.raises >= FEWEST_RAISES;
        if is_overdue || (!is_open && !may_stand && measured_at > since) {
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
