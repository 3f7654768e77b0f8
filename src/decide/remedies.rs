//! Asks the control law for a proposal, and plans as much of it as the policy may carry out.

use std::mem;

use super::{
    Assessment, Budget, ChangeRecords, DesiredLimit, Fleet, Observation, Plan, PlannerMemory,
    ServiceState, Settings, attachment, autoscaled, ceiling, conflicts, counts, effectiveness,
    law::{self, Input, Proposal, StuckRemedy},
    permissions::Permissions,
};
use crate::policy::{Readings, ReplicasUndo, Verdict};

/// The inputs of a pass in which the service and its metrics could be read.
pub struct RemedyPlanner<'a> {
    pub settings: &'a Settings,
    pub observation: &'a Observation,
    pub service: &'a ServiceState,
    pub readings: &'a Readings,
}

impl RemedyPlanner<'_> {
    pub fn plan(
        &self,
        budget: Option<&mut dyn Budget>,
        memory: &mut PlannerMemory,
        plan: &mut Plan,
    ) {
        let (settings, service, now) = (self.settings, self.service, self.observation.now);
        self.review_limit(memory, plan);
        let ceiling = self.update_ceiling(memory, &mut plan.records);

        let is_overdue =
            plan.records.replicas.is_some() && memory.law.record.deadlines.doubt_has_expired(now);
        let overrides = &plan.records.overrides;
        let permissions =
            Permissions::of(settings, self.observation, service, overrides, is_overdue);
        let input = self.law_input(&permissions, plan.records.replicas.as_ref());
        let law_settings = permissions.law_settings(ceiling);
        let mut proposal = law::propose(&law_settings, &input, &mut memory.law, now);

        self.plan_limit(&permissions, &proposal, input, plan);
        if let Some(StuckRemedy::Evict(pod)) = proposal.stuck.as_ref().map(|stuck| &stuck.remedy) {
            plan.eviction = permissions.enforcing.then(|| pod.clone());
        }

        let count = &service.count;
        let exceeded_ceiling = ceiling.filter(|most| self.may_write_count() && count.value > *most);
        let mut replicas = permissions.count(&proposal, count).or(exceeded_ceiling);
        if let Some(budget) = budget.filter(|_| self.may_write_count()) {
            let wanted = replicas.unwrap_or(count.value);
            if let Some(allowed) = self.fit_in_budget(budget, wanted, &proposal, memory, plan) {
                replicas = Some(allowed);
                proposal.replicas = replicas.filter(|replicas| *replicas != count.value);
            }
        }
        counts::record_next_step(settings, count, &mut plan.records.replicas, replicas);
        self.drop_needless_ceiling(ceiling, &proposal, &mut plan.records);
        self.plan_count_writes(&proposal, plan);
        plan.assessment = Assessment::Made(Box::new(proposal));
    }

    fn policy_scales(&self) -> bool {
        counts::policy_scales(self.settings, self.observation)
    }

    /// This does not depend on the metrics, so a replica ceiling applies even if they fail.
    fn may_write_count(&self) -> bool {
        self.policy_scales() && !self.observation.policy.suspend
    }

    fn min_replicas(&self) -> Option<u32> {
        self.settings.scaling.as_ref()?.min_replicas
    }

    fn resting_replicas(&self, undo: Option<&ReplicasUndo>) -> u32 {
        match undo {
            Some(_) => self.service.count.resting(undo),
            None => self.service.fleet.resting,
        }
    }

    /// Checks whether the limit has been reverted, has no effect, or has broken its route.
    fn review_limit(&self, memory: &mut PlannerMemory, plan: &mut Plan) {
        let (service, records) = (self.service, &mut plan.records);
        let revert = service
            .inspected_ingress()
            .and_then(|ingress| ingress.revert.clone());
        if mem::replace(&mut memory.counted_revert, revert.clone()) != revert
            && let Some(revert) = revert
        {
            let last = &mut records.overrides.limit;
            conflicts::note_revert(last, revert.manager, self.observation.now);
        }
        plan.ineffective = effectiveness::detect(&records.limit, service, self.readings);
        attachment::judge(&mut records.limit, self.observation, service, self.readings);
    }

    /// Lifts or lowers the replica ceiling. Returns the most replicas that it allows.
    fn update_ceiling(
        &self,
        memory: &mut PlannerMemory,
        records: &mut ChangeRecords,
    ) -> Option<u32> {
        let (supply, now) = (&self.service.supply, self.observation.now);
        let resting = self.resting_replicas(records.replicas.as_ref());
        if self.may_write_count() {
            ceiling::relax(&mut records.ceiling, supply, now);
        }
        if self.may_write_count() && records.replicas.is_some() {
            let wanted = self.service.fleet.wanted;
            let stalled_for = ceiling::stalled_for(&mut memory.stall, supply, wanted, now);
            let ceiling = &mut records.ceiling;
            ceiling::lower(ceiling, supply, resting, wanted, stalled_for, now);
        } else {
            memory.stall = None;
        }
        Some(records.ceiling.as_ref()?.replicas.max(resting))
    }

    fn law_input(&self, permissions: &Permissions, undo: Option<&ReplicasUndo>) -> Input {
        let service = self.service;
        // A raised minimum counts as wanted replicas, even if the autoscaler has not followed it yet.
        let wanted = match service.fleet.wanted {
            0 => 0,
            wanted => undo.map_or(wanted, |_| wanted.max(service.count.value)),
        };
        let (routes, route_limits) = service
            .inspected_ingress()
            .map(|ingress| (ingress.routes.clone(), ingress.route_limits.clone()))
            .unwrap_or_default();
        Input {
            readings: self.readings.clone(),
            fleet: Fleet {
                wanted,
                resting: self.resting_replicas(undo),
                ..service.fleet.clone()
            },
            revision: service.supply.revision.clone(),
            limiter: service.limiter().filter(|_| permissions.plans_limit),
            routes,
            route_limits,
            chain: service.chain.clone(),
            stacks: self.observation.stacks.clone(),
            enforcing: permissions.enforcing,
        }
    }

    fn plan_limit(
        &self,
        permissions: &Permissions,
        proposal: &Proposal,
        input: Input,
        plan: &mut Plan,
    ) {
        let (policy, undo) = (self.observation.policy, &plan.records.limit);
        let withdrawal = undo.withdrawal_in_force(policy.generation, self.observation.now);
        let limit = match permissions.limit(proposal, !undo.is_empty()) {
            DesiredLimit::InForce(_) if withdrawal.is_some() => DesiredLimit::Standby,
            limit => limit,
        };
        if matches!(limit, DesiredLimit::InForce(_)) {
            plan.route_limits = match policy.suspend {
                true => input.route_limits,
                false => proposal.route_limits.clone(),
            };
        }
        plan.limit = Some(limit);
    }

    /// Asks the budget for a count of `wanted`. Returns a lower count if the budget grants less.
    fn fit_in_budget(
        &self,
        budget: &mut dyn Budget,
        wanted: u32,
        proposal: &Proposal,
        memory: &mut PlannerMemory,
        plan: &mut Plan,
    ) -> Option<u32> {
        let now = self.observation.now;
        let exempt = self.replicas_outside_budget(plan.records.replicas.as_ref());
        let [held, wanted] =
            [self.service.count.value, wanted].map(|replicas| replicas.saturating_sub(exempt));
        let (record, memory) = (&memory.law.record, &mut memory.budget);
        let harm = memory.update_harm(held, self.settings, proposal, record, now);
        let grant = memory.request(budget, held, wanted, harm, proposal.verdict, now);
        plan.spent_budget = grant.is_short.then(|| budget.size());
        (grant.replicas < wanted).then_some(exempt + grant.replicas)
    }

    /// The replicas that are no remedy: the resting replicas, `scaling.minReplicas`, or those that
    /// an autoscaler ran before its minimum was raised, whichever are most.
    fn replicas_outside_budget(&self, undo: Option<&ReplicasUndo>) -> u32 {
        let workload = self.service.autoscaled.as_ref();
        let autoscaled = workload.and_then(|workload| match undo {
            Some(_) => workload.label?.original,
            None => Some(workload.value),
        });
        let floors = self.min_replicas().into_iter().chain(autoscaled);
        floors.fold(self.service.count.resting(undo), u32::max)
    }

    /// Forgets the replica ceiling once the policy no longer scales, or the service is healthy at
    /// its resting replicas.
    fn drop_needless_ceiling(
        &self,
        ceiling: Option<u32>,
        proposal: &Proposal,
        records: &mut ChangeRecords,
    ) {
        let is_at_rest = records.replicas.is_none() && !self.service.supply.is_rolling_out;
        let needs_no_more = proposal.verdict == Verdict::Healthy
            && proposal.shortfall.is_none()
            && self.min_replicas() <= ceiling;
        if !self.policy_scales() || (is_at_rest && needs_no_more) {
            records.ceiling = None;
        }
    }

    /// Plans the writes that make the counts and their labels agree with the undo record.
    fn plan_count_writes(&self, proposal: &Proposal, plan: &mut Plan) {
        // If this policy does not scale the workload, a label on it belongs to another policy.
        if !self.policy_scales() {
            return;
        }
        let (count, undo) = (&self.service.count, plan.records.replicas.as_ref());
        let write = count.write_for(undo);
        // A starved workload keeps its label until its new autoscaler's minimum has been raised.
        let may_follow = undo.is_some() || !proposal.verdict.is_starved();
        let workload = self.service.autoscaled.as_ref().filter(|_| may_follow);
        let following = workload.and_then(|workload| {
            autoscaled::follow_minimum(workload, count, plan, self.may_write_count())
        });
        plan.counts
            .extend(autoscaled::order_writes(write, following));
    }
}
