//! What the remedies of one episode have cost, as it is stored in the status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LimitKind, Mode, Seconds};

/// What an episode's remedies have cost, until they were given back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EpisodeTotals {
    /// Enforce if the policy was enforced at any time in the episode, and otherwise Observe.
    pub mode: Mode,
    /// The moment up to which the totals go.
    pub counted_until: Time,
    /// The totals still grow, because the episode is open or a remedy is still held.
    #[serde(default)]
    pub counting: bool,
    /// A limit was in force at `countedUntil`.
    #[serde(default)]
    pub limited: bool,
    /// The requests that the limit was seen to reject. They are all of its rejections only if
    /// `uncountedSeconds` is 0.
    pub counted_rejections: f64,
    /// For how long a limit was in force whose rejections could not be counted.
    pub uncounted_seconds: Seconds,
    /// The added replicas, times the seconds for which they were held.
    pub added_replica_seconds: f64,
    /// The most replicas that were needed, if the maximum allowed fewer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed_replicas: Option<u32>,
    /// In Observe mode, the most replicas that Enforce would have set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposed_replicas: Option<u32>,
    /// In Observe mode, the first limit that Enforce would have set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposed_limit: Option<ProposedLimit>,
    /// In Observe mode, whether Enforce would have evicted a pod.
    #[serde(default)]
    pub proposed_eviction: bool,
}

/// A limit that was not applied.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProposedLimit {
    /// Concurrency counts requests in flight, Rate requests a second.
    pub kind: LimitKind,
    /// What all of the proxies would have allowed together.
    pub total: f64,
}

impl EpisodeTotals {
    pub fn new(mode: Mode, counted_until: Time) -> Self {
        Self {
            mode,
            counted_until,
            counting: true,
            limited: false,
            counted_rejections: 0.0,
            uncounted_seconds: 0.0,
            added_replica_seconds: 0.0,
            needed_replicas: None,
            proposed_replicas: None,
            proposed_limit: None,
            proposed_eviction: false,
        }
    }

    /// The totals in whole numbers. A time without a count is rounded up, so that it stays visible.
    pub fn rounded(&self) -> Self {
        Self {
            counted_rejections: self.counted_rejections.round(),
            uncounted_seconds: self.uncounted_seconds.ceil(),
            added_replica_seconds: self.added_replica_seconds.round(),
            ..self.clone()
        }
    }

    /// All rejected requests, or `None` if some could not be counted.
    pub fn rejected_requests(&self) -> Option<f64> {
        (self.uncounted_seconds == 0.0).then_some(self.counted_rejections)
    }
}
