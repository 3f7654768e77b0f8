//! The routes that a status lists.

use super::vitals::rounded;
use crate::{
    decide::{
        IngressState,
        law::{Proposal, RouteVitals},
    },
    policy::RouteStatus,
};

const MOST_LISTED: usize = 20;

/// The busiest first. Where there are too many, those that reject requests or are limited stay.
pub fn list(
    proposal: &Proposal,
    ingress: Option<&IngressState>,
    known: &[RouteStatus],
) -> Vec<RouteStatus> {
    let figure = |value: Option<f64>| value.filter(|it| it.is_finite()).map(rounded);
    let status = |route: &RouteVitals| {
        let known = known.iter().find(|it| it.name == route.name);
        let limit = ingress.and_then(|ingress| in_force(route, proposal, ingress, known));
        RouteStatus {
            name: route.name.clone(),
            latency: figure(route.latency),
            offered: figure(route.offered),
            rejected: figure(route.rejected),
            limit: limit.map(|(total, _)| total),
            per_counter: limit.map(|(_, each)| each),
        }
    };
    let mut routes: Vec<_> = proposal.routes.iter().map(status).collect();
    let busiest_first = |a: &RouteStatus, b: &RouteStatus| {
        (b.offered.unwrap_or(0.0)).total_cmp(&a.offered.unwrap_or(0.0))
    };
    routes.sort_by(busiest_first);
    routes.sort_by_key(|it| (it.rejected <= Some(0.0), it.limit.is_none()));
    routes.truncate(MOST_LISTED);
    routes.sort_by(busiest_first);
    routes
}

/// The total and the number at the proxy, which may not yet, or not ever, be the one proposed.
fn in_force(
    route: &RouteVitals,
    proposal: &Proposal,
    ingress: &IngressState,
    known: Option<&RouteStatus>,
) -> Option<(f64, u32)> {
    let common = ingress.limiter.in_force?.per_counter;
    let state = ingress.routes.iter().find(|it| it.name == route.name)?;
    let group = state.group.as_ref()?;
    let each = ingress.route_limits.get(group).copied().unwrap_or(common);
    let (total, of) = match proposal.limit {
        Some(planned) => {
            let own = proposal.route_limits.get(group).copied();
            (route.limit?, own.unwrap_or(planned.written.per_counter))
        }
        None => known?.limit.zip(known?.per_counter)?,
    };
    Some((
        (total * f64::from(each) / f64::from(of.max(1))).round(),
        each,
    ))
}
