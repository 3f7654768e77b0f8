//! What the status of an HTTPRoute or a GRPCRoute shows about its Gateways.

use kube::{ResourceExt, core::DynamicObject};
use serde_json::Value;

const CONTROLLER: &str = "traefik.io/gateway-controller";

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
        !controllers.is_empty() && controllers.iter().all(|name| *name == CONTROLLER)
    };
    let other = items(&route.data["spec"]["parentRefs"]).find(|parent| !is_traefiks(parent))?;
    let [kind, namespace, name] = identity(other, &namespace);
    Some(format!(
        "its status does not show that Traefik serves {kind} {namespace}/{name}, and another proxy \
         would refuse Traefik's filter: give each proxy a route of its own"
    ))
}

/// Whether Traefik has resolved all of the route's backends as they are now. For a Service in
/// another namespace, that takes a ReferenceGrant.
pub fn has_resolved_backends(route: &DynamicObject) -> bool {
    reports(route).any(|report| {
        let mut conditions = items(&report["conditions"]);
        report["controllerName"] == CONTROLLER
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
