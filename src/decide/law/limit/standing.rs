//! The size of a limit with `when: Always` while there is no overload.

use super::divide::{counters, never_rejecting};
use crate::decide::law::measure::Facts;
use crate::policy::{LimitKind, UnixTime};

/// `None` until the pools have been seen full. Before that, nothing shows that requests hold
/// threads at all, and any limit could reject requests that the pods have room for.
pub fn size(facts: &Facts, kind: LimitKind) -> Option<f64> {
    let capacity = facts.estimates.capacity();
    let capacity = capacity.filter(|pod| pod.measured && facts.wait.is_some())?;
    let rate = capacity.per_pod * facts.ready();
    let traffic = facts.traffic.since(None, UnixTime::EPOCH)?;
    // A sidecar's queue takes the bursts, so its cap needs no room for them.
    if facts.input.has_sidecar_queue() {
        let size = rate * (facts.service_time(None)? + facts.targets.wait);
        return Some(size.max(traffic.in_flight()?));
    }
    let (size, used) = match kind {
        LimitKind::Concurrency => {
            let latency = facts.service_time(None)? + facts.targets.starved;
            (rate * latency, traffic.in_flight()?)
        }
        LimitKind::Rate => (rate, traffic.admitted()?),
    };
    // The limit must not reject any of the present traffic.
    Some(size.max(counters(facts) * never_rejecting(used / counters(facts))))
}
