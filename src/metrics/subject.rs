//! The facts about a policy's target that a source needs in order to measure it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Backend, IngressPreset, MetricsUrl, RouteLabel};
use crate::policy::{HttpPort, Limit, PodEndpoint, Port};

/// What the API server knows about a policy's target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    /// The names of the pods that exist.
    pub pods: Vec<String>,
    pub pod_counts: Option<PodCounts>,
    /// The container whose CPU and memory count.
    pub container: Option<String>,
    /// That container's CPU limit, in cores.
    pub cpu_limit: Option<f64>,
    /// That container's memory limit, in bytes.
    pub memory_limit: Option<f64>,
    /// The Services behind `ingress.targetRefs`. If the list is empty, they are guessed from names.
    pub backends: Vec<Backend>,
    /// What the proxy calls the policy's routes, if it has several.
    pub route_labels: Vec<RouteLabel>,
    /// The series of the policy's ingress. Without them no traffic is read.
    pub ingress: Option<&'static IngressPreset>,
    /// The other containers that may run the application, if nothing names its container.
    pub other_containers: Vec<ContainerLimits>,
    /// The CPU limit of a pod as a whole, in cores.
    pub pod_cpu_limit: Option<f64>,
    /// By name, the pods whose limits differ from the ones above, as in a rollout or under a VPA.
    pub own_limits: BTreeMap<String, PodLimits>,
    /// The name of each scheduled pod, and that of its node.
    pub nodes: Vec<(String, Arc<str>)>,
    /// The pods that the target owns, that have been ready and still run.
    pub probe_targets: Vec<ProbeTarget>,
    /// Whether the Services cannot be listed yet, so that the ports of `probe_targets` may be wrong.
    pub is_service_cache_loading: bool,
    /// The running pods that the target owns, by name.
    pub endpoints: Vec<(String, Arc<PodEndpoint>)>,
    pub proxies: Proxies,
    /// The policy's own limit, if one is in force.
    pub limit: Option<Limit>,
    pub is_in_episode: bool,
    /// The queue probe's shortest round trip in seconds, if one is stored for the pods' revision.
    pub stored_round_trip: Option<f64>,
    /// Whether the target has pods, and none of them is ready.
    pub has_no_ready_pod: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerLimits {
    pub name: String,
    pub cpu_limit: Option<f64>,
    pub memory_limit: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodLimits {
    /// The containers that may run the application, the likeliest first.
    pub containers: Vec<ContainerLimits>,
    /// The CPU limit of the pod as a whole, in cores.
    pub cpu_limit: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProbeTarget {
    pub pod: String,
    /// A number that changes when the pod is replaced or restarted.
    pub incarnation: u32,
    pub endpoint: Arc<PodEndpoint>,
    /// The error says why the pod is not probed.
    pub port: Result<HttpPort, String>,
    /// The path in the pod's annotation, which has not been validated.
    pub path: Option<Box<str>>,
}

/// Where the policy's traffic can be read directly.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Proxies {
    /// The proxies' pods have yet to be listed.
    #[default]
    Awaited,
    /// No proxy can be read. The text says what to do about that.
    Missing(Arc<str>),
    Urls(Vec<MetricsUrl>),
    Pods {
        endpoints: Vec<Arc<PodEndpoint>>,
        port: Option<Port>,
    },
    /// Each of the target's pods has a proxy of its own.
    Sidecars,
    /// Each of the target's pods has the operator's own sidecar.
    Steered,
}

impl Subject {
    /// Of the containers that may hold the application, the one that uses the most `cores`.
    pub fn application(
        &self,
        pod: &str,
        cores: impl Fn(&str) -> Option<f64>,
    ) -> Option<ContainerLimits> {
        let used = |container: &ContainerLimits| cores(&container.name).unwrap_or(0.0);
        let by_use = |a: &ContainerLimits, b: &ContainerLimits| used(a).total_cmp(&used(b));
        if let Some(own) = self.own_limits.get(pod) {
            return own.containers.iter().rev().cloned().max_by(by_use);
        }
        let first = self.container.clone().map(|name| ContainerLimits {
            name,
            cpu_limit: self.cpu_limit,
            memory_limit: self.memory_limit,
        });
        let candidates = self.other_containers.iter().cloned().chain(first);
        candidates.max_by(by_use)
    }

    /// CPU use as a share of the container's limit or of the pod's limit, whichever share is higher.
    pub fn cpu_share(
        &self,
        pod: &str,
        limit: Option<f64>,
        cores: f64,
        cores_in_pod: f64,
    ) -> Option<f64> {
        let own = limit.map(|limit| cores / limit);
        let pod_limit = (self.own_limits.get(pod)).map_or(self.pod_cpu_limit, |own| own.cpu_limit);
        let shared = pod_limit.map(|limit| cores_in_pod / limit);
        own.into_iter().chain(shared).reduce(f64::max)
    }
}

/// How many pods there are around the target, its own included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PodCounts {
    pub in_namespace: usize,
    pub in_cluster: usize,
}
