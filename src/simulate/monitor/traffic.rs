//! Scrapes of the proxies, which count as Traefik does.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::policy::{Histogram, Reading, Readings, Sample, Signal, UnixTime};
use crate::simulate::chance::Stream;
use crate::simulate::proxy::RequestCounts;
use crate::simulate::scenario::{START, Scenario};
use crate::simulate::world::World;

/// A proxy whose newest scrape is this many intervals behind the others' is left out.
const LAGGING: f64 = 1.5;
const SIGNALS: [Signal; 4] = [
    Signal::Latency,
    Signal::Admitted,
    Signal::Served,
    Signal::Proxies,
];
/// These need router metrics, or the entry point's counts that direct reading takes.
const REJECTION_SIGNALS: [Signal; 2] = [Signal::Offered, Signal::Rejected];

/// What one proxy counted each second between two scrapes.
struct Rates {
    from: UnixTime,
    at: UnixTime,
    /// The rates of each path. A path that has had no request since the route appeared has no
    /// series.
    paths: Vec<Option<RequestCounts>>,
}

struct ScrapedProxy {
    next_scrape: UnixTime,
    last: Option<(UnixTime, Vec<RequestCounts>)>,
    /// The counters when the route was last dropped, from which its series start again.
    dropped_at: Vec<RequestCounts>,
    was_missing: bool,
    rates: Option<Rates>,
}

pub struct ProxyScrapes {
    targets: Vec<ScrapedProxy>,
    random: Rng,
}

impl ProxyScrapes {
    pub fn new(scenario: &Scenario) -> Self {
        let mut random = Stream::ProxyScrapes.seeded(scenario.seed);
        let target = |_| ScrapedProxy {
            next_scrape: START + random.f64() * scenario.interval(),
            last: None,
            dropped_at: vec![RequestCounts::default(); 1 + scenario.other_paths.len()],
            was_missing: false,
            rates: None,
        };
        Self {
            targets: (0..scenario.proxies).map(target).collect(),
            random,
        }
    }

    /// Makes the scrapes that are due, and returns whether there were any.
    pub fn scrape(&mut self, world: &World) -> bool {
        let mut has_scraped = false;
        for (target, counts) in self.targets.iter_mut().zip(&world.proxies.counts) {
            if !world.has_route() {
                target.dropped_at.clone_from(counts);
            }
            if world.now >= target.next_scrape {
                target.next_scrape += world.scenario.interval();
                if self.random.f64() >= world.scenario.lost_scrapes {
                    target.scrape(counts, world.now);
                    has_scraped = true;
                }
            }
        }
        has_scraped
    }

    pub fn deliver(&self, world: &World, readings: &mut Readings) {
        let scenario = world.scenario;
        let all = || {
            self.targets
                .iter()
                .filter_map(|target| target.rates.as_ref())
        };
        let newest = all().map(|rates| rates.at).fold(START, UnixTime::max);
        let current = all().filter(|rates| newest - rates.at <= LAGGING * scenario.interval());
        let current: Vec<_> = current.collect();

        let mut whole = samples(&current, |_| true);
        if let Some(&sample) = whole.get(&Signal::Admitted) {
            let value = current.len() as f64;
            whole.insert(Signal::Proxies, Sample { value, ..sample });
        }
        for signal in SIGNALS.into_iter().chain(REJECTION_SIGNALS) {
            let reading = whole.get(&signal).copied();
            let counts_rejections = scenario.router_metrics || scenario.is_read_directly();
            if reading.is_some() && REJECTION_SIGNALS.contains(&signal) && !counts_rejections {
                readings.signals.remove(&signal);
            } else {
                let reading = reading.map_or(Reading::Empty, Reading::Whole);
                readings.signals.insert(signal, reading);
            }
        }
        let paths = current
            .iter()
            .flat_map(|rates| rates.paths.iter().flatten());
        let (late, all) = paths.fold((0.0, 0.0), |(late, all), path| {
            (late + path.late, all + path.admitted)
        });
        readings.histogram = (all > 0.0).then(|| Histogram {
            within: vec![(scenario.objective, 1.0 - late / all)],
        });
        if scenario.router_metrics {
            readings.routes = (world.paths.iter().enumerate())
                .map(|(index, path)| (path.path.clone(), samples(&current, |other| other == index)))
                .filter(|(_, samples)| !samples.is_empty())
                .collect();
        }
        if readings.routes.len() < 2 {
            readings.routes.clear();
        }
    }
}

impl ScrapedProxy {
    fn scrape(&mut self, counts: &[RequestCounts], now: UnixTime) {
        let Some((from, last)) = self.last.replace((now, counts.to_vec())) else {
            return;
        };
        let ended = |counts: &RequestCounts| counts.admitted + counts.rejected;
        let rates = |((new, last), dropped): ((&RequestCounts, &RequestCounts), &RequestCounts)| {
            // What was counted between the last scrape and a drop of the route is lost.
            let old = std::cmp::max_by(last, dropped, |a, b| ended(a).total_cmp(&ended(b)));
            (ended(new) > ended(dropped)).then(|| RequestCounts {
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
        // Series that are missing from one scrape may only be late, so the previous rates are kept.
        if !is_missing || self.was_missing {
            let at = now;
            self.rates = (!is_missing).then_some(Rates { from, at, paths });
        }
        self.was_missing = is_missing;
    }
}

/// The signals of the paths that `includes` selects, summed over the proxies. Empty if those paths
/// have no series.
fn samples(proxies: &[&Rates], includes: impl Fn(usize) -> bool) -> BTreeMap<Signal, Sample> {
    let (mut sum, mut span) = (RequestCounts::default(), None);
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
