//! Evicts a stuck pod through the Eviction API, which honours PodDisruptionBudgets.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::core::{ApiResource, Status};

use super::{
    executor::Outcome,
    status_writer::StatusWriter,
    writer::{Address, WriteError},
};
use crate::{cluster::PodSummary, decide::Action};

const RETRY_GAP: Duration = Duration::from_secs(10);

/// Remembers one policy's last eviction from pass to pass.
#[derive(Default)]
pub struct Evictor {
    last: Option<Attempt>,
}

struct Attempt {
    pod_uid: Box<str>,
    at: Instant,
    answer: Answer,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    /// The pod was evicted, or was already gone. The cache may not show that yet.
    Gone,
    /// Holds the API server's status code, if it gave one. The message is not kept, because its
    /// numbers change.
    Refused(Option<u16>),
}

impl Evictor {
    /// Evicts `pod`. A refusal does not fail the pass, because it may last for hours while the
    /// other remedies go on.
    pub async fn evict(
        &mut self,
        pod: &PodSummary,
        status: &mut StatusWriter<'_>,
        outcome: &mut Outcome,
    ) {
        let last = self.last.as_ref().filter(|last| last.pod_uid == pod.uid);
        let is_settled =
            |attempt: &Attempt| attempt.answer == Answer::Gone || attempt.at.elapsed() < RETRY_GAP;
        if pod.terminating || last.is_some_and(is_settled) {
            return;
        }
        match attempt(pod, status).await {
            Ok((answer, action)) => {
                let is_news = last.is_none_or(|last| last.answer != answer);
                outcome.actions.extend(action.filter(|_| is_news));
                self.last = Some(Attempt {
                    pod_uid: pod.uid.clone(),
                    at: Instant::now(),
                    answer,
                });
            }
            Err(error) => drop(outcome.failure.get_or_insert(error)),
        }
    }
}

async fn attempt(
    pod: &PodSummary,
    status: &mut StatusWriter<'_>,
) -> Result<(Answer, Option<Action>), WriteError> {
    let refused = |code, cause| {
        let pod = pod.name.clone();
        let action = Action::EvictionRefused { pod, cause };
        Ok((Answer::Refused(code), Some(action)))
    };
    let target = &status.stored.policy.spec.target_ref;
    // A pod that only bears the target's labels may have nothing to replace it.
    if pod.owner.as_ref() != Some(&target.name) {
        let cause = format!("{} {} does not own the pod", target.kind, target.name);
        return refused(None, cause);
    }
    // Store the record first, so that the next leader counts this eviction against `maxPerHour`.
    status.save().await?;
    let address = Address {
        resource: &ApiResource::erase::<Pod>(&()),
        namespace: &status.stored.key.namespace,
        name: &pod.name,
        subresource: None,
    };
    match status.writer().evict(&address, &pod.uid).await {
        Ok(None) => Ok((Answer::Gone, Some(Action::Evicted(pod.name.clone())))),
        Ok(Some(refusal)) if refusal.is_not_found() => Ok((Answer::Gone, None)),
        Ok(Some(refusal)) => refused(Some(refusal.code), cause(&refusal)),
        Err(WriteError::Failed(problem)) => refused(None, problem.to_string()),
        Err(error) => Err(error),
    }
}

/// The words of a refusal, with its details, which name the PodDisruptionBudget.
fn cause(refusal: &Status) -> String {
    let details = refusal.details.iter().flat_map(|details| &details.causes);
    let words = [&refusal.message].into_iter();
    let words: Vec<&str> = (words.chain(details.map(|cause| &cause.message)))
        .map(String::as_str)
        .collect();
    let words = words.join(" ");
    match refusal.code {
        403 => format!("the operator needs the chart's value eviction.enabled: {words:.400}"),
        _ => format!("{words:.500}"),
    }
}
