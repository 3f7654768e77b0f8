//! Objects and helpers for the tests of whole suggestions.

mod dependencies;
mod queue;
mod routes;
mod scaling;

use serde_json::{Value, json};

use super::candidate;
use super::inventory::Inventory;
use super::proxies::ProxySettings;
use super::suggestion::Suggestion;

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn global(kind: &str, name: &str, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn deployment(name: &str, container: Value) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    object(
        "Deployment",
        name,
        json!({"replicas": 3, "template": template}),
    )
}

fn service(name: &str, app: &str) -> Value {
    object(
        "Service",
        name,
        json!({"selector": {"app": app}, "ports": [{"port": 80}]}),
    )
}

fn ingress(name: &str, class: Option<&str>, services: &[&str]) -> Value {
    let path = |name| json!({"pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}});
    let paths: Vec<_> = services.iter().map(path).collect();
    object(
        "Ingress",
        name,
        json!({"ingressClassName": class, "rules": [{"http": {"paths": paths}}]}),
    )
}

/// Suggests a policy for the first of `objects`.
fn suggest(objects: Vec<Value>) -> Result<Suggestion, String> {
    suggest_with_probes(objects, true)
}

fn suggest_with_probes(objects: Vec<Value>, probes: bool) -> Result<Suggestion, String> {
    let first = objects[0].clone();
    let mut inventory = Inventory::default();
    inventory.extend(objects);
    let (candidates, skipped) = candidate::find(&inventory, &ProxySettings::default(), true);
    match candidates
        .iter()
        .find(|candidate| *candidate.workload.object == first)
    {
        Some(candidate) => candidate.suggest(&inventory, probes),
        None => Err(skipped[0].1.clone()),
    }
}

/// The suggested spec for the Deployment `orders`, which has the Service `web`.
fn spec_with(others: &[Value]) -> Result<Value, String> {
    let own = [deployment("orders", json!({})), service("web", "orders")];
    Ok(suggest([&own, others].concat())?.object["spec"].take())
}
