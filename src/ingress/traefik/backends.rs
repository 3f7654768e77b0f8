//! The Services behind a route, by which Traefik labels its metrics.

use kube::ResourceExt;

use super::{
    balancers::{self, Reference},
    gateways,
    objects::INGRESS_ROUTE,
};
use crate::{
    cluster::Object,
    ingress::{
        context::Context,
        json,
        routes::{self, BackendRef, HttpRouteSpec, INGRESS, Route, SERVICE, is_gateway_route},
    },
    metrics::{Backend, BackendRole},
};

/// The Services behind a route, each with its port as the route spells it.
pub fn behind(context: &Context, Route { kind, object }: &Route) -> Vec<Backend> {
    if *kind == SERVICE {
        let name = object.name_any();
        let ingresses = context.referring_to(&INGRESS, &[&name]).unwrap_or_default();
        let all = ingresses.iter().flat_map(of_ingress);
        all.filter(|backend| backend.service == name).collect()
    } else if is_gateway_route(kind) {
        let spec: HttpRouteSpec = json::spec(object).unwrap_or_default();
        let all = spec
            .forwarding_rules()
            .flat_map(|rule| rule.backend_refs.iter().flatten());
        let references = all.map(|to| of_http_route(to, context.namespace()));
        balancers::follow(context, references.collect())
    } else if *kind == INGRESS_ROUTE {
        of_ingress_route(context, object)
    } else {
        of_ingress(object)
    }
}

/// Removes the backends that would show a tenant the traffic of another namespace without consent.
pub fn confine(
    context: &Context,
    route: &Route,
    backends: &mut Vec<Backend>,
    allows_cross_namespace: impl Fn() -> bool,
) {
    backends.retain(|backend| match backend.role {
        BackendRole::CatchAll => !has_default_backend_elsewhere(context),
        // Such a name includes a namespace, which can be any.
        BackendRole::OtherProvider => {
            !backend.service.contains("@kubernetes") || allows_cross_namespace()
        }
        _ if backend.namespace.is_none() => true,
        BackendRole::Direct if is_gateway_route(&route.kind) => {
            gateways::has_resolved_backends(&route.object)
        }
        _ => allows_cross_namespace(),
    });
}

/// Whether another namespace may have an Ingress with only a default backend. Traefik has a single
/// default backend, and its series do not say whose it is.
fn has_default_backend_elsewhere(context: &Context) -> bool {
    let others = context
        .objects
        .namespaces(&INGRESS, &|other| other != context.namespace());
    others.iter().any(|namespace| {
        let found = context
            .objects
            .peek(&INGRESS, namespace, Some(&[routes::ONLY_A_DEFAULT]));
        !found.is_ok_and(|ingresses| ingresses.is_empty())
    })
}

fn of_ingress(ingress: &Object) -> Vec<Backend> {
    let mut backends = routes::services(ingress);
    if routes::has_only_a_default(ingress) {
        let defaults = backends.clone().into_iter().map(|backend| Backend {
            role: BackendRole::CatchAll,
            ..backend
        });
        backends.extend(defaults);
    }
    backends
}

fn of_ingress_route(context: &Context, route: &Object) -> Vec<Backend> {
    let (mut family, mut references) = (vec![route.clone()], Vec::new());
    let mut next = 0;
    while let Some(member) = family.get(next).cloned() {
        let rules = member.data["spec"]["routes"]
            .as_array()
            .into_iter()
            .flatten();
        references.extend(
            rules
                .clone()
                .flat_map(|rule| Reference::list(&rule["services"])),
        );
        // A rule with no services hands its requests on to the routes that name it as a parent.
        if rules.clone().any(|rule| rule["services"][0].is_null()) {
            let children = context.referring_to(&INGRESS_ROUTE, &[&member.name_any()]);
            for child in children.unwrap_or_default() {
                if family
                    .iter()
                    .all(|known| known.metadata.name != child.metadata.name)
                {
                    family.push(child);
                }
            }
        }
        next += 1;
    }
    let children = family[1..].iter().map(|child| Backend {
        service: child.name_any(),
        role: BackendRole::ChildRoute,
        ..Backend::default()
    });
    children
        .chain(balancers::follow(context, references))
        .collect()
}

pub fn of_http_route(to: &BackendRef, namespace: &str) -> Reference {
    // Here, unlike in Traefik's own kinds, a name with a provider includes the namespace.
    let local = (to.name.strip_suffix(balancers::OWN_PROVIDER))
        .and_then(|name| name.strip_prefix(namespace)?.strip_prefix(['-', '_']));
    let is_elsewhere = local.is_none() && to.name.contains('@');
    Reference {
        name: local.unwrap_or(&to.name).into(),
        namespace: to.namespace.clone(),
        port: to.port.map(|port| port.to_string()),
        role: match to.kind.as_deref() {
            Some(balancers::KIND) if is_elsewhere => BackendRole::OtherProvider,
            Some(balancers::KIND) => BackendRole::Balancer,
            _ => BackendRole::Direct,
        },
    }
}
