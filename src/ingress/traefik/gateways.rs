//! Whether the Gateways of an HTTPRoute or a GRPCRoute are all Traefik's.

use std::collections::BTreeSet;

use kube::{ResourceExt, core::DynamicObject};
use serde_json::Value;

use super::discovery::GATEWAY_CONTROLLER;
use crate::{
    cluster::{Kind, Objects},
    ingress::pruning::kind,
    policy::Problem,
};

const GATEWAY: Kind = kind("gateway.networking.k8s.io", "v1", "Gateway", "gateways");

/// Why a filter that names the operator's Middleware would break the route.
pub fn obstacle(route: &DynamicObject, has_safe_naming: bool) -> Option<String> {
    let namespace = route.namespace().unwrap_or_default();
    if namespace.contains("--") && !has_safe_naming {
        let cause = "Traefik finds no Middleware for a filter in a namespace with -- in its name: \
                     turn on Traefik's safeNaming, or use an Ingress or an IngressRoute";
        return Some(cause.into());
    }
    // Another controller answers 500 on a route with a filter that it does not know.
    let is_traefiks = |parent: &&Value| {
        let parent = identity(parent, &namespace);
        let accepting = reports(route).filter(|report| {
            identity(&report["parentRef"], &namespace) == parent && holds(report, "Accepted")
        });
        let controllers: Vec<_> = accepting.map(|report| &report["controllerName"]).collect();
        !controllers.is_empty() && controllers.iter().all(|name| *name == GATEWAY_CONTROLLER)
    };
    let other = items(&route.data["spec"]["parentRefs"]).find(|parent| !is_traefiks(parent))?;
    let [kind, namespace, name] = identity(other, &namespace);
    Some(format!(
        "the status of {kind} {namespace}/{name} does not show that Traefik serves it, and another proxy \
         would refuse Traefik's filter: give each proxy a route of its own"
    ))
}

/// Why the filter could break a route that is on several Gateways. Some versions of Traefik accept
/// such a route on other proxies' Gateways too, so only a common class shows that all are
/// Traefik's.
pub fn obstacle_among_several(
    objects: &dyn Objects,
    route: &DynamicObject,
) -> Result<Option<String>, Problem> {
    let own = route.namespace().unwrap_or_default();
    let parents = items(&route.data["spec"]["parentRefs"]);
    let parents: BTreeSet<_> = parents.map(|parent| identity(parent, &own)).collect();
    if parents.len() < 2 {
        return Ok(None);
    }
    let mut first_class = None;
    for [kind, namespace, name] in parents {
        let gateway = objects
            .get(&GATEWAY, namespace, name)?
            .filter(|_| kind == GATEWAY.kind);
        let class = gateway.map(|gateway| gateway.data["spec"]["gatewayClassName"].clone());
        if class.is_none() || *first_class.get_or_insert(class.clone()) != class {
            return Ok(Some(format!(
                "{kind} {namespace}/{name} is not known to have the class of its other Gateways, and \
                 another proxy would refuse Traefik's filter: give each class a route of its own"
            )));
        }
    }
    Ok(None)
}

/// Whether Traefik has resolved all of the route's backends as they are now. For a Service in
/// another namespace, that takes a ReferenceGrant.
pub fn has_resolved_backends(route: &DynamicObject) -> bool {
    reports(route).any(|report| {
        let mut conditions = items(&report["conditions"]);
        report["controllerName"] == GATEWAY_CONTROLLER
            && holds(report, "Accepted")
            && holds(report, "ResolvedRefs")
            && conditions.all(|condition| {
                condition["observedGeneration"].as_i64() == route.metadata.generation
            })
    })
}

fn reports(route: &DynamicObject) -> impl Iterator<Item = &Value> {
    items(&route.data["status"]["parents"])
}

fn holds(report: &Value, kind: &str) -> bool {
    let mut conditions = items(&report["conditions"]);
    conditions.any(|condition| condition["type"] == kind && condition["status"] == "True")
}

/// A parent's kind, namespace and name.
fn identity<'a>(parent: &'a Value, namespace: &'a str) -> [&'a str; 3] {
    [("kind", "Gateway"), ("namespace", namespace), ("name", "")]
        .map(|(field, default)| parent[field].as_str().unwrap_or(default))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
