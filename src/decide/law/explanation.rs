//! The facts behind a proposal, for others to put into words.

use serde::{Deserialize, Serialize};

use crate::policy::{Seconds, Signal, UnixTime};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Explanation {
    pub finding: Finding,
    pub latency_objective: Option<Seconds>,
    /// The policy's `latencyPercentile`, and the share of requests, 0 to 1, known to have taken
    /// longer than the objective.
    pub percentile: Option<(f64, f64)>,
    /// The route, if it is a route's own objective that is missed. `latency_objective` and the
    /// latency of the vitals are then the route's.
    pub late_route: Option<String>,
    pub queue_objective: Option<Seconds>,
    /// The limit turns traffic away.
    pub shedding: bool,
    /// Requests a second that want an answer, over the last few seconds. The newest sample alone
    /// misleads: a backlog ends in waves, and is counted then.
    pub demand: Option<f64>,
    /// Those of them that are turned away.
    pub rejected: Option<f64>,
    pub queues: Queues,
    pub resources: Resources,
    /// Nothing has been seen to complete since the pods began to queue, so no pods are added.
    pub is_blocked: bool,
    /// More replicas were tried, and served no more.
    pub bound: Option<DependencyBound>,
    /// The policy's `maxRequestsPerSecond`, if that is what turns traffic away.
    pub ceiling: Option<f64>,

    /// False if the proposal will only be reported.
    pub enforcing: bool,
    pub current_replicas: u32,
    /// Proposed replicas are an autoscaler's minimum.
    pub has_autoscaler: bool,
    /// The policy scales, and the target has more replicas than it rests at.
    pub has_extra_replicas: bool,
    pub has_limit: bool,
    /// There is no open episode.
    pub calm: bool,
    pub hold: Option<Hold>,
    /// How far the source's clock is ahead of the operator's.
    pub clock_skew: Option<Seconds>,
}

/// Which pods make requests wait for a thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queues {
    /// `None` if no wait is measured.
    pub source: Option<WaitSource>,
    /// The pods whose wait is measured.
    pub measured: u32,
    /// Those of them that have a queue, the longest first.
    pub waiting: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitSource {
    Probes,
    Runtime,
}

/// Shares from 0 to 1, as means over the pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    pub cpu: Option<f64>,
    pub cpu_wait: Option<f64>,
    pub node_cpu: Option<f64>,
    pub memory: Option<f64>,
}

/// What keeps added replicas though nothing shows the need for them, and for how much longer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    NoData { left: Seconds },
    PartialAnswers { left: Seconds },
    MixedRevisions { left: Seconds },
}

/// How the workload stands against its objectives, or why that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Finding {
    #[default]
    Within,
    Idle,
    Over(Harm),
    ScaledToZero,
    Unreadable(Signal),
    /// The age is negative for a sample from the future.
    Stale {
        signal: Signal,
        age: Seconds,
    },
    /// The value says nothing, and the service may not be idle.
    Inconclusive {
        signal: Signal,
        value: f64,
    },
    NoData(Signal),
}

impl Finding {
    /// The signal for lack of which nothing can be said.
    pub fn missing_signal(self) -> Option<Signal> {
        match self {
            Self::Unreadable(signal)
            | Self::NoData(signal)
            | Self::Stale { signal, .. }
            | Self::Inconclusive { signal, .. } => Some(signal),
            Self::Within | Self::Idle | Self::Over(_) | Self::ScaledToZero => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Latency,
    QueueWait,
    /// Work waits and none finishes.
    Stalled,
    NoReadyPod,
}

/// The finding that more replicas served no more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DependencyBound {
    pub since: UnixTime,
    /// The most that was served, and by how many pods.
    pub served: f64,
    pub tried_replicas: u32,
    /// The replicas that should serve as much.
    pub replicas: u32,
}
