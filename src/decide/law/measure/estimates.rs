//! What follows from the wait by arithmetic: service times, the size of the pool, and the usual load.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Traffic;
use crate::decide::law::statistics::{NOTABLE_CHANGE, mean};
use crate::decide::law::{Capacity, Input};
use crate::policy::{LimitKind, Seconds, Signal, UnixTime};

/// An estimate of the pool's size is kept this long, so that it lasts from one daily peak to the next.
pub const ESTIMATE_LIFETIME: Seconds = 25.0 * 3600.0;

/// The figures of one route, or of the whole service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Load {
    /// How long a request keeps a thread now: its latency less the wait.
    pub service_time: Seconds,
    /// The service time in calm times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_service_time: Option<Seconds>,
    /// Requests a second in calm times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_rate: Option<f64>,
    /// How much calm time the usual figures rest on.
    pub calm_seconds: Seconds,
    /// More of the route's requests are in progress than the pods have threads, so they occupy no thread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub holds_no_thread: bool,
}

/// How many requests one pod works on at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Threads {
    pub per_pod: f64,
    /// True if the figure was measured with the pools full. Otherwise the figure is only a lower bound.
    pub measured: bool,
    /// When the figure was last confirmed. It is [`UnixTime::EPOCH`] until a migrated record's first pass.
    #[serde(default)]
    pub at: UnixTime,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Estimates {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<Load>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub routes: BTreeMap<String, Load>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<Threads>,
    /// The threads of one pod, as the runtime last reported them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_threads: Option<f64>,
    /// The most threads that one pod has lately kept busy with no remedy and no queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_load: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_pods: Option<f64>,
    /// The share of the memory limit that is in use in calm times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_memory: Option<f64>,
    /// The median wait in calm times, which is the noise of the measurement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_wait: Option<Seconds>,
    /// The queue probe's shortest round trip. A successor that starts in an overload cannot measure it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_trip: Option<Seconds>,
    /// The counters that each proxy was seen to keep, if that is more than its routes explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters_per_proxy: Option<f64>,
    /// The last count of proxies that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxies: Option<f64>,
    /// The revision that the threads were learned on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The start of the traffic from which the service time was last measured.
    #[serde(skip)]
    pub measured_from: UnixTime,
    /// The threads that one pod kept busy at the reading before the newest.
    #[serde(skip)]
    pub last_busy: Option<f64>,
}

impl Estimates {
    /// Requests a second that one pod can serve.
    pub fn capacity(&self) -> Option<Capacity> {
        let (threads, whole) = self.threads.zip(self.whole)?;
        (whole.service_time > 0.0).then(|| Capacity {
            per_pod: threads.per_pod / whole.service_time,
            measured: threads.measured,
        })
    }

    /// Updates the estimates that do not depend on traffic, and forgets a pool's size that is out of date.
    pub fn follow_pods(&mut self, input: &Input, proxies: Option<f64>, now: UnixTime) {
        let pods = input.fleet.running();
        let reported = pods.filter_map(|pod| Some(input.of_pod(Signal::Threads, pod, now)?.value));
        self.reported_threads = mean(reported).or(self.reported_threads);
        self.proxies = proxies.or(self.proxies);
        self.round_trip = input.readings.shortest_round_trip.or(self.round_trip);
        let is_new_revision = input.revision.is_some()
            && !input.fleet.rolling_out
            && (std::mem::replace(&mut self.revision, input.revision.clone()))
                .is_some_and(|old| Some(old) != input.revision);
        if let Some(threads) = self
            .threads
            .as_mut()
            .filter(|threads| threads.at == UnixTime::EPOCH)
        {
            threads.at = now;
        }
        (self.threads).take_if(|threads| is_new_revision || now - threads.at > ESTIMATE_LIFETIME);
    }

    /// Estimates how many counters each proxy keeps, from the rate that passes a limit which rejects.
    pub fn count_counters(&mut self, input: &Input, under_limit: Option<Traffic>) -> Option<()> {
        let limiter = input
            .limiter
            .filter(|limiter| !limiter.per_pod && input.route_limits.is_empty())?;
        let limit = limiter
            .in_force
            .filter(|limit| limit.kind == LimitKind::Rate)?;
        let traffic = under_limit
            .filter(|traffic| traffic.is_rejecting() == Some(true) && !traffic.has_failures())?;
        let seen = traffic.admitted()? / f64::from(limit.per_counter) / self.proxies.unwrap_or(1.0);
        let has_more = seen > NOTABLE_CHANGE * f64::from(limiter.counters_per_proxy);
        self.counters_per_proxy = has_more.then_some(seen.round());
        Some(())
    }
}
