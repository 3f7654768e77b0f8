//! What the API server shows of a policy's workload.

use std::sync::Arc;

use super::{cluster::Cluster, policies::Stored};
use crate::{
    act::{
        floor::Floor,
        pods::Pod,
        replicas::{Dial, Holder},
        workload::LastScale,
    },
    decide::{Autoscaler, Fleet},
    observe::{Census, Subject},
    policy::{Problem, ReplicasUndo},
};

pub struct Situation {
    pub dial: Dial,
    /// The target's `spec.replicas`.
    pub replicas: u32,
    pods: Vec<Arc<Pod>>,
    census: Census,
    creation_failure: Option<String>,
}

impl Situation {
    pub async fn read(
        cluster: &Cluster,
        stored: &Stored,
        last_scale: &mut LastScale,
    ) -> Result<Self, Problem> {
        let (namespace, spec) = (&stored.key.namespace, &stored.policy.spec);
        let target = &spec.target_ref;
        let floor = match spec.scaling {
            Some(_) => Floor::on(&cluster.caches, namespace, target),
            None => Ok(None),
        };
        let workload = cluster.workloads.get(namespace, target, last_scale).await?;
        let pods = cluster.workloads.pods(namespace, target, &workload)?;
        let (in_namespace, in_cluster) = cluster.workloads.count_pods(namespace)?;
        Ok(Self {
            pods,
            census: Census {
                in_namespace,
                in_cluster,
            },
            replicas: workload.replicas,
            creation_failure: workload.failure.clone(),
            dial: Dial {
                target: target.clone(),
                holder: floor?.map_or(Holder::Workload(workload), Holder::Autoscaler),
            },
        })
    }

    pub fn fleet(&self, undo: Option<&ReplicasUndo>) -> Fleet {
        let staying = self.pods.iter().filter(|pod| !pod.terminating);
        let mut revisions = staying.filter_map(|pod| pod.revision());
        let first = revisions.next();
        Fleet {
            wanted: self.replicas,
            resting: self.dial.resting(undo),
            autoscaler: self.dial.floor().map(|floor| Autoscaler {
                minimum: floor.minimum(),
                maximum: floor.maximum(),
            }),
            rolling_out: revisions.any(|revision| Some(revision) != first),
            pods: self.pods.iter().map(|pod| (&**pod).into()).collect(),
        }
    }

    /// The container's limits are those of the newest pod, which a rollout is heading for.
    pub fn subject(&self, container: Option<&str>) -> Result<Subject, Problem> {
        let mut pods: Vec<_> = self.pods.iter().collect();
        pods.sort_by(|a, b| b.created.total_cmp(&a.created));
        let mut containers = pods.iter().flat_map(|pod| &pod.containers);
        let found = containers.find(|found| container.is_none_or(|name| name == found.name));
        if let (None, Some(name), Some(pod)) = (found, container, pods.first()) {
            let names: Vec<_> = pod.containers.iter().map(|c| c.name.as_str()).collect();
            let message = format!(
                "metrics.container is {name}, but the pods' containers are: {}",
                names.join(", ")
            );
            return Err(Problem::new("ContainerNotFound", message));
        }
        Ok(Subject {
            pods: self.pods.iter().map(|pod| pod.name.clone()).collect(),
            census: Some(self.census),
            container: found.map(|found| found.name.clone()),
            cpu_limit: found.and_then(|found| found.cpu_limit),
            memory_limit: found.and_then(|found| found.memory_limit),
            ..Subject::default()
        })
    }

    /// Why pods that were asked for do not run, in the cluster's own words.
    pub fn obstacle(&self) -> Option<&str> {
        let mut unschedulable = self.pods.iter().filter_map(|p| p.unschedulable.as_deref());
        self.creation_failure.as_deref().or(unschedulable.next())
    }
}
