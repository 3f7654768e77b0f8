//! What a pass may do, given the policy's mode, its faults, and what others have overridden.

use super::{
    DesiredLimit, Observation, PolicyState, ServiceState, Settings, law::Proposal,
    replicas::ReplicaCount,
};
use crate::policy::{Limit, Mode, Override, Overrides, Reading};

pub struct Permissions<'a> {
    settings: &'a Settings,
    policy: PolicyState,
    in_force: Option<Limit>,
    /// The plan will be carried out, not just reported.
    pub enforcing: bool,
    plans_replicas: bool,
    pub plans_limit: bool,
}

impl<'a> Permissions<'a> {
    /// A source or a query that fails starts nothing. A limit in force is still looked after,
    /// and so are added replicas once the failure `is_overdue`.
    pub fn of(
        settings: &'a Settings,
        seen: &Observation,
        service: &ServiceState,
        overridden: &Overrides,
        is_overdue: bool,
    ) -> Self {
        let mut readings = service.readings.iter().flat_map(|all| all.signals.values());
        let is_broken = !is_overdue
            && service.metrics.problem.is_some()
            && readings.any(|r| *r == Reading::Failed);
        let is_free =
            |last: &Option<Override>| !last.as_ref().is_some_and(|last| last.is_in_force(seen.now));
        let (policy, in_force) = (seen.policy, service.limiter().and_then(|it| it.in_force));
        Self {
            settings,
            policy,
            in_force,
            enforcing: policy.mode == Mode::Enforce
                && !policy.suspend
                && (!is_broken || in_force.is_some()),
            plans_replicas: !is_broken
                && is_free(&overridden.replicas)
                && service.count.pause().is_none(),
            plans_limit: settings.limiting.is_some() && is_free(&overridden.limit),
        }
    }

    pub fn settings(&self, ceiling: Option<u32>) -> Settings {
        let mut settings = self.settings.clone();
        settings.scaling.take_if(|_| !self.plans_replicas);
        if let Some((scaling, ceiling)) = settings.scaling.as_mut().zip(ceiling) {
            scaling.max_replicas = scaling.max_replicas.min(ceiling);
        }
        settings
    }

    /// A policy that may start nothing still finishes what it has begun at the ingress.
    pub fn limit(&self, proposal: &Proposal, has_begun: bool) -> DesiredLimit {
        let idle = if has_begun {
            DesiredLimit::Standby
        } else {
            DesiredLimit::Released
        };
        if self.policy.suspend {
            self.in_force.map_or(idle, DesiredLimit::InForce)
        } else if self.policy.mode == Mode::Observe || !self.plans_limit {
            DesiredLimit::Released
        } else if self.enforcing {
            let written = proposal.limit.map(|limit| limit.written);
            written.map_or(DesiredLimit::Standby, DesiredLimit::InForce)
        } else {
            idle
        }
    }

    /// The count to write, if any.
    pub fn count(&self, proposal: &Proposal, count: &ReplicaCount) -> Option<u32> {
        let scaling = self.settings.scaling.as_ref().filter(|_| self.enforcing)?;
        match proposal.replicas? {
            // A minimum of 1 adds nothing to a running workload, and stops KEDA scaling it to zero.
            1 if count.autoscaler.is_some() && scaling.min_replicas.is_none() => Some(0),
            count => Some(count),
        }
    }
}
