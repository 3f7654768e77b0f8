//! What the API server shows of a policy's workload.

use std::sync::Arc;

use super::scale_target::ScaleTarget;
use crate::{
    cluster::{AutoscalerObject, Cluster, LastScale, PodSummary, Quotas, StoredPolicy},
    decide::{Autoscaler, Fleet, Obstacle, Pod, PodSupply, WaitingPod},
    metrics::{ContainerLimits, PodCounts, Subject},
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

    pub fn fleet(&self) -> Fleet {
        let staying = self.pods.iter().filter(|pod| !pod.terminating);
        let mut revisions = staying.filter_map(|pod| pod.revision());
        let (first, count) = (revisions.next(), &self.targets[0].count);
        // A pod that has been out of service since its start shows only its last return.
        let ready = self.pods.iter().filter(|pod| pod.state == PodState::Ready);
        let start_ups = ready.map(|pod| pod.since - pod.created);
        let containers = self.pods.iter().flat_map(|pod| &pod.containers);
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

    /// The container's limits are those of the newest pod, which a rollout is heading for.
    pub fn subject(&self, spec: &PolicySpec) -> Result<Subject, Problem> {
        let container = spec.metrics.container.as_deref();
        let mut pods: Vec<_> = self.pods.iter().collect();
        pods.sort_by(|a, b| b.created.total_cmp(&a.created));
        let newest = pods.first();
        let mut candidates: Vec<_> = match (container, newest) {
            (Some(name), _) => {
                let mut all = pods.iter().flat_map(|pod| &pod.containers);
                all.find(|it| it.name == name).into_iter().collect()
            }
            (None, Some(pod)) if !pod.names_default_container => (pod.containers.iter())
                .filter(|it| !MESH_PROXIES.contains(&it.name.as_str()))
                .collect(),
            (None, _) => Vec::new(),
        };
        if container.is_none() && candidates.is_empty() {
            candidates.extend(newest.and_then(|pod| pod.containers.first()));
        }
        let found = candidates.first();
        if let (None, Some(name), Some(pod)) = (found, container, pods.first()) {
            let names: Vec<_> = pod.containers.iter().map(|c| c.name.as_str()).collect();
            let message = format!(
                "metrics.container is {name}, but the pods' containers are: {}",
                names.join(", ")
            );
            return Err(Problem::new(Reason::ContainerNotFound, message));
        }
        Ok(Subject {
            pods: self.pods.iter().map(|pod| pod.name.clone()).collect(),
            pod_counts: Some(self.pod_counts),
            container: found.map(|found| found.name.clone()),
            cpu_limit: found.and_then(|found| found.cpu_limit),
            memory_limit: found.and_then(|found| found.memory_limit),
            other_containers: (candidates.iter().skip(1))
                .map(|it| ContainerLimits {
                    name: it.name.clone(),
                    cpu_limit: it.cpu_limit,
                    memory_limit: it.memory_limit,
                })
                .collect(),
            pod_cpu_limit: newest.and_then(|pod| pod.cpu_limit),
            endpoints: (self.pods.iter())
                .filter(|pod| pod.owner.as_ref() == Some(&spec.target_ref.name))
                .filter_map(|pod| Some((pod.name.clone(), pod.endpoint.clone()?)))
                .collect(),
            has_no_ready_pod: !pods.is_empty()
                && pods.iter().all(|pod| pod.state != PodState::Ready),
            ..Subject::default()
        })
    }

    pub fn supply(&self, quotas: Option<Quotas>) -> PodSupply {
        let staying = || self.pods.iter().filter(|pod| !pod.terminating);
        let obstacle = |message: &String| Obstacle {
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
