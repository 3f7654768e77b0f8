//! The recent traffic of each route, and how long its requests hold a thread.
//!
//! All routes wait in the same queues. So the least that any of them is slower than usual is the
//! wait, and a route that is slower by much more holds its threads for longer.

use std::collections::BTreeMap;

use crate::decide::law::Input;
use crate::decide::law::math::{differs, margin};
use crate::decide::law::parameters::{
    EXHAUSTED, FEWEST_REQUESTS, LONGEST_WINDOW, NOTABLE_CHANGE, SHORTEST_WINDOW,
};
use crate::decide::law::record::UsualHold;
use crate::decide::law::traffic::Traffic;
use crate::policy::{Seconds, Signal, UnixTime};

#[derive(Clone, Debug)]
pub struct RouteLoad {
    pub name: String,
    /// Requests a second.
    pub demand: f64,
    pub admitted: f64,
    pub rejected: f64,
    pub latency: Option<Seconds>,
    pub hold: Seconds,
    pub usual_hold: Option<Seconds>,
}

impl RouteLoad {
    /// The threads that all of its demand would hold.
    pub fn need(&self) -> f64 {
        self.demand * self.hold
    }
}

#[derive(Clone, Debug, Default)]
pub struct RouteHistory(BTreeMap<String, Averages>);

#[derive(Clone, Copy, Debug, Default)]
struct Averages {
    /// Over the last few seconds, and over long enough to be steady.
    quick: Rates,
    steady: Rates,
    /// The hold time, while it is known to be longer than usual.
    slowed_to: Option<Seconds>,
}

/// A second.
#[derive(Clone, Copy, Debug, Default)]
struct Rates {
    admitted: f64,
    served: f64,
    rejected: f64,
    /// The latencies of the admitted requests, which is also how many are in flight.
    seconds: Seconds,
}

impl Rates {
    fn approach(&mut self, new: Self, share: f64) {
        let approach = |old: &mut f64, new: f64| *old += (new - *old) * share.min(1.0);
        approach(&mut self.admitted, new.admitted);
        approach(&mut self.served, new.served);
        approach(&mut self.rejected, new.rejected);
        approach(&mut self.seconds, new.seconds);
    }

    fn demand(self) -> f64 {
        self.admitted + self.rejected
    }

    /// Not once its last request has all but faded.
    fn latency(self) -> Option<Seconds> {
        (self.admitted * LONGEST_WINDOW >= 1.0).then(|| self.seconds / self.admitted)
    }
}

impl RouteHistory {
    /// Takes in the readings behind a new sample of the whole.
    pub fn note(&mut self, input: &Input, sample: &Traffic, now: UnixTime) {
        let readings = &input.readings;
        if readings.routes.is_empty() {
            return;
        }
        let is_known = |name: &String| input.routes.iter().any(|route| route.name == *name);
        (self.0).retain(|name, _| readings.routes.contains_key(name) || is_known(name));
        for (name, _) in readings.by_route(Signal::Admitted, now) {
            if !self.0.contains_key(name) {
                let rates = read(input, name, now);
                let (quick, steady, slowed_to) = (rates, rates, None);
                let averages = Averages {
                    quick,
                    steady,
                    slowed_to,
                };
                self.0.insert(name.clone(), averages);
            }
        }
        for (name, averages) in &mut self.0 {
            let rates = read(input, name, now);
            // Requests end in waves, one latency apart.
            let span = averages.quick.latency().unwrap_or(0.0).max(SHORTEST_WINDOW) / 2.0;
            averages.quick.approach(rates, sample.span() / span);
            (averages.steady).approach(rates, sample.span() / (LONGEST_WINDOW / 4.0));
        }
    }

    /// The route's hold time, while it is known to be longer than usual.
    pub fn slowed_to(&self, route: &str) -> Option<Seconds> {
        self.0.get(route)?.slowed_to
    }

    /// Empty unless there are two or more, and their usual hold times are known.
    pub fn loads(&mut self, usual: Option<&UsualHold>) -> Vec<RouteLoad> {
        let Some(usual) = usual.filter(|_| self.0.len() > 1) else {
            return Vec::new();
        };
        let usual_of = |name: &String| *usual.routes.get(name).unwrap_or(&usual.seconds);
        let is_busy = |it: &Averages| it.steady.admitted * LONGEST_WINDOW / 4.0 >= FEWEST_REQUESTS;
        let delays = self.0.iter().filter(|(_, it)| is_busy(it));
        let delays = delays.filter_map(|(name, it)| Some(it.quick.latency()? - usual_of(name)));
        let wait = delays.reduce(f64::min).unwrap_or(0.0).max(0.0);
        // At a full pod a quick request may wait for a slow one to end, however short the queue.
        let holds = self.0.iter().filter(|(_, it)| it.quick.latency().is_some());
        let holds: Vec<_> = holds
            .map(|(name, it)| (name.clone(), it.slowed_to.unwrap_or(usual_of(name))))
            .collect();
        let loads = self.0.iter_mut().map(|(name, averages)| {
            let (quick, steady, usual_hold) = (averages.quick, averages.steady, usual_of(name));
            if let Some(latency) = quick.latency() {
                let chance = margin(quick.admitted * SHORTEST_WINDOW);
                // Pods' queues are uneven, and some runtimes queue a request more than once.
                let others = holds.iter().filter(|(other, _)| other != name);
                let wait_at_most =
                    NOTABLE_CHANGE * wait + others.map(|it| it.1).fold(0.0, f64::max);
                let is_slower = latency > chance * NOTABLE_CHANGE * usual_hold + wait_at_most;
                let is_answered = quick.served >= EXHAUSTED * quick.admitted;
                if is_slower || (averages.slowed_to.is_some() && is_answered) {
                    averages.slowed_to =
                        Some(latency - wait).filter(|hold| *hold > NOTABLE_CHANGE * usual_hold);
                }
            }
            let chance = margin(steady.demand() * SHORTEST_WINDOW / 2.0);
            let has_changed = differs(quick.demand(), steady.demand(), chance);
            RouteLoad {
                name: name.clone(),
                demand: if has_changed { quick } else { steady }.demand(),
                admitted: quick.admitted,
                rejected: quick.rejected,
                latency: quick.latency(),
                hold: averages.slowed_to.unwrap_or(usual_hold),
                usual_hold: usual.routes.get(name).copied(),
            }
        });
        loads.collect()
    }
}

/// Beside routes that have series, one that has none has had no request.
fn read(input: &Input, route: &str, now: UnixTime) -> Rates {
    let value = |signal| input.readings.of_route(route, signal, now);
    let admitted = value(Signal::Admitted).unwrap_or(0.0);
    Rates {
        admitted,
        served: value(Signal::Served).unwrap_or(admitted),
        rejected: value(Signal::Rejected).unwrap_or(0.0),
        seconds: admitted * value(Signal::Latency).unwrap_or(0.0),
    }
}
