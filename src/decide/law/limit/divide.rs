//! Divides the total of a limit among the routes and among the proxies' counters. A *group* is a set
//! of routes for which only one number can be written.

use std::collections::{BTreeMap, BTreeSet};

use super::queue;
use crate::decide::RouteState;
use crate::decide::law::PlannedLimit;
use crate::decide::law::measure::{Facts, Scope};
use crate::decide::law::statistics::{NOTABLE_CHANGE, with_bursts};
use crate::policy::{Limit, LimitKind, Priority, RouteLimits, Seconds};

/// A counter needs room for this many more requests in random bursts, however little traffic there is.
const BURST: f64 = 5.0;
/// Each write reloads a proxy, so a number that is off by a smaller share is not written.
const LEAST_CHANGE: f64 = 0.08;
/// A spared route may grow by this factor before its number rejects anything.
const SPARED_GROWTH: f64 = 2.0;

#[derive(Clone, Debug)]
pub struct Division {
    pub whole: PlannedLimit,
    pub routes: RouteLimits,
}

/// How many counters share a total. Each proxy, or each pod for a limit that is `per_pod`, has one.
/// Where a proxy keeps several, as for hosts, all traffic is assumed to pass one of them. The wait soon corrects a limit that is too loose, and a tight one loses requests.
pub fn counters(facts: &Facts) -> f64 {
    match facts.input.limiter.is_some_and(|limiter| limiter.per_pod) {
        true => facts.ready(),
        false => facts.estimates.proxies.unwrap_or(1.0),
    }
}

/// The most that one counter may allow, if all of them together are to keep `maxRequestsPerSecond`.
pub fn max_per_counter(facts: &Facts, kind: LimitKind) -> Option<f64> {
    let rate = facts.settings.limiting.as_ref()?.max_rate?;
    let total = match kind {
        LimitKind::Rate => rate,
        LimitKind::Concurrency => with_bursts(with_bursts(rate * facts.service_time(None)?)),
    };
    let expected = f64::from(facts.input.limiter?.counters_per_proxy.max(1));
    let all = counters(facts) * facts.estimates.counters_per_proxy.unwrap_or(expected);
    Some((total / all).floor().max(1.0))
}

/// The policy's `maxRequestsPerSecond`, if the limit in force is as high as that allows.
pub fn reached_max_rate(facts: &Facts) -> Option<f64> {
    let limit = facts.input.limit_in_force()?;
    let most = max_per_counter(facts, limit.kind)?;
    (facts.settings.limiting.as_ref()?.max_rate).filter(|_| f64::from(limit.per_counter) >= most)
}

/// Whether routes are limited separately. That needs counters for each route, and no
/// `maxRequestsPerSecond`, which must hold for any mix of routes.
pub fn is_by_route(facts: &Facts) -> bool {
    let has_max_rate =
        (facts.settings.limiting.as_ref()).is_some_and(|limit| limit.max_rate.is_some());
    let routes = &facts.input.routes;
    !has_max_rate
        && (facts.input.limiter.is_some_and(|limiter| !limiter.per_pod)
            || facts.input.has_sidecar_queue())
        && routes.len() > 1
        && routes.iter().all(|route| route.group.is_some())
}

/// A number for one counter that rejects nothing while `used` of it is taken on average. The margin for
/// bursts is added twice, because one margin is exceeded about once in forty times.
pub fn never_rejecting(used: f64) -> f64 {
    with_bursts(with_bursts(used)) + BURST
}

/// The spared routes that take the number of a limited one, with their rates and service times.
pub fn spared_siblings(facts: &Facts, limited: &BTreeSet<String>) -> Vec<(f64, Seconds)> {
    let routes = || facts.input.routes.iter();
    let shares_number = |route: &RouteState| {
        routes().any(|other| other.group == route.group && limited.contains(&other.name))
    };
    let siblings = routes().filter(|route| !limited.contains(&route.name) && shares_number(route));
    siblings
        .filter_map(|route| facts.route_load(&route.name))
        .collect()
}

/// Gives the numbers to write. `total` is for the routes in `scope`, whose requests should queue for
/// `wait`. While `is_loading`, the proxy has not loaded the last write, so no number changes.
pub fn divide(
    facts: &Facts,
    kind: LimitKind,
    total: f64,
    scope: Scope,
    wait: Seconds,
    is_loading: bool,
) -> Division {
    let (input, counters) = (facts.input, counters(facts));
    let in_force = input.limit_in_force().filter(|limit| limit.kind == kind);
    let most = max_per_counter(facts, kind).unwrap_or(i32::MAX.into());
    let steady = |number: f64, old: Option<u32>| {
        let number = number.round().clamp(1.0, most);
        let is_near =
            |old: f64| (number / old - 1.0).abs() < LEAST_CHANGE && number < most && old <= most;
        old.filter(|old| is_loading || is_near((*old).into()))
            .unwrap_or(number as u32)
    };
    if input.has_sidecar_queue() {
        let per_counter = steady(total / counters, in_force.map(|limit| limit.per_counter));
        return Division {
            whole: PlannedLimit {
                written: Limit { kind, per_counter },
                total: f64::from(per_counter) * counters,
            },
            routes: queue::spared_routes(facts, scope),
        };
    }
    let groups = scope
        .map(|limited| by_group(facts, kind, total, limited, wait))
        .unwrap_or_default();

    // A group with a number of its own needs an object at the proxy, so one limited group sets the
    // common number. That is the busiest of the groups that have no object yet, if there is one.
    let limited = groups.iter().filter(|(_, group)| group.is_limited);
    let common_group = limited.max_by(|(one_name, one), (other_name, other)| {
        let has_no_object = |name: &str| !input.route_limits.contains_key(name);
        (has_no_object(one_name).cmp(&has_no_object(other_name)))
            .then(one.number.total_cmp(&other.number))
    });
    let common = common_group.map_or(total / counters, |(_, group)| group.number);
    let per_counter = steady(common, in_force.map(|limit| limit.per_counter));
    let mut routes = RouteLimits::new();
    let names = groups
        .keys()
        .copied()
        .chain(input.route_limits.keys().map(String::as_str));
    for name in names {
        let old = input
            .route_limits
            .get(name)
            .copied()
            .filter(|_| in_force.is_some());
        let number = match groups.get(name) {
            None => common,
            Some(group) if group.is_limited => group.number,
            // A spared group's number has much room, so it is raised only once it is notably too low.
            Some(group) => match f64::from(old.unwrap_or(per_counter)) {
                enough if enough * NOTABLE_CHANGE >= group.number => enough,
                _ => group.number,
            },
        };
        let has_object = input.route_limits.contains_key(name);
        let is_common =
            number == common || (number / f64::from(per_counter) - 1.0).abs() < LEAST_CHANGE;
        let number = steady(number, old);
        if has_object || !is_common {
            routes.insert(name.to_owned(), number);
        }
    }
    // With one number for all routes, the total that is reported follows from the rounded number.
    let total = if groups.is_empty() {
        f64::from(per_counter) * counters
    } else {
        total
    };
    let written = Limit { kind, per_counter };
    Division {
        whole: PlannedLimit { written, total },
        routes,
    }
}

#[derive(Clone, Copy, Default)]
struct Group {
    /// What each counter of the group allows.
    number: f64,
    is_limited: bool,
}

/// Limited routes are served by priority, and share evenly within one. Each gets the number that
/// it could fill if it asked for everything.
fn by_group<'a>(
    facts: &'a Facts,
    kind: LimitKind,
    total: f64,
    limited: &BTreeSet<String>,
    wait: Seconds,
) -> BTreeMap<&'a str, Group> {
    let need = |route: &RouteState, wait: Seconds| {
        let (rate, service_time) = facts.route_load(&route.name)?;
        Some(match kind {
            LimitKind::Concurrency => rate * (service_time + wait),
            LimitKind::Rate => rate,
        })
    };
    let routes = facts.input.routes.iter();
    let competitors = routes.clone().filter(|route| limited.contains(&route.name));
    let competitors = competitors.map(|route| {
        (
            &route.name,
            route.priority,
            need(route, wait).unwrap_or(0.0),
        )
    });
    let competitors: Vec<_> = competitors.collect();
    let mut groups = BTreeMap::<&str, Group>::new();
    for route in routes {
        let is_limited = limited.contains(&route.name);
        let number = match is_limited {
            true => {
                Some(share_of(&route.name, route.priority, &competitors, total) / counters(facts))
            }
            false => need(route, facts.targets.objective)
                .map(|used| never_rejecting(SPARED_GROWTH * used / counters(facts))),
        };
        let Some((name, number)) = route.group.as_deref().zip(number) else {
            continue;
        };
        let group = groups.entry(name).or_default();
        if (is_limited, number) > (group.is_limited, group.number) {
            *group = Group { number, is_limited };
        }
    }
    groups
}

/// What is left of `total` for one route after the routes of higher priority, and after the routes of
/// its own priority that need less than an even share. Each competitor is a name, a priority and a need.
fn share_of(
    name: &String,
    priority: Priority,
    competitors: &[(&String, Priority, f64)],
    total: f64,
) -> f64 {
    let others = competitors.iter().filter(|competitor| competitor.0 != name);
    let higher: f64 = others
        .clone()
        .filter(|competitor| competitor.1 > priority)
        .map(|competitor| competitor.2)
        .sum();
    let mut equals: Vec<f64> = others
        .filter(|competitor| competitor.1 == priority)
        .map(|competitor| competitor.2)
        .collect();
    equals.sort_by(f64::total_cmp);
    let (mut left, mut sharers) = ((total - higher).max(0.0), 1.0 + equals.len() as f64);
    for need in equals {
        if need * sharers < left {
            (left, sharers) = (left - need, sharers - 1.0);
        }
    }
    left / sharers
}
