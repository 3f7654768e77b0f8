//! From a total for the service to the number that each of the proxies' counters is given.

use crate::decide::law::math::differs;
use crate::decide::law::parameters::{
    BUSY_ROUTES, FEWEST_REQUESTS, NOTABLE_CHANGE, RELIEF, SHORTEST_WINDOW, TOLERANCE,
};
use crate::decide::law::record::CounterTrim;
use crate::decide::law::tick::Tick;
use crate::decide::law::traffic::Allowance;
use crate::decide::law::{Input, PlannedLimit, Record};
use crate::policy::{Limit, LimitKind, Signal, UnixTime};

/// It bounds the harm of a limit that does not bind at all, and so looks like endless counters.
const MOST_TRIM: f64 = 32.0;

/// Keeps the count of proxies, which falls with each lost scrape and goes with the route's series.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProxyCount {
    fewer_since: Option<UnixTime>,
}

impl ProxyCount {
    pub fn note(&mut self, input: &Input, record: &mut Record, now: UnixTime) {
        let seen = input.readings.whole(Signal::Proxies, now);
        let Some(seen) = seen.filter(|it| it.value >= 1.0) else {
            return;
        };
        let is_fewer = record.proxies.is_some_and(|known| seen.value < known);
        let since = *self.fewer_since.get_or_insert(seen.at);
        if !is_fewer || seen.at - since >= RELIEF.max(3.0 * input.readings.interval) {
            (record.proxies, self.fewer_since) = (Some(seen.value), None);
        }
    }
}

/// How many counters share the traffic: as expected from proxies and routes, then as measured.
pub fn count(input: &Input, record: &Record) -> f64 {
    let Some(state) = input.limiter else {
        return 1.0;
    };
    let enforcers = match state.per_pod {
        true => input.fleet.ready().max(1).into(),
        false => record.proxies.unwrap_or(1.0),
    };
    (enforcers * f64::from(state.counters_per_proxy) * share_in_use(input, record)).max(1.0)
}

/// Of the counters that the routes have. Most of a service's paths see little of an overload, so
/// an even split would be far too tight. Only a ceiling needs one, to hold whatever the traffic.
fn share_in_use(input: &Input, record: &Record) -> f64 {
    let routes = input.limiter.map_or(1, |state| state.counters_per_proxy);
    match record.counters {
        Some(measured) => measured.trim,
        None if input.has_ceiling => 1.0,
        None => (BUSY_ROUTES / f64::from(routes)).min(1.0),
    }
}

pub fn in_force(input: &Input, record: &Record) -> Option<Allowance> {
    let limit = input.limit_in_force()?;
    let least = input
        .route_limits
        .values()
        .fold(limit.per_counter, |a, b| a.min(*b));
    let shared_evenly = f64::from(limit.per_counter) * count(input, record);
    Some(Allowance {
        kind: limit.kind,
        per_counter: least.into(),
        total: record.divided.map_or(shared_evenly, |it| it.total),
    })
}

/// While a limit rejects much, what gets through shows how many counters there are.
pub fn trim(tick: &Tick, record: &mut Record) {
    let limit = (tick.input.limit_in_force()).filter(|_| record.divided.is_none());
    let Some(limit) = limit.filter(|_| tick.evidence.is_fresh && tick.may_learn()) else {
        return;
    };
    let latency = tick.evidence.latency();
    let span = SHORTEST_WINDOW.max(2.0 * latency.unwrap_or(0.0));
    let stretches = tick.window.stretches(span, 4.0 * FEWEST_REQUESTS).take(2);
    let mut seen = stretches.filter_map(|traffic| {
        let is_pressed = traffic.rejected? > (NOTABLE_CHANGE - 1.0) * traffic.admitted?;
        let is_settled = traffic.from >= tick.changes.settled_at(latency);
        let counters = traffic.use_of(limit.kind)? / f64::from(limit.per_counter);
        (is_pressed && is_settled && traffic.is_shedding()).then_some(counters.max(1.0))
    });
    let Some((latest, previous)) = seen.next().zip(seen.next()) else {
        return;
    };
    let expected = count(tick.input, record);
    // An in-flight cap is seldom quite full, and overfull after each reload.
    let tolerance = match limit.kind {
        LimitKind::Rate => TOLERANCE,
        LimitKind::Concurrency => TOLERANCE * NOTABLE_CHANGE,
    };
    if !differs(latest, previous, TOLERANCE) && differs(latest, expected, tolerance) {
        let trim = share_in_use(tick.input, record) * latest / expected;
        record.counters = Some(CounterTrim {
            trim: trim.min(MOST_TRIM),
            at: tick.now.floor(),
        });
    }
}

/// The number for one counter that gives `total`, within the bounds on the total. Each write
/// reloads a proxy, so a small change is not made.
pub fn share(
    tick: &Tick,
    record: &Record,
    kind: LimitKind,
    total: f64,
    (least, most): (f64, f64),
) -> PlannedLimit {
    let counters = count(tick.input, record);
    let most = (most / counters).floor().clamp(1.0, i32::MAX.into());
    let least = (least / counters).ceil().clamp(1.0, most);
    let share = (total / counters).round().clamp(least, most);
    let gap = tick.input.limiter.map_or(0.0, |state| state.write_gap);
    let kept = tick.input.limit_in_force().filter(|limit| {
        let written = f64::from(limit.per_counter);
        let is_near =
            !differs(share, written, TOLERANCE.sqrt()) && (least..=most).contains(&written);
        limit.kind == kind && (is_near || tick.now - tick.changes.limit_at < gap)
    });
    let written = kept.unwrap_or(Limit {
        kind,
        per_counter: share as u32,
    });
    PlannedLimit {
        written,
        total: f64::from(written.per_counter) * counters,
    }
}
