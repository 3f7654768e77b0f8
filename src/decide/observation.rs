//! Everything that is known about a policy at one moment. It is built once, and never edited.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    ChainState, Fleet, LimiterState, RouteState, ceiling::PodSupply, replicas::ReplicaCount,
};
use crate::policy::{
    BlockedFrame, LimitUndo, Mode, Overrides, PolicyStatus, Problem, Readings, ReplicaCeiling,
    ReplicasUndo, RouteLimits, RuntimeStatus, Seconds, Signal, SourceStatus, UnixTime,
};

#[derive(Clone, Debug)]
pub struct Observation {
    pub now: UnixTime,
    pub policy: PolicyState,
    pub records: ChangeRecords,
    /// The counts of the workload and the autoscaler that the undo record names, as far as they
    /// exist. The policy may no longer point at them.
    pub raised: Result<Vec<ReplicaCount>, Problem>,
    /// An error if the service cannot be observed at all.
    pub service: Result<ServiceState, Problem>,
    pub stacks: Option<StackReport>,
}

/// The stacks that this process has taken for an episode, or is taking.
#[derive(Clone, Debug, PartialEq)]
pub struct StackReport {
    pub episode_start: UnixTime,
    /// Which pods the stacks came from, or why there are none.
    pub origin: String,
    pub blocked_in: Vec<BlockedFrame>,
    pub is_running: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PolicyState {
    pub generation: i64,
    /// The spec has changed since the status was written.
    pub is_edited: bool,
    pub is_deleted: bool,
    pub mode: Mode,
    pub suspend: bool,
}

/// What the status stores about the operator's changes: the undo records, the changes that others
/// have overwritten, and the replica ceiling.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChangeRecords {
    pub replicas: Option<ReplicasUndo>,
    pub limit: LimitUndo,
    pub overrides: Overrides,
    pub ceiling: Option<ReplicaCeiling>,
}

#[derive(Clone, Debug)]
pub struct ServiceState {
    /// `None` until the source has first answered for the objective's signal.
    pub readings: Option<Readings>,
    pub metrics: MetricsHealth,
    pub fleet: Fleet,
    pub count: ReplicaCount,
    /// The workload's own replicas, where `count` is an autoscaler's minimum.
    pub autoscaled: Option<ReplicaCount>,
    pub supply: PodSupply,
    /// `None` if the policy has no `ingress`. An error if no limit can be applied at all.
    pub ingress: Option<Result<IngressState, Problem>>,
    pub chain: ChainState,
}

#[derive(Clone, Debug, Default)]
pub struct MetricsHealth {
    /// The objective cannot be measured, or a query of the policy's own is broken.
    pub problem: Option<Problem>,
    /// Why a signal is empty or has failed.
    pub gaps: BTreeMap<Signal, Arc<str>>,
    /// `None` until the runtime's metrics have been looked for.
    pub runtime: Option<RuntimeStatus>,
    pub sources: Vec<SourceStatus>,
    /// What is measured less well than the policy asks, and what would change that.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IngressState {
    pub limiter: LimiterState,
    /// Empty where the proxy cannot tell routes apart.
    pub routes: Vec<RouteState>,
    /// The limits in force on the routes whose limit differs from `limiter.in_force`.
    pub route_limits: RouteLimits,
    /// What the set-up cannot do for single routes, and what would change that.
    pub notes: Vec<String>,
    pub revert: Option<Revert>,
    /// Why the proxy's controller has refused the limit.
    pub refusal: Option<String>,
    /// What keeps some of the traffic from being limited.
    pub problem: Option<Problem>,
    /// What to check if a limit has no effect. `None` if the traffic cannot show that.
    pub advice_if_ineffective: Option<&'static str>,
    /// `None` for a provider whose routes do not refer to the limit.
    pub attachment_lag: Option<AttachmentLag>,
}

/// How long a proxy takes to act on a route's new reference to a limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttachmentLag {
    pub usual: Seconds,
    /// The lag on an overloaded cluster.
    pub longest: Seconds,
}

/// Somebody has undone a change of the operator's at the ingress, and it is still undone.
#[derive(Clone, Debug, PartialEq)]
pub struct Revert {
    pub manager: String,
    /// The `resourceVersion` of the reverted object, which tells one revert from the next.
    pub version: Option<String>,
}

impl Observation {
    /// An observation for a replay or a test, in which nobody else writes and nothing fails.
    pub fn without_cluster(
        now: UnixTime,
        mode: Mode,
        records: ChangeRecords,
        readings: Readings,
        fleet: Fleet,
        limiter: LimiterState,
    ) -> Self {
        let count = ReplicaCount {
            value: fleet.wanted,
            ..ReplicaCount::default()
        };
        Self {
            now,
            policy: PolicyState {
                mode,
                ..PolicyState::default()
            },
            records,
            raised: Ok(vec![count.clone()]),
            stacks: None,
            service: Ok(ServiceState {
                readings: Some(readings),
                metrics: MetricsHealth::default(),
                supply: PodSupply {
                    existing: fleet.wanted,
                    ..PodSupply::default()
                },
                fleet,
                count,
                autoscaled: None,
                chain: ChainState::default(),
                ingress: Some(Ok(IngressState {
                    limiter,
                    ..IngressState::default()
                })),
            }),
        }
    }
}

impl ServiceState {
    /// The state of the ingress, if the policy has one and it could be inspected.
    pub fn inspected_ingress(&self) -> Option<&IngressState> {
        self.ingress.as_ref()?.as_ref().ok()
    }

    pub fn limiter(&self) -> Option<LimiterState> {
        Some(self.inspected_ingress()?.limiter)
    }
}

impl From<&PolicyStatus> for ChangeRecords {
    fn from(status: &PolicyStatus) -> Self {
        Self {
            replicas: status.undo.replicas.clone(),
            limit: status.undo.limit(),
            overrides: status.overrides.clone(),
            ceiling: status.replica_ceiling.clone(),
        }
    }
}
