//! How long a request over the limit may wait in the queue of the operator's own sidecar.

use crate::decide::law::measure::Facts;
use crate::decide::law::statistics::NOTABLE_CHANGE;
use crate::policy::sidecar::queue_timeout_within;

/// The time-out in milliseconds. A request waits in the sidecar and then for a thread, and the two waits
/// together must be bearable. `None` if the limiter has no queue.
pub fn queue_timeout(facts: &Facts) -> Option<u32> {
    let present = facts.input.limiter?.queue_ms?;
    let allowed = facts.targets.bearable - facts.targets.wait;
    // A change moves new requests to another of the proxy's queues, so a small one is not made.
    let tolerated = queue_timeout_within(allowed / NOTABLE_CHANGE)..=queue_timeout_within(allowed);
    Some(match tolerated.contains(&present) {
        true => present,
        false => queue_timeout_within(allowed),
    })
}
