//! Traefik: one Middleware, referred to by each route while the limit is in force.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    ROUTE_UNSUITABLE,
    kinds::{A_MIDDLEWARE, Object, backends, items},
    layout::{Layout, Part, Route, Scene},
    references,
    undo::{ObjectKind, Role, Way},
};
use crate::{
    decide::{Limit, Seconds},
    policy::{LimitKind, Problem},
};

/// Traefik's default `providersThrottleDuration`. Each change also resets every limiter it has.
const THROTTLE: Seconds = 2.0;

/// What the Middleware allows while it stands by. To `inFlightReq`, 0 would mean "reject all".
const UNLIMITED: u32 = 1_000_000_000;

pub fn layout(scene: &Scene, routes: &[Route], limit: Option<Limit>) -> Result<Layout, Problem> {
    let annotated = |route: &Route| matches!(route.kind, ObjectKind::Service | ObjectKind::Ingress);
    let services = routes.iter().filter(|r| r.kind == ObjectKind::Service);
    let services: Vec<_> = services
        .filter_map(|r| r.object.metadata.name.as_deref())
        .collect();
    let (ingresses, examples) = match routes.iter().any(annotated) {
        true => (
            scene.referring_to(ObjectKind::Ingress, &services)?,
            scene.referring_to(ObjectKind::Ingress, &[A_MIDDLEWARE])?,
        ),
        false => Default::default(),
    };
    let ways = ways(scene, routes, &examples);
    let way = ways[0];
    let mut layout = Layout::default();
    let places = places(routes, &ingresses, way, &mut layout.problem);
    if let (Some(problem), []) = (&layout.problem, places.as_slice()) {
        return Err(problem.clone());
    }
    let counters: usize = places.iter().map(|at| counters(at, &ingresses)).sum();
    layout.gate.counters_per_proxy = counters as u32;
    layout.gate.write_gap = THROTTLE;
    layout.ways = ways;

    // A missing CRD or permission should show before the incident does.
    let name = scene.own_name();
    scene.get(ObjectKind::Middleware, &name)?;
    let middleware = scene.created(ObjectKind::Middleware, spec(limit), limit);
    layout.parts.push(middleware);
    if limit.is_some() {
        layout.parts.extend(places.iter().map(|place| Part {
            kind: place.kind,
            name: place.object.name_any(),
            role: Role::Attached,
            wanted: references::with(place.kind, &place.object, &name, way.safe_naming),
        }));
    }
    Ok(layout)
}

pub fn spec(limit: Option<Limit>) -> Value {
    // Traefik has no "total". No request has this many forwarded addresses, so all share the empty key.
    let everyone = json!({"ipStrategy": {"depth": 10_000_000}});
    let number = limit.map_or(UNLIMITED, |limit| limit.per_counter);
    match limit.map(|limit| limit.kind) {
        Some(LimitKind::Rate) => json!({
            "inFlightReq": null,
            // A smaller bucket rejects randomly spaced requests well under the average.
            "rateLimit": {
                "average": number,
                "period": "1s",
                "burst": number.div_ceil(2),
                "sourceCriterion": everyone,
            },
        }),
        _ => json!({
            "inFlightReq": {"amount": number, "sourceCriterion": everyone},
            "rateLimit": null,
        }),
    }
}

/// The ways of attaching that are left to try, likeliest first. Never empty.
fn ways(scene: &Scene, routes: &[Route], examples: &[Object]) -> Vec<Way> {
    let options = &scene.options.traefik;
    let has = |kind| routes.iter().any(|route| route.kind == kind);
    let (has_service, has_ingress) = (has(ObjectKind::Service), has(ObjectKind::Ingress));
    let mut neighbours = routes.iter().map(|route| &route.object).chain(examples);
    let shown = neighbours.find_map(|object| references::shows_safe_naming(object));
    // Only annotations spell out Traefik's internal name.
    let irrelevant = (!has_service && !has_ingress).then_some(false);
    let safe_naming = irrelevant.or(options.safe_naming).or(shown);
    let on_service = (!has_service)
        .then_some(false)
        .or(options.service_middlewares);
    // Safe naming came after service middlewares.
    let all = [(false, true), (false, false), (true, true), (true, false)].into_iter();
    let allowed: Vec<_> = all
        .filter(|&(safe, service)| service || !safe || on_service == Some(false))
        .filter(|&(safe, _)| safe_naming.is_none_or(|known| known == safe))
        .filter(|&(_, service)| on_service.is_none_or(|known| known == service))
        .map(|(safe_naming, on_service)| Way {
            safe_naming,
            on_service,
        })
        .collect();
    let failed = scene.undo.setback.iter().flat_map(|s| &s.failed_ways);
    let mut untried = allowed.clone();
    untried.retain(|way| failed.clone().all(|failed| failed != way));
    if untried.is_empty() { allowed } else { untried }
}

/// The objects that get the reference. Before Traefik 3.7 a Service's Ingresses stand in for it.
fn places(
    routes: &[Route],
    ingresses: &[Object],
    way: Way,
    problem: &mut Option<Problem>,
) -> Vec<Route> {
    let is_named = |service: &str| {
        let mut services = routes.iter().filter(|r| r.kind == ObjectKind::Service);
        services.any(|route| route.object.name_any() == service)
    };
    let mut unsuitable = |message| *problem = Some(Problem::new(ROUTE_UNSUITABLE, message));
    let mut places = Vec::new();
    for Route { kind, object } in routes {
        let name = object.name_any();
        if *kind == ObjectKind::Service && ports_in_use(&name, ingresses) == 0 {
            unsuitable(format!(
                "no Ingress sends traffic to Service {name}, so a limit on it has no effect: \
                 name its IngressRoute or HTTPRoute in ingress.targetRefs"
            ));
        }
        if *kind != ObjectKind::Service || way.on_service {
            let (kind, object) = (*kind, object.clone());
            places.push(Route { kind, object });
        }
    }
    let stand_ins = ingresses.iter().filter(|_| !way.on_service);
    for ingress in stand_ins.filter(|ingress| backends(ingress).any(|(to, _)| is_named(to))) {
        match backends(ingress).find(|(service, _)| !is_named(service)) {
            Some((other, _)) => unsuitable(format!(
                "before Traefik 3.7 the limit goes on Ingress {}, where it would also hit Service \
                 {other}: split the Ingress, or name it in ingress.targetRefs",
                ingress.name_any()
            )),
            None => places.push(Route {
                kind: ObjectKind::Ingress,
                object: ingress.clone(),
            }),
        }
    }
    places
}

/// Traefik builds one limiter for each router, or for each port of a Service.
fn counters(place: &Route, ingresses: &[Object]) -> usize {
    let spec = &place.object.data["spec"];
    match place.kind {
        ObjectKind::Service => ports_in_use(&place.object.name_any(), ingresses),
        ObjectKind::IngressRoute => items(&spec["routes"]).len(),
        ObjectKind::HttpRoute => {
            let rules = items(&spec["rules"]).iter();
            let rules = rules.filter(|rule| !items(&rule["backendRefs"]).is_empty());
            rules.map(|rule| items(&rule["matches"]).len().max(1)).sum()
        }
        _ => backends(&place.object).count(),
    }
}

fn ports_in_use(service: &str, ingresses: &[Object]) -> usize {
    let backends = ingresses.iter().flat_map(|ingress| backends(ingress));
    let ports: BTreeSet<_> = backends.filter(|(name, _)| *name == service).collect();
    ports.len()
}
