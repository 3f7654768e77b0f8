//! Whether a latency objective is missed: the policy's or a route's own, by the mean or by a share.

use std::collections::BTreeSet;

use crate::decide::law::measure::{Facts, Scope, route_scope};
use crate::decide::law::statistics::with_bursts;
use crate::policy::Seconds;

/// A pause for garbage collection or a reload of the proxy is over sooner.
const JUDGED_SPAN: Seconds = 4.0;
/// An objective does not count as missed on fewer late requests than this.
const FEWEST_LATE_REQUESTS: f64 = 5.0;

/// The objective that is missed, or else the policy's.
#[derive(Clone, Debug, Default)]
pub struct Lateness {
    pub is_missed: bool,
    /// `None` for the policy's own objective.
    pub route: Option<String>,
    pub objective: Option<Seconds>,
    /// The mean latency of the requests that the objective applies to.
    pub latency: Option<Seconds>,
    pub late_share: Option<f64>,
}

/// Judges the latency objectives. A new miss must be statistically significant. If the objective
/// `was_missed` in the last pass, any latency above it continues the miss.
pub fn judge(facts: &Facts, was_missed: bool) -> Lateness {
    let Some(objective) = facts.settings.latency_objective else {
        return Lateness::default();
    };
    let mut rest: BTreeSet<String> = facts.traffic.routes().cloned().collect();
    let mut judged = Vec::new();
    for route in &facts.input.routes {
        if let Some(own) = route
            .latency_objective
            .filter(|_| rest.contains(&route.name))
        {
            rest.remove(&route.name);
            judged.push(Lateness {
                route: Some(route.name.clone()),
                ..judge_one(facts, Some(&route_scope(&route.name)), own, was_missed)
            });
        }
    }
    let scope = (!judged.is_empty()).then_some(&rest);
    judged.insert(0, judge_one(facts, scope, objective, was_missed));
    let missed = judged.iter().position(|lateness| lateness.is_missed);
    let measured = judged
        .iter()
        .position(|lateness| lateness.latency.is_some());
    judged.swap_remove(missed.or(measured).unwrap_or(0))
}

fn judge_one(facts: &Facts, scope: Scope, objective: Seconds, was_missed: bool) -> Lateness {
    let mut lateness = Lateness {
        objective: Some(objective),
        ..Lateness::default()
    };
    let Some(traffic) = facts.traffic.recent(scope, JUDGED_SPAN) else {
        return lateness;
    };
    let requests = traffic.requests();
    let chance = if was_missed { 1.0 } else { traffic.margin() };
    let by_mean =
        traffic.callers_latency() > Some(objective * chance) && requests >= FEWEST_LATE_REQUESTS;
    let by_share = facts.settings.latency_share.is_some_and(|share| {
        let allowed = (1.0 - share) * requests;
        let most = match was_missed {
            true => allowed,
            false => with_bursts(allowed).max(FEWEST_LATE_REQUESTS),
        };
        traffic.late_share() * requests > most
    });
    let has_histogram = facts.input.readings.histogram.is_some();
    lateness.is_missed = by_mean || by_share;
    lateness.latency = traffic.callers_latency();
    lateness.late_share = has_histogram.then(|| traffic.late_share());
    lateness
}
