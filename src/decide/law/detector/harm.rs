//! How the workload stands against its objectives.

use super::evidence::{Harm, Health};
use super::pool::Pools;
use crate::decide::Settings;
use crate::decide::law::{Input, Vitals};
use crate::policy::{Reading, Sample, Signal, UnixTime};

/// What the objectives are judged by.
pub struct Readout<'a> {
    pub settings: &'a Settings,
    pub input: &'a Input,
    pub vitals: &'a Vitals,
    pub pools: &'a Pools,
    pub wait: Option<Sample>,
    pub is_queue_growing: bool,
    pub was_harmed: bool,
    /// A latency objective is missed.
    pub is_late: bool,
}

impl Readout<'_> {
    pub fn health(&self) -> Health {
        let Self {
            settings,
            input,
            vitals,
            pools,
            wait,
            ..
        } = *self;
        let own_signal = match settings.latency_objective {
            Some(_) => Signal::Latency,
            None => Signal::QueueWait,
        };
        let signals = &input.readings.signals;
        let latency_objective = vitals.latency.and(settings.latency_objective);
        if latency_objective.is_some() && self.is_late {
            return Health::Over(Harm::Latency);
        }
        if wait.is_some_and(|wait| wait.value.is_infinite()) && vitals.latency.is_none() {
            return Health::Over(Harm::Stalled);
        }
        if (wait.zip(settings.queue_objective)).is_some_and(|(wait, most)| wait.value > most) {
            return Health::Over(Harm::QueueWait);
        }
        if signals.get(&own_signal) == Some(&Reading::Failed) || signals.is_empty() {
            return Health::Blind(own_signal);
        }
        if vitals.ready_pods == 0 && pools.running > 0 {
            return Health::Over(Harm::NoReadyPod);
        }
        if latency_objective.is_some() {
            return match self.is_queue_growing {
                true => Health::Over(Harm::LatencyCrossing),
                false => Health::Within,
            };
        }
        if pools.are_unresponsive() {
            // The objective's signal has gone with the pods that were to answer.
            let is_worker = own_signal == Signal::QueueWait;
            return match self.was_harmed || (is_worker && pools.signs.len() > 1) {
                true => Health::Over(Harm::Stalled),
                false => Health::Blind(own_signal),
            };
        }
        if own_signal == Signal::QueueWait && wait.is_some() {
            return Health::Within;
        }
        let has_no_queue = match vitals.queue {
            Some(queue) => queue == 0.0,
            None => !signals.contains_key(&Signal::Queue) || pools.free_at.is_some(),
        };
        // A count of answers alone is also 0 when nothing is answered.
        let counts_arrivals = [Signal::Offered, Signal::Admitted]
            .iter()
            .any(|signal| signals.contains_key(signal));
        let has_no_arrivals = counts_arrivals && vitals.offered == Some(0.0);
        if has_no_arrivals && has_no_queue && vitals.ready_pods > 0 && !pools.widespread {
            Health::Idle
        } else {
            Health::Blind(own_signal)
        }
    }
}

/// The wait for a thread: as reported, or else the queue over the rate at which it is served.
/// It is infinite for a queue that does not move.
pub fn queue_wait(input: &Input, now: UnixTime) -> Option<Sample> {
    input.of_fleet(Signal::QueueWait, now).or_else(|| {
        let queue = input.of_fleet(Signal::Queue, now)?;
        if queue.value == 0.0 {
            return Some(queue);
        }
        let completed = input
            .of_fleet(Signal::Completed, now)
            .or(input.readings.whole(Signal::Served, now))?;
        Some(Sample {
            value: queue.value / completed.value,
            ..queue
        })
    })
}
