//! The bounds on a scrape interval.

use crate::policy::Seconds;

pub const SHORTEST_INTERVAL: Seconds = 5.0;
pub const LONGEST_INTERVAL: Seconds = 60.0;
/// The interval that is assumed until the scrape interval has been measured.
pub const ASSUMED_INTERVAL: Seconds = 30.0;

pub fn bounded_interval(measured: Option<Seconds>) -> Seconds {
    measured
        .filter(|seconds| seconds.is_finite())
        .map_or(ASSUMED_INTERVAL, Seconds::round)
        .clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
}
