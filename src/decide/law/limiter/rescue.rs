//! The limit in an episode: enough in flight to fill every slot, and a short queue.

use super::{counters, standing};
use crate::decide::law::Record;
use crate::decide::law::estimator::Feedback;
use crate::decide::law::math::{differs, with_bursts};
use crate::decide::law::model::Model;
use crate::decide::law::parameters::{MOST_GROWTH, NOTABLE_CHANGE, RATE_MARGIN, RELIEF, TOLERANCE};
use crate::decide::law::record::Overload;
use crate::decide::law::tick::Tick;
use crate::decide::law::traffic::Traffic;
use crate::policy::{LimitKind, PodState};

pub struct Rescue<'a> {
    pub tick: &'a Tick<'a>,
    pub record: &'a Record,
    pub overload: Overload,
    pub model: Model,
    pub kind: LimitKind,
}

impl Rescue<'_> {
    /// A limit must serve more than none does. It cannot where the pools are catching up with
    /// callers who wait, or where the pods that have room would pay for those that are stuck.
    pub fn is_worth_starting(&self) -> bool {
        let evidence = self.tick.evidence;
        let is_answered = evidence.traffic.is_some_and(|it| it.is_answered());
        let is_catching_up = is_answered && (evidence.pools.are_growing() || evidence.is_easing);
        // One long sample shows neither, and a wrong limit would then stand for two more.
        let is_unclear = is_answered
            && !evidence.is_lasting
            && !self.model.is_measured
            && self.tick.input.readings.interval > RELIEF;
        evidence.is_overloaded() && !is_catching_up && !is_unclear && !self.is_hogged()
    }

    /// Requests time out in some pods while half of them have room.
    fn is_hogged(&self) -> bool {
        let evidence = self.tick.evidence;
        // Pools that grow at their own pace are uneven, and none of them is stuck.
        if self.overload.is_elastic && self.tick.has_cold_pods() {
            return false;
        }
        evidence.traffic.is_some_and(|traffic| {
            let has_room = (evidence.pools.half_free_at).is_some_and(|at| at >= traffic.from);
            let are_half_answered = traffic.success().is_some_and(|share| share > 1.0 / 3.0);
            has_room && evidence.is_lasting && are_half_answered && !traffic.is_answered()
        })
    }

    pub fn first(&self) -> Option<f64> {
        let (marks, pods) = (self.model.marks, self.model.pods);
        let threads = self.overload.threads.map(|threads| threads * pods);
        match self.kind {
            LimitKind::Concurrency => {
                let cap = self.model.capacity().map(|rate| rate * marks.aim());
                cap.into_iter().chain(threads).reduce(f64::max)
            }
            LimitKind::Rate => {
                let traffic = self.tick.evidence.traffic?;
                Some(self.model.capacity()? * self.share_that_drains(&traffic))
            }
        }
    }

    /// No more than the demand can use, nor than would be in time if the pods added nothing: behind
    /// a full dependency the rest would only be a queue.
    pub fn for_new_pods(&self, total: f64, added: f64) -> Option<f64> {
        let (overload, marks) = (self.overload, self.model.marks);
        let in_time = match (self.kind, overload.is_elastic) {
            (LimitKind::Rate, _) => None,
            // Pods that come one after another let nothing settle, so the last point may be old.
            (_, false) => (overload.last_point).map(|point| {
                let served = self.tick.evidence.traffic.and_then(|it| it.served);
                point.throughput.max(served.unwrap_or(0.0)) * marks.objective / TOLERANCE
            }),
            // A new pool has only the threads of calm times, however far the old ones have grown.
            (_, true) => (self.record.carried)
                .map(|calm| total + added * calm.per_pod.max(1.0) * marks.objective / marks.hold),
        };
        let bounds = self.ample().into_iter().chain(in_time);
        Some(bounds.fold(self.first()?, f64::min))
    }

    fn ample(&self) -> Option<f64> {
        let (marks, demand) = (self.model.marks, self.tick.demand()?);
        let latency = self.tick.evidence.latency()?.min(marks.too_slow());
        (self.kind == LimitKind::Concurrency)
            .then(|| (demand * marks.aim()).max(with_bursts(demand * latency)))
    }

    /// The total that is never gone under: a cap below the slots only leaves some of them idle.
    pub fn least(&self) -> f64 {
        let latency = self.tick.evidence.latency();
        let is_late = latency.is_some_and(|latency| latency > self.model.marks.objective);
        let is_growing = self.overload.is_elastic && self.tick.has_cold_pods();
        match self.model.slots() {
            Some(slots) if self.kind == LimitKind::Concurrency && !is_late && !is_growing => slots,
            _ => 0.0,
        }
    }

    /// Pools that have deadlocked keep a thread free in each pod.
    pub fn short_of_deadlock(&self) -> Option<f64> {
        let threads = (self.tick.pool_threads(&self.overload)).or(self.model.slots_per_pod);
        let threads = threads.filter(|_| self.overload.has_deadlocked)?;
        let (fleet, stuck) = (&self.tick.input.fleet, &self.tick.evidence.stuck.pods);
        let ready = fleet.pods.iter().filter(|pod| pod.state == PodState::Ready);
        let live = ready.filter(|pod| !stuck.contains(&pod.name)).count();
        Some((threads - 1.0).max(1.0) * live.max(1) as f64)
    }

    pub fn next(&self, total: f64, feedback: Option<Feedback>) -> f64 {
        let next = match (feedback, self.kind) {
            (Some(feedback), LimitKind::Concurrency) => self.next_cap(total, feedback),
            (Some(feedback), LimitKind::Rate) => self.next_rate(total, feedback),
            (None, _) => self.before_feedback(total).unwrap_or(total),
        };
        let next = next.max(self.threads_in_service().unwrap_or(0.0));
        let overshoot = self.overload.overshoot;
        next.min(overshoot.map_or(f64::INFINITY, |it| it.most.max(total)))
    }

    /// While callers are fine, every thread that exists may have a request.
    fn threads_in_service(&self) -> Option<f64> {
        let (evidence, overload) = (self.tick.evidence, self.overload);
        let are_useful = !overload.is_in_doubt && overload.bottleneck.is_none();
        let applies = self.kind == LimitKind::Concurrency && evidence.is_fine() && are_useful;
        overload
            .threads
            .and(evidence.vitals.threads)
            .filter(|_| applies)
    }

    /// Pods that go in and out of readiness never let traffic settle, and slow traffic takes long
    /// to. What is plainly wrong waits only for the limit to show.
    fn before_feedback(&self, total: f64) -> Option<f64> {
        let (tick, evidence, marks) = (self.tick, self.tick.evidence, self.model.marks);
        let traffic = evidence.traffic.filter(|traffic| {
            let shows_at = tick.changes.limit_shows_at(traffic.latency);
            evidence.is_fresh && traffic.at >= shows_at + traffic.span() / 2.0
        })?;
        if !traffic.is_answered() {
            return self.while_failing(total, &traffic);
        }
        let modelled = self.first()?;
        if traffic.is_slower_than(marks.objective.max(marks.too_slow()))
            && !evidence.pools.are_growing()
        {
            return Some(total.min(modelled));
        }
        self.is_needlessly_low(&traffic)
            .then(|| total.max(modelled))
    }

    /// It rejects with no queue behind it.
    fn is_needlessly_low(&self, traffic: &Traffic) -> bool {
        let has_no_queue = traffic
            .latency
            .is_some_and(|it| it < self.model.marks.queueing());
        traffic.is_shedding() && has_no_queue
    }

    /// Callers give up, so what they leave behind has to be worked off.
    fn while_failing(&self, total: f64, traffic: &Traffic) -> Option<f64> {
        let (tick, latency) = (self.tick, traffic.latency?);
        // Errors that come quickly are not a queue's doing.
        if self.is_hogged() || latency < self.model.marks.queueing().min(self.model.marks.objective)
        {
            return Some(self.raised(total, traffic, 2.0));
        }
        // Nor are slow ones while the pools have room.
        let has_room = (tick.evidence.pools.free_at).is_some_and(|at| at >= traffic.from);
        if let Some(threads) = self.overload.threads.filter(|_| has_room) {
            return (self.kind == LimitKind::Concurrency)
                .then(|| total.max(threads * self.model.pods));
        }
        if !traffic.is_slower_than(self.model.marks.aim()) {
            return None;
        }
        let are_some_answered = traffic.success().is_some_and(|share| share > 1.0 / 3.0);
        if are_some_answered && tick.has_cold_pods() {
            // The new pods serve, while the old ones work off their backlog.
            return None;
        }
        let slots = self.model.slots()?;
        Some(total.min((total / 2.0).max(match self.kind {
            LimitKind::Concurrency => slots,
            LimitKind::Rate => slots / latency,
        })))
    }

    /// Throughput times the latency aimed for: behind a queue that is right in one step.
    fn next_cap(&self, total: f64, feedback: Feedback) -> f64 {
        let Feedback { traffic, point, .. } = feedback;
        let (marks, latency) = (self.model.marks, point.latency);
        let slots = self.model.slots().unwrap_or(0.0);
        // A pool grows only while work waits.
        let is_growing = self.tick.evidence.pools.are_growing();
        let is_late = traffic.is_slower_than(marks.objective);
        let is_tested = (self.overload.tested_hold)
            .is_some_and(|tested| !differs(tested, marks.hold, NOTABLE_CHANGE));
        let is_slower =
            marks.hold > NOTABLE_CHANGE * self.tick.usual_hold(self.record, Some(&traffic));
        if is_late && is_slower && !is_tested && !is_growing {
            // The threads may be waiting for something that there is less of. A lower cap tells.
            return total.min(slots / (NOTABLE_CHANGE * NOTABLE_CHANGE));
        }
        if latency > marks.too_slow() && (is_late || !is_growing) {
            let is_clear = traffic.is_slower_than(marks.aim());
            let cut = (point.throughput * marks.aim()).max(slots);
            return if is_clear { total.min(cut) } else { total };
        }
        let room = marks.aim() / latency;
        let factor = match (feedback.is_full, latency < marks.queueing()) {
            (true, _) => room / traffic.margin(),
            (false, true) if self.model.is_measured => room,
            (false, true) if self.overload.is_elastic => room.max(2.0),
            // Should the pools be full after all, callers are still in time.
            (false, true) => room.max((marks.too_slow() / latency).min(2.0)),
            (false, false) if self.overload.is_elastic && self.overload.saturation.is_none() => 2.0,
            (false, false) if feedback.has_room && self.overload.saturation.is_none() => 2.0,
            // There seems to be a queue, unless requests have become slower. A larger cap tells.
            (false, false) => NOTABLE_CHANGE,
        };
        let raised = self.raised(total, &traffic, factor);
        match self.is_needlessly_low(&traffic) {
            true => self.first().map_or(raised, |modelled| raised.max(modelled)),
            false => raised,
        }
    }

    /// The same cap over the hold time, less what it takes to work off the queue. Above capacity a
    /// rate lets the queue grow without end, so it is raised with more care.
    fn next_rate(&self, total: f64, feedback: Feedback) -> f64 {
        let Feedback { traffic, point, .. } = feedback;
        let capacity = self.model.capacity().unwrap_or(point.throughput);
        if traffic.is_slower_than(self.model.marks.aim()) {
            return total.min(capacity * self.share_that_drains(&traffic));
        }
        let threads = self.overload.threads.filter(|_| feedback.has_room);
        let by_threads = threads.map_or(0.0, |it| it * self.model.pods / point.latency);
        let saturation = self.overload.saturation.filter(|it| it.pods == point.pods);
        let most = saturation
            .map_or(by_threads, |it| it.throughput)
            .max(capacity);
        let safe = total.max((most * RATE_MARGIN).min(total * MOST_GROWTH));
        if self.tick.demand().is_some_and(|demand| demand < safe) {
            return safe.max(standing::room_for_present(
                self.tick,
                self.record,
                self.kind,
            ));
        }
        let is_known = self.model.is_measured || (saturation.is_some() && !feedback.has_room);
        match is_known || point.latency >= self.model.marks.queueing() {
            true => safe,
            false => safe.max(self.raised(total, &traffic, NOTABLE_CHANGE)),
        }
    }

    /// The share of capacity that leaves enough to work off the queue by the next correction.
    fn share_that_drains(&self, traffic: &Traffic) -> f64 {
        let latency = traffic.latency.filter(|_| traffic.is_answered());
        let share = latency.map_or(0.0, |latency| {
            let until_next = 2.0 * traffic.span().min(self.tick.input.readings.interval) + latency;
            1.0 - (latency - self.model.marks.hold) / until_next
        });
        share.clamp(0.5, RATE_MARGIN)
    }

    /// Raises a limit that rejects, no further than the demand could use.
    fn raised(&self, total: f64, traffic: &Traffic, factor: f64) -> f64 {
        if !traffic.is_shedding() || factor < TOLERANCE {
            return total;
        }
        let per_request = match self.kind {
            LimitKind::Concurrency => {
                (traffic.latency.unwrap_or(0.0)).max(self.model.marks.too_slow())
            }
            LimitKind::Rate => 1.0,
        };
        let demand = self.tick.demand();
        let enough = demand.map_or(f64::INFINITY, |demand| with_bursts(demand * per_request));
        let counters = counters::count(self.tick.input, self.record);
        (total * factor.min(MOST_GROWTH))
            .min(enough.max(NOTABLE_CHANGE * total))
            .max(total + counters)
    }
}
