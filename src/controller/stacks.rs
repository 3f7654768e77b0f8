//! Takes thread stacks in the background when an episode opens, and stores them in the episode.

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

/// One policy's capture of stacks. Dropping it ends a capture that is under way.
#[derive(Default)]
pub struct StackCapture {
    running: JoinSet<Capture>,
    report: Option<StackReport>,
}

impl StackCapture {
    /// The result of the last capture, as far as it has got.
    pub fn report(&mut self) -> Option<StackReport> {
        let report = self.report.as_mut()?;
        if let Some(Ok(capture)) = self.running.try_join_next() {
            (report.blocked_in, report.origin) = (capture.blocked_in, capture.origin);
        }
        report.is_running = !self.running.is_empty();
        Some(report.clone())
    }

    /// Starts a capture if an episode is open and has no stacks yet.
    pub fn start_if_due(
        &mut self,
        operator: &Operator,
        stored: &StoredPolicy,
        observation: &Observation,
        plan: &Plan,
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
        let pod = choose_pod(operator, stored, observation, proposal);
        self.report = Some(StackReport {
            episode_start: episode.start,
            origin: match &pod {
                None => "none: no pod of the target was running".into(),
                // This text stays in the status if the leader dies, because the next leader does
                // not ask again.
                Some((name, _)) => format!("asked of {name}; no answer is recorded"),
            },
            blocked_in: Vec::new(),
            is_running: pod.is_some(),
        });
        if let Some(pod) = pod {
            let request = StackRequest {
                namespace: stored.key.namespace.as_str().into(),
                runtime,
                port: stacks.port.clone(),
                pods: vec![pod],
            };
            let reader = operator.stacks.clone();
            (self.running).spawn(async move { reader.capture(request).await });
        }
    }
}

/// Saves the status as soon as the last episode has new stacks, because they cannot be taken again.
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

/// Chooses one of the pods that the target owns. Taking stacks pauses the process, which costs
/// least in a pod that serves nobody. So a stuck pod comes first, then an unready one, then one
/// with a queue, and then any ready one.
fn choose_pod(
    operator: &Operator,
    stored: &StoredPolicy,
    observation: &Observation,
    proposal: &Proposal,
) -> Option<(String, Arc<PodEndpoint>)> {
    let in_state = |state| {
        let pods = observation
            .service
            .iter()
            .flat_map(|service| &service.fleet.pods);
        let pods = pods.filter(|pod| pod.state == state);
        pods.map(|pod| &pod.name).collect::<Vec<_>>()
    };
    let choices = [
        proposal
            .stuck
            .iter()
            .flat_map(|stuck| &stuck.pods)
            .collect(),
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
    choices.into_iter().flatten().find_map(endpoint)
}
