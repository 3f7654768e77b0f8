//! The metrics of one exporter.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::policy::{Seconds, Signal};

/// The PromQL that turns one exporter's metrics into signals. In that PromQL, `$scope` selects the
/// pods, `$by` groups by pod, and `$range` is a range that holds at least two samples.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MetricFamily {
    pub name: String,
    /// A pod exports the family if it has this metric. Its timestamps are used for all signals.
    pub anchor: String,
    /// A pod for which this PromQL gives no result does not count as exporting the family.
    pub valid: Option<String>,
    /// The shortest time over which the family's rates are measured.
    #[serde(default)]
    pub span: Seconds,
    /// Whether the family is often the first sign of trouble, and so is queried more often.
    #[serde(default)]
    pub early: bool,
    /// Whether the series describe containers, and not whole pods.
    #[serde(default)]
    pub per_container: bool,
    pub signals: BTreeMap<Column, String>,
    /// Further columns, which are queried only when there is no API server to give them.
    #[serde(default)]
    pub without_cluster: BTreeMap<Column, String>,
}

impl MetricFamily {
    /// Panics if the file is invalid, so it is only for files that are built in.
    pub fn parse(file: &str) -> Self {
        crate::io::yaml::built_in(file)
    }

    /// Whether the family reports a queue's length or the wait.
    pub fn shows_queue(&self) -> bool {
        (self.signals()).any(|signal| matches!(signal, Signal::Queue | Signal::QueueWait))
    }

    pub fn signals(&self) -> impl Iterator<Item = Signal> {
        self.signals.keys().filter_map(|column| match column {
            Column::Signal(signal) => Some(*signal),
            _ => None,
        })
    }
}

/// A signal, or a quantity from which a signal is computed.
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
    /// The seconds between the pod's scrapes.
    Spacing,
    #[serde(untagged)]
    Signal(Signal),
}
