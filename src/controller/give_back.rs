//! Gives back what a policy holds, outside its worker: for the sweeper, and for `unstarve release`.

use std::sync::Arc;

use crate::{
    act::{Executor, ReplicaWriter, StatusWriter, WriteError, Writers},
    cluster::{Cluster, StoredPolicy},
    decide::{self, GiveBackScope, Observation, ScaleInConstraint},
    ingress::Providers,
    observe::Observer,
    policy::{Problem, Reason, Undo, UnixTime},
    publish::{self, Notice, StatusDraft},
};

/// The state between attempts. Detaching a limit safely takes several of them.
pub struct GiveBack {
    /// The policy, whose status has the undo records of all that is still to be given back.
    pub policy: Arc<StoredPolicy>,
    /// What has been done and not yet reported.
    pub notices: Vec<Notice>,
    replicas: ReplicaWriter,
}

/// How far an attempt has got.
pub enum Attempt {
    Done,
    /// Another attempt should follow shortly.
    Unfinished,
    /// Only an autoscaler's minimum is left, and it has to stay until a rollout has finished. The
    /// text says so to the user.
    WaitsForRollout(String),
}

impl GiveBack {
    pub fn new(policy: Arc<StoredPolicy>) -> Self {
        Self {
            policy,
            notices: Vec::new(),
            replicas: ReplicaWriter::default(),
        }
    }

    /// Makes the writes that are possible now.
    pub async fn attempt(
        &mut self,
        cluster: &Cluster,
        providers: &Providers,
        writers: &Writers,
        scope: GiveBackScope,
    ) -> Result<Attempt, WriteError> {
        let mut cause = Problem::new(
            Reason::Released,
            match scope {
                GiveBackScope::Limit => {
                    "no operator renews its Lease, so the limit was lifted; no operator has seen this policy since"
                }
                _ => {
                    "an uninstall or unstarve release gave back what this policy held; no operator has seen it since"
                }
            },
        );
        let observer = Observer {
            cluster,
            providers,
            last_scale: &mut self.replicas.last_scale,
            stacks: None,
        };
        let snapshot = observer.observe_remedies(&self.policy, cause.clone()).await;
        let plan = decide::give_back(&snapshot.observation, scope);

        let mut status = StatusWriter::open(cluster, writers, self.policy.clone());
        let executor = Executor {
            status: &mut status,
            providers,
            replicas: &mut self.replicas,
        };
        let outcome = executor.act(&plan, None, &snapshot.targets).await;
        self.notices
            .extend(outcome.actions.iter().filter_map(publish::describe));
        let held = &snapshot.observation.records;
        let kept_minimum = minimum_kept_for_rollout(&snapshot.observation, &status.draft.undo)
            .filter(|_| scope != GiveBackScope::Limit);
        if let Some(why) = &kept_minimum {
            cause.message = format!("unstarve release did not finish: {why}");
        }
        // A policy that holds nothing would otherwise show its last verdict for good.
        if scope == GiveBackScope::AllButPods || held.replicas.is_some() || !held.limit.is_empty() {
            let mut draft = StatusDraft::new(&status.draft, UnixTime::now());
            draft.released(&cause);
            status.draft = draft.status;
        }
        // The record stays until its writes have been made.
        if outcome.failure.is_some() {
            status.draft.undo.replicas =
                status.draft.undo.replicas.take().or(held.replicas.clone());
        }
        let undo = &status.draft.undo;
        let is_done =
            undo.limit.is_null() && (undo.replicas.is_none() || scope == GiveBackScope::Limit);
        let mut result = outcome.failure.map_or(Ok(()), Err);
        if result.is_ok() {
            result = status.save().await;
        }
        if result.is_ok() && is_done {
            result = status.close().await;
        }
        self.policy = Arc::new(StoredPolicy {
            status: status.draft,
            ..(*status.stored).clone()
        });
        result?;
        if scope != GiveBackScope::Limit {
            snapshot.observation.raised?;
        }
        Ok(match kept_minimum {
            Some(why) => Attempt::WaitsForRollout(why),
            None if is_done => Attempt::Done,
            None => Attempt::Unfinished,
        })
    }
}

/// Explains why an autoscaler's minimum stays raised, if an unfinished rollout is the reason and
/// nothing else is `left` to give back.
fn minimum_kept_for_rollout(observation: &Observation, left: &Undo) -> Option<String> {
    let undo = left.replicas.as_ref().filter(|_| left.limit.is_null())?;
    let count = observation.raised.iter().flatten().find(|count| {
        count.is_subject_of(undo)
            && count.scale_in_constraint == Some(ScaleInConstraint::UnfinishedRollout)
    })?;
    let (autoscaler, target) = (count.autoscaler.as_ref()?, &count.target);
    let resting = count.resting(Some(undo)).max(undo.floor.unwrap_or(0));
    Some(format!(
        "{field} of {:?} {} stays at {}, because a rollout of {} {} is unfinished and scaling in \
         now would delete healthy pods. Finish or undo the rollout, or set {field} to {resting} \
         yourself, and then release again",
        autoscaler.reference.kind,
        autoscaler.reference.name,
        count.value,
        target.kind,
        target.name,
        field = autoscaler.field
    ))
}
