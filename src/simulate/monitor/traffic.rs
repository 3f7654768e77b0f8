//! Scrapes of the proxies, which count as Traefik does.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::policy::{Histogram, Reading, Readings, Sample, Signal, UnixTime};
use crate::simulate::chance::Stream;
use crate::simulate::proxy::Counts;
use crate::simulate::scenario::{START, Scenario};
use crate::simulate::world::World;

/// A proxy whose newest scrape is this many intervals behind the others' is left out.
const LAGGING: f64 = 1.5;
/// The last two need router metrics, or the entry point's counts that direct reading takes.
const SIGNALS: [Signal; 6] = [
    Signal::Latency,
    Signal::Admitted,
    Signal::Served,
    Signal::Proxies,
    Signal::Offered,
    Signal::Rejected,
];

/// What one proxy counted each second between two scrapes.
struct Rates {
    from: UnixTime,
    at: UnixTime,
    /// By path. One that has had no request since the route appeared has no series.
    paths: Vec<Option<Counts>>,
}

struct Target {
    next_scrape: UnixTime,
    last: Option<(UnixTime, Vec<Counts>)>,
    /// The counters when the route was last dropped, from which its series start again.
    dropped_at: Vec<Counts>,
    was_missing: bool,
    rates: Option<Rates>,
}

pub struct ProxyScrapes {
    targets: Vec<Target>,
    random: Rng,
}

impl ProxyScrapes {
    pub fn new(scenario: &Scenario) -> Self {
        let mut random = Stream::ProxyScrapes.seeded(scenario.seed);
        let target = |_| Target {
            next_scrape: START + random.f64() * scenario.interval(),
            last: None,
            dropped_at: vec![Counts::default(); 1 + scenario.other_paths.len()],
            was_missing: false,
            rates: None,
        };
        Self {
            targets: (0..scenario.proxies).map(target).collect(),
            random,
        }
    }

    /// Says whether any proxy was scraped.
    pub fn scrape(&mut self, world: &World) -> bool {
        let mut any = false;
        for (target, counts) in self.targets.iter_mut().zip(&world.proxies.counts) {
            if !world.has_route() {
                target.dropped_at.clone_from(counts);
            }
            if world.now >= target.next_scrape {
                target.next_scrape += world.scenario.interval();
                if self.random.f64() >= world.scenario.lost_scrapes {
                    target.scrape(counts, world.now);
                    any = true;
                }
            }
        }
        any
    }

    pub fn deliver(&self, world: &World, readings: &mut Readings) {
        let scenario = world.scenario;
        let all = || self.targets.iter().filter_map(|it| it.rates.as_ref());
        let newest = all().map(|rates| rates.at).fold(START, UnixTime::max);
        let current = all().filter(|it| newest - it.at <= LAGGING * scenario.interval());
        let current: Vec<_> = current.collect();

        let mut whole = samples(&current, |_| true);
        if let Some(&sample) = whole.get(&Signal::Admitted) {
            let value = current.len() as f64;
            whole.insert(Signal::Proxies, Sample { value, ..sample });
        }
        for (index, signal) in SIGNALS.into_iter().enumerate() {
            let reading = whole.get(&signal).copied();
            let counts_rejections = scenario.router_metrics || scenario.is_read_directly();
            if reading.is_some() && index >= 4 && !counts_rejections {
                readings.signals.remove(&signal);
            } else {
                let reading = reading.map_or(Reading::Empty, Reading::Whole);
                readings.signals.insert(signal, reading);
            }
        }
        let paths = current.iter().flat_map(|it| it.paths.iter().flatten());
        let (late, all) = paths.fold((0.0, 0.0), |sum, it| (sum.0 + it.late, sum.1 + it.admitted));
        readings.histogram = (all > 0.0).then(|| Histogram {
            within: vec![(scenario.objective, 1.0 - late / all)],
        });
        if scenario.router_metrics {
            readings.routes = (world.paths.iter().enumerate())
                .map(|(index, path)| (path.path.clone(), samples(&current, |it| it == index)))
                .filter(|(_, samples)| !samples.is_empty())
                .collect();
        }
        if readings.routes.len() < 2 {
            readings.routes.clear();
        }
    }
}

impl Target {
    fn scrape(&mut self, counts: &[Counts], now: UnixTime) {
        let Some((from, last)) = self.last.replace((now, counts.to_vec())) else {
            return;
        };
        let ended = |counts: &Counts| counts.admitted + counts.rejected;
        let rates = |((new, last), dropped): ((&Counts, &Counts), &Counts)| {
            // What was counted between the last scrape and a drop of the route is lost.
            let old = std::cmp::max_by(last, dropped, |a, b| ended(a).total_cmp(&ended(b)));
            (ended(new) > ended(dropped)).then(|| Counts {
                admitted: (new.admitted - old.admitted) / (now - from),
                served: (new.served - old.served) / (now - from),
                rejected: (new.rejected - old.rejected) / (now - from),
                late: (new.late - old.late) / (now - from),
                seconds: (new.seconds - old.seconds) / (now - from),
            })
        };
        let paths = counts.iter().zip(&last).zip(&self.dropped_at);
        let paths: Vec<_> = paths.map(rates).collect();
        let is_missing = paths.iter().all(Option::is_none);
        // Series that are missing once may only be late, so the previous interval stands.
        if !is_missing || self.was_missing {
            let at = now;
            self.rates = (!is_missing).then_some(Rates { from, at, paths });
        }
        self.was_missing = is_missing;
    }
}

/// The signals of some paths, over all proxies. There are none if those have no series.
fn samples(proxies: &[&Rates], includes: impl Fn(usize) -> bool) -> BTreeMap<Signal, Sample> {
    let (mut sum, mut span) = (Counts::default(), None);
    for rates in proxies {
        let paths = rates.paths.iter().enumerate();
        for path in paths.filter_map(|(index, path)| path.filter(|_| includes(index))) {
            sum.admitted += path.admitted;
            sum.served += path.served;
            sum.rejected += path.rejected;
            sum.seconds += path.seconds;
            let (from, at) = span.unwrap_or((rates.from, rates.at));
            span = Some((from.min(rates.from), at.max(rates.at)));
        }
    }
    let Some((from, at)) = span else {
        return BTreeMap::new();
    };
    [
        (Signal::Latency, sum.seconds / sum.admitted),
        (Signal::Offered, sum.admitted + sum.rejected),
        (Signal::Admitted, sum.admitted),
        (Signal::Rejected, sum.rejected),
        (Signal::Served, sum.served),
    ]
    .map(|(signal, value)| (signal, Sample { value, from, at }))
    .into()
}
