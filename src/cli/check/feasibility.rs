//! What the API server stores, and the operator then cannot do.
//!
//! These are not rules of the CRD, since policies that an earlier release took must stay editable.

use crate::policy::{Fault, PolicySpec, Signal};
use crate::runtimes;

pub fn faults(spec: &PolicySpec) -> Vec<Fault> {
    Vec::from_iter(unmeasured_queue(spec))
}

fn unmeasured_queue(spec: &PolicySpec) -> Option<Fault> {
    let runtime = spec.queue_objective.and(spec.runtime)?;
    let is_queried = |signal| spec.metrics.queries.contains_key(&signal);
    let is_measured = runtimes::preset(runtime).may_show_queue()
        || is_queried(Signal::QueueWait)
        || is_queried(Signal::Queue);
    (!is_measured).then(|| {
        Fault::new(
            "spec.queueObjective",
            format!(
                "{runtime:?} exports no queue: use latencyObjective with an ingress in its place, \
                 or give metrics.queries.queueWait"
            ),
        )
    })
}
