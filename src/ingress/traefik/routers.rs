//! What Traefik calls the router that it makes of a path or a rule.

use std::{collections::HashMap, sync::LazyLock};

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
        let mut paths_by_stem = HashMap::<String, Vec<&str>>::new();
        for [host, path, _] in routes::paths(ingress).filter(|[.., service]| counts(service)) {
            paths_by_stem
                .entry(stem(host, path))
                .or_default()
                .push(path);
        }
        // Traefik tells paths that it spells alike apart by a hash of each router's rule.
        let stems = |host: &str, path: &str| {
            let stem = stem(host, path);
            if paths_by_stem[&stem].iter().all(|other| *other == path) {
                return vec![stem];
            }
            let rules = possible_rules(host, path);
            rules
                .iter()
                .map(|rule| format!("{stem}-{}", hash_of(rule)))
                .collect()
        };
        named_routes::of_ingress(ingress, counts, stems)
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

fn hash_of(rule: &str) -> String {
    let hash = digest(&SHA256, rule.as_bytes());
    hash.as_ref()[..10]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The rules that Traefik may make of an Ingress's host and path. Which one it makes depends on its
/// version, its settings and the path's type.
fn possible_rules(host: &str, path: &str) -> Vec<String> {
    let mut rules = Vec::new();
    let quotings: [fn(&str) -> String; 2] =
        [|text| format!("`{text}`"), |text| format!("{text:?}")];
    for quote in quotings {
        let call = |matcher: &str, text: &str| match text {
            "" => String::new(),
            _ => format!("{matcher}({})", quote(text)),
        };
        let mut hosts = vec![call("Host", host)];
        if let Some(domain) = host.strip_prefix("*.") {
            let escaped = domain.replace('.', r"\.");
            hosts.push(call("HostRegexp", &format!(r"^[a-zA-Z0-9-]+\.{escaped}$")));
            hosts.push(call(
                "HostRegexp",
                &format!("{{subdomain:[a-zA-Z0-9-]+}}.{domain}"),
            ));
        }
        let mut paths =
            Vec::from(["PathPrefix", "Path", "PathRegexp"].map(|matcher| call(matcher, path)));
        let whole = path.strip_suffix('/').unwrap_or(path);
        let below = call("PathPrefix", &format!("{whole}/"));
        paths.push(format!("({} || {below})", call("Path", whole)));
        for host in &hosts {
            rules.extend(
                paths
                    .iter()
                    .map(|path| match host.is_empty() || path.is_empty() {
                        true => format!("{host}{path}"),
                        false => format!("{host} && {path}"),
                    }),
            );
        }
    }
    rules
}

/// The names of the Services among `routes`.
pub fn services(routes: &[Route]) -> Vec<&str> {
    let services = routes.iter().filter(|route| route.kind == SERVICE);
    (services.filter_map(|service| service.object.metadata.name.as_deref())).collect()
}

fn of_ingress_route(context: &Context, object: &DynamicObject) -> Vec<NamedRoute> {
    let (namespace, name) = (context.namespace(), object.name_any());
    let rules = object.data["spec"]["routes"]
        .as_array()
        .into_iter()
        .flatten();
    let forwarding = rules
        .enumerate()
        .filter(|(_, rule)| !rule["services"][0].is_null());
    let named = forwarding.map(|(index, rule)| {
        let matched = rule["match"].as_str().unwrap_or_default();
        let usual = normalize(&format!("{namespace}-{name}-{}", hash_of(matched)));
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

/// The arguments of a rule's matchers whose names start with `family`. Negated matchers are left
/// out.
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
