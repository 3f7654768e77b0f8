//! Finds an objective that the API server accepts, but that the operator cannot measure.

use crate::policy::{Fault, PolicySpec, Signal};
use crate::runtimes;

/// Without queue probes, a `queueObjective` needs a runtime or a query that shows the queue. The
/// CRD cannot check this, because the operator's configuration decides whether there are probes.
pub fn unmeasured_queue(spec: &PolicySpec) -> Option<Fault> {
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
