//! Reads signals from Prometheus.
//!
//! Three kinds of question are asked: [`traffic`] at the ingress, [`pods`] for runtimes and
//! containers, and a policy's [`custom`] queries. [`live`] keeps asking them for the operator,
//! [`history`] asks about the past, and [`assemble`] turns either's answers into readings.

mod assemble;
mod custom;
mod history;
mod journal;
mod live;
mod needs;
mod pods;
mod presets;
mod promql;
mod source;
mod subject;
#[cfg(test)]
mod tests;
mod traffic;

pub use history::{History, Moment, inspect};
pub use journal::journal;
pub use live::Observer;
pub use source::{DEFAULT_SOURCE, Source, SourceConfig};
pub use subject::{Backend, Census, Observed, PolicyKey, RuntimeMetrics, Subject};

use crate::decide::Seconds;

const SHORTEST_INTERVAL: Seconds = 5.0;
const LONGEST_INTERVAL: Seconds = 60.0;
/// Stands in until the scrape interval has been measured.
const ASSUMED_INTERVAL: Seconds = 30.0;

fn bounded_interval(measured: Option<Seconds>) -> Seconds {
    measured
        .filter(|seconds| seconds.is_finite())
        .map_or(ASSUMED_INTERVAL, Seconds::round)
        .clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
}
