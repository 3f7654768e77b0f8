//! Says why an objective cannot be judged, whichever source is asked.

use super::source::{Measurements, RuntimeMetrics};
use crate::policy::{PolicySpec, Problem, Reading, Reason, Signal};

/// Why one of the policy's objectives cannot be judged. Every signal that a source tried to read must
/// have either samples or an entry in `gaps`.
pub fn unmet(spec: &PolicySpec, measured: &Measurements) -> Option<Problem> {
    let latency = spec
        .latency_objective
        .and_then(|_| missing(Signal::Latency, measured));
    latency.or_else(|| unmet_queue(spec, measured))
}

pub fn unmet_queue(spec: &PolicySpec, measured: &Measurements) -> Option<Problem> {
    let signals = &measured.readings.signals;
    // If pods fall silent, the service is in trouble, and the policy is not at fault.
    let are_silent = matches!(measured.runtime, Some(RuntimeMetrics::Found(_)))
        && matches!(signals.get(&Signal::Up),
            Some(Reading::PerPod(pods)) if pods.values().any(|up| up.value == 0.0));
    if spec.queue_objective.is_none() || measured.is_probed || are_silent {
        return None;
    }
    let mut problem = missing(Signal::QueueWait, measured)?;
    if signals.contains_key(&Signal::Queue) {
        problem = missing(Signal::Queue, measured)?;
    }
    Some(match (&measured.probe_gap, problem.reason) {
        (Some(why), Reason::ObjectiveUnmeasured) => {
            Problem::new(Reason::NoData, format!("No data for queueWait: {why}"))
        }
        _ => problem,
    })
}

fn missing(signal: Signal, measured: &Measurements) -> Option<Problem> {
    if (measured.readings.signals.get(&signal)).is_some_and(Reading::has_samples) {
        return None;
    }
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
            "Nothing measures queueObjective: it needs the queue probe, a runtime that exports its \
             queue, metrics.queries.queueWait, or both queue and completed"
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
