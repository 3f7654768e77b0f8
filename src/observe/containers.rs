//! Finds the application among a pod's containers.

use crate::{
    cluster::{Container, PodSummary},
    metrics::{ContainerLimits, PodLimits},
    policy::{PolicySpec, sidecar},
};

/// The names of the proxies that service meshes inject, and of the operator's own. Such a proxy may be busier than a blocked
/// application, and must not be taken for it.
const MESH_PROXIES: [&str; 7] = [
    sidecar::CONTAINER,
    "istio-proxy",
    "linkerd-proxy",
    "envoy",
    "envoy-sidecar",
    "consul-dataplane",
    "kuma-sidecar",
];

/// The containers of a pod that may hold the application, the likeliest first.
fn candidates<'a>(pod: &'a PodSummary, spec: &PolicySpec) -> Vec<&'a Container> {
    let all = pod.containers.iter();
    if let Some(name) = &spec.metrics.container {
        return all.filter(|container| container.name == *name).collect();
    }
    let is_mesh_proxy = |container: &&Container| MESH_PROXIES.contains(&container.name.as_str());
    match pod.names_default_container || all.clone().all(|container| is_mesh_proxy(&container)) {
        true => all.take(1).collect(),
        false => all.filter(|container| !is_mesh_proxy(container)).collect(),
    }
}

/// The container that takes the pod's requests.
pub fn application<'a>(pod: &'a PodSummary, spec: &PolicySpec) -> Option<&'a Container> {
    let candidates = candidates(pod, spec);
    let serving = candidates.iter().find(|found| found.has_serving_port);
    serving.or(candidates.first()).copied()
}

/// The CPU and memory limits of the containers that may hold the application.
pub fn limits(pod: &PodSummary, spec: &PolicySpec) -> PodLimits {
    let limits = |container: &Container| ContainerLimits {
        name: container.name.clone(),
        cpu_limit: container.cpu_limit,
        memory_limit: container.memory_limit,
    };
    PodLimits {
        containers: candidates(pod, spec).into_iter().map(limits).collect(),
        cpu_limit: pod.cpu_limit,
    }
}
