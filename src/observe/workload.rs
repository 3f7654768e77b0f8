//! What the API server shows of a policy's workload.

use std::sync::Arc;

use super::probe_port::{self, Service};
use super::scale_target::ScaleTarget;
use crate::{
    cluster::{AutoscalerObject, Cluster, Container, LastScale, PodSummary, Quotas, StoredPolicy},
    decide::{Autoscaler, Fleet, Pod, PodObstacle, PodSupply, WaitingPod},
    metrics::{Backend, ContainerLimits, PodCounts, PodLimits, ProbeTarget, Subject},
    policy::{PodState, PolicySpec, Problem, Reason, Seconds},
};

/// What the scheduler and the quota's admission say when fewer pods would make room.
const LACK_OF_ROOM: [&str; 7] = [
    "exceeded quota",
    "Insufficient ",
    "Too many pods",
    "anti-affinity",
    "free ports",
    "topology spread",
    "max volume count",
];

/// What meshes name the proxy that they inject. It may well be busier than a blocked application.
const MESH_PROXIES: [&str; 6] = [
    "istio-proxy",
    "linkerd-proxy",
    "envoy",
    "envoy-sidecar",
    "consul-dataplane",
    "kuma-sidecar",
];

/// A Deployment's default `progressDeadlineSeconds`.
const LONGEST_START: Seconds = 600.0;

pub struct WorkloadSnapshot {
    /// The autoscaler, if there is one, and then the workload.
    pub targets: Vec<ScaleTarget>,
    pub pods: Vec<Arc<PodSummary>>,
    /// The target's `spec.replicas`.
    replicas: u32,
    pod_counts: PodCounts,
    creation_failure: Option<String>,
    is_rolling_out: bool,
}

impl WorkloadSnapshot {
    pub async fn read(
        cluster: &Cluster,
        stored: &StoredPolicy,
        last_scale: &mut LastScale,
    ) -> Result<Self, Problem> {
        let (namespace, spec) = (&stored.key.namespace, &stored.policy.spec);
        let target = &spec.target_ref;
        let autoscaler = match spec.scaling {
            Some(_) => AutoscalerObject::on(&cluster.caches, namespace, target),
            None => Ok(None),
        };
        let workload = cluster.workloads.get(namespace, target, last_scale).await?;
        let pods = cluster.workloads.pods(namespace, target, &workload)?;
        let (in_namespace, in_cluster) = cluster.workloads.count_pods(namespace)?;
        let autoscaler = autoscaler?.map(|found| ScaleTarget::of_autoscaler(target, found));
        let is_autoscaled = autoscaler.is_some();
        Ok(Self {
            pods,
            pod_counts: PodCounts {
                in_namespace,
                in_cluster,
            },
            replicas: workload.replicas,
            creation_failure: workload.summary.failure.clone(),
            is_rolling_out: workload.summary.is_rolling_out,
            targets: autoscaler
                .into_iter()
                .chain([ScaleTarget::of_workload(target, workload, is_autoscaled)])
                .collect(),
        })
    }

    pub fn fleet(&self, spec: &PolicySpec) -> Fleet {
        let staying = self.pods.iter().filter(|pod| !pod.terminating);
        let mut revisions = staying.filter_map(|pod| pod.revision());
        let (first, count) = (revisions.next(), &self.targets[0].count);
        // A pod that has been out of service since its start shows only its last return.
        let ready = self.pods.iter().filter(|pod| pod.state == PodState::Ready);
        let start_ups = ready.map(|pod| pod.since - pod.created);
        let containers = self.pods.iter().filter_map(|pod| application(pod, spec));
        Fleet {
            start_up: start_ups
                .filter(|span| *span <= LONGEST_START)
                .reduce(f64::min),
            probe_timeout: containers
                .filter_map(|it| it.probe_timeout)
                .reduce(f64::min),
            wanted: self.replicas,
            resting: count.value,
            autoscaler: count.autoscaler.as_ref().map(|bounds| Autoscaler {
                minimum: count.value,
                maximum: bounds.maximum,
            }),
            rolling_out: revisions.any(|revision| Some(revision) != first),
            pods: self
                .pods
                .iter()
                .map(|pod| Pod {
                    name: pod.name.clone(),
                    state: pod.state,
                    since: pod.since,
                })
                .collect(),
        }
    }

    pub fn subject(&self, spec: &PolicySpec) -> Result<Subject, Problem> {
        let mut pods: Vec<_> = self.pods.iter().collect();
        pods.sort_by(|a, b| b.created.total_cmp(&a.created));
        let all_limits = pods.iter().map(|pod| (&pod.name, limits(pod, spec)));
        let all_limits: Vec<_> = all_limits
            .filter(|(_, own)| !own.containers.is_empty())
            .collect();
        let usual = all_limits.first().map(|(_, newest)| newest.clone());
        if let (None, Some(name), Some(pod)) = (&usual, &spec.metrics.container, pods.first()) {
            let names: Vec<_> = pod.containers.iter().map(|c| c.name.as_str()).collect();
            let message = format!(
                "metrics.container is {name}, but the pods' containers are: {}",
                names.join(", ")
            );
            return Err(Problem::new(Reason::ContainerNotFound, message));
        }
        let containers = usual.iter().flat_map(|usual| &usual.containers);
        let first = containers.clone().next();
        Ok(Subject {
            pods: self.pods.iter().map(|pod| pod.name.clone()).collect(),
            pod_counts: Some(self.pod_counts),
            container: first.map(|first| first.name.clone()),
            cpu_limit: first.and_then(|first| first.cpu_limit),
            memory_limit: first.and_then(|first| first.memory_limit),
            other_containers: containers.skip(1).cloned().collect(),
            pod_cpu_limit: usual.as_ref().and_then(|usual| usual.cpu_limit),
            own_limits: (all_limits.into_iter())
                .filter(|(_, own)| Some(own) != usual.as_ref())
                .map(|(pod, own)| (pod.clone(), own))
                .collect(),
            nodes: (self.pods.iter())
                .filter_map(|pod| Some((pod.name.clone(), pod.node.clone()?)))
                .collect(),
            endpoints: (self.pods.iter())
                .filter(|pod| pod.owner.as_ref() == Some(&spec.target_ref.name))
                .filter_map(|pod| Some((pod.name.clone(), pod.endpoint.clone()?)))
                .collect(),
            has_no_ready_pod: !pods.is_empty()
                && pods.iter().all(|pod| pod.state != PodState::Ready),
            ..Subject::default()
        })
    }

    /// A pod that is starting or restarting is slow for reasons of its own, and is left alone.
    pub fn probe_targets(
        &self,
        spec: &PolicySpec,
        services: &[Service],
        backends: &[Backend],
    ) -> Vec<ProbeTarget> {
        let probed = self.pods.iter().filter(|pod| {
            pod.owner.as_ref() == Some(&spec.target_ref.name)
                && matches!(pod.state, PodState::Ready | PodState::Unready)
        });
        let target = |pod: &Arc<PodSummary>| {
            let endpoint = pod.endpoint.clone()?;
            let readiness = application(pod, spec).and_then(|found| found.readiness_port);
            Some(ProbeTarget {
                pod: pod.name.clone(),
                incarnation: pod.incarnation,
                port: probe_port::choose((pod, &endpoint), readiness, services, backends),
                path: pod.probe.path.clone(),
                endpoint,
            })
        };
        probed.filter_map(target).collect()
    }

    pub fn supply(&self, quotas: Option<Quotas>) -> PodSupply {
        let staying = || self.pods.iter().filter(|pod| !pod.terminating);
        let obstacle = |message: &String| PodObstacle {
            message: format!("{message:.500}"),
            is_lack_of_room: LACK_OF_ROOM.iter().any(|words| message.contains(words)),
        };
        let mut sound: Vec<_> = staying()
            .filter(|pod| pod.has_been_ready)
            .map(|pod| pod.revision())
            .collect();
        sound.sort();
        let waiting = staying()
            .filter(|pod| !pod.has_been_ready)
            .map(|pod| WaitingPod {
                created: pod.created,
                is_scheduled: pod.is_scheduled,
                has_sound_revision: sound.binary_search(&pod.revision()).is_ok(),
                obstacle: pod
                    .unschedulable
                    .as_ref()
                    .or(pod.waiting_for.as_ref())
                    .map(obstacle),
            });
        let newest = staying().max_by(|a, b| a.created.total_cmp(&b.created));
        let (quotas, exhausted_quota) = quotas.map(|it| (it.digest, it.exhausted)).unzip();
        PodSupply {
            existing: staying().count() as u32,
            are_all_ready: staying().all(|pod| pod.state == PodState::Ready),
            any_terminating: self.pods.iter().any(|pod| pod.terminating),
            is_rolling_out: self.is_rolling_out,
            waiting: waiting.collect(),
            refusal: self.creation_failure.as_ref().map(obstacle),
            exhausted_quota: exhausted_quota.flatten(),
            quotas,
            revision: newest.and_then(|pod| pod.revision().cloned()),
        }
    }
}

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
pub(super) fn application<'a>(pod: &'a PodSummary, spec: &PolicySpec) -> Option<&'a Container> {
    let candidates = candidates(pod, spec);
    let serving = candidates.iter().find(|found| found.has_serving_port);
    serving.or(candidates.first()).copied()
}

fn limits(pod: &PodSummary, spec: &PolicySpec) -> PodLimits {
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
