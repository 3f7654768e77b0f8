//! The proxies' series over some periods of time, divided among workloads by the operator's rules.

use crate::metrics::IngressPreset;
use crate::metrics::traffic::{RouteSelector, Scrapes};
use crate::policy::{Seconds, Signal, UnixTime};

/// A workload's traffic in one period.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrafficSummary {
    /// The number of requests that were admitted.
    pub requests: f64,
    /// The mean latency of those requests.
    pub latency: Option<Seconds>,
}

/// The operator's code computes rates from counters. Each period is given to that code as one
/// second, so that a rate equals the period's count.
pub struct TrafficTable {
    scrapes: Scrapes,
    periods: usize,
}

impl TrafficTable {
    pub fn new(preset: &'static IngressPreset, periods: usize) -> Self {
        let scrapes = Scrapes::new(preset);
        Self { scrapes, periods }
    }

    /// `rises` is by how much the series grew in each period.
    pub fn add<'a>(&mut self, metric: &str, label: &'a dyn Fn(&'a str) -> &'a str, rises: &[f64]) {
        let mut points = vec![(0, 0.0)];
        for rise in rises {
            let (at, total) = points[points.len() - 1];
            points.push((
                at + 1000,
                total + if rise.is_finite() { *rise } else { 0.0 },
            ));
        }
        let proxies = self.scrapes.proxy("", "");
        self.scrapes.add(proxies, metric, label, points);
    }

    /// `None` if the routes have no series.
    pub fn of(&self, routes: &RouteSelector) -> Option<Vec<TrafficSummary>> {
        let entries = self.scrapes.find(routes);
        let period = |end: usize| {
            let traffic = (self.scrapes).traffic(routes, &entries, UnixTime::from_secs(end as f64));
            let value =
                |signal| Some(traffic.sample(signal)?.value).filter(|value| value.is_finite());
            TrafficSummary {
                requests: value(Signal::Admitted).unwrap_or_default(),
                latency: value(Signal::Latency),
            }
        };
        (!entries.is_empty()).then(|| (1..=self.periods).map(period).collect())
    }
}
