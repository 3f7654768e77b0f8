//! The parts of the status that pause or bound a remedy for a time.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::UnixTime;

/// The most replicas that the cluster has been seen to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaCeiling {
    /// No more than this are asked for.
    pub replicas: u32,
    /// The ceiling to return to, if it was lowered further to make room for a rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_rollout: Option<u32>,
    /// What held the pods back, in the cluster's own words. Absent if it gave none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// A digest of the namespace's quotas. When they change, more are asked for again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotas: Option<String>,
    /// The pods' revision, if a new one may remove the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// When more are asked for again in any case.
    pub until: Time,
}

/// Who has overwritten which remedy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overrides {
    /// Of the replica count, or of the autoscaler's minimum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Override>,
    /// Of the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Override>,
}

impl Overrides {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Somebody else's write over one of unstarve's. Any edit of the policy's spec clears it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// The field manager that wrote.
    pub manager: String,
    /// How many times in a row the change was put back. 0 for a count chosen by a person.
    pub reverts: u32,
    /// Until when unstarve leaves the field alone.
    pub hands_off_until: Time,
}

impl Override {
    /// Whether the field is still to be left alone.
    pub fn is_in_force(&self, now: UnixTime) -> bool {
        now < UnixTime::from(&self.hands_off_until)
    }
}
