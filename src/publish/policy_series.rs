//! The figures that a policy's last pass has left for the next scrape.

use std::{collections::BTreeMap, sync::Arc};

use kube::ResourceExt;

use super::{diagnosis, episode_series, policy_labels::PolicyLabels};
use crate::{
    decide::{
        Action, Counters,
        law::{Proposal, Vitals},
    },
    policy::{
        ConditionType::{Ready, ScalingLimited},
        EpisodeStatus, LimitKind, Mode, PolicyStatus, Reason, Seconds, StarvationPolicy, UnixTime,
        Verdict,
    },
};

pub const ACTIONS: [&str; 4] = ["scale", "floor", "limit", "evict"];
/// The time constant over which the rejected share is averaged. A scrape sees only one pass in
/// many, and an alert must not depend on the traffic of a single second.
const SMOOTHING: Seconds = 10.0;

#[derive(Default)]
pub struct PolicySeries {
    policy_labels: Arc<PolicyLabels>,
    updated_at: UnixTime,
    pub(super) labels: Vec<(String, String)>,
    pub(super) mode: Option<Mode>,
    pub(super) verdict: Option<Verdict>,
    pub(super) verdict_duration: Seconds,
    pub(super) ready: Option<(String, bool)>,
    pub(super) vitals: Option<Vitals>,
    pub(super) traffic: Option<RecentTraffic>,
    pub(super) is_episode_open: bool,
    pub(super) stuck_pods: u32,
    pub(super) diagnosis: Option<diagnosis::Labels>,
    pub(super) capacity: Option<f64>,
    pub(super) replicas: Option<u32>,
    pub(super) desired_replicas: Option<u32>,
    pub(super) max_replicas: Option<u32>,
    pub(super) scaling_limited: bool,
    pub(super) limit: Option<(LimitKind, f64)>,
    /// Counts in the order of `ACTIONS`. They are exported from 0, so that PromQL's `increase` sees
    /// the first action.
    pub(super) actions: [u32; 4],
    pub(super) errors: BTreeMap<Reason, u32>,
    pub counters: Counters,
    pub(super) recent_episodes: Vec<EpisodeStatus>,
}

/// Exponential moving averages, in requests a second.
#[derive(Clone, Copy)]
pub struct RecentTraffic {
    offered: f64,
    rejected: f64,
}

impl RecentTraffic {
    fn after(old: Option<Self>, elapsed: Seconds, proposal: &Proposal) -> Option<Self> {
        let offered = proposal.vitals.offered.or(proposal.explanation.demand)?;
        let rejected = proposal.vitals.rejected?;
        let old = old.unwrap_or(Self { offered, rejected });
        let weight = 1.0 - (-elapsed / SMOOTHING).exp();
        (offered + rejected).is_finite().then_some(Self {
            offered: old.offered + weight * (offered - old.offered),
            rejected: old.rejected + weight * (rejected - old.rejected),
        })
    }

    pub fn rejected_share(self) -> Option<f64> {
        // Once traffic stops, both averages decay at the same rate, so their ratio would never
        // fall.
        (self.offered > 0.01).then(|| (self.rejected / self.offered).min(1.0))
    }
}

impl PolicySeries {
    pub(super) fn new(policy_labels: Arc<PolicyLabels>) -> Self {
        Self {
            policy_labels,
            ..Self::default()
        }
    }

    /// Takes over the figures of a pass.
    pub fn show(
        &mut self,
        policy: &StarvationPolicy,
        status: &PolicyStatus,
        proposal: Option<&Proposal>,
        now: UnixTime,
    ) {
        let elapsed = (now - std::mem::replace(&mut self.updated_at, now)).max(0.0);
        self.verdict_duration = match self.verdict.replace(status.verdict) {
            Some(before) if before == status.verdict => self.verdict_duration + elapsed,
            _ => 0.0,
        };
        self.labels = self.policy_labels.pick(policy.labels());
        self.mode = status.mode;
        let ready = status.condition(Ready);
        self.ready = ready.map(|ready| (ready.reason.clone(), status.is_true(Ready)));
        self.vitals = proposal.map(|proposal| proposal.vitals);
        self.traffic =
            proposal.and_then(|proposal| RecentTraffic::after(self.traffic, elapsed, proposal));
        self.recent_episodes = episode_series::recent(status, now);
        self.is_episode_open = status.has_open_episode();
        let stuck = proposal.and_then(|proposal| proposal.stuck.as_ref());
        self.stuck_pods = stuck.map_or(0, |stuck| stuck.pods.len() as u32);
        self.diagnosis = proposal.map(|proposal| diagnosis::labels(status, proposal));
        self.capacity = status.capacity.as_ref().map(|capacity| capacity.per_pod);
        (self.replicas, self.desired_replicas) = (status.replicas, status.desired_replicas);
        self.max_replicas = policy
            .spec
            .scaling
            .as_ref()
            .map(|scaling| scaling.max_replicas);
        self.scaling_limited = status.is_true(ScalingLimited);
        self.limit = status.limit.as_ref().map(|limit| (limit.kind, limit.total));
    }

    pub fn count_action(&mut self, action: &Action) {
        self.actions[match action {
            Action::CountSet(count, _) => count.autoscaler.is_some().into(),
            Action::LimitWritten | Action::Recreated { .. } | Action::LimitTakenBack(_) => 2,
            Action::Evicted(_) => 3_usize,
            Action::EvictionRefused { .. } => return,
        }] += 1;
    }

    pub fn count_error(&mut self, reason: Reason) {
        *self.errors.entry(reason).or_default() += 1;
    }
}
