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
    /// What makes the proxy export the series.
    #[serde(default)]
    pub enable: String,
    /// What makes kube-prometheus-stack scrape the proxy.
    #[serde(default)]
    pub scrape: String,
    /// What gives its histograms the bounds `$seconds`, or `$milliseconds`.
    #[serde(default)]
    pub(super) buckets: String,
    /// A metric that every scrape of a proxy has, traffic or not.
    pub(super) heartbeat: Option<String>,
    /// Matchers for every selector but the heartbeat, such as `reporter="destination"`.
    #[serde(default)]
    pub(super) matchers: Vec<String>,
    /// The proxy turns each run of other characters in a name into one dash.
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
    /// For a backend that the route does not simply name, these replace the rules with `$backend`.
    #[serde(default)]
    pub(super) backends: BTreeMap<BackendRole, Vec<RouteRule>>,
    /// Further rules for a target whose backends are not known.
    #[serde(default)]
    pub(super) guesses: BTreeMap<RouteKind, Vec<RouteRule>>,
    /// The last rules for such a target, where no cluster can be asked for the names of its ports.
    #[serde(default)]
    pub(super) with_any_port: BTreeMap<RouteKind, Vec<RouteRule>>,
    pub(super) otherwise: Option<Fallback>,
    pub(super) tallies: Tallies,
    /// Ways to divide a policy's traffic by route. The first that finds several routes, or one that
    /// the user knows, is used. The very first tells any two routes apart.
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
    /// Their values, run together, are a route's name. A series with none of them is of no route.
    pub(super) labels: Vec<String>,
    /// In place of the preset's own, where those are of series without the labels.
    pub(super) tallies: Option<Tallies>,
}

/// Rules for a target whose backends were guessed wrongly.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fallback {
    /// The guess was right if it found a series whose labels fit these.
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
    /// Gauges, not counters, for a proxy that times only the requests that are answered.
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

/// Each is parsed once, so it equals only itself.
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
    /// For a file that is built in: an invalid one is a bug, and panics.
    pub fn parse(yaml: &'static str) -> Self {
        crate::io::yaml::built_in(yaml)
    }

    /// Each metric once, starting with the one that counts admitted requests.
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
        metrics.filter(|it| !fetched.contains(it)).collect()
    }

    /// The buckets of the histograms that latency is read from: the service's, or a breakdown's own.
    pub(super) fn bucket_metrics(&self, breakdown: Option<&Breakdown>) -> BTreeSet<String> {
        let tallies = breakdown.map_or(Some(&self.tallies), |it| it.tallies.as_ref());
        let terms = tallies.and_then(|it| it.get(&Tally::Seconds)).into_iter();
        let histograms = terms
            .flatten()
            .filter_map(|it| it.metric.strip_suffix("_sum"));
        histograms.map(|name| format!("{name}_bucket")).collect()
    }

    fn metric_of(&self, tally: Tally) -> Option<&str> {
        Some(&self.tallies.get(&tally)?.first()?.metric)
    }

    /// The signals that it can give, each with the metric that it cannot do without.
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
