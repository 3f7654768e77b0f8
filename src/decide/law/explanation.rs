//! The facts behind a proposal, from which `publish` writes the messages.

use serde::{Deserialize, Serialize};

use super::CauseFigures;
use crate::decide::WaitingCallers;
use crate::policy::{Cause, Seconds, Signal, UnixTime};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Explanation {
    pub finding: Finding,
    /// The evidence of this moment alone would give another verdict, but the change may not last.
    pub is_verdict_kept: bool,
    /// The cause of the open overload, if a measurement shows one.
    pub cause: Option<Cause>,
    pub cause_figures: Option<CauseFigures>,
    pub latency_objective: Option<Seconds>,
    /// The policy's `latencyPercentile`, and the share of requests, 0 to 1, known to have taken
    /// longer than the objective.
    pub percentile: Option<(f64, f64)>,
    /// The route, if it is a route's own objective that is missed. `latency_objective` and the
    /// latency of the vitals are then the route's.
    pub late_route: Option<String>,
    pub queue_objective: Option<Seconds>,
    /// The limit rejects requests.
    pub shedding: bool,
    /// The demand, averaged over the last few seconds. A single sample would mislead, because a proxy
    /// counts requests when they end, and the requests of a backlog end in batches.
    pub demand: Option<f64>,
    /// The requests a second that the limit rejects.
    pub rejected: Option<f64>,
    /// The share of the admitted requests that fail while a dependency starves.
    pub failed_share: Option<f64>,
    pub queues: Queues,
    pub resources: Resources,
    /// Nothing has been seen to complete since the pods began to queue, so no pods are added.
    pub is_blocked: bool,
    /// All pods have stopped together, which is put down to something that they share.
    pub have_all_stopped: bool,
    pub callers: Option<WaitingCallers>,
    /// More replicas were tried, and served no more.
    pub bound: Option<DependencyBound>,
    /// The policy's `maxRequestsPerSecond`, if that is what rejects requests.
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
    pub scale_in_delay: Option<ScaleInDelay>,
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
    /// The measured pods that have a queue, the longest wait first.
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

/// Why a scale-in is delayed although nothing shows a need for the replicas, and for how much longer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScaleInDelay {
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
    /// The value is not a usable number, and the service is not known to be idle.
    Inconclusive {
        signal: Signal,
        value: f64,
    },
    NoData(Signal),
}

impl Finding {
    /// The signal that is missing, if that is why the objectives cannot be judged.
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
    /// The highest throughput that was seen.
    pub served: f64,
    /// The replicas with which the finding was made.
    pub tried_replicas: u32,
    /// The replicas that should be enough for that throughput.
    pub replicas: u32,
}
