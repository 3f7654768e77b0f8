//! What the API server shows of a policy's workload.

use std::sync::Arc;

use super::{containers::application, scale_target::ScaleTarget};
use crate::{
    cluster::{AutoscalerObject, Cluster, LastScale, PodSummary, Quotas, StoredPolicy},
    decide::{Autoscaler, Fleet, Pod, PodObstacle, PodSupply, WaitingPod},
    metrics::PodCounts,
    policy::{PodState, PolicySpec, Problem, Seconds},
};

/// Phrases with which the scheduler and the quota's admission say that fewer pods would make room.
const LACK_OF_ROOM: [&str; 7] = [
    "exceeded quota",
    "Insufficient ",
    "Too many pods",
    "anti-affinity",
    "free ports",
    "topology spread",
    "max volume count",
];

/// A Deployment's default `progressDeadlineSeconds`.
const LONGEST_START: Seconds = 600.0;

pub struct WorkloadSnapshot {
    /// The autoscaler, if there is one, and then the workload.
    pub targets: Vec<ScaleTarget>,
    pub pods: Vec<Arc<PodSummary>>,
    /// The target's `spec.replicas`.
    replicas: u32,
    pub pod_counts: PodCounts,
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
        // A pod's `since` is when it last became ready. A span over [`LONGEST_START`] is a
        // recovery, and no start.
        let ready = self.pods.iter().filter(|pod| pod.state == PodState::Ready);
        let start_ups = ready.map(|pod| pod.since - pod.created);
        let containers = self.pods.iter().filter_map(|pod| application(pod, spec));
        Fleet {
            start_up: start_ups
                .filter(|span| *span <= LONGEST_START)
                .reduce(f64::min),
            probe_timeout: containers
                .filter_map(|container| container.probe_timeout)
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

    /// The revision of the newest pod that is not terminating.
    pub fn newest_revision(&self) -> Option<&String> {
        let staying = self.pods.iter().filter(|pod| !pod.terminating);
        staying
            .max_by(|a, b| a.created.total_cmp(&b.created))?
            .revision()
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

        let (quotas, exhausted_quota) = quotas
            .map(|quotas| (quotas.digest, quotas.exhausted))
            .unzip();
        PodSupply {
            existing: staying().count() as u32,
            are_all_ready: staying().all(|pod| pod.state == PodState::Ready),
            any_terminating: self.pods.iter().any(|pod| pod.terminating),
            is_rolling_out: self.is_rolling_out,
            waiting: waiting.collect(),
            refusal: self.creation_failure.as_ref().map(obstacle),
            exhausted_quota: exhausted_quota.flatten(),
            quotas,
            revision: self.newest_revision().cloned(),
        }
    }
}
