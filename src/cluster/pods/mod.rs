//! Pods, reduced to the little that a decision needs.

mod sidecar_ports;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, de::IgnoredAny};

use self::sidecar_ports::without_sidecar;
use super::owner::{OwnerIdentity, OwnerReference};
use super::raw::RawObject;
use crate::policy::{
    DeclaredPort, HttpPort, HttpVersion, PodEndpoint, PodState, Port, PortName, ScrapeAnnotations,
    Seconds, UnixTime, fnv1a, quantity,
};

/// The labels by which Deployments, StatefulSets and Argo Rollouts mark a revision.
const REVISION_LABELS: [&str; 3] = [
    "pod-template-hash",
    "controller-revision-hash",
    "rollouts-pod-template-hash",
];

#[derive(Debug)]
pub struct PodSummary {
    pub name: String,
    pub uid: Box<str>,
    pub labels: BTreeMap<String, String>,
    /// The name of the workload that controls it, directly or through a ReplicaSet.
    pub owner: Option<String>,
    /// Tells that workload from another of the same name.
    pub owner_identity: Option<OwnerIdentity>,
    pub node: Option<Arc<str>>,
    /// A number that changes when the pod is replaced by one of the same name, or a container
    /// restarts.
    pub incarnation: u32,
    pub probe: ProbeAnnotations,
    pub state: PodState,
    /// When the pod entered `state`.
    pub since: UnixTime,
    pub created: UnixTime,
    pub terminating: bool,
    /// The pod was evicted or has completed, and only waits to be deleted.
    pub finished: bool,
    pub is_scheduled: bool,
    pub has_been_ready: bool,
    /// Why a container has not started, such as `ImagePullBackOff`.
    pub waiting_for: Option<String>,
    /// Why the pod has no node, in the scheduler's words.
    pub unschedulable: Option<String>,
    /// kubectl's default container comes first.
    pub containers: Box<[Container]>,
    /// Whether an annotation names the default container.
    pub names_default_container: bool,
    /// The limit of the pod as a whole, in cores.
    pub cpu_limit: Option<f64>,
    pub endpoint: Option<Arc<PodEndpoint>>,
}

#[derive(Debug)]
pub struct Container {
    pub name: String,
    /// In cores.
    pub cpu_limit: Option<f64>,
    /// In bytes.
    pub memory_limit: Option<f64>,
    /// The shortest timeout of the container's HTTP and gRPC probes. No other kind of probe waits
    /// for a thread.
    pub probe_timeout: Option<Seconds>,
    /// The port of its readiness probe, if that speaks plain HTTP or gRPC.
    pub readiness_port: Option<HttpPort>,
    /// Whether the container declares a port that is not named as one for management.
    pub has_serving_port: bool,
}

/// What the pod's owner says about the queue probe.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ProbeAnnotations {
    #[serde(rename = "unstarve.io/probe")]
    pub enabled: Option<Box<str>>,
    #[serde(rename = "unstarve.io/probe-port")]
    pub port: Option<Box<str>>,
    #[serde(rename = "unstarve.io/probe-path")]
    pub path: Option<Box<str>>,
}

impl PodSummary {
    pub fn reduce(raw: &RawObject) -> serde_json::Result<Self> {
        let FullPod {
            metadata,
            mut spec,
            status,
        } = raw.parse()?;
        let created = moment(metadata.creation_timestamp.as_ref());
        let (state, since) = match &metadata.deletion_timestamp {
            // The timestamp is the end of the grace period.
            Some(end) => (
                PodState::Gone,
                moment(Some(end)) - metadata.deletion_grace_period_seconds,
            ),
            None => status.state(created),
        };
        let default = metadata.annotations.default_container.as_ref();
        spec.containers.sort_by_key(|c| Some(&c.name) != default);
        let names_default_container = default.is_some();
        let is_running = status.phase == "Running" && metadata.deletion_timestamp.is_none();
        let ip = status.pod_ip.parse().ok().filter(|_| is_running);
        let (ports, sidecar_port_name) = without_sidecar(spec.ports());
        let endpoint = ip.map(|ip| PodEndpoint {
            ip,
            secondary_ip: (status.pod_ips.get(1)).and_then(|entry| entry.ip.parse().ok()),
            uses_host_network: spec.host_network,
            ports,
            sidecar_port_name,
            annotations: metadata.annotations.scrape.clone(),
        });
        let scheduling = status.condition("PodScheduled");
        let (owner, owner_identity) =
            OwnerIdentity::of(&metadata.owner_references, &metadata.labels).unzip();
        let restarts = status.container_statuses.iter().map(|c| c.restart_count);
        Ok(Self {
            name: raw.name().to_owned(),
            owner,
            owner_identity,
            node: spec.node_name.as_deref().map(Arc::from),
            incarnation: restarts.fold(fnv1a(&metadata.uid), u32::wrapping_add),
            probe: metadata.annotations.probe,
            state,
            since,
            created,
            terminating: metadata.deletion_timestamp.is_some(),
            finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            is_scheduled: scheduling.is_some_and(Condition::is_true) || status.start_time.is_some(),
            has_been_ready: status.has_been_ready(),
            waiting_for: status
                .container_statuses
                .iter()
                .find_map(|c| c.state.waiting.as_ref()?.reason.clone()),
            unschedulable: scheduling.and_then(|c| c.message.clone()),
            names_default_container,
            cpu_limit: spec.resources.limit("cpu"),
            endpoint: endpoint.map(Arc::new),
            containers: spec.containers.into_iter().map(Container::from).collect(),
            labels: metadata.labels,
            uid: metadata.uid,
        })
    }

    pub fn revision(&self) -> Option<&String> {
        REVISION_LABELS.iter().find_map(|key| self.labels.get(*key))
    }
}

impl From<FullContainer> for Container {
    fn from(container: FullContainer) -> Self {
        let limit = |name| container.resources.limit(name);
        let probes = [&container.readiness_probe, &container.liveness_probe];
        let timeouts = (probes.into_iter().flatten())
            .filter(|probe| probe.http_get.is_some() || probe.grpc.is_some())
            .map(|probe| probe.timeout_seconds.unwrap_or(1.0));
        let mut names = container.ports.iter().map(|port| port.name.as_deref());
        Self {
            probe_timeout: timeouts.reduce(f64::min),
            readiness_port: container.readiness_port(),
            has_serving_port: names
                .any(|name| !name.is_some_and(|name| PortName(name).is_for_management())),
            cpu_limit: limit("cpu"),
            memory_limit: limit("memory"),
            name: container.name,
        }
    }
}

fn moment(time: Option<&Time>) -> UnixTime {
    time.map(UnixTime::from).unwrap_or_default()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FullPod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: Box<str>,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    owner_references: Vec<OwnerReference>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Seconds,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kubectl.kubernetes.io/default-container")]
    default_container: Option<String>,
    #[serde(flatten)]
    scrape: ScrapeAnnotations,
    #[serde(flatten)]
    probe: ProbeAnnotations,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<FullContainer>,
    init_containers: Vec<FullContainer>,
    host_network: bool,
    node_name: Option<String>,
    resources: Resources,
}

impl Spec {
    fn ports(&self) -> Vec<DeclaredPort> {
        let sidecars =
            (self.init_containers.iter()).filter(|container| container.restart_policy == "Always");
        let ports = (self.containers.iter().chain(sidecars)).flat_map(|container| &container.ports);
        let tcp = ports.filter(|port| {
            port.protocol
                .as_ref()
                .is_none_or(|protocol| protocol == "TCP")
        });
        tcp.map(|port| DeclaredPort {
            name: port.name.clone(),
            number: port.container_port,
        })
        .collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    name: Option<Box<str>>,
    container_port: u16,
    protocol: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FullContainer {
    name: String,
    resources: Resources,
    ports: Vec<ContainerPort>,
    restart_policy: String,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Probe {
    timeout_seconds: Option<Seconds>,
    http_get: Option<HttpGet>,
    grpc: Option<Grpc>,
}

#[derive(Deserialize)]
struct HttpGet {
    port: Port,
    #[serde(default)]
    path: String,
    host: Option<String>,
    scheme: Option<String>,
}

#[derive(Deserialize)]
struct Grpc {
    port: u16,
}

impl FullContainer {
    fn readiness_port(&self) -> Option<HttpPort> {
        let probe = self.readiness_probe.as_ref()?;
        if let Some(Grpc { port }) = probe.grpc {
            return Some(HttpPort {
                number: port,
                version: HttpVersion::Http2,
            });
        }
        // Istio's injector points the probe at its own agent, under this prefix.
        let get = probe.http_get.as_ref().filter(|get| {
            get.host.is_none()
                && get.scheme.as_deref() != Some("HTTPS")
                && !get.path.starts_with("/app-health/")
        })?;
        let number = match &get.port {
            Port::Number(number) => *number,
            Port::Name(name) => {
                let mut ports = self.ports.iter();
                (ports.find(|port| port.name.as_deref() == Some(name))?).container_port
            }
        };
        Some(HttpPort {
            number,
            version: HttpVersion::Http1,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: BTreeMap<String, String>,
}

impl Resources {
    fn limit(&self, name: &str) -> Option<f64> {
        quantity(self.limits.get(name)?).filter(|limit| *limit > 0.0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<k8s_openapi::api::core::v1::PodIP>,
    start_time: Option<Time>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
}

impl Status {
    fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|c| c.r#type == name)
    }

    /// Whether the pod is ready or has ever been. The kubelet first sets `Ready`, to false, when it
    /// starts the pod, so a later transition means that the pod was ready in between.
    fn has_been_ready(&self) -> bool {
        const START_MARGIN: Seconds = 5.0;
        self.condition("Ready").is_some_and(|ready| {
            let changed = moment(ready.last_transition_time.as_ref());
            ready.is_true()
                || (self.phase == "Running"
                    && changed > moment(self.start_time.as_ref()) + START_MARGIN)
        })
    }

    fn state(&self, created: UnixTime) -> (PodState, UnixTime) {
        let ready = self.condition("Ready");
        let changed = moment(ready.and_then(|c| c.last_transition_time.as_ref())).max(created);
        let states = || self.container_statuses.iter().map(|c| &c.state);
        let starts = states().filter_map(|state| state.running.as_ref());
        let started = starts.fold(created, |latest, running| {
            latest.max(moment(running.started_at.as_ref()))
        });
        let crashed = states().any(|state| state.waiting.is_some() || state.terminated.is_some());
        let has_restarted = self.container_statuses.iter().any(|c| c.restart_count > 0);
        let gated = ready.is_some_and(|c| c.reason == "ReadinessGatesNotReady");
        // The node controller clears Ready for a silent node, and leaves the containers as they were.
        let node_lost = !gated
            && self
                .condition("ContainersReady")
                .is_some_and(Condition::is_true);
        match self.phase.as_str() {
            "Pending" | "" => (PodState::Pending, created),
            "Running" if ready.is_some_and(Condition::is_true) => (PodState::Ready, changed),
            "Running" if crashed && self.has_been_ready() => (PodState::Restarting, changed),
            "Running" if crashed || node_lost => (PodState::Gone, changed),
            "Running" if changed > started && !gated => (PodState::Unready, changed),
            "Running" if has_restarted && self.has_been_ready() => (PodState::Restarting, changed),
            "Running" => (PodState::Starting, started),
            _ => (PodState::Gone, changed),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: Option<String>,
    last_transition_time: Option<Time>,
}

impl Condition {
    fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: u32,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    running: Option<Running>,
    waiting: Option<Waiting>,
    terminated: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    started_at: Option<Time>,
}

#[derive(Deserialize)]
struct Waiting {
    reason: Option<String>,
}
