//! The parts of a BackendTrafficPolicy that are read or written.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    cluster::Kind,
    ingress::{
        json::OtherFields,
        pruning::{group_holder, keep_last_editor, kind},
    },
};

pub const TRAFFIC_POLICY: Kind = Kind {
    prune: keep_last_editor,
    refers_to: group_holder,
    ..kind(
        "gateway.envoyproxy.io",
        "v1alpha1",
        "BackendTrafficPolicy",
        "backendtrafficpolicies",
    )
};

pub const LISTENER_SET: Kind = kind(
    "gateway.networking.k8s.io",
    "v1",
    "ListenerSet",
    "listenersets",
);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrafficPolicySpec {
    pub target_ref: Option<Target>,
    pub target_refs: Option<Vec<Target>>,
    pub target_selectors: Option<Vec<TargetSelector>>,
    pub merge_type: Option<String>,
    pub circuit_breaker: Option<CircuitBreaker>,
    pub rate_limit: Option<RateLimit>,
    #[serde(flatten)]
    pub other: OtherFields,
}

impl TrafficPolicySpec {
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.target_refs.iter().flatten().chain(&self.target_ref)
    }

    pub fn selectors(&self) -> &[TargetSelector] {
        self.target_selectors.as_deref().unwrap_or_default()
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub group: Option<String>,
    pub kind: String,
    pub name: String,
    pub section_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TargetSelector {
    pub kind: String,
    #[serde(flatten)]
    pub labels: LabelSelector,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CircuitBreaker {
    pub max_connections: Option<u64>,
    pub max_pending_requests: Option<u64>,
    pub max_parallel_retries: Option<u64>,
    pub max_parallel_requests: Option<u64>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RateLimit {
    pub r#type: Option<RateLimitType>,
    pub local: Option<LocalRateLimit>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum RateLimitType {
    Global,
    Local,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LocalRateLimit {
    pub rules: Option<Vec<RateRule>>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateRule {
    pub client_selectors: Option<Vec<Value>>,
    pub limit: Option<Rate>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub requests: u64,
    pub unit: Unit,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Rate {
    pub fn per_second(self) -> f64 {
        const DAY: f64 = 86_400.0;
        let unit = match self.unit {
            Unit::Second => 1.0,
            Unit::Minute => 60.0,
            Unit::Hour => 3_600.0,
            Unit::Day => DAY,
            Unit::Week => 7.0 * DAY,
            Unit::Month => 30.0 * DAY,
            Unit::Year => 365.0 * DAY,
        };
        self.requests as f64 / unit
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TrafficPolicyStatus {
    pub ancestors: Vec<Ancestor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ancestor {
    pub conditions: Vec<AncestorCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AncestorCondition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
}
