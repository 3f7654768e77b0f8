//! Predicts the queue probe's port for a workload that has no policy yet.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::containers::application;
use super::probe_port::{self, SelectingService};
use crate::cluster::PodSummary;
use crate::policy::{HttpPort, PolicySpec};

/// The port that the operator would probe on a pod made from `template`, if no ingress leads to the
/// pod. `services` are the Service objects that select such pods. The error says what to change.
pub fn probe_port_of_template(template: &Value, services: &[&Value]) -> Result<HttpPort, String> {
    let unreadable = |error| format!("its pod template cannot be read: {error}");
    // Only a running pod with an address has an endpoint. Nothing is sent to this address.
    let status = json!({"phase": "Running", "podIP": "0.0.0.0"});
    let metadata = template["metadata"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    let pod = json!({"metadata": metadata, "spec": template["spec"], "status": status});
    let pod = serde_json::from_str(&pod.to_string()).map_err(unreadable)?;
    let mut pod = PodSummary::reduce(&pod).map_err(unreadable)?;
    // A Service may also select by a label that a controller adds, as Argo Rollouts does.
    for service in services {
        let selector = BTreeMap::<String, String>::deserialize(&service["spec"]["selector"]);
        pod.labels.extend(selector.unwrap_or_default());
    }
    let endpoint = pod
        .endpoint
        .as_ref()
        .expect("a running pod has an endpoint");

    let spec = PolicySpec::deserialize(json!({"targetRef": {"kind": "", "name": ""}}));
    let spec = spec.expect("a spec needs only a target");
    let readiness = application(&pod, &spec).and_then(|container| container.readiness_port);
    let services = services.iter().map(|service| &service["spec"]);
    let services = services.filter_map(|spec| SelectingService::deserialize(spec).ok());
    probe_port::choose(&pod, endpoint, readiness, &Vec::from_iter(services), &[])
}
