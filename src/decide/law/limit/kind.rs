//! Whether the limit is a cap on requests in flight or a rate.

use std::collections::BTreeSet;

use super::controller::LOADING_TIME;
use super::divide;
use super::record::Total;
use crate::decide::law::measure::Facts;
use crate::decide::law::statistics::with_bursts;
use crate::decide::{LimitSettings, LimiterState};
use crate::policy::{LimitBy, LimitKind, UnixTime};

/// Whether a cap rejects although the requests that complete are too few to fill it. The cap is then
/// filled by requests that stay open, such as WebSockets.
pub fn is_filled_by_streams(facts: &Facts, idle_since: UnixTime) -> bool {
    let check = || {
        let cap = facts
            .input
            .limit_in_force()
            .filter(|limit| limit.kind == LimitKind::Concurrency)?;
        let least = facts
            .input
            .route_limits
            .values()
            .fold(cap.per_counter, |least, own| least.min(*own));
        let traffic = facts.traffic.since(None, idle_since - LOADING_TIME / 2.0)?;
        let in_flight = traffic.admitted()? * traffic.latency()?.max(facts.service_time(None)?);
        let is_idle =
            facts.pods.iter().all(|pod| pod.wait < facts.targets.noise) && facts.wait.is_some();
        Some(
            is_idle
                && traffic.is_rejecting()?
                && divide::never_rejecting(in_flight) < f64::from(least),
        )
    };
    check() == Some(true)
}

/// A cap on requests in flight loses fewer requests than a rate does. But only a rate can keep
/// `maxRequestsPerSecond`, and only a rate leaves out streams and the long requests of a spared route.
pub fn choose_kind(
    facts: &Facts,
    settings: &LimitSettings,
    state: LimiterState,
    limited: &BTreeSet<String>,
    old: Option<&Total>,
    has_streams: bool,
) -> LimitKind {
    let crowds_out_sibling = || {
        let traffic = facts.traffic.recent(Some(limited), 0.0)?;
        let (rate, service_time) = (traffic.admitted()?, facts.service_time(Some(limited))?);
        let mut siblings = divide::spared_siblings(facts, limited).into_iter();
        Some(siblings.any(|(own_rate, own_time)| {
            with_bursts(own_rate * own_time) > rate * service_time && with_bursts(own_rate) < rate
        }))
    };
    let was_rate = old.is_some_and(|old| old.kind == LimitKind::Rate && !old.routes.is_empty());
    state.only.unwrap_or(match settings.by {
        LimitBy::Rate => LimitKind::Rate,
        LimitBy::Auto if settings.max_rate.is_some() || has_streams => LimitKind::Rate,
        LimitBy::Auto if was_rate || crowds_out_sibling() == Some(true) => LimitKind::Rate,
        LimitBy::Auto | LimitBy::Concurrency => LimitKind::Concurrency,
    })
}
