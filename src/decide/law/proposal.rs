//! What should be true of a workload, and why.

use super::{Explanation, Vitals};
use crate::decide::WaitingCallers;
use crate::policy::{BlockedBy, Limit, RouteLimits, Seconds, Signal, Verdict};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    pub verdict: Verdict,
    /// The deepest starving service that this one calls, if the verdict is put down to it.
    pub blocked_by: Option<BlockedBy>,
    pub explanation: Explanation,
    /// A new replica count, or a new minimum for the target's autoscaler. `None` changes nothing.
    /// It is absolute, so carrying it out twice does no harm.
    pub replicas: Option<u32>,
    /// The limit that should be in force, changed or not. `None` means no limit.
    pub limit: Option<PlannedLimit>,
    pub route_limits: RouteLimits,
    /// For how long a request over the limit may wait, where the limiter has a queue.
    pub queue_ms: Option<u32>,
    /// The traffic of each route. Empty where routes are not told apart.
    pub routes: Vec<RouteVitals>,
    pub stuck: Option<StuckPods>,
    pub shortfall: Option<Shortfall>,
    /// The signal that is missing, if that is why the verdict is `Unknown`.
    pub blind_to: Option<Signal>,
    pub vitals: Vitals,
    /// Requests a second that the policy's own limit rejected in the newest reading, if known.
    pub own_rejections: Option<f64>,
    /// The pods should be read and probed each second.
    pub is_urgent: bool,
}

impl Proposal {
    /// The services that wait for this one, while this one starves.
    pub fn blocked_callers(&self) -> Option<&WaitingCallers> {
        (self.explanation.callers.as_ref()).filter(|_| self.verdict.is_starved())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlannedLimit {
    pub written: Limit,
    /// What all of the proxies' counters are expected to allow together.
    pub total: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteVitals {
    pub name: String,
    pub latency: Option<Seconds>,
    /// Requests a second.
    pub offered: Option<f64>,
    pub rejected: Option<f64>,
    /// What all proxies together allow the route, or `None` if the route has no limit of its own.
    pub limit: Option<f64>,
}

/// Pods that give no thread to any request.
#[derive(Clone, Debug, PartialEq)]
pub struct StuckPods {
    /// Never empty.
    pub pods: Vec<String>,
    pub remedy: StuckRemedy,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StuckRemedy {
    Evict(String),
    /// The policy has no `eviction`.
    NotAllowed,
    /// No other pod is ready, or the last eviction's replacement is not ready yet.
    AwaitReplacement,
    /// The pod's stacks are being taken.
    AwaitStacks,
    /// `maxPerHour` is used up for this much longer.
    BudgetSpent {
        left: Seconds,
    },
}

/// Why there are fewer replicas than the demand needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortfall {
    AtMaximum {
        needed: u32,
        maximum: u32,
    },
    /// Pods were asked for and have not become ready in a reasonable time.
    PodsStuck {
        stuck: u32,
    },
}

/// Requests a second that one pod can serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub per_pod: f64,
    /// True if the figure was measured with the pool full. Otherwise the figure is only a lower bound.
    pub measured: bool,
}
