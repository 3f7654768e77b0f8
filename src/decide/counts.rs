//! Keeps the replicas, an autoscaler's minimum, their labels and the undo record in agreement.

use super::{
    Assessment, Observation, Plan, ServiceState, Settings, conflicts,
    replicas::{CountWrite, ReplicaCount, SetBy},
};
use crate::policy::{Mode, Reason, ReplicasUndo, marks::Raised};

/// Whether the policy is one that raises the count.
pub fn scales(settings: &Settings, seen: &Observation) -> bool {
    seen.policy.mode == Mode::Enforce && settings.scaling.is_some()
}

/// Squares the undo record with the cluster and the spec. False if a count has to be given back
/// first, after which what was read is out of date. A count that must wait holds up nothing else.
pub fn audit(
    settings: &Settings,
    seen: &Observation,
    service: &ServiceState,
    plan: &mut Plan,
) -> bool {
    let (count, undo) = (&service.count, &mut plan.records.replicas);
    let may_raise = scales(settings, seen) && count.pause().is_none();
    // An autoscaler has come or gone. The pods are there either way, so the episode goes on.
    let handed_over = undo.take_if(|undo| {
        may_raise
            && undo.target.is_same_object(&count.target)
            && undo.autoscaler.is_some() != count.autoscaler.is_some()
            && seen
                .raised
                .iter()
                .flatten()
                .all(|named| named.autoscaler.is_none())
    });
    let is_same_target = |undo: &&mut ReplicasUndo| undo.target.is_same_object(&count.target);
    note_floor(settings, undo.as_mut().filter(is_same_target));
    let is_held =
        |undo: &ReplicasUndo| (may_raise || seen.policy.suspend) && count.is_subject_of(undo);
    if !undo.as_ref().is_none_or(is_held) {
        if seen.policy.suspend {
            return true;
        }
        give_back(seen, true, plan);
        let Ok(raised) = &seen.raised else {
            return false;
        };
        let is_waiting = plan.counts.is_empty() && plan.records.replicas.is_some();
        // The policy needs its record for its new target. The old one is given back by its label.
        let is_labelled = raised.iter().any(|old| old.label.is_some());
        let is_former = |undo: &mut ReplicasUndo| !undo.target.is_same_object(&count.target);
        if is_waiting && is_labelled {
            plan.records.replicas.take_if(is_former);
        }
        return is_waiting;
    }
    if may_raise {
        count.recover(undo, label_of(count, handed_over.as_ref()));
    }
    if let Some(overwrite) = count.audit(undo) {
        *undo = None;
        conflicts::note_overwrite(&mut plan.records.overrides.replicas, overwrite, seen.now);
    }
    true
}

/// Enters in the record the next step towards `wanted`, and the policy's floor.
pub fn intend(
    settings: &Settings,
    count: &ReplicaCount,
    undo: &mut Option<ReplicasUndo>,
    wanted: Option<u32>,
) {
    // The record of another count stays until that count has been given back.
    if undo.as_ref().is_none_or(|undo| count.is_subject_of(undo)) {
        count.intend(undo, wanted.map(|wanted| count.step_towards(wanted)));
        note_floor(settings, undo.as_mut());
    }
}

/// The record and the label keep the floor, since they outlive the policy and its `scaling`.
fn note_floor(settings: &Settings, undo: Option<&mut ReplicasUndo>) {
    if let Some((scaling, undo)) = settings.scaling.as_ref().zip(undo) {
        undo.floor = scaling.min_replicas;
    }
}

/// Returns each count to where it was or to its floor, unless somebody has set it since, and
/// removes its label. The record stays in the plan for as long as there is more to give back.
pub fn give_back(seen: &Observation, removes_pods: bool, plan: &mut Plan) {
    let counts = match &seen.raised {
        Ok(counts) => counts,
        Err(problem) if problem.reason == Reason::CacheNotSynced => return,
        Err(problem) => return plan.assessment = Assessment::Impossible(problem.clone()),
    };
    let record = plan.records.replicas.take();
    for count in counts {
        let mut undo = record.clone().filter(|undo| count.is_subject_of(undo));
        count.recover(&mut undo, label_of(count, record.as_ref()));
        let may_lower = count.autoscaler.is_some() || (removes_pods && !count.is_autoscaled);
        if !may_lower || count.audit(&mut undo).is_some() {
            undo = None;
        }
        let is_finished = lower(count, &mut undo, removes_pods);
        plan.counts.extend(count.write_for(undo.as_ref()));
        plan.records.replicas = plan.records.replicas.take().or(undo);
        // The workload keeps its label for as long as its autoscaler's minimum is raised.
        if !is_finished {
            break;
        }
    }
}

/// Enters the next step of giving back in the record, and says whether that step is the last.
/// Only a running operator `can_wait` for a rollout, or for a pod to stop.
fn lower(count: &ReplicaCount, undo: &mut Option<ReplicasUndo>, can_wait: bool) -> bool {
    let resting = count.resting(undo.as_ref());
    let Some(record) = undo else { return true };
    let goal = resting.max(record.floor.unwrap_or(0).min(count.value));
    let step = match can_wait {
        true => count.step_towards(goal),
        false => goal,
    };
    let is_last = step == goal;
    if is_last && goal > resting {
        record.original = Some(goal);
    }
    if !count.intend(undo, Some(step)) && is_last {
        *undo = None;
    }
    is_last
}

/// A workload that the operator may not label is taken to have rested at its autoscaler's minimum.
fn label_of(count: &ReplicaCount, undo: Option<&ReplicasUndo>) -> Option<Raised> {
    let of_autoscaler = undo.filter(|undo| undo.autoscaler.is_some() && count.autoscaler.is_none());
    count.label.or(of_autoscaler.map(|undo| Raised {
        original: Some(undo.original.unwrap_or(1).max(1)),
        floor: undo.floor,
        previous: undo.written,
        written: undo.written,
        is_minimum: true,
    }))
}

/// An autoscaler takes up to 15 s to notice a higher minimum, and minutes to follow a lower one. So
/// the workload is raised with it, and lowered with it if the pods cannot come or another service
/// needs them more. Its label says what to return to, should the autoscaler be deleted.
pub fn follow_minimum(
    workload: &ReplicaCount,
    minimum: &ReplicaCount,
    plan: &Plan,
    may_write: bool,
) -> Option<CountWrite> {
    let (records, value) = (&plan.records, workload.value);
    let undo = records
        .replicas
        .as_ref()
        .filter(|undo| minimum.is_subject_of(undo));
    let is_ours =
        |label: &Raised| value >= label.written && !matches!(workload.set_by, SetBy::Other(_));
    let original = workload
        .label
        .filter(is_ours)
        .and_then(|it| it.original)
        .unwrap_or(value);
    let mut wanted = value;
    if let Some(undo) = undo.filter(|_| may_write && value > 0) {
        // More than the minimum is the autoscaler's own wish.
        if let Some(ceiling) = records.ceiling.as_ref().filter(|_| value <= minimum.value) {
            wanted = wanted.min(ceiling.replicas.max(original));
        }
        if plan.spent_budget.is_some() && value <= minimum.value {
            wanted = wanted.min(undo.written.max(original));
        }
        wanted = wanted.max(undo.written);
    }
    let raised = undo.filter(|undo| undo.written > minimum.resting(Some(undo)));
    let label = raised.map(|undo| Raised {
        original: Some(original),
        floor: undo.floor,
        previous: value,
        written: undo.written,
        is_minimum: true,
    });
    workload.write(wanted, label)
}

/// A workload is labelled before its autoscaler's minimum rises. Otherwise the autoscaler could add
/// the pods first, and be deleted with the only label that says what to return to.
pub fn in_order(minimum: Option<CountWrite>, workload: Option<CountWrite>) -> Vec<CountWrite> {
    let rises = minimum.as_ref().is_some_and(|it| it.value > it.count.value);
    let is_first_label = |it: &&CountWrite| rises && it.label.is_some() && it.count.label.is_none();
    match workload.as_ref().filter(is_first_label) {
        // The label gives the workload a new version, so its own count follows in the next pass.
        Some(write) => {
            let label = write.count.write(write.count.value, write.label);
            label.into_iter().chain(minimum).collect()
        }
        None => minimum.into_iter().chain(workload).collect(),
    }
}
