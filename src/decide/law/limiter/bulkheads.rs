//! From a total for the service to a number for each route, so that the routes which hold the
//! threads are the ones that are turned away.
//!
//! The total stands for so many threads. Routes that need next to none get what they ask for. The
//! others are served by priority, and share evenly within one.

use std::collections::BTreeMap;

use crate::decide::RouteState;
use crate::decide::law::detector::RouteLoad;
use crate::decide::law::math::{differs, with_bursts};
use crate::decide::law::parameters::{
    BURST, CONFIDENCE, FEWEST_REQUESTS, MOST_GROWTH, NOTABLE_CHANGE, SHORTEST_WINDOW, TOLERANCE,
};
use crate::decide::law::tick::Tick;
use crate::decide::law::{Input, Record};
use crate::policy::{Limit, LimitKind, Priority, RouteLimits, Seconds};

/// The routes that have traffic, where each has counters of its own.
pub struct Bulkheads<'a> {
    routes: Vec<Bulkhead<'a>>,
}

struct Bulkhead<'a> {
    load: &'a RouteLoad,
    group: &'a str,
    /// Of its group, whose routes get one number.
    priority: Priority,
    /// In all proxies together.
    counters: f64,
    is_light: bool,
}

/// The threads that a total stands for.
pub struct Budget {
    pub kind: LimitKind,
    pub total: f64,
    pub threads: f64,
    /// How long a request is to queue.
    pub wait: Seconds,
    /// While nothing is answered, a quick route may be the one that has become slow.
    pub trusts_holds: bool,
    /// All that the pods have. A total may try for more, but not at a higher priority's cost.
    pub pool_threads: Option<f64>,
}

impl<'a> Bulkheads<'a> {
    /// A ceiling on the rate must hold whatever the mix, so it is still shared evenly.
    pub fn of(input: &'a Input, loads: &'a [RouteLoad], record: &Record) -> Option<Self> {
        if input.has_ceiling || input.limiter?.per_pod {
            return None;
        }
        let bulkhead = |load: &'a RouteLoad| {
            let route = input.routes.iter().find(|it| it.name == load.name)?;
            let peers = input.routes.iter().filter(|it| it.group == route.group);
            Some(Bulkhead {
                load,
                group: route.group.as_deref()?,
                priority: peers.map(|it| it.priority).max()?,
                counters: counters(route, record),
                is_light: false,
            })
        };
        // A default backend has series, and is no route.
        let known = loads
            .iter()
            .filter(|load| input.routes.iter().any(|it| it.name == load.name));
        let routes = known.map(bulkhead).collect::<Option<Vec<_>>>();
        let mut routes = routes.filter(|routes| routes.len() > 1)?;
        routes.sort_by(|a, b| a.load.need().total_cmp(&b.load.need()));
        let heaviest = routes.last()?.load;
        let mut left = heaviest.need() / 2.0;
        for route in &mut routes {
            route.is_light =
                route.load.need() < left && route.load.hold * 2.0 * MOST_GROWTH < heaviest.hold;
            left -= f64::from(route.is_light) * route.load.need();
        }
        Some(Self { routes })
    }

    /// The routes that take the number of a much slower one, and that route.
    fn siblings(&self) -> impl Iterator<Item = (&Bulkhead<'a>, &Bulkhead<'a>)> {
        self.routes.iter().filter_map(|route| {
            let heaviest = self.heaviest_in(route.group)?;
            (route.load.hold * MOST_GROWTH < heaviest.load.hold).then_some((route, heaviest))
        })
    }

    fn heaviest_in(&self, group: &str) -> Option<&Bulkhead<'a>> {
        self.routes.iter().rfind(|it| it.group == group)
    }

    /// Those that need next to no threads, or the others.
    pub fn loads(&self, are_light: bool) -> impl Iterator<Item = &RouteLoad> {
        let routes = self
            .routes
            .iter()
            .filter(move |it| it.is_light == are_light);
        routes.map(|it| it.load)
    }

    /// The light routes have enough requests to tell the wait from moment to moment.
    pub fn show_the_queue(&self) -> bool {
        self.loads(true).map(|it| it.demand).sum::<f64>() * SHORTEST_WINDOW >= FEWEST_REQUESTS
    }

    /// Of the route that needs the most threads.
    pub fn slow_hold(&self) -> Seconds {
        self.routes.last().map_or(0.0, |it| it.load.hold)
    }

    /// Of the requests that are admitted.
    pub fn mean_hold(&self) -> Option<Seconds> {
        let loads = || self.routes.iter().map(|it| it.load);
        let held: f64 = loads().map(|it| it.admitted * it.hold).sum();
        (held > 0.0).then(|| held / loads().map(|it| it.admitted).sum::<f64>())
    }

    /// A queue half as long as the pool keeps it full. A quick route's requests pile up meanwhile,
    /// and must fit under the cap of a slow sibling.
    pub fn bearable_wait(&self, slots: f64) -> Seconds {
        let waits = (self.siblings())
            .map(|(quick, slow)| slots / (CONFIDENCE * quick.load.demand - slots / slow.load.hold));
        (waits.filter(|wait| *wait > 0.0)).fold(self.slow_hold() / 2.0, f64::min)
    }

    /// All routes together, with so many threads held.
    pub fn in_flight(&self, threads: f64, wait: Seconds) -> f64 {
        let light: f64 = self
            .loads(true)
            .map(|it| it.demand * (it.hold + wait))
            .sum();
        threads * (1.0 + wait / self.slow_hold()) + light
    }

    /// The number for routes that are not listed, and those that are.
    pub fn divide(
        &self,
        tick: &Tick,
        record: &Record,
        budget: &Budget,
        has_changed: bool,
    ) -> (Limit, RouteLimits) {
        let input = tick.input;
        let written = input.limit_in_force().filter(|it| it.kind == budget.kind);
        let gap = input.limiter.map_or(0.0, |state| state.write_gap);
        let numbers = self.numbers_by_group(tick, record, budget);
        let steady = |number, old| steadied(number, old, has_changed);
        let heavy = self.routes.iter().filter(|it| !it.is_light);
        let unlisted = heavy
            .clone()
            .filter(|it| !input.route_limits.contains_key(it.group));
        let lead = (unlisted.max_by_key(|it| it.priority)).or(heavy.max_by_key(|it| it.priority));
        let common = lead.map_or(budget.total, |it| numbers[it.group]);
        let per_counter = steady(common, written.map(|it| it.per_counter));

        let mut listed = RouteLimits::new();
        for (group, old) in &input.route_limits {
            let number = numbers.get(group.as_str()).unwrap_or(&common);
            // A number that nothing comes near need not follow the traffic down.
            let is_light = self.heaviest_in(group).is_some_and(|it| it.is_light);
            let is_idle = is_light && budget.trusts_holds && f64::from(*old) < MOST_GROWTH * number;
            let number = if is_idle {
                number.max((*old).into())
            } else {
                *number
            };
            listed.insert(group.clone(), steady(number, written.map(|_| *old)));
        }
        for route in &self.routes {
            let number = numbers[route.group];
            let is_cramped = number > common
                && self.ample(route, budget, 2.0 * budget.wait) / route.counters > common;
            if (is_cramped || number * TOLERANCE < common) && !listed.contains_key(route.group) {
                listed.insert(route.group.to_owned(), steady(number, None));
            }
        }
        if let Some(written) = written.filter(|_| tick.now - tick.changes.limit_at < gap) {
            // A group whose own number is not in force yet stays asked for.
            listed.extend(input.route_limits.clone());
            return (written, listed);
        }
        let kind = budget.kind;
        (Limit { kind, per_counter }, listed)
    }

    fn numbers_by_group(
        &self,
        tick: &Tick,
        record: &Record,
        budget: &Budget,
    ) -> BTreeMap<&str, f64> {
        let mut numbers = BTreeMap::new();
        for route in &self.routes {
            // The heaviest of a group comes last.
            let mut number = self.number(route, tick, budget);
            if record.overload.is_none() {
                // Healthy traffic must never notice.
                number = number.max(self.ample(route, budget, 0.0) / route.counters);
            }
            numbers.insert(route.group, number);
        }
        for (quick, _) in self
            .siblings()
            .filter(|_| budget.kind == LimitKind::Concurrency)
        {
            let least = with_bursts(with_bursts(quick.load.need() / quick.counters)) + 1.0;
            (numbers.entry(quick.group)).and_modify(|number| *number = number.max(least));
        }
        numbers
    }

    /// For each of its counters: what it would get if it asked for everything.
    fn number(&self, route: &Bulkhead, tick: &Tick, budget: &Budget) -> f64 {
        let (mut threads, hold) = (self.threads_for(route, budget.threads), route.load.hold);
        let higher =
            || (self.routes.iter()).filter(|it| !it.is_light && it.priority > route.priority);
        if higher().any(|it| it.load.latency.is_some()) && !route.is_light {
            // While they queue and callers are harmed, nothing is left over.
            let do_queue = higher()
                .any(|it| it.load.latency > Some(NOTABLE_CHANGE * it.load.hold + budget.wait));
            let most = (budget.pool_threads).map_or(threads, |all| self.threads_for(route, all));
            let is_own_harm = tick.evidence.judgement.route.as_ref() == Some(&route.load.name);
            threads = if do_queue && tick.evidence.is_harmed() && !is_own_harm {
                0.0
            } else {
                threads.min(most)
            };
        }
        let number = match budget.kind {
            LimitKind::Concurrency => threads * (hold + budget.wait) / hold,
            LimitKind::Rate => threads / hold,
        };
        let patience = if route.is_light {
            tick.marks(0.0).objective
        } else {
            2.0 * budget.wait
        };
        let most = match budget.trusts_holds && route.load.need() < threads {
            true => budget.total.max(self.ample(route, budget, patience)),
            false => budget.total,
        };
        (if route.is_light {
            most
        } else {
            number.min(most)
        }) / route.counters
    }

    /// What its demand never notices, if it waits no longer than this.
    fn ample(&self, route: &Bulkhead, budget: &Budget, wait: Seconds) -> f64 {
        let used = match budget.kind {
            LimitKind::Concurrency => route.load.demand * (route.load.hold + wait),
            LimitKind::Rate => route.load.demand,
        };
        route.counters * (with_bursts(NOTABLE_CHANGE * used / route.counters) + BURST / 2.0)
    }

    fn threads_for(&self, route: &Bulkhead, threads: f64) -> f64 {
        let rank = |it: &Bulkhead| (it.is_light, it.priority);
        let others = || {
            self.routes
                .iter()
                .filter(|it| it.load.name != route.load.name)
        };
        let before = others().filter(|it| rank(it) > rank(route));
        let mut left = (threads - before.map(|it| it.load.need()).sum::<f64>()).max(0.0);
        let equals = || others().filter(|it| rank(it) == rank(route));
        let mut sharers = 1.0 + equals().count() as f64;
        for need in equals().map(|it| it.load.need()) {
            if need * sharers < left {
                (left, sharers) = (left - need, sharers - 1.0);
            }
        }
        left / sharers
    }
}

/// Each write reloads the proxy, and with it every counter, so a number that is near enough stays.
fn steadied(number: f64, old: Option<u32>, has_budget_changed: bool) -> u32 {
    let is_near = |old: f64| match has_budget_changed {
        true => !differs(number, old, TOLERANCE.sqrt()),
        false => !differs(number, old, NOTABLE_CHANGE) || (number - old).abs() <= 1.5,
    };
    let kept = old.filter(|old| is_near((*old).into()));
    kept.unwrap_or(number.round().clamp(1.0, i32::MAX.into()) as u32)
}

/// In all proxies together.
pub fn counters(route: &RouteState, record: &Record) -> f64 {
    record.proxies.unwrap_or(1.0) * f64::from(route.counters.max(1))
}
