//! Says why an objective cannot be judged.

use super::answers::Gap;
use super::assembly::Assembly;
use crate::metrics::objectives::{disputed, unmeasured};
use crate::metrics::prometheus::server::shorten;
use crate::policy::{Problem, Reading, Reason, Seconds, Signal};

impl Assembly<'_> {
    fn has(&self, signal: Signal) -> bool {
        matches!(self.signals.get(&signal), Some(Ok(_)))
    }

    /// The signals without which an objective cannot be judged.
    pub(super) fn required(&self) -> Vec<Signal> {
        let latency = self.queries.latency_objective.map(|_| Signal::Latency);
        let own = |signal| {
            self.queries
                .custom
                .iter()
                .any(|custom| custom.signal == signal)
        };
        let derived = !self.has(Signal::QueueWait)
            && !own(Signal::QueueWait)
            && self.signals.contains_key(&Signal::Queue);
        let queue: &[Signal] = match self.queries.queue_objective {
            None => &[],
            Some(_) if derived => &[Signal::Queue, Signal::Completed],
            Some(_) => &[Signal::QueueWait],
        };
        latency.into_iter().chain(queue.iter().copied()).collect()
    }

    pub(super) fn problem(&self, required: &[Signal], interval: Seconds) -> Option<Problem> {
        let query = |signal| {
            shorten(
                &self
                    .queries
                    .query(signal, *self.found, interval)
                    .unwrap_or_default(),
            )
        };
        let failure = |signal: Signal| match self.signals.get(&signal)? {
            Err(Gap::Failed(error)) => Some(Problem::new(
                error.reason(),
                format!(
                    "Cannot read {signal}: {error}. Its query is {}",
                    query(signal)
                ),
            )),
            _ => None,
        };
        // Pods that stop answering scrapes may be starving, so their missing signals are no fault
        // of the policy.
        let silent = self.found.family.is_some()
            && matches!(self.signals.get(&Signal::Up),
                Some(Ok(Reading::PerPod(pods))) if pods.values().any(|up| up.value == 0.0));
        let absence = |signal: Signal| match self.signals.get(&signal) {
            None => Some(unmeasured(signal)),
            Some(Err(Gap::Empty(_))) if silent && signal != Signal::Latency => None,
            Some(Err(Gap::Empty(why))) => Some(Problem::new(
                Reason::NoData,
                format!(
                    "No data for {signal}: {why}. Its query is {}",
                    query(signal)
                ),
            )),
            _ => None,
        };
        let own = self.queries.custom.iter().map(|custom| custom.signal);
        (required.iter().copied().chain(own).find_map(failure))
            .or_else(|| required.iter().copied().find_map(absence))
            .or_else(|| self.disputed.map(disputed))
    }
}
