//! The facts of one pass, and the questions that the other steps ask of them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    ENOUGH_REQUESTS, Estimates, PodWait, Scope, Targets, Traffic, TrafficHistory, WaitHistory,
    Waits,
};
use crate::decide::law::Input;
use crate::decide::{Pod, Settings};
use crate::policy::{PodState, Seconds, UnixTime};

/// The recent traffic spans at least this long, and at least two service times.
pub const SHORTEST_WINDOW: Seconds = 3.0;
/// For this long a pod that has turned ready may be compiling code and filling caches.
pub const WARM_UP: Seconds = 30.0;

/// Everything that one decision may look at.
pub struct Facts<'a> {
    pub settings: &'a Settings,
    pub input: &'a Input,
    pub now: UnixTime,
    pub traffic: &'a TrafficHistory,
    /// The last few seconds of the whole service.
    pub recent: Option<Traffic>,
    /// A reading of the traffic has arrived that no earlier pass saw.
    pub has_new_traffic: bool,
    pub(super) waits: &'a WaitHistory,
    /// The threads that each running pod last reported.
    pub(super) threads: &'a BTreeMap<String, f64>,
    /// The pods whose wait is measured.
    pub pods: Vec<PodWait<'a>>,
    /// The wait of the median pod.
    pub wait: Option<Seconds>,
    /// Since when most pods have had a queue without a break.
    pub queued_since: Option<UnixTime>,
    /// When the limit in force last changed.
    pub written_at: UnixTime,
    pub estimates: Estimates,
    pub targets: Targets,
}

impl Facts<'_> {
    /// The waits that were measured since the traffic began.
    pub fn waits_during(&self, traffic: &Traffic) -> Option<Waits> {
        self.waits_since(traffic.from)
    }

    pub fn waits_since(&self, since: UnixTime) -> Option<Waits> {
        self.waits.since(since, self.targets.noise)
    }

    /// The longest that any of this traffic's requests may have waited.
    pub fn longest_wait(&self, traffic: &Traffic) -> Seconds {
        let waits = self.waits_since(traffic.from - traffic.latency().unwrap_or(0.0));
        let longest = waits.map_or(0.0, |waits| waits.longest);
        (self.pods.iter()).fold(longest, |longest, pod| longest.max(pod.wait))
    }

    /// The wait of this traffic's requests. The probes sample it a few times a second. A route that
    /// does next to no work samples it with every request, so its latency is the better figure.
    pub fn shared_wait(&self, traffic: &Traffic, probed: Seconds) -> Seconds {
        let longest = self.longest_wait(traffic);
        let by_route = self.estimates.routes.iter().filter_map(|(name, load)| {
            let service_time = load.usual_service_time?;
            let own = self.traffic.since(Some(&route_scope(name)), traffic.from)?;
            let wait = (own.latency()? - service_time).max(0.0);
            let is_probe = service_time < self.targets.noise && own.requests() >= ENOUGH_REQUESTS;
            // With a latency beyond any wait, the route itself has become slow.
            (is_probe && wait < longest + self.targets.starved).then_some(wait)
        });
        by_route.reduce(f64::min).unwrap_or(probed)
    }

    /// The mean service time of some routes, in the mix of the recent traffic.
    pub fn service_time(&self, scope: Scope) -> Option<Seconds> {
        let Some(names) = scope else {
            return Some(self.estimates.whole?.service_time);
        };
        let (mut rate, mut busy) = (0.0, 0.0);
        for (route_rate, service_time) in names.iter().filter_map(|name| self.route_load(name)) {
            (rate, busy) = (rate + route_rate, busy + route_rate * service_time);
        }
        (rate > 0.0).then(|| busy / rate)
    }

    /// The service time in calm times: of the whole service, or of the slowest of some routes.
    pub fn usual_service_time(&self, scope: Scope) -> Option<Seconds> {
        let Some(names) = scope else {
            return self.estimates.whole?.usual_service_time;
        };
        let routes = names
            .iter()
            .filter_map(|name| self.estimates.routes.get(name));
        routes
            .filter_map(|load| load.usual_service_time)
            .reduce(f64::max)
    }

    /// A route's recent demand in requests a second, and its service time.
    pub fn route_load(&self, name: &str) -> Option<(f64, Seconds)> {
        let traffic = self
            .traffic
            .recent(Some(&route_scope(name)), SHORTEST_WINDOW)?;
        Some((
            traffic.least_demand()?,
            self.estimates.routes.get(name)?.service_time,
        ))
    }

    /// The threads that the routes outside `scope` keep busy.
    pub fn threads_of_others(&self, scope: Scope) -> f64 {
        let others = self.estimates.routes.iter().filter(|(name, load)| {
            scope.is_some_and(|names| !names.contains(*name)) && !load.holds_no_thread
        });
        let loads = others.filter_map(|(name, _)| self.route_load(name));
        loads.map(|(rate, service_time)| rate * service_time).sum()
    }

    /// The requests that arrive in a second, rejected ones included if they are known. While a backlog
    /// is worked off, most requests that end have arrived earlier, so only half of the throughput counts.
    pub fn demand(&self, traffic: &Traffic) -> Option<f64> {
        if let Some(arrived) = traffic.arrived() {
            return Some(arrived);
        }
        let rejected = traffic.rejected().unwrap_or(0.0);
        let is_backlog =
            rejected > 0.0 && (self.wait > Some(self.targets.objective) || traffic.has_failures());
        Some(
            rejected
                + if is_backlog {
                    traffic.served()? / 2.0
                } else {
                    traffic.admitted()?
                },
        )
    }

    /// A lower bound for the threads of `pods` working pods. Elastic pools differ in size, and the
    /// smallest are the first to fall silent, so the mean of those that report would be too high.
    pub fn existing_threads(&self, pods: f64) -> Option<f64> {
        let by_mean = self.estimates.reported_threads? * pods;
        let reported = self.threads.values().copied().reduce(|sum, own| sum + own);
        Some(reported.map_or(by_mean, |reported| reported.min(by_mean)))
    }

    /// Whether most pods make requests wait. `None` if no wait is measured.
    pub fn has_queue(&self) -> Option<bool> {
        Some(self.wait? > self.targets.noise)
    }

    /// When the wait was last measured.
    pub fn measured_at(&self) -> Option<UnixTime> {
        self.pods.iter().map(|pod| pod.at).reduce(UnixTime::max)
    }

    /// The ready pods, and at least 1.
    pub fn ready(&self) -> f64 {
        self.input.fleet.ready().max(1).into()
    }

    pub fn has_new_pods_since(&self, since: UnixTime) -> bool {
        let mut pods = self.input.fleet.pods.iter();
        pods.any(|pod| pod.state == PodState::Ready && pod.since > since)
    }

    pub fn is_cold(&self, pod: &Pod) -> bool {
        pod.state == PodState::Ready && self.now - pod.since < WARM_UP
    }

    pub fn most_replicas(&self) -> u32 {
        let (fleet, scaling) = (&self.input.fleet, self.settings.scaling.as_ref());
        let own = scaling.map_or(fleet.wanted, |scaling| scaling.max_replicas);
        (fleet.autoscaler).map_or(own, |autoscaler| own.min(autoscaler.maximum))
    }

    /// Whether the operator holds more replicas than it will keep in the end.
    pub fn has_added_pods(&self) -> bool {
        self.input.fleet.held() > self.fewest_replicas()
    }

    /// The lowest count to scale in to. Only replicas that the operator added are ever removed.
    pub fn fewest_replicas(&self) -> u32 {
        let (fleet, scaling) = (&self.input.fleet, self.settings.scaling.as_ref());
        let minimum = scaling.and_then(|scaling| scaling.min_replicas);
        // An autoscaler may rest at zero.
        let minimum = minimum.unwrap_or(fleet.autoscaler.is_none().into());
        minimum.min(self.most_replicas()).max(fleet.resting)
    }
}

/// The scope of one route.
pub fn route_scope(route: &str) -> BTreeSet<String> {
    BTreeSet::from([route.to_owned()])
}
