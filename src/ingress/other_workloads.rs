//! The paths and rules of a route that lead to other workloads, which a limit must spare.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::Value;

use super::{
    context::Context,
    routes::{self, INGRESS, Route, SERVICE},
};
use crate::policy::{Problem, Reason, RouteKind};

/// The rules that lead only to other workloads, by index, each with the name of one of its
/// Services.
///
/// The workload's Services are those that the policy names, and those that are named after the
/// workload. Any other Service is another workload's only if its selector contradicts all of their
/// selectors.
pub fn rules<'a>(context: &Context, route: &'a Route) -> BTreeMap<usize, &'a str> {
    let spec = &context.policy.spec;
    let is_own = |service: &&str| {
        let mut targets = spec.ingress.iter().flat_map(|ingress| &ingress.target_refs);
        service.starts_with(&spec.target_ref.name)
            || targets.any(|target| target.kind == RouteKind::Service && target.name == *service)
    };
    let selector = |service| routes::selector(&*context.get(&SERVICE, service).ok()??).ok();
    let rules = services_by_rule(route);
    let own: Vec<_> = rules
        .iter()
        .flatten()
        .flatten()
        .copied()
        .filter(is_own)
        .collect();
    let is_anothers = |service: &'a str| {
        let excludes = |own: &&'a str| {
            selector(service)
                .zip(selector(own))
                .is_some_and(|(theirs, ours)| {
                    (theirs.iter())
                        .any(|(key, value)| ours.get(key).is_some_and(|other| other != value))
                })
        };
        !own.is_empty() && !is_own(&service) && own.iter().all(excludes)
    };
    let found = rules.iter().enumerate().filter_map(|(index, services)| {
        let first = (*services.first()?)?;
        let mut services = services.iter();
        services
            .all(|service| service.is_some_and(is_anothers))
            .then_some((index, first))
    });
    found.collect()
}

/// Fails if a limit on the whole of `route` would hit another workload.
pub fn check(context: &Context, route: &Route, remedy: &str) -> Result<(), Problem> {
    let Some((_, service)) = rules(context, route).pop_first() else {
        return Ok(());
    };
    let (kind, name) = (route.kind.kind, route.object.name_any());
    let message = format!(
        "{kind} {name} gets no limit, because the limit would also apply to Service {service}, which belongs to another workload: {remedy}"
    );
    Err(Problem::new(Reason::RouteUnsuitable, message))
}

/// The names of each rule's Services. `None` stands for a backend that is not a Service of the
/// route's namespace.
fn services_by_rule(Route { kind, object }: &Route) -> Vec<Vec<Option<&str>>> {
    if *kind == INGRESS {
        return routes::backends(object)
            .map(|(service, _)| vec![Some(service)])
            .collect();
    }
    let is_local_service = |backend: &Value| {
        let namespace = backend["namespace"].as_str();
        backend["kind"]
            .as_str()
            .is_none_or(|kind| kind == SERVICE.kind)
            && (namespace.is_none() || namespace == object.metadata.namespace.as_deref())
    };
    let rules = either_list(&object.data["spec"], ["routes", "rules"]);
    let services = rules.map(|rule| {
        let backends = either_list(rule, ["services", "backendRefs"]);
        let names = backends.map(|backend| {
            backend["name"]
                .as_str()
                .filter(|_| is_local_service(backend))
        });
        names.collect()
    });
    services.collect()
}

/// The items of a list that has one name in an IngressRoute, and another in the Gateway API.
fn either_list<'a>(parent: &'a Value, names: [&str; 2]) -> impl Iterator<Item = &'a Value> {
    names
        .map(|name| parent[name].as_array())
        .into_iter()
        .flatten()
        .flatten()
}
