//! Turns what the operator's sidecars have counted into readings.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::policy::{Histogram, Reading, Readings, Sample, Seconds, Signal, UnixTime};

/// The signals that the sidecars give.
pub const SIDECAR_SIGNALS: [Signal; 5] = [
    Signal::Latency,
    Signal::Offered,
    Signal::Admitted,
    Signal::Rejected,
    Signal::Served,
];

/// The requests of one route, as a count or as a rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteCounts {
    pub arrived: f64,
    /// The requests that ended in any way but a rejection.
    pub ended: f64,
    pub served: f64,
    pub rejected: f64,
    /// The ended requests that took longer than their objective.
    pub late: f64,
    /// The latencies of the ended requests, added up.
    pub total_ms: f64,
    /// The part of `total_ms` that was spent in the sidecar's queue.
    pub queued_ms: f64,
}

impl RouteCounts {
    fn combine(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            arrived: operation(self.arrived, other.arrived),
            ended: operation(self.ended, other.ended),
            served: operation(self.served, other.served),
            rejected: operation(self.rejected, other.rejected),
            late: operation(self.late, other.late),
            total_ms: operation(self.total_ms, other.total_ms),
            queued_ms: operation(self.queued_ms, other.queued_ms),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, |one, other| one + other)
    }

    /// The rates over the `span` since the counts were `earlier`. Counts that fell have started again from 0.
    pub fn rates_since(self, earlier: Self, span: Seconds) -> Self {
        let has_restarted = self.arrived < earlier.arrived || self.ended < earlier.ended;
        let earlier = if has_restarted {
            Self::default()
        } else {
            earlier
        };
        self.combine(earlier, |now, before| (now - before).max(0.0) / span)
    }

    fn sidecar_wait(&self) -> Seconds {
        match self.ended > 0.0 {
            true => self.queued_ms / 1e3 / self.ended,
            false => 0.0,
        }
    }

    /// In the order of [`SIDECAR_SIGNALS`]. The latency is NaN if no request ended.
    fn samples(&self, from: UnixTime, at: UnixTime) -> impl Iterator<Item = (Signal, Sample)> {
        let latency = self.total_ms / 1e3 / self.ended;
        let values = [
            latency,
            self.arrived,
            self.ended,
            self.rejected,
            self.served,
        ];
        (SIDECAR_SIGNALS.into_iter()).zip(values.map(|value| Sample { value, from, at }))
    }

    fn histogram(&self, objective: Option<Seconds>) -> Option<Histogram> {
        let within = vec![(objective?, 1.0 - self.late / self.ended)];
        (self.ended > 0.0).then_some(Histogram { within })
    }
}

/// The rates of all sidecars together, by route.
pub struct SidecarTraffic {
    pub from: UnixTime,
    pub at: UnixTime,
    pub routes: BTreeMap<String, RouteCounts>,
}

impl SidecarTraffic {
    /// More routes than this are measured and limited as one.
    const MOST_ROUTES: usize = 64;

    /// `objective` gives the objective by which a route's late requests were counted. It is asked for the
    /// whole service with `None`, and gives `None` where no percentile is judged.
    pub fn add_to(
        &self,
        readings: &mut Readings,
        objective: impl Fn(Option<&str>) -> Option<Seconds>,
    ) {
        let whole = (self.routes.values().copied()).fold(RouteCounts::default(), RouteCounts::plus);
        let samples = whole.samples(self.from, self.at);
        (readings.signals).extend(samples.map(|(signal, sample)| (signal, Reading::Whole(sample))));
        readings.histogram = whole.histogram(objective(None));
        readings.sidecar_wait = Some(whole.sidecar_wait());
        if !(2..=Self::MOST_ROUTES).contains(&self.routes.len()) {
            return;
        }
        for (name, route) in &self.routes {
            (readings.routes).insert(name.clone(), route.samples(self.from, self.at).collect());
            (readings.route_sidecar_waits).insert(name.clone(), route.sidecar_wait());
            let histogram = route.histogram(objective(Some(name)));
            (readings.route_histograms)
                .extend(histogram.map(|histogram| (name.clone(), histogram)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restarted_sidecar_gives_the_rate_of_its_new_counts() {
        let counts = |arrived, rejected| RouteCounts {
            arrived,
            rejected,
            ..RouteCounts::default()
        };
        assert_eq!(
            counts(130.0, 9.0).rates_since(counts(100.0, 5.0), 2.0),
            counts(15.0, 2.0)
        );
        assert_eq!(
            counts(30.0, 8.0).rates_since(counts(100.0, 5.0), 2.0),
            counts(15.0, 4.0)
        );
    }
}
