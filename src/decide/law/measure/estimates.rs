//! What follows from the wait by arithmetic: service times, the size of the pool, and the usual load.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Facts, Traffic, only};
use crate::decide::law::statistics::{NOTABLE_CHANGE, mean, smoothed};
use crate::decide::law::{Capacity, Input};
use crate::policy::{LimitKind, Seconds, Signal, UnixTime};

/// An estimate follows its measurements with this time constant.
const ESTIMATE_SPAN: Seconds = 2.5;
/// The usual figures are averaged over this long. An incident is short beside it.
const USUAL_SPAN: Seconds = 900.0;
/// The peak of the healthy load follows a rise with this time constant, and a fall with `USUAL_SPAN`.
const PEAK_SPAN: Seconds = 10.0;
/// An estimate of the pool stands this long unless it is seen again: from one daily peak to the next.
pub const ESTIMATE_LIFETIME: Seconds = 25.0 * 3600.0;
/// The pools are full when more than this share of the measured waits queued.
const FULL_SHARE: f64 = 0.8;
/// Subtracting the wait leaves at least this share of the usual service time.
const LEAST_SHARE: f64 = 0.3;

/// The figures of one route, or of the whole service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Load {
    /// How long a request keeps a thread now: its latency less the wait.
    pub service_time: Seconds,
    /// The same in calm times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_service_time: Option<Seconds>,
    /// Requests a second in calm times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_rate: Option<f64>,
    /// More of its requests are in progress than the pods have threads, so they hold none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub holds_no_thread: bool,
}

/// How many requests one pod works on at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Threads {
    pub per_pod: f64,
    /// Seen with the pools full. Otherwise it is only the most that a pod was seen to use.
    pub measured: bool,
    /// When it was last seen. [`UnixTime::EPOCH`] until a migrated record's first pass.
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
    /// How much calm time the usual figures rest on, up to `USUAL_SPAN`.
    pub calm_seconds: Seconds,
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

    /// Takes in what needs no traffic, and forgets what no longer holds.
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

    /// What gets through a rate limit that rejects shows how many counters share the traffic.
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

    /// The estimates after a new reading of the traffic. `is_calm` is false during an overload.
    pub fn learn(facts: &Facts, is_calm: bool) -> Option<Self> {
        let mut new = facts.estimates.clone();
        let (traffic, span) = (facts.recent?, facts.traffic.newest(None)?.span);
        let waits = facts.waits_during(&traffic);
        let longest_wait = facts.pods.iter().map(|pod| pod.wait).fold(0.0, f64::max);
        let has_queue = longest_wait > facts.targets.wait;
        let is_steady = traffic.is_steady() || new.whole.is_none();
        let is_abandoned = traffic.has_failures() && has_queue;
        // A rise of the latency is put down to the service time only if the wait was measured after it.
        let known = new.whole.map(|whole| whole.service_time);
        let has_risen = known.is_some_and(|known| {
            let newest = facts
                .traffic
                .newest(None)
                .and_then(|newest| newest.latency());
            newest.or(traffic.latency()) > Some(NOTABLE_CHANGE * known + facts.targets.noise)
        });
        let is_measured = facts
            .waits_since(traffic.at - span.max(2.0) / 2.0)
            .is_some();
        let is_unexplained =
            (has_risen && !is_measured) || (waits.is_none() && (has_queue || !is_calm));
        if is_abandoned || is_unexplained || facts.input.readings.partial {
            return None;
        }
        if !is_steady {
            return Self::learn_from_throughput(facts);
        }

        let (is_overloaded, is_calm) = (!is_calm, is_calm && !has_queue);
        new.calm_seconds = (new.calm_seconds + span * f64::from(is_calm)).min(USUAL_SPAN);
        let usual_gain = is_calm.then(|| span / new.calm_seconds);
        let gain = span / ESTIMATE_SPAN;
        let wait = facts.shared_wait(&traffic, waits.map_or(0.0, |waits| waits.mean));
        let whole = Load::learn(new.whole, &traffic, wait, gain, usual_gain)?;
        let mut busy = traffic.admitted().map(|rate| rate * whole.1);
        let all_threads = new.reported_threads.map(|each| each * traffic.ready_pods());
        new.routes.clear();
        for name in facts.traffic.routes() {
            let (scope, old) = (only(name), facts.estimates.routes.get(name));
            let own = facts.traffic.since(Some(&scope), traffic.from)?;
            let learned = Load::learn(old.copied(), &own, wait, gain, usual_gain);
            let Some(mut load) = learned.map(|learned| learned.0).or(old.copied()) else {
                continue;
            };
            let longer = facts.traffic.recent(Some(&scope), traffic.span)?;
            let in_progress = longer.admitted()? * load.service_time / longer.margin();
            if let Some(all) = all_threads.filter(|_| is_calm) {
                load.holds_no_thread = in_progress > NOTABLE_CHANGE * all;
            }
            if let Some(((_, service_time), busy)) = learned.zip(busy.as_mut()) {
                *busy -= f64::from(load.holds_no_thread) * own.admitted()? * service_time;
            }
            new.routes.insert(name.clone(), load);
        }
        (new.whole, new.measured_from) = (Some(whole.0), traffic.from);

        if let Some(busy) = busy.filter(|_| traffic.ready_pods() > 0.0) {
            let busy = busy.max(0.0) / traffic.ready_pods();
            // One odd reading must not pass for a larger pool.
            let last_busy = new.last_busy.replace(busy).unwrap_or(busy);
            let busy = busy.min(NOTABLE_CHANGE * last_busy);
            let is_full =
                is_overloaded && waits.is_some_and(|waits| waits.queued_share > FULL_SHARE);
            new.learn_threads(busy, is_full, gain, facts.now);
            // With the routes that hold no thread left out, no more can be busy than there are.
            let most = new
                .reported_threads
                .filter(|_| new.routes.values().any(|load| load.holds_no_thread));
            if let Some((threads, most)) = new.threads.as_mut().zip(most) {
                threads.per_pod = threads.per_pod.min(most);
            }
            if is_calm && facts.input.fleet.held() <= facts.fewest_replicas() {
                let is_rise = new.healthy_load.is_some_and(|peak| busy > peak);
                let gain = span / if is_rise { PEAK_SPAN } else { USUAL_SPAN };
                new.healthy_load = Some(smoothed(new.healthy_load, busy, gain));
            }
        }
        if let Some(gain) = usual_gain {
            let memory = facts.input.of_fleet(Signal::Memory, facts.now);
            let memory = memory.map(|memory| smoothed(new.usual_memory, memory, gain));
            new.usual_memory = memory.or(new.usual_memory);
            let wait = facts
                .waits
                .median()
                .map(|wait| smoothed(new.usual_wait, wait, gain));
            new.usual_wait = wait.or(new.usual_wait);
            new.usual_pods = Some(smoothed(new.usual_pods, traffic.ready_pods(), gain));
        }
        Some(new)
    }

    /// While the wait changes fast, it cannot be subtracted from the latency. But full pools that
    /// serve less than the estimates predict show by how much the requests have become slower.
    fn learn_from_throughput(facts: &Facts) -> Option<Self> {
        let mut new = facts.estimates.clone();
        let recent = facts.recent?;
        let since = facts.queued_since?.max(recent.from);
        let traffic = facts
            .traffic
            .since(None, since)
            .filter(|traffic| traffic.span >= ESTIMATE_SPAN - 1.0)?;
        let served = |name: &String| facts.traffic.since(Some(&only(name)), since)?.served();
        let holders = new.routes.iter().filter(|(_, load)| !load.holds_no_thread);
        let by_route = holders.filter_map(|(name, load)| Some(served(name)? * load.service_time));
        let whole = new.whole.as_mut()?;
        let busy = by_route
            .reduce(|sum, busy| sum + busy)
            .unwrap_or(traffic.served()? * whole.service_time);
        let threads = new.threads.as_mut()?;
        threads.per_pod = threads.per_pod.max(new.reported_threads.unwrap_or(0.0));
        let slowdown = threads.per_pod * traffic.ready_pods() / busy / traffic.margin().sqrt();
        let mixed = busy / traffic.served().filter(|served| *served > 0.0)?;
        let slowdown = slowdown.min(traffic.latency()? / mixed).max(1.0);
        whole.service_time = whole.service_time.max(mixed * slowdown);
        for load in new.routes.values_mut().filter(|load| !load.holds_no_thread) {
            load.service_time *= slowdown;
        }
        new.measured_from = traffic.from;
        Some(new)
    }

    /// Full pools have as many threads as they keep `busy`, and other pools have at least as many.
    fn learn_threads(&mut self, busy: f64, is_full: bool, gain: f64, now: UnixTime) {
        let known = self.threads;
        if busy > 0.0 && (is_full || known.is_none_or(|known| busy > known.per_pod)) {
            self.threads = Some(Threads {
                per_pod: smoothed(known.map(|known| known.per_pod), busy, gain),
                measured: is_full || known.is_some_and(|known| known.measured),
                at: now.floor(),
            });
        }
    }
}

impl Load {
    /// The new figures, and the service time of this traffic alone. `None` if no request ended.
    fn learn(
        old: Option<Self>,
        traffic: &Traffic,
        wait: Seconds,
        gain: f64,
        usual_gain: Option<f64>,
    ) -> Option<(Self, Seconds)> {
        let (latency, known) = (traffic.latency()?, old.map(|old| old.service_time));
        let mut load = old.unwrap_or_default();
        // A probe may wait longer than a request does, as when it queues once more to connect.
        let least = (load.usual_service_time.map(|usual| LEAST_SHARE * usual))
            .or(known.filter(|_| wait >= latency));
        let service_time = (latency - wait).max(least.unwrap_or(0.0).min(latency));
        if service_time <= 0.0 {
            return None;
        }
        load.service_time = smoothed(known, service_time, gain);
        if let Some(gain) = usual_gain {
            load.usual_rate =
                (traffic.admitted()).map(|rate| smoothed(load.usual_rate, rate, gain));
            // The average is over requests, so that a quiet night counts for little.
            let weight = traffic
                .admitted()
                .zip(load.usual_rate)
                .map_or(1.0, |(rate, usual)| rate / usual);
            load.usual_service_time = Some(smoothed(
                load.usual_service_time,
                service_time,
                gain * weight,
            ));
        }
        Some((load, service_time))
    }
}
