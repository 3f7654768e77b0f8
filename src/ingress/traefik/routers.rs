//! What Traefik calls the router that it makes of a path or a rule.

use std::sync::LazyLock;

use kube::{ResourceExt, core::DynamicObject};
use regex::Regex;
use ring::digest::{SHA256, digest};

use super::{
    backends::of_http_route,
    balancers::{Reference, may_lead_to_workload},
    objects::INGRESS_ROUTE,
};
use crate::{
    ingress::{
        context::Context,
        named_routes::{self, NamedRoute},
        routes::{self, HttpRule, INGRESS, Route, SERVICE, is_gateway_route},
    },
    metrics::normalize,
    policy::RouteKind,
};

pub fn named_routes(context: &Context, routes: &[Route]) -> Option<Vec<NamedRoute>> {
    let (namespace, mut found) = (context.namespace(), Vec::new());
    let of_ingress = |ingress: &DynamicObject, counts: &dyn Fn(&str) -> bool| {
        let name = ingress.name_any();
        let stem = |host: &str, path: &str| normalize(&format!("{namespace}-{name}-{host}{path}"));
        named_routes::of_ingress(ingress, counts, stem)
    };
    let services = services(routes);
    if !services.is_empty() {
        for ingress in context.referring_to(&INGRESS, &services).ok()? {
            found.extend(of_ingress(&ingress, &|to| services.contains(&to)));
        }
    }
    let counts = routes::workloads_services(routes, &context.policy.spec.target_ref.name);
    for route @ Route { kind, object } in routes {
        if *kind == INGRESS {
            found.extend(of_ingress(object, &counts));
        } else if *kind == INGRESS_ROUTE {
            found.extend(of_ingress_route(context, object));
        } else if is_gateway_route(kind) {
            let (kind, name) = (kind.kind.to_lowercase(), object.name_any());
            let stem = normalize(&format!("{kind}-{namespace}-{name}-gw"));
            let leads = |rule: &HttpRule| {
                let all = rule.backend_refs.iter().flatten();
                may_lead_to_workload(context, all.map(|to| of_http_route(to, namespace)))
            };
            let stem = |index| (stem.clone(), Some(index));
            found.extend(named_routes::of_gateway_route(route, leads, stem));
        }
    }
    Some(found)
}

/// The names of the Services among `routes`.
pub fn services(routes: &[Route]) -> Vec<&str> {
    let services = routes.iter().filter(|route| route.kind == SERVICE);
    (services.filter_map(|it| it.object.metadata.name.as_deref())).collect()
}

fn of_ingress_route(context: &Context, object: &DynamicObject) -> Vec<NamedRoute> {
    let (namespace, name) = (context.namespace(), object.name_any());
    let rules = object.data["spec"]["routes"]
        .as_array()
        .into_iter()
        .flatten();
    let forwarding = rules
        .enumerate()
        .filter(|(_, it)| !it["services"][0].is_null());
    let named = forwarding.map(|(index, rule)| {
        let matched = rule["match"].as_str().unwrap_or_default();
        let hash = digest(&SHA256, matched.as_bytes());
        let hash: String = hash.as_ref()[..10]
            .iter()
            .map(|it| format!("{it:02x}"))
            .collect();
        let usual = normalize(&format!("{namespace}-{name}-{hash}"));
        let safe = format!("{namespace}_{name}_{index}");
        let paths = arguments(matched, "path").collect();
        NamedRoute {
            host: arguments(matched, "host").next(),
            stems: vec![(usual, None), (safe, None)],
            leads_to_workload: may_lead_to_workload(context, Reference::list(&rule["services"])),
            ..NamedRoute::new(RouteKind::IngressRoute, object, index, paths)
        }
    });
    named.collect()
}

/// What a rule gives to its matchers whose names start with `family`, unless it negates them.
fn arguments(rule: &str, family: &str) -> impl Iterator<Item = String> {
    const QUOTED: &str = r#"`[^`]*`|"[^"]*""#;
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(QUOTED).expect("a valid regex"));
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(!?)[\s(]*(\w+)\(((?:{QUOTED}|[\s,])+)\)")).expect("a valid regex")
    });
    let calls = CALL.captures_iter(rule).map(|call| call.extract().1);
    calls
        .filter(move |[not, name, _]| not.is_empty() && name.to_lowercase().starts_with(family))
        .flat_map(|[.., arguments]| ARGUMENT.find_iter(arguments))
        .map(|quoted| quoted.as_str()[1..quoted.len() - 1].to_owned())
}
