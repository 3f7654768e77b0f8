//! The size of a limit with `when: Always` while there is no overload.

use std::collections::BTreeSet;

use super::Situation;
use super::divide::{counters, is_by_route, never_rejecting};
use crate::decide::law::measure::{Facts, Scope};
use crate::policy::{LimitKind, UnixTime};

/// `None` until the pools have been seen full. Before that, nothing shows that requests hold
/// threads at all, and any limit could reject requests that the pods have room for.
pub fn size(situation: &Situation, kind: LimitKind, scope: Scope) -> Option<f64> {
    let facts = situation.facts;
    let capacity = facts.estimates.capacity();
    let capacity = capacity.filter(|pod| pod.measured && facts.wait.is_some())?;
    let rate = capacity.per_pod * facts.ready();
    // The backlog of the last overload is no traffic that the limit must have room for.
    let calm_since = situation.ended_at.unwrap_or(UnixTime::EPOCH);
    let calm = |scope| (facts.traffic.since(scope, calm_since)).or(facts.traffic.newest(scope));
    let traffic = calm(None)?;
    // A sidecar's queue takes the bursts, so its cap needs no room for them. It is rounded up, because
    // one request more or less matters to a small pool.
    if facts.input.has_sidecar_queue() {
        let each = capacity.per_pod * (facts.service_time(None)? + facts.targets.wait);
        let size = each.ceil() * facts.ready();
        return Some(size.max(calm(scope)?.in_flight()?));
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

/// The routes for which a sidecar's limit stands. The set is empty if that is all of them. A spared route
/// has no limit at all there, so only routes are spared that would fill the cap in calm times, as long
/// polls and downloads do.
pub fn sidecar_routes(facts: &Facts) -> BTreeSet<String> {
    let stays_open = |name: &String| {
        let load = facts.estimates.routes.get(name);
        load.is_some_and(|load| {
            load.holds_no_thread || load.usual_service_time > Some(facts.targets.objective)
        })
    };
    let names = facts.input.routes.iter().map(|route| route.name.clone());
    let (spared, limited): (BTreeSet<_>, _) = names.partition(stays_open);
    match is_by_route(facts) && !spared.is_empty() {
        true => limited,
        false => BTreeSet::new(),
    }
}
