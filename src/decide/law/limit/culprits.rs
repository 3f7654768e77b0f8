//! Which routes the limit is for: those whose work has grown. The other routes caused no
//! queue before, and may not even occupy a thread. They are *spared*: their limit rejects nothing.

use std::collections::BTreeSet;

use crate::decide::law::measure::{Facts, LIGHT_SHARE, route_scope};
use crate::decide::law::statistics::{NOTABLE_CHANGE, margin};
use crate::policy::Priority;

/// The routes that are limited in an overload, and whether their growth was seen. Routes in `known`
/// were seen to grow earlier in it. The set is empty where routes are not measured apart.
pub fn find(facts: &Facts, known: &BTreeSet<String>) -> (BTreeSet<String>, bool) {
    let loads = &facts.estimates.routes;
    let priority = |name: &String| {
        let route = facts.input.routes.iter().find(|route| route.name == *name);
        route.map_or(Priority::default(), |route| route.priority)
    };
    let blocking_routes = loads.iter().filter(|(_, load)| !load.holds_no_thread);
    let blocking_routes = blocking_routes.filter_map(|(name, _)| {
        let (rate, estimate) = facts.route_load(name)?;
        Some((
            name,
            rate,
            present_service_time(facts, name).unwrap_or(estimate),
        ))
    });
    let blocking_routes: Vec<_> = blocking_routes.collect();
    let slowest = blocking_routes
        .iter()
        .map(|route| route.2)
        .fold(0.0, f64::max);
    let heavy = || {
        let heavy = blocking_routes.iter().filter(|(name, rate, service_time)| {
            // A route is heavy from one thread for each pod, and stays so down to half of that.
            let least_threads = facts.ready() * if known.contains(*name) { 0.5 } else { 1.0 };
            *service_time >= LIGHT_SHARE * slowest || rate * service_time >= least_threads
        });
        heavy.map(|route| route.0)
    };
    let has_grown =
        |name: &&String| known.contains(*name) || growth(facts, name) > Some(NOTABLE_CHANGE);
    let grown: Vec<&String> = heavy().filter(has_grown).collect();
    let Some(highest) = grown.iter().map(|name| priority(name)).max() else {
        return (heavy().cloned().collect(), false);
    };
    let lower = heavy().filter(|name| priority(name) < highest);
    (grown.into_iter().chain(lower).cloned().collect(), true)
}

/// The service time of the last few seconds. The estimate lags, because it waits for a steady queue.
/// All routes share the queue, so no request waited longer than the quickest route's latency.
fn present_service_time(facts: &Facts, name: &str) -> Option<f64> {
    let latency = |name: &str| {
        facts
            .traffic
            .since(Some(&route_scope(name)), facts.recent?.from)?
            .latency()
    };
    let latencies = facts.traffic.routes().filter_map(|name| latency(name));
    let quickest = latencies.reduce(f64::min)?;
    let estimate = facts.estimates.routes.get(name)?.service_time;
    let own = latency(name).filter(|own| *own > 2.0 * quickest);
    Some(own.map_or(estimate, |own| estimate.max(own - quickest)))
}

/// A lower bound for the ratio of a route's present work to its usual work.
fn growth(facts: &Facts, name: &str) -> Option<f64> {
    let load = facts.estimates.routes.get(name)?;
    let Some((usual_rate, usual_service_time)) = load.usual_rate.zip(load.usual_service_time)
    else {
        // A route that had no traffic in calm times is all growth.
        return facts.estimates.whole?.usual_rate.map(|_| f64::INFINITY);
    };
    let traffic = facts
        .traffic
        .recent(Some(&route_scope(name)), facts.recent?.span)?;
    let demand = facts.demand(&traffic)?;
    let service_time = present_service_time(facts, name).unwrap_or(load.service_time);
    // A service time of milliseconds is lost in the noise of the wait.
    let slowdown =
        (service_time - facts.targets.noise).max(usual_service_time) / usual_service_time;
    Some(
        demand / usual_rate * slowdown
            / margin(demand * traffic.span)
            / margin(usual_rate * load.calm_seconds),
    )
}
