//! Plans the writes to a workload whose autoscaler's minimum is raised.

use super::{CountWrite, Plan, ReplicaCount, SetBy};
use crate::policy::marks::Raised;

/// The write that makes the workload's replicas and label follow its autoscaler's minimum.
///
/// An autoscaler takes up to 15 s to notice a higher minimum, and minutes to follow a lower one. So
/// the workload is raised together with the minimum. It is lowered together with the minimum only
/// under a replica ceiling or a spent budget. Its label has the count to return to, in case the
/// autoscaler is deleted.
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
    let is_still_valid =
        |label: &Raised| value >= label.written && !matches!(workload.set_by, SetBy::Other(_));
    let original = workload
        .label
        .filter(is_still_valid)
        .and_then(|label| label.original)
        .map(|original| workload.newly_declared(original).unwrap_or(original))
        .unwrap_or(value);
    let mut wanted = value;
    if let Some(undo) = undo.filter(|_| may_write && value > 0) {
        // Replicas above the minimum were added by the autoscaler itself, and are left to it.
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
        outdated_manifest: workload.outdated_manifest(original),
    });
    workload.write(wanted, label)
}

/// Orders the two writes so that the workload is labelled before its autoscaler's minimum rises.
/// Otherwise the autoscaler could add the pods first, and then be deleted together with the only
/// label that has the count to return to.
pub fn order_writes(minimum: Option<CountWrite>, workload: Option<CountWrite>) -> Vec<CountWrite> {
    let rises = minimum
        .as_ref()
        .is_some_and(|write| write.value > write.count.value);
    let adds_label = |write: &&CountWrite| write.label.is_some() && write.count.label.is_none();
    match workload.as_ref().filter(|write| rises && adds_label(write)) {
        // Labelling changes the workload's resourceVersion, so its replicas follow in the next pass.
        Some(write) => {
            let label = write.count.write(write.count.value, write.label);
            label.into_iter().chain(minimum).collect()
        }
        None => minimum.into_iter().chain(workload).collect(),
    }
}
