//! The proxies' series over some stretches of time, divided among workloads by the operator's rules.

use crate::metrics::IngressPreset;
use crate::metrics::traffic::{RouteSelector, Scrapes};
use crate::policy::{Seconds, Signal, UnixTime};

/// A workload's traffic in one stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrafficSummary {
    /// Those that were admitted.
    pub requests: f64,
    /// Their mean.
    pub latency: Option<Seconds>,
}

/// The operator's arithmetic wants counters, so each stretch is played to it as one second.
pub struct TrafficTable {
    scrapes: Scrapes,
    stretches: usize,
}

impl TrafficTable {
    pub fn new(preset: &'static IngressPreset, stretches: usize) -> Self {
        let scrapes = Scrapes::new(preset);
        Self { scrapes, stretches }
    }

    /// `rises` is by how much the series grew in each stretch.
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
        let stretch = |end: usize| {
            let traffic = (self.scrapes).traffic(routes, &entries, UnixTime::from_secs(end as f64));
            let value = |signal| Some(traffic.sample(signal)?.value).filter(|it| it.is_finite());
            TrafficSummary {
                requests: value(Signal::Admitted).unwrap_or_default(),
                latency: value(Signal::Latency),
            }
        };
        (!entries.is_empty()).then(|| (1..=self.stretches).map(stretch).collect())
    }
}
