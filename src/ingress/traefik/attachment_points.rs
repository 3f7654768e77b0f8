//! Which objects get the reference to the Middleware, and how many counters that makes.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::objects::{INGRESS_ROUTE, IngressRouteSpec};
use crate::{
    cluster::Object,
    ingress::{
        context::Context,
        json, other_workloads,
        routes::{HttpRouteSpec, INGRESS, Route, SERVICE, backends, is_gateway_route},
    },
    policy::{Problem, Reason, limit_undo::Attachment},
};

/// The objects that decide which proxies see a reference. For a Service, those are its Ingresses.
pub fn served_routes(routes: &[Route], ingresses: &[Object]) -> Vec<Route> {
    let stands_for_itself = |route: &&Route| {
        route.kind != SERVICE || ports_in_use(&route.object.name_any(), ingresses) == 0
    };
    let ingresses = ingresses.iter().map(|ingress| Route {
        kind: INGRESS,
        object: ingress.clone(),
    });
    routes
        .iter()
        .filter(stands_for_itself)
        .cloned()
        .chain(ingresses)
        .collect()
}

/// The objects that get the reference. A Service's Ingresses get it instead before Traefik 3.7, if
/// some proxy would not load the Middleware, and if the paths are to be counted separately.
pub fn choose(
    routes: &[Route],
    ingresses: &[Object],
    attachment: Attachment,
    problem: &mut Option<Problem>,
) -> Vec<Route> {
    let is_named = |service: &str| {
        let mut services = routes.iter().filter(|r| r.kind == SERVICE);
        services.any(|route| route.object.name_any() == service)
    };
    let mut unsuitable = |message| *problem = Some(Problem::new(Reason::RouteUnsuitable, message));
    let mut points = Vec::new();
    for Route { kind, object } in routes {
        let name = object.name_any();
        if *kind == SERVICE && ports_in_use(&name, ingresses) == 0 {
            unsuitable(format!(
                "no Ingress sends traffic to Service {name}, so a limit on it has no effect: \
                 name its IngressRoute or HTTPRoute in ingress.targetRefs"
            ));
        }
        if *kind != SERVICE || attachment.on_service {
            let (kind, object) = (*kind, object.clone());
            points.push(Route { kind, object });
        }
    }
    let stand_ins = ingresses.iter().filter(|_| !attachment.on_service);
    for ingress in stand_ins.filter(|ingress| backends(ingress).any(|(to, _)| is_named(to))) {
        match backends(ingress).find(|(service, _)| !is_named(service)) {
            Some((other, _)) => unsuitable(format!(
                "the limit cannot go on the Service unless every Traefik that serves it is known to be \
                 3.7 or later, and on Ingress {} it would also apply to Service {other}: split the Ingress, \
                 or set providers.traefik.pods",
                ingress.name_any()
            )),
            None => points.push(Route {
                kind: INGRESS,
                object: ingress.clone(),
            }),
        }
    }
    points
}

/// One of `ingresses` that also leads to a Service which is not among `services`, and that Service.
pub fn shared(ingresses: &[Object], services: &[&str]) -> Option<(String, String)> {
    ingresses.iter().find_map(|ingress| {
        let (other, _) = backends(ingress).find(|(to, _)| !services.contains(to))?;
        Some((ingress.name_any(), other.to_owned()))
    })
}

/// How many counters each proxy keeps for `point`: one for each router, or for each port of a
/// Service.
pub fn counters(context: &Context, point: &Route, ingresses: &[Object]) -> Result<usize, Problem> {
    let (Route { kind, object }, spared) = (point, other_workloads::rules(context, point));
    Ok(if *kind == SERVICE {
        ports_in_use(&object.name_any(), ingresses)
    } else if *kind == INGRESS_ROUTE {
        let rules = json::spec::<IngressRouteSpec>(object)?.routes;
        rules.map_or(0, |rules| rules.len()) - spared.len()
    } else if is_gateway_route(kind) {
        let spec: HttpRouteSpec = json::spec(object)?;
        let rules = spec.rules.iter().flatten().enumerate();
        rules
            .filter(|(index, rule)| rule.forwards() && !spared.contains_key(index))
            .map(|(_, rule)| rule.matches.as_ref().map_or(0, Vec::len).max(1))
            .sum()
    } else {
        backends(object).count()
    })
}

fn ports_in_use(service: &str, ingresses: &[Object]) -> usize {
    let backends = ingresses.iter().flat_map(|ingress| backends(ingress));
    let ports: BTreeSet<_> = backends.filter(|(name, _)| *name == service).collect();
    ports.len()
}
