//! Plans how a policy's remedies are undone.

use super::{Assessment, DesiredLimit, Observation, Plan, ReplicaCount, clock};
use crate::policy::{Reason, ReplicasUndo};

/// Which remedies are given back.
#[derive(Clone, Copy, PartialEq)]
pub enum GiveBackScope {
    Everything,
    /// The limit and an autoscaler's minimum. The workload keeps its replicas, because no operator
    /// would add them again if the service still needed them.
    AllButPods,
    Limit,
}

/// Plans the next step of giving back, without consulting the control law.
pub fn give_back(observation: &Observation, scope: GiveBackScope) -> Plan {
    let mut plan = Plan::unchanged(observation.records.clone());
    clock::move_records_back(&mut plan.records, 0.0, observation.now);
    plan.limit = Some(DesiredLimit::Released);
    if scope != GiveBackScope::Limit {
        plan.records.ceiling = None;
        give_back_counts(observation, scope == GiveBackScope::Everything, &mut plan);
    }
    plan
}

/// Returns each raised count to its resting value or its floor, and removes its label. A count that
/// somebody else has set since is left as it is. The undo record stays in the plan for as long as
/// there is more to give back.
pub(super) fn give_back_counts(observation: &Observation, removes_pods: bool, plan: &mut Plan) {
    let counts = match &observation.raised {
        Ok(counts) => counts,
        Err(problem) if problem.reason == Reason::CacheNotSynced => return,
        Err(problem) => return plan.assessment = Assessment::Impossible(problem.clone()),
    };
    let stored = plan.records.replicas.take();
    for count in counts {
        let mut undo = stored.clone().filter(|undo| count.is_subject_of(undo));
        count.recover_undo(&mut undo, stored.as_ref());
        let may_lower = count.autoscaler.is_some() || (removes_pods && !count.is_autoscaled);
        if !may_lower || count.detect_overwrite(&mut undo).is_some() {
            undo = None;
        }
        let is_finished = record_step_down(count, &mut undo);
        plan.counts.extend(count.write_for(undo.as_ref()));
        plan.records.replicas = plan.records.replicas.take().or(undo);
        // The workload keeps its label for as long as its autoscaler's minimum is raised.
        if !is_finished {
            break;
        }
    }
}

/// Enters the next step of lowering `count` in the undo record. Returns whether that step is the
/// last one.
fn record_step_down(count: &ReplicaCount, undo: &mut Option<ReplicasUndo>) -> bool {
    let resting = count.resting(undo.as_ref());
    let Some(record) = undo else { return true };
    let goal = resting.max(record.floor.unwrap_or(0).min(count.value));
    let step = count.step_towards(goal);
    let is_last = step == goal;
    if is_last && goal > resting {
        record.original = Some(goal);
    }
    if !count.record_intent(undo, Some(step)) && is_last {
        *undo = None;
    }
    is_last
}
