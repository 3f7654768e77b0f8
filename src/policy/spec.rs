//! What a user writes in a policy.
//!
//! The doc comments on fields are the text of `kubectl explain` and of the policy reference.
//! Those on enum variants would be lost there, so each field describes its own values.

#![expect(clippy::duplicated_attributes, reason = "columns share a type")]

use std::collections::BTreeMap;

use kube::{CustomResource, core::Duration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    LimitBy, LimitWhen, MOST_DEPENDENCIES, Mode, PolicyRef, PolicyStatus, ProviderName, RouteRef,
    Signal, TargetRef, providers, rules,
};

/// The workload to watch, what counts as too slow, and which remedies may be applied. Everything
/// that it names is in the policy's own namespace, unless an entry of `dependsOn` names another.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "unstarve.io",
    version = "v1alpha1",
    kind = "StarvationPolicy",
    root = "StarvationPolicy",
    namespaced,
    shortname = "starve",
    status = "PolicyStatus",
    doc = "Watches a workload for thread-pool starvation. While it starves, unstarve adds replicas \
           and limits traffic at the ingress; afterwards it gives both back.",
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.targetRef.name"),
    printcolumn(name = "Verdict", type_ = "string", json_path = ".status.verdict"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Limit", type_ = "string", json_path = ".status.limit.summary"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".status.mode"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(name = "Proposed", type_ = "string", json_path = ".status.proposed"),
    printcolumn(name = "Updated", type_ = "date", json_path = ".status.updatedAt"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::spec, transform = providers::limit_rules)]
pub struct PolicySpec {
    /// The workload: any kind with a scale subresource.
    pub target_ref: TargetRef,
    /// A mean latency above this, as callers see it, is bad. A duration such as `2s`. Needs
    /// `ingress` or `metrics.queries.latency`. At least one of the two objectives is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::duration)]
    pub latency_objective: Option<Duration>,
    /// The share of requests, in percent, that must meet the latency objective, such as 95.
    /// Without it the mean is judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 50, max = 99.99))]
    pub latency_percentile: Option<f64>,
    /// Waiting longer than this for a thread is bad. A duration such as `500ms`. Needs neither
    /// `ingress` nor `runtime`, because the queue probe measures the wait. For pods that cannot be
    /// probed, set `runtime`, or in `metrics.queries` either `queueWait` or both `queue` and `completed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::duration)]
    pub queue_objective: Option<Duration>,
    /// The preset that reads the pool from the application's own metrics. Without it, the
    /// queue probe alone shows the wait for a thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
    /// Where traffic is measured, and limited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Ingress>,
    /// Allows adding replicas. Without it, replicas are never written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    /// Allows limiting traffic at the ingress; `{}` is enough. Without it, traffic is never
    /// limited. Limits are totals for the service, as near as the proxy allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// Allows evicting a pod that is stuck; `{}` is enough. Without it, no pod is ever evicted.
    /// The chart must have `eviction.enabled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
    /// Takes thread stacks from one pod as an episode opens, and keeps the commonest
    /// frames in the episode's `blockedIn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stacks: Option<Stacks>,
    /// The policies of the services that this one calls. While one of them starves, or a service
    /// further down the chain does, this one gets no more pods and its traffic is limited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MOST_DEPENDENCIES))]
    pub depends_on: Vec<PolicyRef>,
    /// The other namespaces whose policies may depend on this one, and so learn when it starves.
    /// `*` stands for all. Policies in the same namespace always may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = rules::caller_namespaces)]
    pub caller_namespaces: Vec<String>,
    /// `Enforce` applies the remedies. `Observe` releases anything held, then only decides and
    /// reports.
    #[serde(default)]
    pub mode: Mode,
    /// Freezes the replicas and the limit as they are.
    #[serde(default)]
    pub suspend: bool,
    /// Where the signals come from, if not from the presets and the default source.
    #[serde(default, skip_serializing_if = "Metrics::is_unset")]
    pub metrics: Metrics,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Runtime {
    DotNet,
    DotNetFramework,
    Tomcat,
    Jetty,
    Puma,
    PhpFpm,
    Gunicorn,
    FastApi,
    Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = providers::target_rules, transform = rules::ingress)]
pub struct Ingress {
    /// The proxy in front of the workload. The chart must have it enabled under `providers`, except for
    /// `PodProxy`, which is the sidecar that `unstarve sidecar` adds.
    pub provider: ProviderName,
    /// The objects through which the proxy sends traffic to the workload.
    #[schemars(
        length(min = 1, max = 16),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["kind", "name"])
    )]
    pub target_refs: Vec<RouteRef>,
    /// Objectives and priorities of single routes. Routes are measured and limited apart without it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub routes: Vec<RouteSettings>,
}

/// A path or a rule that the objects of `targetRefs` already have. For PodProxy, any prefix of paths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::route)]
pub struct RouteSettings {
    /// A path, as the route's object spells it. A GRPCRoute's is `/SERVICE/METHOD` or `/SERVICE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub path: Option<String>,
    /// The name of a rule of an HTTPRoute or a GRPCRoute.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// This route's own objective. Its requests are then left out of the policy's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::duration)]
    pub latency_objective: Option<Duration>,
    /// `Low` is rejected first, and `High` last.
    #[serde(default)]
    pub priority: Priority,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::scaling)]
pub struct Scaling {
    /// The most replicas to ask for. Beside an HPA or a ScaledObject, the lower maximum wins.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_replicas: u32,
    /// The fewest replicas to keep, at all times. Nor does the count go below what a person last
    /// set, or the HPA's own minimum. These replicas stay in `Observe` mode, and when the policy is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub min_replicas: Option<u32>,
    /// How long the service must be calm before replicas are given back.
    #[serde(default = "five_minutes")]
    #[schemars(transform = rules::duration, extend("default" = "5m"))]
    pub scale_in_after: Duration,
    /// The share of a pod's measured capacity to plan for, in percent.
    #[serde(default = "eighty")]
    #[schemars(range(min = 1, max = 100))]
    pub target_utilization: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::rate_limit)]
pub struct RateLimit {
    /// `Starving` limits during an episode only. `Always` keeps a limit armed between
    /// episodes, so that a spike meets it with no delay: `maxRequestsPerSecond`, or the learned
    /// limit once an overload has shown the size of the pools.
    #[serde(default)]
    pub when: LimitWhen,
    /// What the limit counts: `Concurrency` is requests in flight, `Rate` is requests a second and
    /// suits WebSockets and long uploads. `Auto` prefers concurrency where the proxy offers it.
    /// Istio and PodProxy have no `Rate`.
    #[serde(default)]
    pub by: LimitBy,
    /// The floor of the limit.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub min_requests_per_second: u32,
    /// The ceiling of the limit while it is in force, for a breaking point that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub max_requests_per_second: Option<u32>,
    /// Allows tightening a limit object of yours where only one can apply. It is restored
    /// afterwards.
    #[serde(default)]
    pub patch_existing: bool,
    /// Accepts a limit on each client address in place of a total. It must be true for
    /// IngressNginx, which can do nothing else, and false for the other providers.
    #[serde(default)]
    pub per_client: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    /// The most pods to evict in any hour.
    #[serde(default = "three")]
    #[schemars(range(min = 1, max = 60))]
    pub max_per_hour: u32,
    /// How long a pod must answer nothing before it counts as stuck. Set it above your longest job.
    /// By default it is three times the objective or the service time, and at least 8 s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::duration)]
    pub after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stacks {
    /// Where the runtime's own tool answers, by name or number. The pods must declare it.
    #[schemars(schema_with = "rules::port")]
    pub port: super::endpoint::Port,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    /// A Prometheus that the cluster's admin has named. By default, the one named `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::source_name)]
    pub source: Option<String>,
    /// The container whose CPU and memory count. By default, the one that the pod names as
    /// kubectl's default, or else the busiest that is not a mesh's proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::container_name)]
    pub container: Option<String>,
    /// The port of the pods' metrics page, by name or number. The pods must declare it. By default,
    /// that of their prometheus.io/port annotation, else the one named metrics, else the only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "rules::port")]
    pub port: Option<super::endpoint::Port>,
    /// PromQL that replaces a preset's, by signal name. A result is a scalar, one series for the
    /// whole workload or, for a per-pod signal, one series for each `pod` label. A query may use
    /// `$namespace`, `$workload`, `$pods` (a regex of the live pods) and `$window`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>", transform = rules::queries)]
    pub queries: BTreeMap<Signal, String>,
}

impl Metrics {
    pub fn needs_prometheus(&self) -> bool {
        self.source.is_some() || !self.queries.is_empty()
    }

    fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

fn five_minutes() -> Duration {
    std::time::Duration::from_secs(300).into()
}

fn eighty() -> u32 {
    80
}

fn three() -> u32 {
    3
}

fn one() -> u32 {
    1
}
