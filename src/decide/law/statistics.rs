//! Arithmetic on random arrivals, which several steps share.

/// The width of a confidence interval, in standard errors. Chance exceeds it about once in forty times.
const CONFIDENCE: f64 = 2.0;
/// A change by this factor stands out from the drift of a real service.
pub const NOTABLE_CHANGE: f64 = 1.3;
/// Tries for each request, as most clients make by default. Failures inflate the traffic this much.
pub const CALLER_TRIES: f64 = 3.0;

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let add = |(count, sum), value| (count + 1.0, sum + value);
    let (count, sum) = values.into_iter().fold((0.0, 0.0), add);
    (count > 0.0).then(|| sum / count)
}

/// The lower of the two middle values, so that more than half of the values reach it.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}

/// The upper end of the confidence interval for a count of Poisson arrivals with this mean.
pub fn with_bursts(mean: f64) -> f64 {
    mean + CONFIDENCE * mean.sqrt()
}

/// The margin of error of a rate or a mean latency over this many requests, as a factor above 1.
pub fn margin(requests: f64) -> f64 {
    1.0 + CONFIDENCE / requests.max(1.0).sqrt()
}

/// Moves an exponentially weighted average towards `value` by the share `gain`.
pub fn smoothed(average: Option<f64>, value: f64, gain: f64) -> f64 {
    average.map_or(value, |old| old + gain.min(1.0) * (value - old))
}
