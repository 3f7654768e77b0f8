//! A policy's status: what the operator sees and does.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    BlockedBy, Cause, ConditionType, EpisodeTotals, LimitKind, Mode, Overrides, Reason,
    ReplicaCeiling, Seconds, Signal, Undo, Verdict, lenient,
    schemaless::{any_object, without_nulls},
};

/// What unstarve sees and does. Only the operator writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// What the evidence says: Healthy, Starving, CpuBound, MemoryBound, NodeBound, Slow, Shedding,
    /// DependencyBound, StuckPod or Unknown.
    #[serde(default)]
    pub verdict: Verdict,
    /// What is wrong, what unstarve does about it, and what the reader should do.
    #[serde(default)]
    pub message: String,
    /// The deepest starving service among those in `dependsOn` and those that they depend on. It is
    /// set while that service is the cause of this one's trouble, and never names this policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<BlockedBy>,
    /// How many other policies name this one in their `blockedBy`, while this service starves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_callers: Option<u32>,
    /// Ready, Starved, ScalingLimited and RateLimited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status was written. While nothing happens its figures are refreshed only every few
    /// minutes; the operator's metrics are always current.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    /// The mode in effect: Observe if the operator runs with `enforce: false`, whatever the spec says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The replicas that the target is set to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// In Observe mode, what Enforce would change, in a few words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposed: Option<String>,
    /// The replicas that the target should have. In Observe mode, those that it would be given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_replicas: Option<u32>,
    /// The limit in force at the ingress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<LimitStatus>,
    /// In Observe mode, the limit that Enforce would set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposed_limit: Option<LimitStatus>,
    /// What one pod has been seen to serve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<CapacityStatus>,
    /// The figures behind the verdict, by name, in seconds, requests a second, counts and shares of
    /// 1. What was not measured is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vitals: BTreeMap<String, f64>,
    /// Which of the runtime's metrics were found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<RuntimeStatus>,
    /// Where each signal comes from, and what would supply those that are missing. Of two sources
    /// with one signal, the fresher is used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceStatus>,
    /// The traffic and the limit of each route, the busiest first, where the proxy tells them apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<RouteStatus>,
    /// What the set-up cannot do as the policy asks, and what would change that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The last few things that unstarve did, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<ActionStatus>,
    /// The last few stretches of overload, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub episodes: Vec<EpisodeStatus>,
    /// What unstarve has changed, written before each change so that any process can take it back.
    #[serde(default, skip_serializing_if = "Undo::is_empty")]
    pub undo: Undo,
    /// Recent occasions on which somebody else overwrote a change.
    #[serde(default, skip_serializing_if = "Overrides::is_empty")]
    pub overrides: Overrides,
    /// Set while no more replicas are asked for, because the last that were could not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_ceiling: Option<ReplicaCeiling>,
    /// What the control law needs to carry on after a restart. Its layout is internal.
    #[serde(
        default,
        skip_serializing_if = "Value::is_null",
        serialize_with = "without_nulls"
    )]
    #[schemars(schema_with = "any_object")]
    pub record: Value,
}

impl PolicyStatus {
    /// Parses a stored status, leaving out any damaged value.
    pub fn read(stored: &Value) -> Self {
        let mut status: Self = lenient::read(stored);
        let undo = &mut status.undo;
        undo.set_limit(&undo.limit());
        // If the reference to the autoscaler was damaged, drop the whole undo record of the
        // replicas. Its minimum would otherwise be taken for the workload's own count.
        let names_autoscaler = !stored["undo"]["replicas"]["autoscaler"].is_null();
        (undo.replicas).take_if(|replicas| names_autoscaler && replicas.autoscaler.is_none());
        status
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        let kind = kind.to_string();
        self.conditions.iter().find(|found| found.type_ == kind)
    }

    pub fn is_true(&self, kind: ConditionType) -> bool {
        self.condition(kind).is_some_and(|c| c.status == "True")
    }

    pub fn reason(&self, kind: ConditionType) -> Option<Reason> {
        let reason = Value::from(self.condition(kind)?.reason.as_str());
        Reason::deserialize(reason).ok()
    }

    pub fn has_open_episode(&self) -> bool {
        self.episodes.last().is_some_and(|last| last.end.is_none())
    }

    pub fn is_in_episode(&self) -> bool {
        self.has_open_episode() || self.verdict.is_starved()
    }
}

/// A limit on the traffic to the service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitStatus {
    /// Concurrency counts requests in flight, Rate requests a second.
    pub kind: LimitKind,
    /// What all of the proxies are expected to allow together.
    pub total: f64,
    /// The number written to the proxy, which each of its counters allows.
    pub per_counter: u32,
    /// The total in words.
    pub summary: String,
}

/// What one pod can serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityStatus {
    /// Requests a second.
    pub per_pod: f64,
    /// True if seen with the pool full. Otherwise a pod can serve at least this much.
    pub measured: bool,
}

/// The outcome of the search for the runtime's metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeStatus {
    /// The metric family that is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// When none was found, what to turn on in the application.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

/// One place that signals are read from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    /// Proxies, Probes, Pods, MetricsApi or Prometheus. None lists the signals that no source has.
    #[schemars(with = "String")]
    pub source: SourceName,
    /// The signals that it supplies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub signals: Vec<Signal>,
    /// The time between two readings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// Why it supplies less than it could, or less often, and what to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceName {
    Proxies,
    Probes,
    Pods,
    MetricsApi,
    Prometheus,
    None,
}

impl SourceStatus {
    pub fn new(
        source: SourceName,
        signals: impl IntoIterator<Item = Signal>,
        interval: Option<Seconds>,
        message: Option<String>,
    ) -> Self {
        Self {
            source,
            signals: signals.into_iter().collect(),
            interval: interval.map(|seconds| format!("{seconds}s")),
            message,
        }
    }
}

/// One stretch of overload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EpisodeStatus {
    /// When it was detected.
    pub start: Time,
    /// When the service coped again without a limit. Absent while it lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Time>,
    /// The cause that it was put down to.
    #[serde(default)]
    pub verdict: Verdict,
    /// The most replicas that it took.
    pub peak_replicas: u32,
    /// What set it off: MoreTraffic, SlowerRequests or FewerPods. Absent if no measurement shows a cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The routes that held the threads, the most first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<EpisodeRoute>,
    /// The threads of all ready pods when the routes were measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<f64>,
    /// The pods that were stuck.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stuck_pods: Vec<String>,
    /// The commonest frames of the threads that waited. Needs `stacks`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_in: Vec<BlockedFrame>,
    /// Which pods the stacks came from, or why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stacks: Option<String>,
    /// What its remedies have cost or, in Observe mode, what they would have been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub totals: Option<EpisodeTotals>,
}

/// A route's part in an episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EpisodeRoute {
    /// Its path, or its rule's name.
    pub name: String,
    /// The threads that it held. Absent if none of its requests completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<f64>,
    /// The seconds for which a request held one in calm times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_hold: Option<f64>,
    /// The same in the episode, if that was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<f64>,
    /// Requests a second in calm times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_rate: Option<f64>,
    /// Requests a second in the episode, rejected ones included.
    pub rate: f64,
}

/// One path or rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteStatus {
    /// Its path, or its rule's name.
    pub name: String,
    /// The mean of admitted requests, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<f64>,
    /// Requests a second, rejected ones included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offered: Option<f64>,
    /// Requests a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<f64>,
    /// What the proxies together allow it, in the unit of the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<f64>,
    /// The number written to the proxy for it, which each of its counters allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_counter: Option<u32>,
}

/// Something that unstarve did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ActionStatus {
    /// When.
    pub at: Time,
    /// The reason of its event.
    pub reason: String,
    /// What was done, with the route or the pod.
    pub message: String,
}

/// A place in the application's code where threads were found waiting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockedFrame {
    /// The innermost method that is the application's own.
    pub frame: String,
    /// The call of the runtime or of a library that it waits in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
    /// How many threads were there.
    pub count: u32,
}
