//! Carries out a plan, storing the undo record before each write.

use serde_json::json;

use super::{
    limit_steps::{Step, next_step},
    perform::perform,
    replicas::ReplicaWriter,
    status_writer::StatusWriter,
    writer::WriteError,
};
use crate::{
    decide::{Action, CountWrite, DesiredLimit, Plan, law::Record},
    ingress::{Context, Providers},
    observe::ScaleTarget,
    policy::{RouteLimits, UnixTime},
};

/// The most steps in one pass. No provider needs this many between two waits.
const STEPS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Outcome {
    pub actions: Vec<Action>,
    /// The first write that did not succeed.
    pub failure: Option<WriteError>,
    /// Whether the next step at the ingress has to wait for a later pass.
    pub is_unfinished: bool,
}

pub struct Executor<'a, 'b> {
    pub status: &'a mut StatusWriter<'b>,
    pub providers: &'a Providers,
    pub replicas: &'a mut ReplicaWriter,
}

impl Executor<'_, '_> {
    /// The limit comes first, because it works in seconds. Its failure does not stop the scaling.
    ///
    /// The law's `record` is stored with the plan's, so that a restart cannot repeat a step.
    pub async fn act(
        mut self,
        plan: &Plan,
        record: Option<&Record>,
        targets: &[ScaleTarget],
    ) -> Outcome {
        let draft = &mut self.status.draft;
        draft.undo.replicas.clone_from(&plan.records.replicas);
        draft.undo.set_limit(&plan.records.limit);
        draft.overrides.clone_from(&plan.records.overrides);
        draft.replica_ceiling.clone_from(&plan.records.ceiling);
        if let Some((proposal, record)) = plan.proposal().zip(record) {
            draft.record = json!(record);
            self.status.is_urgent = proposal.verdict.is_starved();
        }
        let mut outcome = Outcome::default();
        if let Some(desired) = plan.limit {
            let steered = self.steer_limit(desired, &plan.route_limits, &mut outcome);
            outcome.failure = steered.await.err();
        }
        for write in &plan.counts {
            if let Err(error) = self.write_count(write, targets, &mut outcome).await {
                outcome.failure.get_or_insert(error);
                break;
            }
        }
        outcome
    }

    /// Brings the ingress as near to `desired` as it can get without waiting.
    async fn steer_limit(
        &mut self,
        desired: DesiredLimit,
        route_limits: &RouteLimits,
        outcome: &mut Outcome,
    ) -> Result<(), WriteError> {
        let (caches, stored) = (&self.status.cluster.caches, self.status.stored.clone());
        for _ in 0..STEPS_AT_ONCE {
            let undo = self.status.draft.undo.limit();
            let context = Context::new(caches, &stored, &undo);
            let now = UnixTime::now();
            match next_step(self.providers, &context, desired, route_limits, now)? {
                Step::Done => return Ok(()),
                Step::Wait => break,
                Step::Do {
                    undo,
                    writes,
                    action,
                } => {
                    self.status.draft.undo.set_limit(&undo);
                    if writes.is_empty() {
                        continue;
                    }
                    self.status.save().await?;
                    for write in &writes {
                        perform(write, self.status.writer(), caches).await?;
                    }
                    outcome.actions.push(action);
                }
            }
        }
        outcome.is_unfinished = true;
        Ok(())
    }

    async fn write_count(
        &mut self,
        write: &CountWrite,
        targets: &[ScaleTarget],
        outcome: &mut Outcome,
    ) -> Result<(), WriteError> {
        let (status, count) = (&mut *self.status, &write.count);
        let is_written = |candidate: &&ScaleTarget| {
            candidate.count.target == count.target
                && candidate.count.reference() == count.reference()
        };
        let target = targets
            .iter()
            .find(is_written)
            .ok_or(WriteError::Outdated)?;
        // Store the undo record before a count changes. A change of the label alone needs no
        // record, and a label must be removed before its record is.
        let is_change = write.value != count.value;
        if is_change {
            status.save().await?;
        }
        let (writer, caches) = (status.writer(), &status.cluster.caches);
        self.replicas
            .write(
                write,
                &target.object,
                &status.stored.key.namespace,
                writer,
                caches,
            )
            .await?;
        if is_change {
            let undo = &mut status.draft.undo.replicas;
            undo.take_if(|undo| count.is_subject_of(undo) && write.label.is_none());
            if let Some(made) = undo.as_mut().filter(|undo| count.is_subject_of(undo)) {
                made.replacing = None;
            }
            outcome
                .actions
                .push(Action::CountSet(Box::new(count.clone()), write.value));
        }
        Ok(())
    }
}
