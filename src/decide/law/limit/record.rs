//! The state of the limit that is stored, so that the next leader can continue with it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::culprits;
use crate::decide::law::detect::Diagnosis;
use crate::decide::law::measure::Facts;
use crate::policy::{LimitKind, Seconds, UnixTime};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LimitRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Total>,
    /// The routes whose work has grown in this overload.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub grown_routes: BTreeSet<String>,
    /// When a cap was last seen to be filled by requests that the latency leaves out, such as WebSockets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub streams_seen_at: Option<UnixTime>,
}

/// What all counters together allow the limited routes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub kind: LimitKind,
    pub size: f64,
    /// The ready pods that the size is for.
    pub pods: f64,
    /// The service time that the size is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_time: Option<Seconds>,
    /// The limit keeps threads free, for a quick route or against a deadlock, so no queue is expected.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_threads_free: bool,
    /// Empty if the total is for the whole service.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub routes: BTreeSet<String>,
}

impl LimitRecord {
    /// The routes that cause the overload. The set is empty where routes are not measured apart.
    pub fn update_culprits(&mut self, facts: &Facts, diagnosis: &Diagnosis) -> BTreeSet<String> {
        if diagnosis.overloaded_since.is_none() {
            self.grown_routes.clear();
            return BTreeSet::new();
        }
        let (routes, have_grown) = culprits::find(facts, &self.grown_routes);
        if have_grown && diagnosis.is_overloaded {
            self.grown_routes.clone_from(&routes);
        }
        routes
    }
}
