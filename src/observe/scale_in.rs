//! Finds out how far a workload may be scaled in at this moment.

use super::{
    scale_target::{CountObject, ScaleTarget},
    workload::WorkloadSnapshot,
};
use crate::{
    cluster::{Cluster, LastScale, StoredPolicy},
    decide::{ScaleInConstraint, Shutdown},
    policy::{Problem, Seconds, TargetRef, UnixTime},
};

/// A pod that was deleted this long ago gets no more requests, even if its node never reports its end.
const LONGEST_SHUTDOWN: Seconds = 60.0;

pub fn constraint_of(workload: &WorkloadSnapshot, now: UnixTime) -> Option<ScaleInConstraint> {
    let CountObject::Workload(own) = &workload.targets.last()?.object else {
        return None;
    };
    let mut deleted = workload.pods.iter().filter(|pod| pod.terminating);
    let shutdown = Shutdown {
        has_pause: own.summary.has_shutdown_pause,
        is_under_way: deleted.any(|pod| now - pod.since < LONGEST_SHUTDOWN),
    };
    ScaleInConstraint::of(&workload.supply(None), own.replicas, shutdown)
}

/// Reads the scale-in constraint of `target`, at which the policy may no longer point.
pub async fn read_constraint(
    cluster: &Cluster,
    stored: &StoredPolicy,
    target: &TargetRef,
    last_scale: &mut LastScale,
) -> Result<Option<ScaleInConstraint>, Problem> {
    let mut stored = stored.clone();
    stored.policy.spec.target_ref = target.clone();
    match WorkloadSnapshot::read(cluster, &stored, last_scale).await {
        Ok(workload) => Ok(constraint_of(&workload, UnixTime::now())),
        Err(problem) if problem.reason.is_transient() => Err(problem),
        // A workload whose pods can never be read must still get its count back.
        Err(_) => Ok(None),
    }
}

/// Sets `constraint` on the counts. An autoscaler removes pods at its own pace, so only an unfinished
/// rollout holds up its minimum.
pub fn apply(constraint: Option<ScaleInConstraint>, targets: &mut [ScaleTarget]) {
    for ScaleTarget { count, .. } in targets {
        count.scale_in_constraint = constraint.filter(|constraint| {
            count.autoscaler.is_none() || *constraint == ScaleInConstraint::UnfinishedRollout
        });
    }
}
