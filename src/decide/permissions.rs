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
    /// While a source or a query fails, no new remedy is started, but a limit in force is still
    /// adjusted. Added replicas are adjusted again once the failure `is_overdue`, which means that
    /// it has outlasted the control law's deadline.
    pub fn of(
        settings: &'a Settings,
        observation: &Observation,
        service: &ServiceState,
        overrides: &Overrides,
        is_overdue: bool,
    ) -> Self {
        let mut readings = service.readings.iter().flat_map(|all| all.signals.values());
        let is_broken = !is_overdue
            && service.metrics.problem.is_some()
            && readings.any(|reading| *reading == Reading::Failed);
        let is_free = |last: &Option<Override>| {
            !last
                .as_ref()
                .is_some_and(|last| last.is_in_force(observation.now))
        };
        let (policy, in_force) = (
            observation.policy,
            service.limiter().and_then(|limiter| limiter.in_force),
        );
        Self {
            settings,
            policy,
            in_force,
            enforcing: policy.mode == Mode::Enforce
                && !policy.suspend
                && (!is_broken || in_force.is_some()),
            plans_replicas: !is_broken
                && is_free(&overrides.replicas)
                && service.count.pause().is_none(),
            plans_limit: settings.limiting.is_some() && is_free(&overrides.limit),
        }
    }

    /// The settings for the control law, with `scaling` removed or bounded by the replica `ceiling`.
    pub fn law_settings(&self, ceiling: Option<u32>) -> Settings {
        let mut settings = self.settings.clone();
        settings.scaling.take_if(|_| !self.plans_replicas);
        if let Some((scaling, ceiling)) = settings.scaling.as_mut().zip(ceiling) {
            scaling.max_replicas = scaling.max_replicas.min(ceiling);
        }
        settings
    }

    /// The limit to aim for. `has_objects` says whether the policy has changed anything at the
    /// ingress already; a policy that may start no remedy keeps such objects on standby.
    pub fn limit(&self, proposal: &Proposal, has_objects: bool) -> DesiredLimit {
        let idle = if has_objects {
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
