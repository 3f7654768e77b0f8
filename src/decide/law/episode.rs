//! What is remembered of one overload, or of stuck pods.

use serde::{Deserialize, Serialize};

use crate::policy::{BlockedFrame, Cause, EpisodeRoute, EpisodeTotals, Seconds, UnixTime, Verdict};

/// One period of overload, from its detection until the workload coped without help from a limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Episode {
    pub start: UnixTime,
    pub end: Option<UnixTime>,
    /// The verdict that best describes the episode.
    #[serde(default)]
    pub verdict: Verdict,
    pub peak_replicas: u32,
    pub peak_offered: Option<f64>,
    pub peak_latency: Option<Seconds>,
    /// The mean share of the CPU limit in use when the workload last had its most replicas.
    pub cpu: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause_figures: Option<CauseFigures>,
    /// The routes that occupied the threads, the busiest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<EpisodeRoute>,
    /// The threads of all ready pods when `routes` were measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stuck_pods: Vec<String>,
    /// The calls that the pods' stacks show the threads in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_in: Vec<BlockedFrame>,
    /// Set once stacks have been asked for: where they came from, or why there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stacks: Option<String>,
    /// The planner keeps these, and not the control law. An earlier release stored none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub totals: Option<EpisodeTotals>,
}

/// The figure that shows an episode's cause: requests a second, a service time in seconds, or pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CauseFigures {
    /// `None` if the figure is of the whole service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    pub usual: f64,
    pub measured: f64,
}
