//! Arithmetic that several parts share.

use super::parameters::CONFIDENCE;

pub fn differs(one: f64, other: f64, factor: f64) -> bool {
    one > other * factor || other > one * factor
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

/// A count of random arrivals, with room for what chance adds to it.
pub fn with_bursts(mean: f64) -> f64 {
    mean + CONFIDENCE * mean.sqrt()
}

/// The factor by which chance may move a rate, or a mean latency, over so many requests.
pub fn margin(requests: f64) -> f64 {
    1.0 + CONFIDENCE / requests.max(1.0).sqrt()
}
