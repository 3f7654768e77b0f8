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
/// first, after which what was read is out of date.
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
    let is_held =
        |undo: &ReplicasUndo| (may_raise || seen.policy.suspend) && count.is_subject_of(undo);
    if !undo.as_ref().is_none_or(is_held) {
        if !seen.policy.suspend {
            give_back(seen, true, plan);
        }
        return seen.policy.suspend;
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

/// Returns each count to where it was, unless somebody has set it since, and removes its label.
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
        let is_lowered = (count.autoscaler.is_some() || (removes_pods && !count.is_autoscaled))
            && count.audit(&mut undo).is_none()
            && {
                let resting = count.resting(undo.as_ref());
                count.intend(&mut undo, Some(resting))
            };
        undo.take_if(|_| !is_lowered);
        plan.counts.extend(count.write_for(undo.as_ref()));
        plan.records.replicas = plan.records.replicas.take().or(undo);
    }
}

/// A workload that the operator may not label is taken to have rested at its autoscaler's minimum.
fn label_of(count: &ReplicaCount, undo: Option<&ReplicasUndo>) -> Option<Raised> {
    let of_autoscaler = undo.filter(|undo| undo.autoscaler.is_some() && count.autoscaler.is_none());
    count.label.or(of_autoscaler.map(|undo| Raised {
        original: Some(undo.original.unwrap_or(1).max(1)),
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
