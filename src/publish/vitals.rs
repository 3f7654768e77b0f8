//! The measured figures, under the names that status and metrics share.

use crate::decide::law::Vitals;

/// Lists the figures that were measured and are finite.
pub fn named(vitals: &Vitals) -> impl Iterator<Item = (&'static str, f64)> + use<> {
    let figures = [
        ("latency", vitals.latency),
        ("queueWait", vitals.queue_wait),
        ("offered", vitals.offered),
        ("served", vitals.served),
        ("rejected", vitals.rejected),
        ("queue", vitals.queue),
        ("threads", vitals.threads),
        ("inFlight", vitals.in_flight),
        ("outboundCalls", vitals.outbound_calls),
        ("busy", vitals.busy),
        ("cpu", vitals.cpu),
        ("memory", vitals.memory),
    ];
    let finite =
        |(name, value): (_, Option<f64>)| Some((name, value.filter(|value| value.is_finite())?));
    figures.into_iter().filter_map(finite)
}

/// Rounds to the three decimals that a status keeps.
pub fn rounded(value: f64) -> f64 {
    ((value * 1e3).round() / 1e3).clamp(f64::MIN, f64::MAX)
}
