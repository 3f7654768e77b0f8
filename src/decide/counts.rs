//! Keeps the undo record in agreement with the replica count that it describes.

use super::{
    Observation, Plan, ReplicaCount, ServiceState, Settings, conflicts, give_back::give_back_counts,
};
use crate::policy::{Mode, ReplicasUndo};

/// Whether the policy is enforced and has `scaling`.
pub fn policy_scales(settings: &Settings, observation: &Observation) -> bool {
    observation.policy.mode == Mode::Enforce && settings.scaling.is_some()
}

/// Updates the undo record from the cluster and the spec, and gives back a count that the policy
/// may no longer hold.
///
/// Returns whether the pass may go on to plan remedies. It may not if a count is about to be given
/// back, because that write makes the observation out of date.
pub fn reconcile_undo_record(
    settings: &Settings,
    observation: &Observation,
    service: &ServiceState,
    plan: &mut Plan,
) -> bool {
    let (count, undo) = (&service.count, &mut plan.records.replicas);
    let may_raise = policy_scales(settings, observation) && count.pause().is_none();
    let is_suspended = observation.policy.suspend;
    // If an autoscaler has been created or deleted, another count now stands for the same pods.
    // The old undo record is dropped, and nothing is given back.
    let handed_over = undo.take_if(|undo| {
        let mut raised = observation.raised.iter().flatten();
        may_raise
            && undo.target.is_same_object(&count.target)
            && undo.autoscaler.is_some() != count.autoscaler.is_some()
            && raised.all(|raised| raised.autoscaler.is_none())
    });
    let is_same_target = |undo: &&mut ReplicasUndo| undo.target.is_same_object(&count.target);
    record_floor(settings, undo.as_mut().filter(is_same_target));
    let may_hold = |undo: &ReplicasUndo| (may_raise || is_suspended) && count.is_subject_of(undo);
    if !undo.as_ref().is_none_or(may_hold) {
        return is_suspended || give_back_former_count(observation, count, plan);
    }
    if may_raise {
        count.recover_undo(undo, handed_over.as_ref());
    }
    if let Some(overwrite) = count.detect_overwrite(undo) {
        *undo = None;
        let last = &mut plan.records.overrides.replicas;
        conflicts::note_overwrite(last, overwrite, observation.now);
    }
    true
}

/// Gives back the count in the undo record, which the policy no longer scales. Returns true if that
/// count has to wait, as for a rollout, so that it does not hold up the other remedies.
fn give_back_former_count(
    observation: &Observation,
    current: &ReplicaCount,
    plan: &mut Plan,
) -> bool {
    give_back_counts(observation, true, plan);
    let Ok(raised) = &observation.raised else {
        return false;
    };
    let is_waiting = plan.counts.is_empty() && plan.records.replicas.is_some();
    // The policy needs its one undo record for its new target. The sweeper finds the old target by
    // its label, and gives it back later.
    let is_labelled = raised.iter().any(|count| count.label.is_some());
    let is_former = |undo: &mut ReplicasUndo| !undo.target.is_same_object(&current.target);
    if is_waiting && is_labelled {
        plan.records.replicas.take_if(is_former);
    }
    is_waiting
}

/// Enters the next step towards `wanted`, and the policy's floor, in the undo record.
pub fn record_next_step(
    settings: &Settings,
    count: &ReplicaCount,
    undo: &mut Option<ReplicasUndo>,
    wanted: Option<u32>,
) {
    // The undo record of another count stays until that count has been given back.
    if undo.as_ref().is_none_or(|undo| count.is_subject_of(undo)) {
        count.record_intent(undo, wanted.map(|wanted| count.step_towards(wanted)));
        record_floor(settings, undo.as_mut());
    }
}

/// Copies `scaling.minReplicas` to the undo record, and so to the label. The floor must still be
/// known when the policy or its `scaling` has been deleted.
fn record_floor(settings: &Settings, undo: Option<&mut ReplicasUndo>) {
    if let Some((scaling, undo)) = settings.scaling.as_ref().zip(undo) {
        undo.floor = scaling.min_replicas;
    }
}
