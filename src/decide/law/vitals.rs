//! A workload's figures at one moment.

use serde::Serialize;

use crate::policy::Seconds;

/// The workload's figures after old, invalid and dead pods' samples were dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vitals {
    pub latency: Option<Seconds>,
    pub queue_wait: Option<Seconds>,
    pub offered: Option<f64>,
    pub served: Option<f64>,
    pub rejected: Option<f64>,
    /// Totals over the pods that report.
    pub queue: Option<f64>,
    pub threads: Option<f64>,
    pub in_flight: Option<f64>,
    pub outbound_calls: Option<f64>,
    /// Means over the pods that report.
    pub busy: Option<f64>,
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
    pub ready_pods: u32,
    /// Running pods that miss scrapes or probes.
    pub silent_pods: u32,
}
