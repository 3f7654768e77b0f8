//! Detects a limit that is attached but has no effect.

use super::ServiceState;
use crate::policy::{Limit, LimitKind, LimitUndo, Readings, Signal};

/// Far more passes than the limit allows, and next to nothing is rejected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IneffectiveLimit {
    pub limit: Limit,
    /// The traffic that passes, in the limit's unit: requests in flight, or requests a second.
    pub passing: f64,
    pub advice: &'static str,
}

pub fn detect(
    undo: &LimitUndo,
    service: &ServiceState,
    readings: &Readings,
) -> Option<IneffectiveLimit> {
    let ingress = service.inspected_ingress()?;
    let (limiter, advice) = (ingress.limiter, ingress.advice_if_ineffective?);
    let limit = limiter.in_force?;
    let since = undo.in_place_since(|_| true)? + limiter.write_gap;
    let value = |signal| readings.since(signal, since).map(|sample| sample.value);
    let admitted = value(Signal::Admitted)?;
    let rejected = value(Signal::Rejected).or(value(Signal::Offered).map(|all| all - admitted))?;
    let passing = match limit.kind {
        LimitKind::Rate => admitted,
        LimitKind::Concurrency => admitted * value(Signal::Latency)?,
    };
    let enforcers = match limiter.per_pod {
        true => service.fleet.pods.len() as f64,
        false => value(Signal::Proxies).unwrap_or(1.0),
    };
    let most = (ingress.route_limits.values()).fold(limit.per_counter, |most, own| most.max(*own));
    let allowed = f64::from(most) * f64::from(limiter.counters_per_proxy) * enforcers;
    (passing > 2.0 * allowed && rejected < 0.01 * admitted).then_some(IneffectiveLimit {
        limit,
        passing,
        advice,
    })
}
