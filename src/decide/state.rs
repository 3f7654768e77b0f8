//! The observed state of the workload's pods and of the limiter.

use std::time::Duration;

use crate::policy::{Limit, LimitKind, PodState, Priority, RouteSettings, Seconds, UnixTime};

/// A workload's replica counts and pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fleet {
    /// The target's `spec.replicas`.
    pub wanted: u32,
    /// The resting replicas: the count that a person last set, or the autoscaler's own minimum.
    pub resting: u32,
    /// An HPA or a ScaledObject on the target. Planned replicas then become its minimum.
    pub autoscaler: Option<Autoscaler>,
    /// Pods of more than one revision exist.
    pub rolling_out: bool,
    pub pods: Vec<Pod>,
    /// The least time that one of the pods took from its creation to being ready.
    pub start_up: Option<Seconds>,
    /// The shortest time-out of the probes that the application itself has to answer.
    pub probe_timeout: Option<Seconds>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Autoscaler {
    /// The minimum now in force, raised or not.
    pub minimum: u32,
    pub maximum: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: String,
    pub state: PodState,
    /// When the pod entered that state.
    pub since: UnixTime,
}

/// A path or a rule of the user's that leads to the workload.
#[derive(Clone, Debug, PartialEq)]
pub struct RouteState {
    /// The name that the user knows, such as `/quote`. It is the route's key in the readings.
    pub name: String,
    /// Routes of one group can only be given the same limit, though each has counters of its own.
    /// `None` if the limit does not count this route apart from the others.
    pub group: Option<String>,
    /// How many counters each proxy keeps for the route.
    pub counters: u32,
    pub priority: Priority,
    pub latency_objective: Option<Seconds>,
}

impl RouteState {
    /// A route with one counter for each proxy. `settings` is its entry in `ingress.routes`.
    pub fn new(name: &str, group: Option<&str>, settings: Option<&RouteSettings>) -> Self {
        let objective = settings.and_then(|settings| settings.latency_objective);
        Self {
            name: name.into(),
            group: group.map(String::from),
            counters: 1,
            priority: settings
                .map(|settings| settings.priority)
                .unwrap_or_default(),
            latency_objective: objective.map(|objective| Duration::from(objective).as_secs_f64()),
        }
    }
}

/// How the proxies can limit the service's traffic, and the limit that they have now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimiterState {
    /// The limit that is really attached now.
    pub in_force: Option<Limit>,
    /// How many separate counters each proxy is expected to keep, such as one per route.
    pub counters_per_proxy: u32,
    /// Each pod of the workload enforces the limit for itself, as a sidecar does.
    pub per_pod: bool,
    /// The only kind that the provider can enforce, if it cannot do both.
    pub only: Option<LimitKind>,
    /// The least time between changes of the limit, for proxies that reload at each change.
    pub write_gap: Seconds,
    /// Set for the operator's own sidecar, where requests over the limit wait in a queue: the milliseconds
    /// for which they may wait now. All limited routes share that queue and one counter.
    pub queue_ms: Option<u32>,
}

impl LimiterState {
    /// The operator's own sidecar, as it starts.
    pub const SIDECAR: Self = Self {
        in_force: None,
        counters_per_proxy: 1,
        per_pod: true,
        only: Some(LimitKind::Concurrency),
        write_gap: 0.0,
        queue_ms: Some(500),
    };
}

impl Default for LimiterState {
    fn default() -> Self {
        Self {
            in_force: None,
            counters_per_proxy: 1,
            per_pod: false,
            only: None,
            write_gap: 0.0,
            queue_ms: None,
        }
    }
}
