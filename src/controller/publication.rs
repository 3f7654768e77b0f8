//! Sends what `publish` makes of a pass: the status, the events and the metrics.

use std::sync::atomic::Ordering::Relaxed;

use super::{operator::Operator, state::WorkerState};
use crate::{
    act::{Outcome, StatusWriter, WriteError},
    decide::{Action, Assessment, Observation, Plan},
    policy::{PolicyStatus, UnixTime},
    publish::{self, Message, Stage, StatusDraft},
};

/// The facts about a pass that determine the pause until the next pass.
pub struct Progress {
    /// A change is under way, so the next pass will have more to do.
    pub is_unfinished: bool,
    /// There was nothing to report yet.
    pub is_pending: bool,
    pub is_in_episode: bool,
}

pub struct Publisher<'a> {
    pub operator: &'a Operator,
    pub status: StatusWriter<'a>,
    pub state: &'a mut WorkerState,
}

impl Publisher<'_> {
    pub async fn publish(
        mut self,
        observation: &Observation,
        plan: &Plan,
        outcome: Outcome,
    ) -> Result<Progress, WriteError> {
        let refusal = outcome.failure.as_ref().and_then(WriteError::problem);
        let problem = refusal
            .cloned()
            .or_else(|| publish::problem(observation, plan));
        let is_pending = matches!(plan.assessment, Assessment::Pending) && problem.is_none();
        let has_new_records = plan.records != observation.records;
        let now = UnixTime::now();
        let mut draft = StatusDraft::new(&self.status.draft, now);
        if !is_pending {
            let (spec, record) = (
                &self.status.stored.policy.spec,
                &self.state.memory.law.record,
            );
            draft.report(spec, observation, plan, record, problem.as_ref());
        }
        draft.record_actions(&self.status.draft, &outcome.actions);
        self.status.draft = draft.status;
        let mut saved = match is_pending {
            true if has_new_records || !outcome.actions.is_empty() => self.status.save().await,
            true => Ok(()),
            false => self.write_status(plan, now).await,
        };
        if saved.is_ok() {
            saved = self.status.close().await;
        }

        self.send_events(&outcome.actions);
        let mut series = self.state.series.lock();
        series.counters = self.state.memory.tally.counters;
        outcome
            .actions
            .iter()
            .for_each(|action| series.count_action(action));
        let unsaved = saved.as_ref().err().and_then(WriteError::problem);
        if let Some(problem) = unsaved.or(problem.as_ref()) {
            series.count_error(problem.reason);
        }

        saved.and(outcome.failure.map_or(Ok(()), Err))?;
        Ok(Progress {
            is_unfinished: outcome.is_unfinished
                || !outcome.actions.is_empty()
                || (is_pending
                    && (has_new_records
                        || observation.service.is_err()
                        || observation.raised.is_err())),
            is_pending,
            is_in_episode: self.status.draft.is_in_episode(),
        })
    }

    fn send_events(&mut self, actions: &[Action]) {
        let stored = &self.status.stored;
        let before = self.state.announced.replace(stored.clone());
        // A policy that was deleted and created again gets no events about its predecessor's
        // status.
        let before =
            before.filter(|before| before.policy.metadata.uid == stored.policy.metadata.uid);
        let blank = PolicyStatus::default();
        let statuses = (
            before.as_ref().map_or(&blank, |before| &before.status),
            &stored.status,
        );
        let stage = Stage::of(&stored.policy, stored.is_deleted(), UnixTime::now());
        for notice in publish::notices(statuses, stage, actions) {
            self.operator.events.send(stored, notice);
        }
    }

    async fn write_status(&mut self, plan: &Plan, now: UnixTime) -> Result<(), WriteError> {
        let (status, state) = (&mut self.status, &*self.state);
        let policy = &status.stored.policy;
        state
            .series
            .lock()
            .show(policy, &status.draft, plan.proposal(), now);

        let message = Message::of_plan(plan, policy.spec.runtime);
        let (key, draft) = (&status.stored.key, &status.draft);
        tracing::debug!(key.namespace, key.name, vitals = ?draft.vitals, "{}", draft.message);
        let statuses = (&status.stored.status, &status.draft);
        let policies = self.operator.workers.load(Relaxed);
        if !publish::is_due(statuses, message.as_ref(), now, policies, state.jitter) {
            return Ok(());
        }
        // The time is written even if nothing else has changed, because its age shows that an
        // operator runs.
        status.draft.updated_at = Some(now.into());
        status.save().await
    }
}
