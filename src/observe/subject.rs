//! Describes a workload to the source of its metrics.

use std::sync::Arc;

use super::{
    containers::{application, limits},
    probe_port::{self, SelectingService},
    workload::WorkloadSnapshot,
};
use crate::{
    cluster::PodSummary,
    metrics::{Backend, ProbeTarget, Subject},
    policy::{PodState, PolicySpec, Problem, Reason},
};

/// The workload's pods and containers. Fails if `metrics.container` names none of the containers.
pub fn of_workload(workload: &WorkloadSnapshot, spec: &PolicySpec) -> Result<Subject, Problem> {
    let mut pods: Vec<_> = workload.pods.iter().collect();
    pods.sort_by(|a, b| b.created.total_cmp(&a.created));
    let all_limits = pods.iter().map(|pod| (&pod.name, limits(pod, spec)));
    let all_limits: Vec<_> = all_limits
        .filter(|(_, own)| !own.containers.is_empty())
        .collect();
    let usual = all_limits.first().map(|(_, newest)| newest.clone());
    if let (None, Some(name), Some(pod)) = (&usual, &spec.metrics.container, pods.first()) {
        let names: Vec<_> = pod.containers.iter().map(|c| c.name.as_str()).collect();
        let message = format!(
            "metrics.container is {name}, but the pods have no such container. Set it to one of these: {}",
            names.join(", ")
        );
        return Err(Problem::new(Reason::ContainerNotFound, message));
    }
    let containers = usual.iter().flat_map(|usual| &usual.containers);
    let first = containers.clone().next();
    Ok(Subject {
        pods: workload.pods.iter().map(|pod| pod.name.clone()).collect(),
        pod_counts: Some(workload.pod_counts),
        container: first.map(|first| first.name.clone()),
        cpu_limit: first.and_then(|first| first.cpu_limit),
        memory_limit: first.and_then(|first| first.memory_limit),
        other_containers: containers.skip(1).cloned().collect(),
        pod_cpu_limit: usual.as_ref().and_then(|usual| usual.cpu_limit),
        own_limits: (all_limits.into_iter())
            .filter(|(_, own)| Some(own) != usual.as_ref())
            .map(|(pod, own)| (pod.clone(), own))
            .collect(),
        nodes: (workload.pods.iter())
            .filter_map(|pod| Some((pod.name.clone(), pod.node.clone()?)))
            .collect(),
        endpoints: (workload.pods.iter())
            .filter(|pod| pod.owner.as_ref() == Some(&spec.target_ref.name))
            .filter_map(|pod| Some((pod.name.clone(), pod.endpoint.clone()?)))
            .collect(),
        has_no_ready_pod: !pods.is_empty() && pods.iter().all(|pod| pod.state != PodState::Ready),
        ..Subject::default()
    })
}

/// The pods that get queue probes. A pod that is starting or restarting is left out, because it is
/// slow for other reasons than a queue.
pub fn probe_targets(
    workload: &WorkloadSnapshot,
    spec: &PolicySpec,
    services: &[SelectingService],
    backends: &[Backend],
) -> Vec<ProbeTarget> {
    let probed = workload.pods.iter().filter(|pod| {
        pod.owner.as_ref() == Some(&spec.target_ref.name)
            && matches!(pod.state, PodState::Ready | PodState::Unready)
    });
    let target = |pod: &Arc<PodSummary>| {
        let endpoint = pod.endpoint.clone()?;
        let readiness = application(pod, spec).and_then(|found| found.readiness_port);
        Some(ProbeTarget {
            pod: pod.name.clone(),
            incarnation: pod.incarnation,
            port: probe_port::choose(pod, &endpoint, readiness, services, backends),
            path: pod.probe.path.clone(),
            endpoint,
        })
    };
    probed.filter_map(target).collect()
}
