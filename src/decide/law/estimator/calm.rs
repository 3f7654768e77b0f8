//! Learning in calm times: the usual hold time of each route, and a lower bound on the slots.

use std::collections::BTreeMap;

use crate::decide::law::Record;
use crate::decide::law::math::differs;
use crate::decide::law::parameters::{
    ESTIMATE_LIFETIME, FEWEST_REQUESTS, LONGEST_WINDOW, RELIEF, TOLERANCE, USUAL_SPAN,
};
use crate::decide::law::record::{Carried, LoadUnit, Phase, Slots, UsualHold};
use crate::decide::law::tick::Tick;
use crate::policy::{Seconds, Signal, UnixTime};

/// It bounds the record. The routes beyond it count as average ones.
const ROUTES_KEPT: usize = 32;

/// Traffic is learned from one block late, so that the first seconds of an overload never are.
#[derive(Clone, Debug, Default)]
pub struct CalmEstimator {
    filling: Block,
    waiting: Option<Block>,
    /// All that was learned, with the older fading.
    whole: Tally,
    routes: BTreeMap<String, Tally>,
    /// Requests a second, of late.
    pub usual_rate: Option<f64>,
    pub usual_rates: BTreeMap<String, f64>,
    /// Ready pods, of late.
    pub usual_pods: Option<f64>,
}

#[derive(Clone, Debug, Default)]
struct Block {
    span: Seconds,
    pod_seconds: Seconds,
    completed: f64,
    whole: Tally,
    routes: BTreeMap<String, Tally>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    requests: f64,
    /// The sum of their latencies.
    held: Seconds,
}

impl Tally {
    fn add(&mut self, requests: f64, latency: Seconds) {
        self.requests += requests;
        self.held += requests * latency;
    }

    fn fade(&mut self, factor: f64) {
        (self.requests, self.held) = (self.requests * factor, self.held * factor);
    }

    fn mean(&self) -> Option<Seconds> {
        (self.held > 0.0).then(|| self.held / self.requests)
    }
}

impl CalmEstimator {
    pub fn learn(&mut self, tick: &Tick, record: &mut Record) {
        let evidence = tick.evidence;
        let is_strained = record.usual.is_some()
            && (evidence.pools.are_unresponsive()
                || (evidence.is_shedding() && evidence.pools.free_at.is_none()));
        let is_strained = is_strained || evidence.stuck.is_suspected;
        if !evidence.is_fine() || is_strained || record.phase.is_rescue() || !tick.may_learn() {
            (self.filling, self.waiting) = (Block::default(), None);
            return;
        }
        if !evidence.is_fresh {
            return;
        }
        let latest = evidence.traffic.and(tick.window.newest_first().next());
        let (block, readings) = (&mut self.filling, &tick.input.readings);
        let span = latest.map_or(readings.interval, |latest| latest.span());
        let rate = latest.and_then(|latest| latest.admitted);
        block.span += span;
        block.pod_seconds += span * f64::from(tick.input.fleet.ready().max(1));
        block.completed += span * evidence.completed.unwrap_or(0.0);
        if let Some(latency) = latest.and_then(|latest| latest.latency) {
            // A latency that comes with no count still has a mean.
            block.whole.add(rate.unwrap_or(1.0) * span, latency);
        }
        for (route, latency) in readings.by_route(Signal::Latency, tick.now) {
            if let Some(rate) = readings.of_route(route, Signal::Admitted, tick.now) {
                let tally = block.routes.entry(route.clone()).or_default();
                tally.add(rate * span, latency);
            }
        }
        let has_requests = block.whole.requests.max(block.completed) >= FEWEST_REQUESTS
            || block.span >= USUAL_SPAN;
        if block.span < RELIEF || !has_requests {
            return;
        }
        let newer = std::mem::take(block);
        if let Some(older) = self.waiting.take() {
            // Under a recovery's extra pods, requests may be slow for the episode's own cause.
            if record.phase == Phase::Calm || record.usual.is_none() {
                self.learn_hold(&older, record, tick.now);
            }
            let per_pod = |of: fn(&Block) -> f64| {
                (of(&older) / older.pod_seconds).min(of(&newer) / newer.pod_seconds)
            };
            let (unit, load) = match rate {
                Some(_) => (LoadUnit::InFlight, per_pod(|block| block.whole.held)),
                None => (LoadUnit::Completed, per_pod(|block| block.completed)),
            };
            if rate.is_some() {
                self.learn_load([&older, &newer], record, tick.now);
            }
            if !tick.has_added_replicas() {
                // Latency over the usual may be a queue, which takes no slot.
                let slots = rate
                    .and(record.slots)
                    .map(|slots| slots.per_pod * TOLERANCE);
                learn_carried(
                    record,
                    unit,
                    slots.map_or(load, |it| it.min(load)),
                    tick.now,
                );
            }
        }
        self.waiting = Some(newer);
    }

    /// Weighted by requests, so that a quiet night of health checks does not set it for the day.
    fn learn_hold(&mut self, block: &Block, record: &mut Record, now: UnixTime) {
        if let Some(usual) = record.usual.as_ref().filter(|_| self.whole.requests == 0.0) {
            // A successor takes the stored figures for a minute's worth of requests.
            let minutes = LONGEST_WINDOW / block.span;
            self.whole
                .add(block.whole.requests * minutes, usual.seconds);
            for (route, hold) in &usual.routes {
                let requests = block.routes.get(route).map_or(0.0, |it| it.requests);
                let tally = self.routes.entry(route.clone()).or_default();
                tally.add((requests * minutes).max(FEWEST_REQUESTS), *hold);
            }
        }
        let fading = (-block.span / USUAL_SPAN).exp();
        let tallies = self.routes.values_mut().chain([&mut self.whole]);
        tallies.for_each(|tally| tally.fade(fading));
        self.routes.retain(|_, tally| tally.requests >= 1.0);
        let take = |into: &mut Tally, from: &Tally| {
            into.add(from.requests, from.mean().unwrap_or(0.0));
        };
        take(&mut self.whole, &block.whole);
        for (route, tally) in &block.routes {
            if self.routes.len() < ROUTES_KEPT || self.routes.contains_key(route) {
                take(self.routes.entry(route.clone()).or_default(), tally);
            }
        }

        let Some(seconds) = self.whole.mean() else {
            return;
        };
        let routes = self.routes.iter().filter(|_| self.routes.len() > 1);
        let routes = routes.filter_map(|(route, tally)| Some((route.clone(), tally.mean()?)));
        let usual = UsualHold {
            seconds,
            routes: routes.collect(),
            at: now.floor(),
        };
        if (record.usual.as_ref()).is_none_or(|stored| is_outdated(stored, &usual)) {
            record.usual = Some(usual);
        }
        if let Some(slots) = &mut record.slots
            && let Some(assumed) = slots.assumed_hold.take()
        {
            slots.per_pod *= seconds / assumed;
        }
    }

    /// The lesser of two blocks counts, so that one odd sample teaches nothing.
    fn learn_load(&mut self, blocks: [&Block; 2], record: &mut Record, now: UnixTime) {
        let least = |figure: &dyn Fn(&Block) -> f64| figure(blocks[0]).min(figure(blocks[1]));
        let rate = blocks[0].whole.requests / blocks[0].span;
        let rate = rate.min(2.0 * least(&|block| block.whole.requests / block.span));
        let share = (blocks[0].span / LONGEST_WINDOW).min(1.0);
        let approach =
            |old: Option<f64>, new: f64| old.map_or(new, |old| old + (new - old) * share);
        self.usual_rate = Some(approach(self.usual_rate, rate));
        self.usual_pods = Some(approach(
            self.usual_pods,
            blocks[0].pod_seconds / blocks[0].span,
        ));
        let rates = self.routes.keys().map(|route| {
            let requests = blocks[0].routes.get(route).map_or(0.0, |it| it.requests);
            let old = self.usual_rates.get(route).copied();
            (route.clone(), approach(old, requests / blocks[0].span))
        });
        self.usual_rates = rates.collect();

        let Some(usual) = &record.usual else { return };
        // Latency over the usual may be a queue, which takes no slot.
        let in_use = least(&|block| {
            let held = block.whole.held.min(block.whole.requests * usual.seconds);
            held / block.pod_seconds
        });
        match &mut record.slots {
            Some(slots) if in_use <= slots.per_pod * TOLERANCE => {
                let is_borne_out = !slots.measured && in_use * TOLERANCE >= slots.per_pod;
                if is_borne_out && now - slots.at > ESTIMATE_LIFETIME / 2.0 {
                    slots.at = now.floor();
                }
            }
            slots if in_use > 0.0 => {
                *slots = Some(Slots {
                    per_pod: in_use,
                    measured: false,
                    assumed_hold: None,
                    at: now.floor(),
                });
            }
            _ => {}
        }
    }
}

fn learn_carried(record: &mut Record, unit: LoadUnit, per_pod: f64, now: UnixTime) {
    let is_news = (record.carried.filter(|it| it.unit == unit)).is_none_or(|old| {
        let is_borne_out = per_pod * TOLERANCE >= old.per_pod;
        per_pod > old.per_pod * TOLERANCE.sqrt()
            || (is_borne_out && now - old.at > ESTIMATE_LIFETIME / 2.0)
    });
    if is_news && per_pod > 0.0 {
        let at = now.floor();
        record.carried = Some(Carried { per_pod, unit, at });
    }
}

/// The stored figures stay while they are near enough, so that a calm record seldom changes.
fn is_outdated(stored: &UsualHold, new: &UsualHold) -> bool {
    let has_moved = |(route, hold): (&String, &Seconds)| {
        (stored.routes.get(route)).is_none_or(|stored| differs(*stored, *hold, TOLERANCE))
    };
    differs(stored.seconds, new.seconds, TOLERANCE)
        || new.routes.iter().any(has_moved)
        || new.at - stored.at > ESTIMATE_LIFETIME / 2.0
}
