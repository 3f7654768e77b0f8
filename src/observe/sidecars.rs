//! Completes the state of the ingress with what the operator's own sidecars report.

use crate::{
    decide::{IngressState, RouteState},
    metrics::Measurements,
    policy::{
        Ingress, Limit, LimitKind, Mode, PolicySpec, Problem, Reason, SPARED,
        sidecar::is_usable_path,
    },
};

pub fn complete(
    mut state: IngressState,
    spec: &PolicySpec,
    mode: Mode,
    measured: &Measurements,
) -> Result<IngressState, Problem> {
    let (Some(ingress), Some(sidecars)) = (&spec.ingress, &measured.sidecars) else {
        let message =
            "The operator cannot reach the sidecars, because the chart's direct.enabled is false";
        return Err(Problem::new(Reason::ProviderDisabled, message));
    };
    let names = measured.readings.routes.keys();
    state.routes = names.map(|name| route(ingress, name)).collect();
    state.notes.extend(unusable_route(ingress));
    if spec.rate_limit.is_none() {
        return Ok(state);
    }
    if sidecars.is_refused {
        let message = "A sidecar refuses the operator's orders, so that sidecar has no limit. Its variable \
                       OPERATOR must resolve to the operator's pods: run `unstarve sidecar` again";
        (state.problem).get_or_insert(Problem::new(Reason::WriteRefused, message));
    }
    // A limit that a policy sees while it only observes is another policy's.
    if let Some(orders) = sidecars.orders.as_ref().filter(|_| mode == Mode::Enforce) {
        state.limiter.in_force = orders.limit.map(|per_counter| Limit {
            kind: LimitKind::Concurrency,
            per_counter,
        });
        state.limiter.queue_ms = Some(orders.queue_ms);
        state.route_limits = orders
            .spared
            .iter()
            .map(|name| (name.clone(), SPARED))
            .collect();
    }
    Ok(state)
}

fn route(ingress: &Ingress, name: &str) -> RouteState {
    let listed = (ingress.routes.iter()).find(|listed| listed.path.as_deref() == Some(name));
    RouteState::new(name, Some(name), listed)
}

fn unusable_route(ingress: &Ingress) -> Option<String> {
    let mut routes = ingress.routes.iter();
    let index = routes.position(|route| !route.path.as_deref().is_some_and(is_usable_path))?;
    Some(format!(
        "ingress.routes[{index}] matches no request. The sidecar needs a path that begins with a slash, and \
         is percent-encoded as callers send it"
    ))
}
