//! Which of a proxy's series count its traffic. Each provider brings one, as a data file.

mod affixes;
mod labels;
mod page;
mod pattern;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;

use super::BackendRole;
use crate::policy::{RouteKind, Signal};
pub use affixes::{Affixes, RouteLabel};
pub use page::{OwnAnswers, ProxyPage};
pub use pattern::{Anchored, Pattern, PatternParts};

/// A pattern for each of some labels. A series must fit them all.
pub type RouteRule = BTreeMap<String, Pattern>;

/// How one kind of proxy reports traffic.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IngressPreset {
    /// Advice on how to make the proxy export the series.
    #[serde(default)]
    pub enable: String,
    /// Advice on how to make kube-prometheus-stack scrape the proxy.
    #[serde(default)]
    pub scrape: String,
    /// Advice on how to give the proxy's histograms the bounds `$seconds` or `$milliseconds`.
    #[serde(default)]
    pub(super) buckets: String,
    /// A metric that every scrape of a proxy has, traffic or not.
    pub(super) heartbeat: Option<String>,
    /// Matchers for every selector but the heartbeat, such as `reporter="destination"`.
    #[serde(default)]
    pub(super) matchers: Vec<String>,
    /// Whether the proxy turns each run of characters other than letters and digits in a name into
    /// one dash.
    #[serde(default)]
    pub(super) normalizes_names: bool,
    /// The ways in which a scrape may have renamed the labels that routes are matched by.
    pub(super) spellings: Vec<BTreeMap<String, String>>,
    /// What `$port` matches when the port is not known.
    #[serde(default)]
    pub(super) any_port: String,
    /// A series belongs to a target if it satisfies any rule for that kind.
    #[serde(default)]
    pub(super) routes: BTreeMap<RouteKind, Vec<RouteRule>>,
    /// Rules for a backend that the route does not name directly. They replace the rules of
    /// `routes` that use `$backend`.
    #[serde(default)]
    pub(super) backends: BTreeMap<BackendRole, Vec<RouteRule>>,
    /// Further rules for a target whose backends are not known.
    #[serde(default)]
    pub(super) guesses: BTreeMap<RouteKind, Vec<RouteRule>>,
    /// The last resort for a target whose backends are not known, if no cluster can be asked for
    /// the names of its ports.
    #[serde(default)]
    pub(super) with_any_port: BTreeMap<RouteKind, Vec<RouteRule>>,
    pub(super) otherwise: Option<Fallback>,
    pub(super) tallies: Tallies,
    /// Ways to divide a policy's traffic by route. The first way that finds several routes, or a
    /// route that the user knows, is used. The first in the list must tell any two routes apart.
    #[serde(default)]
    pub(super) by_route: Vec<Breakdown>,
    #[serde(default)]
    pub route_names: Affixes,
    /// A preset with no routes, whose `admitted` is the requests that no route took.
    pub unrouted: Option<Box<IngressPreset>>,
    pub page: Option<ProxyPage>,
}

pub type Tallies = BTreeMap<Tally, Vec<Term>>;

/// One way to tell routes apart.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Breakdown {
    /// The labels whose joined values are a route's name. A series with none of them belongs to no
    /// route.
    pub(super) labels: Vec<String>,
    /// Replaces the preset's tallies, if the series of those lack `labels`.
    pub(super) tallies: Option<Tallies>,
}

/// Rules for a target whose backends were guessed wrongly.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fallback {
    /// The rules are not used if the guess has found a series whose labels fit these regexes.
    pub(super) unless: BTreeMap<String, Anchored>,
    /// Series that agree in this label with one that was matched belong to the target too.
    pub(super) through: String,
    pub(super) routes: BTreeMap<RouteKind, Vec<RouteRule>>,
}

/// A sum of counters. It is measured only while the metric of its first term has a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Tally {
    Admitted,
    Served,
    /// The requests whose durations are added up in `Seconds`.
    Timed,
    Seconds,
    /// The requests in flight, for a proxy that times only the answered requests. These series are
    /// gauges.
    InFlight,
    Offered,
    Rejected,
}

pub const TALLIES: usize = Tally::Rejected as usize + 1;

/// The series of a metric that satisfy all of `where`, and not all of `unless`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Term {
    pub(super) metric: String,
    #[serde(default, rename = "where")]
    only: BTreeMap<String, Anchored>,
    unless: Option<BTreeMap<String, Anchored>>,
    times: Option<f64>,
}

impl Term {
    /// What a series with these labels adds to the sum.
    pub fn weight<'a>(&'a self, value_of: impl Fn(&'a str) -> &'a str) -> f64 {
        let satisfies = |conditions: &'a BTreeMap<String, Anchored>| {
            (conditions.iter()).all(|(label, regex)| regex.is_match(value_of(label)))
        };
        match satisfies(&self.only) && !self.unless.as_ref().is_some_and(satisfies) {
            true => self.times.unwrap_or(1.0),
            false => 0.0,
        }
    }
}

/// Each preset is parsed once, so presets are compared by address.
impl PartialEq for IngressPreset {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Debug for IngressPreset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IngressPreset")
            .field(&self.metrics())
            .finish()
    }
}

impl IngressPreset {
    /// Parses a file that is built into the binary. An invalid file is a bug, and panics.
    pub fn parse(yaml: &'static str) -> Self {
        crate::io::yaml::built_in(yaml)
    }

    /// The metrics of all tallies without duplicates, starting with the one that counts admitted
    /// requests.
    pub(super) fn metrics(&self) -> Vec<&str> {
        let mut metrics = Vec::new();
        for term in self.tallies.values().flatten() {
            if !metrics.contains(&term.metric.as_str()) {
                metrics.push(&term.metric);
            }
        }
        metrics
    }

    /// The metrics that a breakdown needs, and the service's totals do not.
    pub(super) fn extra_metrics<'a>(&self, breakdown: &'a Breakdown) -> BTreeSet<&'a str> {
        let (fetched, terms) = (
            self.metrics(),
            breakdown.tallies.iter().flat_map(Tallies::values),
        );
        let metrics = terms.flatten().map(|term| term.metric.as_str());
        metrics.filter(|metric| !fetched.contains(metric)).collect()
    }

    /// The buckets of the histograms that latency is read from: the service's, or a breakdown's own.
    pub(super) fn bucket_metrics(&self, breakdown: Option<&Breakdown>) -> BTreeSet<String> {
        let tallies = breakdown.map_or(Some(&self.tallies), |breakdown| breakdown.tallies.as_ref());
        let terms = tallies
            .and_then(|tallies| tallies.get(&Tally::Seconds))
            .into_iter();
        let histograms = terms
            .flatten()
            .filter_map(|term| term.metric.strip_suffix("_sum"));
        histograms.map(|name| format!("{name}_bucket")).collect()
    }

    fn metric_of(&self, tally: Tally) -> Option<&str> {
        Some(&self.tallies.get(&tally)?.first()?.metric)
    }

    /// The signals that the preset can give, each with the metric that the signal needs.
    pub fn signals(&self) -> impl Iterator<Item = (Signal, &str)> {
        let needs = [
            (Signal::Latency, Tally::Seconds),
            (Signal::Offered, Tally::Offered),
            (Signal::Admitted, Tally::Admitted),
            (Signal::Rejected, Tally::Rejected),
            (Signal::Served, Tally::Served),
            (Signal::Proxies, Tally::Admitted),
        ];
        (needs.into_iter()).filter_map(|(signal, tally)| Some((signal, self.metric_of(tally)?)))
    }
}
