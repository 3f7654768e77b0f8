//! The proxies' raw counters, and when each proxy was scraped.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use super::buckets::Bound;
use super::label_index::LabelIndex;
use super::routes::RouteSelector;
use crate::metrics::ingress_preset::{IngressPreset, TALLIES, Tallies, Tally};
use crate::policy::{Seconds, UnixTime};

/// Whole milliseconds, as Prometheus keeps them, so that the samples of a scrape compare equal.
pub type Millis = i64;

pub fn millis(time: UnixTime) -> Millis {
    (time.as_secs() * 1000.0).round() as Millis
}

pub fn seconds(time: Millis) -> Seconds {
    time as Seconds / 1000.0
}

pub fn moment(time: Millis) -> UnixTime {
    UnixTime::from_secs(seconds(time))
}

pub struct Scrapes {
    pub(super) preset: &'static IngressPreset,
    index: LabelIndex,
    /// The series of each entry, by the entry's position in `index`.
    pub(super) counters: Vec<Vec<ProxySeries>>,
    pub(super) proxies: Vec<ProxyScrapes>,
    pub partial: bool,
    hasher: RandomState,
    entries_by_hash: HashMap<u64, usize>,
    proxies_by_hash: HashMap<u64, usize>,
}

pub struct ProxySeries {
    pub proxy: usize,
    pub weights: Weights,
    pub routes: Vec<RouteOfSeries>,
    pub points: Vec<(Millis, f64)>,
}

/// How a series contributes to each tally.
pub struct Weights {
    /// The tallies that count as measured while the series exists.
    pub proves: [bool; TALLIES],
    /// The factor with which the series is added to each tally.
    pub factors: [f64; TALLIES],
    /// The upper bound, if the series is a bucket of the latency histogram.
    pub bound: Option<Bound>,
}

/// The route that a series belongs to, in one of the preset's breakdowns.
pub struct RouteOfSeries {
    pub breakdown: usize,
    pub route: String,
    /// `None` if the breakdown uses the series' usual weights.
    pub weights: Option<Box<Weights>>,
}

impl Weights {
    fn of<'a>(tallies: &'a Tallies, metric: &str, label: Labels<'a>) -> Self {
        let (mut proves, mut factors) = ([false; TALLIES], [0.0; TALLIES]);
        for (tally, terms) in tallies {
            let own = terms.iter().filter(|term| term.metric == metric);
            factors[*tally as usize] = own.map(|term| term.weight(label)).sum();
            proves[*tally as usize] = terms.first().is_some_and(|term| term.metric == metric);
        }
        let bound = metric.strip_suffix("_bucket").and_then(|histogram| {
            let terms = tallies.get(&Tally::Seconds)?.iter();
            let sums = terms.filter(|term| term.metric.strip_suffix("_sum") == Some(histogram));
            let unit: Seconds = sums.map(|term| term.weight(label)).sum();
            Bound::parse(label("le"), unit).filter(|_| unit > 0.0)
        });
        Self {
            proves,
            factors,
            bound,
        }
    }
}

pub struct ProxyScrapes {
    pub instance: String,
    pub job: String,
    /// The name of the proxy's pod. Empty if that is not known.
    pub pod: String,
    /// The time of each scrape, with that of the previous scrape if some series was in both.
    /// Without a previous scrape, the counters may have been running for any length of time.
    pub scrapes: BTreeMap<Millis, Option<Millis>>,
}

/// Gives the value of a series' label, empty if it has none.
pub type Labels<'a> = &'a dyn Fn(&'a str) -> &'a str;

impl Scrapes {
    pub fn new(preset: &'static IngressPreset) -> Self {
        Self {
            preset,
            index: LabelIndex::new(preset),
            counters: Vec::new(),
            proxies: Vec::new(),
            partial: false,
            hasher: RandomState::new(),
            entries_by_hash: HashMap::new(),
            proxies_by_hash: HashMap::new(),
        }
    }

    /// Adds a series of a proxy. `points` are oldest first.
    pub fn add(&mut self, proxy: usize, metric: &str, label: Labels, points: Vec<(Millis, f64)>) {
        let mut previous = None;
        for (time, _) in &points {
            let known = self.proxies[proxy].scrapes.entry(*time).or_default();
            *known = previous.max(*known);
            previous = Some(*time);
        }

        let preset = self.preset;
        if preset.heartbeat.as_deref() == Some(metric) {
            return;
        }
        let routes = preset.by_route.iter().enumerate();
        let routes = routes.filter_map(|(index, breakdown)| {
            let labels = breakdown.labels.iter();
            let route: String = labels.map(|name| label(name)).collect();
            let tallies = breakdown.tallies.as_ref();
            (!route.is_empty()).then(|| RouteOfSeries {
                breakdown: index,
                route,
                weights: tallies.map(|tallies| Weights::of(tallies, metric, label).into()),
            })
        });
        let entry = self.entry_of(label);
        self.counters[entry].push(ProxySeries {
            proxy,
            weights: Weights::of(&preset.tallies, metric, label),
            routes: routes.collect(),
            points,
        });
    }

    /// The proxy's position, for [`Self::add`].
    pub fn proxy(&mut self, instance: &str, job: &str) -> usize {
        let hash = self.hasher.hash_one((instance, job));
        *self.proxies_by_hash.entry(hash).or_insert_with(|| {
            self.proxies.push(ProxyScrapes {
                instance: instance.into(),
                job: job.into(),
                pod: String::new(),
                scrapes: BTreeMap::new(),
            });
            self.proxies.len() - 1
        })
    }

    /// Records the proxy's pod. Two jobs may know one proxy by different addresses, and a collector
    /// may give many proxies the same address.
    pub fn name_pod(&mut self, proxy: usize, pod: &str) {
        pod.clone_into(&mut self.proxies[proxy].pod);
    }

    /// Records that one scrape followed another, although no series may have been in both.
    pub fn note_scrape(&mut self, proxy: usize, previous: Millis, at: Millis) {
        self.proxies[proxy].scrapes.insert(at, Some(previous));
    }

    fn entry_of(&mut self, label: Labels) -> usize {
        let values: Vec<_> = self.index.labels.iter().map(|name| label(name)).collect();
        let hash = self.hasher.hash_one(&values);
        *self.entries_by_hash.entry(hash).or_insert_with(|| {
            self.counters.push(Vec::new());
            self.index.add(&values)
        })
    }

    /// The entries that belong to a policy.
    pub fn find(&self, routes: &RouteSelector) -> BTreeSet<usize> {
        routes.find(self.preset, &self.index)
    }

    pub fn all_entries(&self) -> BTreeSet<usize> {
        self.index.all()
    }

    /// Whether a policy's traffic may be divided by one of the preset's breakdowns.
    pub fn has_routes(
        &self,
        routes: &RouteSelector,
        entries: &BTreeSet<usize>,
        breakdown: usize,
    ) -> bool {
        let series = entries.iter().flat_map(|entry| &self.counters[*entry]);
        let parts = series.flat_map(|series| &series.routes);
        let mut parts = parts.filter(|part| part.breakdown == breakdown);
        parts.next().is_some_and(|first| {
            !routes.labels.is_empty() || parts.any(|part| part.route != first.route)
        })
    }

    /// Whether there are proxies, and each has been scraped twice.
    pub fn are_timed(&self) -> bool {
        let is_timed = |proxy: &ProxyScrapes| proxy.interval(Millis::MAX).is_some();
        !self.proxies.is_empty() && self.proxies.iter().all(is_timed)
    }

    pub fn describe(&self, entry: usize) -> String {
        self.index.describe(entry)
    }

    pub fn series(&self) -> usize {
        self.counters.iter().map(Vec::len).sum()
    }

    /// The scrape interval of the proxy that is scraped least often.
    pub fn interval(&self) -> Option<Seconds> {
        let intervals = self
            .proxies
            .iter()
            .filter_map(|proxy| proxy.interval(Millis::MAX));
        intervals.max().map(seconds)
    }
}

impl ProxyScrapes {
    /// The shortest of the last few scrape intervals, because a missed scrape doubles an interval.
    pub fn interval(&self, now: Millis) -> Option<Millis> {
        let recent = self.scrapes.range(..=now).rev().take(3);
        recent
            .filter_map(|(at, previous)| Some(at - (*previous)?))
            .min()
    }
}
