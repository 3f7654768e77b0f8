//! The queue of the operator's own sidecar: how long a request may wait there, and which routes skip it.

use crate::decide::RouteState;
use crate::decide::law::measure::{Facts, Scope};
use crate::decide::law::statistics::NOTABLE_CHANGE;
use crate::policy::sidecar::queue_timeout_within;
use crate::policy::{RouteLimits, SPARED};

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

/// The routes that go round a limit which is for the routes in `scope`.
///
/// While the wait for a thread is over a route's objective, that route's requests would be late anyway,
/// and their work would prolong the backlog. Such a route is spared only if it does next to no work.
pub fn spared_routes(facts: &Facts, scope: Scope) -> RouteLimits {
    let is_spared = |route: &&RouteState| {
        let load = facts.estimates.routes.get(&route.name);
        load.zip(scope).is_some_and(|(load, limited)| {
            let objective = route.latency_objective.unwrap_or(facts.targets.objective);
            let service_time = load.usual_service_time.unwrap_or(load.service_time);
            let prolongs_backlog = facts.wait > Some(objective)
                && (facts.targets.noise..objective).contains(&service_time)
                && !load.holds_no_thread;
            !limited.contains(&route.name) && !prolongs_backlog
        })
    };
    let spared = facts.input.routes.iter().filter(is_spared);
    spared.map(|route| (route.name.clone(), SPARED)).collect()
}
