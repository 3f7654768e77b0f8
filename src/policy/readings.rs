//! The values of signals. `metrics` supplies these types, and `decide` uses them.

use std::collections::BTreeMap;

use super::{Seconds, Signal, UnixTime};

/// What a source of metrics said. A signal that the policy does not measure has no entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readings {
    pub signals: BTreeMap<Signal, Reading>,
    /// The ingress's signals again, by route: latency, offered, admitted, rejected and served.
    /// Empty where the proxy cannot tell routes apart, or shows only one.
    pub routes: BTreeMap<String, BTreeMap<Signal, Sample>>,
    /// The latencies behind the newest sample of `latency`. Only read for a `latencyPercentile`.
    pub histogram: Option<Histogram>,
    /// Each route's latencies, under the keys of `routes`.
    pub route_histograms: BTreeMap<String, Histogram>,
    /// The part of `latency` that requests spent in the queues of the operator's sidecars. Where this is set,
    /// `offered` counts requests as they arrive, and not as they end.
    pub sidecar_wait: Option<Seconds>,
    /// The same for each route, under the keys of `routes`.
    pub route_sidecar_waits: BTreeMap<String, Seconds>,
    /// The queue probes, by the pod's name. A pod that has not been probed lately has no entry.
    pub probes: BTreeMap<String, PodProbes>,
    /// The shortest round trip of a queue probe, which is the time of a probe that did not wait.
    pub shortest_round_trip: Option<Seconds>,
    /// The scrape interval really in use for the objective's signal.
    pub interval: Seconds,
    /// The intervals of the signals that are collected separately from the objective's signal.
    pub intervals: BTreeMap<Signal, Seconds>,
    /// The source warned that an answer may be incomplete.
    pub partial: bool,
    /// How far the source's clock is ahead of the operator's. The samples are dated by the
    /// operator's clock.
    pub clock_skew: Option<Seconds>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// One number for the workload: a total for counts and rates, a mean for shares and times.
    Whole(Sample),
    /// By pod name. Pods that no longer exist may be among them.
    PerPod(BTreeMap<String, Sample>),
    /// The query worked and matched nothing.
    Empty,
    /// The source or the query failed.
    Failed,
}

impl Reading {
    pub fn has_samples(&self) -> bool {
        matches!(self, Self::Whole(_) | Self::PerPod(_))
    }
}

/// What the queue probes to one container have shown. A queue probe is a request that does no work,
/// so the time that it takes is the wait for a thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodProbes {
    /// The answers of the last `PodProbes::ANSWERS_KEPT_FOR` seconds in the order of their arrival,
    /// and always the latest one.
    pub answers: Vec<ProbeAnswer>,
    /// When the oldest probe that is still open was sent.
    pub open_since: Option<UnixTime>,
    /// Since when probes have been open without a break and none has been answered. This is the
    /// time of the latest answer if other probes were open then. A probe's deadline does not reset it.
    pub silent_since: Option<UnixTime>,
}

impl PodProbes {
    pub const ANSWERS_KEPT_FOR: Seconds = 15.0;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProbeAnswer {
    pub sent: UnixTime,
    /// When the answer arrived.
    pub at: UnixTime,
    /// The round trip, less the shortest one that the service has shown.
    pub wait: Seconds,
}

/// How long the admitted requests of one span took.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// The finite bucket bounds in rising order, each with the share of requests that took no
    /// longer.
    pub within: Vec<(Seconds, f64)>,
}

/// A value as it was read: it may be old, NaN or infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub value: f64,
    /// The start of the span that a rate or a mean covers. Equal to `at` for a level.
    pub from: UnixTime,
    /// When the newest data behind the value was scraped, which is not when it was queried.
    pub at: UnixTime,
}

impl Readings {
    /// Converts the samples' times to the operator's clock, from that of a source which is this far
    /// `ahead`.
    pub fn correct_for_skew(&mut self, ahead: Seconds) {
        self.clock_skew = Some(ahead);
        let correct = |sample: &mut Sample| {
            (sample.from, sample.at) = (sample.from - ahead, sample.at - ahead)
        };
        for reading in self.signals.values_mut() {
            match reading {
                Reading::Whole(sample) => correct(sample),
                Reading::PerPod(samples) => samples.values_mut().for_each(correct),
                Reading::Empty | Reading::Failed => {}
            }
        }
        let by_route = self.routes.values_mut();
        by_route.flat_map(BTreeMap::values_mut).for_each(correct);
    }

    /// A signal's value for the whole workload, if it is a number and covers nothing before `moment`.
    pub fn since(&self, signal: Signal, moment: UnixTime) -> Option<Sample> {
        match self.signals.get(&signal)? {
            Reading::Whole(sample) if sample.value.is_finite() && sample.from >= moment => {
                Some(*sample)
            }
            _ => None,
        }
    }
}
