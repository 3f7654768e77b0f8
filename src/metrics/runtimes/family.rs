//! The metrics of one exporter.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::policy::{Seconds, Signal};

/// The metrics of one exporter. In its PromQL `$scope` selects the pods, `$by` groups by pod, and
/// `$range` holds at least two samples.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MetricFamily {
    pub name: String,
    /// The metric whose presence marks the family, and whose samples date the others.
    pub anchor: String,
    /// Pods for which this gives nothing are left out.
    pub valid: Option<String>,
    /// The least span that its rates cover.
    #[serde(default)]
    pub span: Seconds,
    /// It is often the first evidence, so it is read as often as its size allows.
    #[serde(default)]
    pub early: bool,
    #[serde(default)]
    pub per_container: bool,
    pub signals: BTreeMap<Column, String>,
    /// What the operator learns from the API server instead.
    #[serde(default)]
    pub without_cluster: BTreeMap<Column, String>,
}

impl MetricFamily {
    pub fn signals(&self) -> impl Iterator<Item = Signal> {
        self.signals.keys().filter_map(|column| match column {
            Column::Signal(signal) => Some(*signal),
            _ => None,
        })
    }
}

/// A signal, or something that one is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Column {
    Cores,
    CoreLimit,
    Throttled,
    Bytes,
    ByteLimit,
    /// When the pod was scraped.
    At,
    /// The seconds between its scrapes.
    Spacing,
    #[serde(untagged)]
    Signal(Signal),
}
