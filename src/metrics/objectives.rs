//! Says why an objective cannot be judged, whichever source is asked.

use super::source::{Measurements, RuntimeMetrics};
use crate::policy::{PolicySpec, Problem, Reading, Reason, Signal};

/// For measurements in which a signal is either there or has a gap.
pub fn unmet(spec: &PolicySpec, measured: &Measurements) -> Option<Problem> {
    let signals = &measured.readings.signals;
    let has = |signal| signals.get(&signal).is_some_and(Reading::has_samples);
    let queue = match has(Signal::QueueWait) || !signals.contains_key(&Signal::Queue) {
        true => Signal::QueueWait,
        false => Signal::Queue,
    };
    // That pods fall silent is a finding, not a fault in the policy.
    let are_silent = matches!(measured.runtime, Some(RuntimeMetrics::Found(_)))
        && matches!(signals.get(&Signal::Up),
            Some(Reading::PerPod(pods)) if pods.values().any(|up| up.value == 0.0));
    let required = [
        spec.latency_objective.map(|_| Signal::Latency),
        spec.queue_objective.filter(|_| !are_silent).map(|_| queue),
    ];
    let signal = required.into_iter().flatten().find(|it| !has(*it))?;
    Some(match measured.gaps.get(&signal) {
        Some(why) => Problem::new(Reason::NoData, format!("No data for {signal}: {why}")),
        None => unmeasured(signal),
    })
}

pub fn unmeasured(signal: Signal) -> Problem {
    let message = match signal {
        Signal::Latency => {
            "Nothing measures latencyObjective: set ingress or metrics.queries.latency. \
             A runtime's own latency leaves out the wait for a thread"
        }
        _ => {
            "Nothing measures queueObjective: set a runtime that exports its queue, or \
             metrics.queries.queueWait, or both queue and completed"
        }
    };
    Problem::new(Reason::ObjectiveUnmeasured, message)
}

pub fn disputed(labels: &str) -> Problem {
    Problem::new(
        Reason::AmbiguousRoute,
        format!(
            "The series with {labels:.400} also fit a policy in another namespace, because the proxy joins \
             names with dashes; rename one of the two objects"
        ),
    )
}
