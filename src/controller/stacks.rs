//! Has stacks taken as an episode opens, beside the passes, and enters them in the episode.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::operator::Operator;
use crate::{
    act::{StatusWriter, WriteError},
    cluster::StoredPolicy,
    decide::{
        Observation, Plan, StackReport,
        law::{Proposal, Record},
    },
    metrics::{Capture, StackRequest},
    policy::{PodEndpoint, PodState},
};

/// Taking stacks pauses a process, and a JVM for as long as it takes to walk its heap.
const MOST_PODS: usize = 1;

/// One policy's. Dropping it ends a capture.
#[derive(Default)]
pub struct StackCapture {
    running: JoinSet<Capture>,
    report: Option<StackReport>,
}

impl StackCapture {
    /// What has come of the last capture so far.
    pub fn report(&mut self) -> Option<StackReport> {
        let report = self.report.as_mut()?;
        if let Some(Ok(capture)) = self.running.try_join_next() {
            (report.blocked_in, report.origin) = (capture.blocked_in, capture.origin);
        }
        report.is_running = !self.running.is_empty();
        Some(report.clone())
    }

    /// Starts the capture that the open episode lacks.
    pub fn start_if_due(
        &mut self,
        operator: &Operator,
        stored: &StoredPolicy,
        (seen, plan): (&Observation, &Plan),
        record: &Record,
    ) {
        let spec = &stored.policy.spec;
        let open = record.episodes.last().filter(|last| last.end.is_none());
        let lacking = open.filter(|episode| episode.stacks.is_none() && self.running.is_empty());
        let (Some(episode), Some(stacks), Some(runtime), Some(proposal)) =
            (lacking, &spec.stacks, spec.runtime, plan.proposal())
        else {
            return;
        };
        let pods = choose_pods(operator, stored, seen, proposal);
        let names: Vec<_> = pods.iter().map(|(name, _)| name.as_str()).collect();
        self.report = Some(StackReport {
            episode_start: episode.start,
            origin: match names.is_empty() {
                true => "none: no pod of the target was running".into(),
                // A successor asks no second time, and leaves these words.
                false => format!("asked of {}; no answer is recorded", names.join(" and ")),
            },
            blocked_in: Vec::new(),
            is_running: !names.is_empty(),
        });
        if !pods.is_empty() {
            let request = StackRequest {
                namespace: stored.key.namespace.as_str().into(),
                runtime,
                port: stacks.port.clone(),
                pods,
            };
            let reader = operator.stacks.clone();
            (self.running).spawn(async move { reader.capture(request).await });
        }
    }
}

/// Stacks cannot be taken again, so they do not wait for the status's next refresh.
pub async fn store(record: &Record, status: &mut StatusWriter<'_>) -> Result<(), WriteError> {
    let shown = status.draft.episodes.last_mut();
    match shown.zip(record.episodes.last()) {
        Some((shown, episode))
            if shown.stacks != episode.stacks && shown.start == episode.start.into() =>
        {
            shown.stacks.clone_from(&episode.stacks);
            shown.blocked_in.clone_from(&episode.blocked_in);
            status.save().await
        }
        _ => Ok(()),
    }
}

/// A pause costs least in a pod that serves nobody. So a stuck pod comes first, then one whose probes
/// have failed, then one with a queue, then any. As for metrics, only pods that the target owns are asked.
fn choose_pods(
    operator: &Operator,
    stored: &StoredPolicy,
    seen: &Observation,
    proposal: &Proposal,
) -> Vec<(String, Arc<PodEndpoint>)> {
    let in_state = |state| {
        let pods = seen.service.iter().flat_map(|it| &it.fleet.pods);
        let pods = pods.filter(|pod| pod.state == state);
        pods.map(|pod| &pod.name).collect::<Vec<_>>()
    };
    let choices = [
        proposal.stuck.iter().flat_map(|it| &it.pods).collect(),
        in_state(PodState::Unready),
        proposal.explanation.queues.waiting.iter().collect(),
        in_state(PodState::Ready),
    ];
    let (namespace, target) = (&stored.key.namespace, &stored.policy.spec.target_ref);
    let endpoint = |name: &String| {
        let pod = operator.cluster.workloads.pod(namespace, name)?;
        let is_owned = pod.owner.as_ref() == Some(&target.name);
        Some((name.clone(), pod.endpoint.clone().filter(|_| is_owned)?))
    };
    let reachable = |names: Vec<&String>| {
        let pods = names.into_iter().filter_map(endpoint);
        pods.take(MOST_PODS).collect::<Vec<_>>()
    };
    let mut choices = choices.into_iter().map(reachable);
    choices.find(|pods| !pods.is_empty()).unwrap_or_default()
}
