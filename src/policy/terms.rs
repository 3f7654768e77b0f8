//! The enums and small types that the spec, the status and the control law share.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the evidence says about a workload.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub enum Verdict {
    Healthy,
    Starving,
    CpuBound,
    MemoryBound,
    Slow,
    Shedding,
    DependencyBound,
    StuckPod,
    NodeBound,
    #[default]
    Unknown,
}

impl Verdict {
    /// Whether the service is overloaded, or copes only because requests are rejected.
    pub fn is_starved(self) -> bool {
        !matches!(self, Self::Healthy | Self::Slow | Self::Unknown)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What set an episode off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cause {
    MoreTraffic,
    SlowerRequests,
    FewerPods,
}

/// Something measured about a workload. Its name is a key of `metrics.queries`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Signal {
    /// Mean seconds that admitted requests took as callers see it, abandoned ones included.
    Latency,
    /// Seconds spent waiting for a thread, per pod.
    QueueWait,
    /// Requests a second arriving, rejected ones included.
    Offered,
    /// Requests a second that passed the limiter, however they ended.
    Admitted,
    /// Requests a second that the limiter turned away.
    Rejected,
    /// Requests a second answered without error or abandonment.
    Served,
    /// How many proxy instances carry the traffic.
    Proxies,
    /// Requests a second, to any host, that the proxy answered with 404 for want of a route.
    Unrouted,
    /// Work items waiting, per pod.
    Queue,
    /// Share of the pool in use, 0 to 1, per pod.
    Busy,
    /// The runtime's threads, per pod.
    Threads,
    /// All of the container's threads, per pod. cAdvisor reports it while the runtime is silent.
    ContainerThreads,
    /// Work items finished a second, per pod.
    Completed,
    /// Requests that the application is working on, per pod.
    InFlight,
    /// Share of the CPU limit in use, or of periods throttled if higher, 0 to 1, per pod.
    Cpu,
    /// Share of the time in which threads could run and had no CPU, 0 to 1, per pod.
    CpuWait,
    /// Share of its node's allocatable CPU that all pods on that node use, 0 to 1, per pod.
    NodeCpu,
    /// Share of the memory limit in use, 0 to 1, per pod.
    Memory,
    /// 1 if the last scrape of the pod was answered, else 0.
    Up,
    /// Calls a second to dependencies, per pod.
    OutboundCalls,
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    Observe,
}

/// When the limit is in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LimitWhen {
    #[default]
    Starving,
    Always,
}

/// What the limit should count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LimitBy {
    #[default]
    Auto,
    Concurrency,
    Rate,
}

/// What a limit counts: requests in flight, or requests a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LimitKind {
    Concurrency,
    Rate,
}

/// A limit as written to the proxy. Each of its counters allows this much; it is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub kind: LimitKind,
    pub per_counter: u32,
}

/// The limit for each counter of a [group of routes](crate::decide::RouteState::group), where it
/// replaces [`Limit::per_counter`].
pub type RouteLimits = BTreeMap<String, u32>;

/// In [`RouteLimits`], the number of a route that goes round a sidecar's limit.
pub const SPARED: u32 = u32::MAX;

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            LimitKind::Concurrency => write!(f, "{} in flight", self.per_counter),
            LimitKind::Rate => write!(f, "{} a second", self.per_counter),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    /// Not running yet.
    Pending,
    /// Running, and not yet ready since its container started.
    Starting,
    Ready,
    /// Was ready, still runs, and now fails its readiness probe.
    Unready,
    /// Was ready, and its container has since been killed or has crashed. It is not ready again yet.
    Restarting,
    /// Terminating, crashed before it was ever ready, or on a node that has stopped reporting. Such
    /// a pod is not expected to answer.
    Gone,
}
