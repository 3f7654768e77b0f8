//! The routes that a status lists.

use super::vitals::rounded;
use crate::{
    decide::{
        IngressState,
        law::{Proposal, RouteVitals},
    },
    policy::{RouteStatus, SPARED},
};

const MOST_LISTED: usize = 20;

/// Lists the routes, the busiest first. If there are too many, routes that reject requests or have
/// a limit are kept before the others. `previous` is the list in the last status.
pub fn list(
    proposal: &Proposal,
    ingress: Option<&IngressState>,
    previous: &[RouteStatus],
) -> Vec<RouteStatus> {
    let figure = |value: Option<f64>| value.filter(|value| value.is_finite()).map(rounded);
    let status = |route: &RouteVitals| {
        let previous = previous.iter().find(|earlier| earlier.name == route.name);
        let limit = ingress.and_then(|ingress| in_force(route, proposal, ingress, previous));
        RouteStatus {
            name: route.name.clone(),
            latency: figure(route.latency),
            offered: figure(route.offered),
            rejected: figure(route.rejected),
            limit: limit.map(|(total, _)| total),
            per_counter: limit.map(|(_, per_counter)| per_counter),
        }
    };
    let mut routes: Vec<_> = proposal.routes.iter().map(status).collect();
    let busiest_first = |a: &RouteStatus, b: &RouteStatus| {
        (b.offered.unwrap_or(0.0)).total_cmp(&a.offered.unwrap_or(0.0))
    };
    routes.sort_by(busiest_first);
    routes.sort_by_key(|route| (route.rejected <= Some(0.0), route.limit.is_none()));
    routes.truncate(MOST_LISTED);
    routes.sort_by(busiest_first);
    routes
}

/// The route's limit that is in force, as a total and for each counter. It can differ from the
/// proposed limit, so the proposed total is scaled by the ratio of the two.
fn in_force(
    route: &RouteVitals,
    proposal: &Proposal,
    ingress: &IngressState,
    previous: Option<&RouteStatus>,
) -> Option<(f64, u32)> {
    let common = ingress.limiter.in_force?.per_counter;
    let state = ingress
        .routes
        .iter()
        .find(|state| state.name == route.name)?;
    let group = state.group.as_ref()?;
    let per_counter = ingress.route_limits.get(group).copied().unwrap_or(common);
    if per_counter == SPARED {
        return None;
    }
    let (total, planned_per_counter) = match proposal.limit {
        Some(planned) => {
            let own = proposal.route_limits.get(group).copied();
            (route.limit?, own.unwrap_or(planned.written.per_counter))
        }
        None => previous?.limit.zip(previous?.per_counter)?,
    };
    Some((
        (total * f64::from(per_counter) / f64::from(planned_per_counter.max(1))).round(),
        per_counter,
    ))
}
