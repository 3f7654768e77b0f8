//! The paths and rules of the user's objects, under names that the user knows.

use std::collections::{BTreeSet, HashMap};

use kube::{ResourceExt, core::DynamicObject};
use serde_json::Value;

use super::{
    json,
    routes::{self, GRPC_ROUTE, HttpRouteSpec, HttpRule, Route},
};
use crate::{
    metrics::RouteLabel,
    policy::{RouteKind, RouteSettings},
};

/// A policy with more routes than this has them measured and limited as one.
pub const MOST_ROUTES: usize = 64;

/// A path of an Ingress, under all of its hosts, or one rule of another kind.
pub struct NamedRoute {
    /// The name is unique among the policy's routes. It is empty until [`assign_names`] has run.
    pub name: String,
    pub kind: RouteKind,
    pub object: String,
    /// The position of the path or rule in `object`.
    pub index: usize,
    pub rule_name: Option<String>,
    pub host: Option<String>,
    /// The paths that the route matches. There is at least one.
    pub paths: Vec<String>,
    /// How many matches the proxy is given for the route, such as one for each host.
    pub matches: u32,
    /// The `stem` and the `rule` of each of the route's [`RouteLabel`]s.
    pub stems: Vec<(String, Option<usize>)>,
    /// Whether the names of its Services suggest that the route leads to the workload. A route that
    /// does not is still measured and limited, unless its Services' selectors show that it is
    /// another workload's.
    pub leads_to_workload: bool,
    /// The route's entry in `ingress.routes`.
    pub settings: Option<RouteSettings>,
}

impl NamedRoute {
    pub fn new(kind: RouteKind, object: &DynamicObject, index: usize, paths: Vec<String>) -> Self {
        Self {
            name: String::new(),
            kind,
            object: object.name_any(),
            index,
            rule_name: None,
            host: None,
            paths: if paths.is_empty() {
                vec!["/".into()]
            } else {
                paths
            },
            matches: 1,
            stems: Vec::new(),
            leads_to_workload: false,
            settings: None,
        }
    }

    pub fn is_in(&self, route: &Route) -> bool {
        self.kind.to_string() == route.kind.kind
            && route.object.metadata.name.as_ref() == Some(&self.object)
    }

    /// The kind and name of the route's object, such as `Ingress orders`.
    pub fn owner(&self) -> String {
        format!("{} {}", self.kind, self.object)
    }

    pub fn is_meant_by(&self, entry: &RouteSettings) -> bool {
        entry
            .path
            .as_ref()
            .is_some_and(|path| self.paths.contains(path))
            || (entry.name.is_some() && entry.name == self.rule_name)
    }

    pub fn labels(&self) -> impl Iterator<Item = RouteLabel> {
        self.stems.iter().map(|(stem, rule)| RouteLabel {
            route: self.name.clone(),
            kind: self.kind,
            stem: stem.clone(),
            rule: *rule,
        })
    }

    /// The names that the route could be given, the plainest first. The last one is always unique.
    fn possible_names(&self) -> Vec<String> {
        let (path, owner) = (&self.paths[0], self.owner());
        let names = [
            Some(path.clone()),
            self.rule_name.clone(),
            self.host.as_ref().map(|host| format!("{host}{path}")),
            Some(format!("{path} ({owner})")),
            Some(format!("{path} ({owner}, rule {})", self.index)),
        ];
        names.into_iter().flatten().collect()
    }
}

/// Gives each route its name and its settings. An entry that names the rule beats one that names
/// the path.
pub fn assign_names(mut routes: Vec<NamedRoute>, entries: &[RouteSettings]) -> Vec<NamedRoute> {
    let possible: Vec<_> = routes.iter().map(NamedRoute::possible_names).collect();
    let mut claims = HashMap::<&str, usize>::new();
    for name in possible.iter().flatten() {
        *claims.entry(name).or_default() += 1;
    }
    for (route, names) in routes.iter_mut().zip(&possible) {
        let unique = names.iter().find(|name| claims[name.as_str()] == 1);
        route.name = unique.or(names.last()).cloned().unwrap_or_default();
        let own = entries.iter().filter(|entry| route.is_meant_by(entry));
        route.settings = own.min_by_key(|entry| entry.name.is_none()).cloned();
    }
    routes
}

/// The paths of an Ingress that lead to a Service which `counts` accepts. `stems` gives the names
/// that the proxy may have for a host and a path.
pub fn of_ingress(
    ingress: &DynamicObject,
    counts: impl Fn(&str) -> bool,
    stems: impl Fn(&str, &str) -> Vec<String>,
) -> Vec<NamedRoute> {
    let mut found = Vec::<NamedRoute>::new();
    let paths = routes::paths(ingress).enumerate();
    for (index, [host, path, _]) in paths.filter(|(_, [.., service])| counts(service)) {
        let stems = stems(host, path).into_iter().map(|stem| (stem, None));
        let path = if path.is_empty() { "/" } else { path }.to_owned();
        if let Some(route) = found.iter_mut().find(|route| route.paths.contains(&path)) {
            route.matches += 1;
            route.stems.extend(stems);
        } else if found.len() <= MOST_ROUTES {
            found.push(NamedRoute {
                host: Some(host.to_owned()).filter(|host| !host.is_empty()),
                stems: stems.collect(),
                leads_to_workload: true,
                ..NamedRoute::new(RouteKind::Ingress, ingress, index, vec![path])
            });
        }
    }
    found
}

/// The rules of an HTTPRoute or a GRPCRoute. `stem` is the proxy's name for the rule at an index.
pub fn of_gateway_route(
    Route { kind, object }: &Route,
    leads_to_workload: impl Fn(&HttpRule) -> bool,
    stem: impl Fn(usize) -> (String, Option<usize>),
) -> Vec<NamedRoute> {
    let spec: HttpRouteSpec = json::spec(object).unwrap_or_default();
    let (kind, path_of): (_, fn(&Value) -> String) = match *kind == GRPC_ROUTE {
        true => (RouteKind::GrpcRoute, grpc_path),
        false => (RouteKind::HttpRoute, http_path),
    };
    let rules = spec.rules.iter().flatten().enumerate();
    let named = |(index, rule): (usize, &HttpRule)| {
        let matches = rule.matches.as_deref().unwrap_or_default();
        let (mut paths, mut seen) = (Vec::from_iter(matches.iter().map(path_of)), BTreeSet::new());
        paths.retain(|path| seen.insert(path.clone()));
        NamedRoute {
            rule_name: rule.name.clone(),
            host: spec.hostnames.iter().flatten().next().cloned(),
            matches: matches.len().max(1) as u32,
            stems: vec![stem(index)],
            leads_to_workload: leads_to_workload(rule),
            ..NamedRoute::new(kind, object, index, paths)
        }
    };
    rules
        .filter(|(_, rule)| rule.forwards())
        .map(named)
        .collect()
}

fn http_path(matched: &Value) -> String {
    matched["path"]["value"].as_str().unwrap_or("/").into()
}

/// The HTTP path of a gRPC match: `/SERVICE/METHOD`.
fn grpc_path(matched: &Value) -> String {
    match ["service", "method"].map(|part| matched["method"][part].as_str()) {
        [service, Some(method)] => format!("/{}/{method}", service.unwrap_or("*")),
        [service, None] => format!("/{}", service.unwrap_or_default()),
    }
}

/// Whether there are several routes, and few enough to be measured and limited separately.
pub fn are_separate(routes: &[NamedRoute]) -> bool {
    (2..=MOST_ROUTES).contains(&routes.len())
}
