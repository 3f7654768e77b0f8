//! Turns an observation into a plan.

use super::{
    Assessment, Budget, DesiredLimit, Observation, Plan, PlannerMemory, Settings, clock, conflicts,
    counts, give_back::give_back_counts, remedies::RemedyPlanner,
};
use crate::policy::{Mode, Overrides, Problem, Reason};

/// Plans one pass. The caller may do this at any rate, because the control law counts distinct
/// samples and not calls.
pub fn decide(settings: &Settings, observation: &Observation, memory: &mut PlannerMemory) -> Plan {
    decide_within(None, settings, observation, memory)
}

/// Like [`decide`], for a policy that shares a `budget` of replicas with other policies.
pub fn decide_within(
    budget: Option<&mut dyn Budget>,
    settings: &Settings,
    observation: &Observation,
    memory: &mut PlannerMemory,
) -> Plan {
    let mut plan = Plan::unchanged(observation.records.clone());
    clock::correct_for_step_back(observation.now, &mut plan.records, memory);
    let last_start = memory.law.record.episodes.last().map(|last| last.start);
    if observation.policy.is_edited {
        plan.records.overrides = Overrides::default();
        plan.records.ceiling = None;
    }
    conflicts::forget_old(&mut plan.records.overrides, observation.now);
    match &observation.service {
        Err(problem) if problem.reason == Reason::CacheNotSynced => {}
        Err(problem) => plan_without_service(observation, problem, &mut plan),
        Ok(service) => {
            if counts::reconcile_undo_record(settings, observation, service, &mut plan)
                && let Some(readings) = &service.readings
            {
                let planner = RemedyPlanner {
                    settings,
                    observation,
                    service,
                    readings,
                };
                planner.plan(budget, memory, &mut plan);
            }
        }
    }
    let episodes = &mut memory.law.record.episodes;
    (memory.tally).update(settings, observation, &plan, episodes, last_start);
    plan
}

/// Plans a pass in which `problem` kept the service from being observed.
///
/// The limit is lifted, because no measurement justifies it any more. Added replicas are given back
/// only if the policy no longer scales their workload. Nothing changes while the API server is down
/// or the policy is suspended.
fn plan_without_service(observation: &Observation, problem: &Problem, plan: &mut Plan) {
    use Reason::{ApiServerUnavailable, Deleting, Superseded, TargetNotFound};
    plan.assessment = Assessment::Impossible(problem.clone());
    let policy = observation.policy;
    let only_observes = policy.mode == Mode::Observe;
    let awaits_api_server = problem.reason == ApiServerUnavailable && !only_observes;
    let is_suspended = policy.suspend && !policy.is_deleted;
    if awaits_api_server || is_suspended {
        return;
    }
    plan.limit = Some(DesiredLimit::Released);
    if only_observes || matches!(problem.reason, Deleting | Superseded | TargetNotFound) {
        plan.records.ceiling = None;
        give_back_counts(observation, true, plan);
    }
}
