//! How Istio's sidecars are recognised in a cluster.

use serde_json::Value;

use crate::ingress::discovery::{Discovery, Sidecar};

pub const PROXY_CONTAINER: &str = "istio-proxy";

/// The protocols in which Istio sees no requests, as ports are named and numbered.
const OPAQUE_PROTOCOLS: [&str; 7] = ["tcp", "tls", "https", "udp", "mongo", "mysql", "redis"];
const OPAQUE_PORTS: [u64; 7] = [3306, 5432, 5672, 6379, 9092, 11211, 27017];

pub const DISCOVERY: Discovery = Discovery {
    sidecar: Some(Sidecar {
        container: PROXY_CONTAINER,
        is_injected,
        may_see_requests,
    }),
    system_namespace: Some("istio-system"),
    ..Discovery::NONE
};

fn is_injected(namespace_labels: &Value, template: &Value) -> bool {
    let metadata = &template["metadata"];
    let [label, annotation] =
        ["labels", "annotations"].map(|field| metadata[field]["sidecar.istio.io/inject"].as_str());
    let is_asked = namespace_labels["istio-injection"] == "enabled"
        || label == Some("true")
        || namespace_labels["istio.io/rev"].is_string()
        || metadata["labels"]["istio.io/rev"].is_string();
    let is_refused = namespace_labels["istio-injection"] == "disabled"
        || label.or(annotation) == Some("false")
        || template["spec"]["hostNetwork"] == true;
    is_asked && !is_refused
}

fn may_see_requests(port: &Value) -> bool {
    let name = port["appProtocol"].as_str().or(port["name"].as_str());
    let protocol = name
        .unwrap_or_default()
        .split('-')
        .next()
        .unwrap_or_default();
    let number = port["port"].as_u64().unwrap_or_default();
    !OPAQUE_PROTOCOLS.contains(&protocol.to_lowercase().as_str()) && !OPAQUE_PORTS.contains(&number)
}
