//! From an observation to a plan.

use std::mem;

use super::{
    Assessment, Budget, DesiredLimit, Fleet, Observation, Plan, PlannerMemory, ServiceState,
    Settings, attachment, ceiling, clock, conflicts, counts, effectiveness,
    law::{self, Input, StuckRemedy},
    permissions::Permissions,
};
use crate::policy::{Mode, Overrides, Problem, Readings, Reason, Verdict};

/// It may be called at any rate: it counts distinct samples, not calls.
pub fn decide(settings: &Settings, seen: &Observation, memory: &mut PlannerMemory) -> Plan {
    decide_within(None, settings, seen, memory)
}

/// The same, for a policy that shares a `budget` of replicas with others.
pub fn decide_within(
    budget: Option<&mut dyn Budget>,
    settings: &Settings,
    seen: &Observation,
    memory: &mut PlannerMemory,
) -> Plan {
    let mut plan = Plan::unchanged(seen.records.clone());
    clock::follow(seen.now, &mut plan.records, memory);
    if seen.policy.is_edited {
        plan.records.overrides = Overrides::default();
        plan.records.ceiling = None;
    }
    conflicts::forget_old(&mut plan.records.overrides, seen.now);
    match &seen.service {
        Err(problem) if problem.reason == Reason::CacheNotSynced => {}
        Err(problem) => stand_still(seen, problem, &mut plan),
        Ok(service) => {
            if counts::audit(settings, seen, service, &mut plan)
                && let Some(readings) = &service.readings
            {
                steer(
                    settings,
                    seen,
                    (service, readings),
                    budget,
                    memory,
                    &mut plan,
                );
            }
        }
    }
    plan
}

/// How much is given back.
#[derive(Clone, Copy, PartialEq)]
pub enum GiveBackScope {
    Everything,
    /// Nobody is watching the service any more, so it keeps its pods.
    AllButPods,
    Limit,
}

pub fn give_back(seen: &Observation, release: GiveBackScope) -> Plan {
    let mut plan = Plan::unchanged(seen.records.clone());
    clock::set_back(&mut plan.records, 0.0, seen.now);
    plan.limit = Some(DesiredLimit::Released);
    if release != GiveBackScope::Limit {
        plan.records.ceiling = None;
        counts::give_back(seen, release == GiveBackScope::Everything, &mut plan);
    }
    plan
}

/// Without a decision a limit has no evidence, and goes. Replicas go only when the policy has lost
/// its claim to them. While the API server is down, everything stays.
fn stand_still(seen: &Observation, problem: &Problem, plan: &mut Plan) {
    use Reason::{ApiServerUnavailable, Deleting, Superseded, TargetNotFound};
    plan.assessment = Assessment::Impossible(problem.clone());
    let observes = seen.policy.mode == Mode::Observe;
    let is_blind = problem.reason == ApiServerUnavailable && !observes;
    let is_frozen = seen.policy.suspend && !seen.policy.is_deleted;
    if is_blind || is_frozen {
        return;
    }
    plan.limit = Some(DesiredLimit::Released);
    if observes || matches!(problem.reason, Deleting | Superseded | TargetNotFound) {
        plan.records.ceiling = None;
        counts::give_back(seen, true, plan);
    }
}

fn steer(
    settings: &Settings,
    seen: &Observation,
    (service, readings): (&ServiceState, &Readings),
    budget: Option<&mut dyn Budget>,
    memory: &mut PlannerMemory,
    plan: &mut Plan,
) {
    let (records, now) = (&mut plan.records, seen.now);
    let revert = service
        .inspected_ingress()
        .and_then(|ingress| ingress.revert.clone());
    if mem::replace(&mut memory.counted_revert, revert.clone()) != revert
        && let Some(revert) = revert
    {
        conflicts::note_revert(&mut records.overrides.limit, revert.manager, now);
    }
    plan.ineffective = effectiveness::judge(&records.limit, service, readings);
    attachment::judge(&mut records.limit, seen, service, readings);

    let (count, undo) = (&service.count, records.replicas.as_ref());
    let resting = undo.map_or(service.fleet.resting, |_| count.resting(undo));
    // Whatever the metrics say, and whether or not they can be read.
    let may_write = counts::scales(settings, seen) && !seen.policy.suspend;
    if may_write {
        ceiling::review(&mut records.ceiling, &service.supply, now);
    }
    match undo.filter(|_| may_write) {
        Some(_) => ceiling::lower(
            &mut records.ceiling,
            &service.supply,
            (resting, service.fleet.wanted),
            &mut memory.standstill,
            now,
        ),
        None => memory.standstill = None,
    }
    let most = records
        .ceiling
        .as_ref()
        .map(|ceiling| ceiling.replicas.max(resting));
    let is_overdue =
        records.replicas.is_some() && memory.law.record.deadlines.doubt_has_expired(now);
    let permissions = Permissions::of(settings, seen, service, &records.overrides, is_overdue);
    // A minimum that has been raised is asked for already, though its autoscaler has yet to follow.
    let wanted = match service.fleet.wanted {
        0 => 0,
        wanted => undo.map_or(wanted, |_| wanted.max(count.value)),
    };
    let ingress = service.inspected_ingress();
    let input = Input {
        readings: readings.clone(),
        fleet: Fleet {
            wanted,
            resting,
            ..service.fleet.clone()
        },
        revision: service.supply.revision.clone(),
        limiter: service.limiter().filter(|_| permissions.plans_limit),
        routes: ingress.map(|it| it.routes.clone()).unwrap_or_default(),
        route_limits: (ingress.map(|it| it.route_limits.clone())).unwrap_or_default(),
        stacks: seen.stacks.clone(),
        enforcing: permissions.enforcing,
    };
    let mut proposal = law::propose(&permissions.settings(most), &input, &mut memory.law, now);

    let is_withdrawn = records
        .limit
        .withdrawal_in_force(seen.policy.generation, now)
        .is_some();
    plan.limit = Some(
        match permissions.limit(&proposal, !records.limit.is_empty()) {
            DesiredLimit::InForce(_) if is_withdrawn => DesiredLimit::Standby,
            limit => limit,
        },
    );
    if matches!(plan.limit, Some(DesiredLimit::InForce(_))) {
        plan.route_limits = match seen.policy.suspend {
            true => input.route_limits,
            false => proposal.route_limits.clone(),
        };
    }
    if let Some(StuckRemedy::Evict(pod)) = proposal.stuck.as_ref().map(|it| &it.remedy) {
        plan.eviction = permissions.enforcing.then(|| pod.clone());
    }
    let over_the_ceiling = most.filter(|most| may_write && count.value > *most);
    let mut replicas = permissions.count(&proposal, count).or(over_the_ceiling);
    let least = settings.scaling.as_ref().and_then(|it| it.min_replicas);
    if let Some(budget) = budget.filter(|_| may_write) {
        // The policy's own minimum is its owner's wish, and no rescue. Nor is what an autoscaler ran by itself.
        let autoscaled = (service.autoscaled.as_ref()).and_then(|it| match records.replicas {
            Some(_) => it.label?.original,
            None => Some(it.value),
        });
        let base = (least.into_iter().chain(autoscaled))
            .fold(count.resting(records.replicas.as_ref()), u32::max);
        let counts = [count.value, replicas.unwrap_or(count.value)];
        let [held, wanted] = counts.map(|replicas| replicas.saturating_sub(base));
        let facts = (settings, &proposal, &memory.law.record);
        let (granted, is_short) = memory.standing.ask(budget, (held, wanted), facts, now);
        plan.spent_budget = is_short.then(|| budget.size());
        if granted < wanted {
            replicas = Some(base + granted);
            proposal.replicas = replicas.filter(|replicas| *replicas != count.value);
        }
    }
    counts::intend(settings, count, &mut records.replicas, replicas);
    let is_at_rest = records.replicas.is_none() && !service.supply.is_rolling_out;
    let needs_no_more =
        proposal.verdict == Verdict::Healthy && proposal.shortfall.is_none() && least <= most;
    records
        .ceiling
        .take_if(|_| !counts::scales(settings, seen) || (is_at_rest && needs_no_more));

    // Labels on a workload that this policy does not scale are another's.
    if counts::scales(settings, seen) {
        let write = count.write_for(plan.records.replicas.as_ref());
        // An autoscaler that has just arrived may yet have its minimum raised.
        let may_follow = plan.records.replicas.is_some() || !proposal.verdict.is_starved();
        let workload = service.autoscaled.as_ref().filter(|_| may_follow);
        let following = workload.and_then(|it| counts::follow_minimum(it, count, plan, may_write));
        plan.counts.extend(counts::in_order(write, following));
    }
    plan.assessment = Assessment::Made(Box::new(proposal));
}
