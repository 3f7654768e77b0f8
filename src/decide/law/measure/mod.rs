//! The first step: from readings to the facts that every other step works from.
//!
//! *Wait* is how long a request queues for a thread. *Service time* is how long it then keeps the
//! thread. Latency is their sum.

mod estimates;
mod traffic;
mod wait;

#[cfg(test)]
pub use estimates::Threads;
pub use estimates::{ESTIMATE_LIFETIME, Estimates, Load};
pub use traffic::{ENOUGH_REQUESTS, STEADY_WAIT, Scope, Traffic, TrafficHistory};
pub use wait::{ENDLESS_WAIT, PodWait, WaitHistory, Waits, typical};

use std::collections::BTreeSet;

use super::Input;
use super::statistics::mean;
use crate::decide::{Pod, Settings};
use crate::policy::{Limit, PodState, RouteLimits, Seconds, UnixTime};

/// A request is starved when it waits for this share of the time between service time and objective.
const STARVED_SHARE: f64 = 0.6;
/// A wait under this share of the objective is never the reason why the objective is missed.
const LEAST_STARVED_SHARE: f64 = 0.2;
/// The limit aims for this share of the starved wait, because the pods' queues are uneven.
const TARGET_SHARE: f64 = 0.5;
/// A wait under this share of the target is noise.
const NOISE_SHARE: f64 = 0.2;
/// The network and a busy node delay a probe that finds a free thread by up to this many times its
/// usual delay, and by an amount between the bounds of `NOISE`.
const USUAL_WAITS: f64 = 6.0;
const NOISE: (Seconds, Seconds) = (0.01, 0.1);
/// The recent traffic spans at least this long, and at least two service times.
const SHORTEST_WINDOW: Seconds = 3.0;
/// A route whose service time is under this share of another's needs next to no threads beside it.
pub const LIGHT_SHARE: f64 = 0.125;
/// The counters of a limit are counted from this much traffic.
const COUNTING_SPAN: Seconds = 10.0;
/// For this long a pod that has turned ready may be compiling code and filling caches.
pub const WARM_UP: Seconds = 30.0;

/// The waits that the law steers between.
#[derive(Clone, Copy, Debug)]
pub struct Targets {
    /// A shorter wait cannot be told from none.
    pub noise: Seconds,
    /// How long a request should queue while there is more demand than capacity.
    pub wait: Seconds,
    /// With this wait, callers are harmed or soon will be.
    pub starved: Seconds,
    /// With this wait, a missed latency objective is put down to the queue.
    pub starved_if_late: Seconds,
    /// The latency that callers can bear.
    pub objective: Seconds,
}

impl Targets {
    fn new(settings: &Settings, input: &Input, estimates: &Estimates) -> Self {
        let service_time = estimates.whole.map_or(0.0, |whole| whole.service_time);
        let by_latency = settings.latency_objective.map(|objective| {
            // All routes share one queue, so the route with the least slack counts.
            let slacks = input.routes.iter().filter_map(|route| {
                let load = estimates.routes.get(&route.name)?;
                let slack = route.latency_objective.unwrap_or(objective) - load.service_time;
                (slack > 0.0 && !load.holds_no_thread).then_some(slack)
            });
            let slack = slacks.reduce(f64::min).unwrap_or(objective - service_time);
            let own = input
                .routes
                .iter()
                .filter_map(|route| route.latency_objective);
            // The kubelet's probes wait in the same queue, however patient the callers are.
            let strictest = own
                .chain(input.fleet.probe_timeout)
                .fold(objective, f64::min);
            let slack = slack.min(input.fleet.probe_timeout.unwrap_or(slack));
            let least = LEAST_STARVED_SHARE * strictest;
            ((STARVED_SHARE * slack).max(least), least)
        });
        let shortest = |by_latency: Option<Seconds>| {
            let waits = by_latency.into_iter().chain(settings.queue_objective);
            waits.fold(ENDLESS_WAIT, f64::min)
        };
        let usual_noise = USUAL_WAITS * estimates.usual_wait.unwrap_or(0.0);
        let least_noise = usual_noise.clamp(NOISE.0, NOISE.1);
        let starved = shortest(by_latency.map(|waits| waits.0)).max(2.0 * least_noise);
        let wait = (TARGET_SHARE * starved).min(bearable_wait(input, estimates).unwrap_or(starved));
        Self {
            noise: (NOISE_SHARE * wait).max(least_noise),
            wait: wait.max(1.5 * least_noise),
            starved,
            starved_if_late: shortest(by_latency.map(|waits| waits.1)).max(2.0 * least_noise),
            objective: settings.latency_objective.unwrap_or(service_time + starved),
        }
    }
}

/// A quick route's requests pile up while they wait. Where the route must take the number of a slow
/// one, which is little more than the threads, they have to fit under that number.
fn bearable_wait(input: &Input, estimates: &Estimates) -> Option<Seconds> {
    let each = estimates
        .reported_threads
        .or(estimates.threads.map(|threads| threads.per_pod))?;
    let threads = each * f64::from(input.fleet.ready().max(1));
    let routes = input
        .routes
        .iter()
        .filter_map(|route| Some((route.group.as_ref()?, estimates.routes.get(&route.name)?)));
    let waits = routes.clone().filter_map(|(group, quick)| {
        let is_slower = |load: &Load| {
            !load.holds_no_thread
                && quick.usual_service_time < Some(LIGHT_SHARE * load.service_time)
        };
        let has_slow_sibling = routes
            .clone()
            .any(|(other, load)| other == group && is_slower(load));
        Some(threads / (2.0 * quick.usual_rate?)).filter(|_| has_slow_sibling)
    });
    waits.reduce(f64::min).filter(|_| input.limiter.is_some())
}

/// The samples that facts are drawn from. Losing them delays the next decision by a few seconds.
#[derive(Clone, Debug, Default)]
pub struct History {
    traffic: TrafficHistory,
    waits: WaitHistory,
    queued_since: Option<UnixTime>,
    /// The limit in force with its numbers by route, and since when.
    written: (Option<Limit>, RouteLimits),
    written_at: UnixTime,
}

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
    waits: &'a WaitHistory,
    /// The pods whose wait is measured.
    pub pods: Vec<PodWait<'a>>,
    /// The wait that most of them have.
    pub wait: Option<Seconds>,
    /// Since when most of them have had a queue without a break.
    pub queued_since: Option<UnixTime>,
    /// When the limit in force last changed.
    pub written_at: UnixTime,
    pub estimates: Estimates,
    pub targets: Targets,
}

/// `is_calm` is false during an overload, whose figures must not become the usual ones.
pub fn measure<'a>(
    settings: &'a Settings,
    input: &'a Input,
    history: &'a mut History,
    estimates: &mut Estimates,
    is_calm: bool,
    now: UnixTime,
) -> Facts<'a> {
    let targets = Targets::new(settings, input, estimates);
    let service_time = estimates.whole.map_or(0.0, |whole| whole.service_time);
    let window = (2.0 * service_time).max(SHORTEST_WINDOW);
    let has_new_traffic = history.traffic.note(input, settings.latency_objective, now);
    estimates.follow_pods(input, history.traffic.proxies(), now);
    let written = (input.limit_in_force(), input.route_limits.clone());
    if std::mem::replace(&mut history.written, written) != history.written {
        history.written_at = now;
    }
    let under_limit = history
        .traffic
        .settled(None, history.written_at + window, COUNTING_SPAN);
    estimates.count_counters(input, under_limit);
    let recent = history.traffic.recent(None, window);
    let pods = (history.waits).measure(input, recent, estimates, targets.noise, now);
    if has_new_traffic {
        (history.traffic).note_wait(mean(pods.iter().map(|pod| pod.wait)));
    }
    let wait = typical(pods.iter());
    // A probe that has waited so long met the queue when it was sent.
    let waited = wait
        .filter(|wait| *wait > targets.noise)
        .map(|wait| wait.min(input.readings.interval));
    history.queued_since = waited.map(|waited| history.queued_since.unwrap_or(now - waited));
    let mut facts = Facts {
        settings,
        input,
        now,
        traffic: &history.traffic,
        recent: history.traffic.recent(None, window),
        has_new_traffic,
        waits: &history.waits,
        wait,
        queued_since: history.queued_since,
        written_at: history.written_at,
        pods,
        estimates: estimates.clone(),
        targets,
    };
    if has_new_traffic && let Some(learned) = Estimates::learn(&facts, is_calm) {
        facts.targets = Targets::new(settings, input, &learned);
        estimates.clone_from(&learned);
        facts.estimates = learned;
    }
    facts
}

impl Facts<'_> {
    /// The waits that were measured since the traffic began.
    pub fn waits_during(&self, traffic: &Traffic) -> Option<Waits> {
        self.waits_since(traffic.from)
    }

    pub fn waits_since(&self, since: UnixTime) -> Option<Waits> {
        self.waits.since(since, self.targets.noise)
    }

    /// The wait of this traffic's requests. The probes sample it a few times a second. A route that
    /// does next to no work samples it with every request, so its latency is the better figure.
    pub fn shared_wait(&self, traffic: &Traffic, probed: Seconds) -> Seconds {
        let by_route = self.estimates.routes.iter().filter_map(|(name, load)| {
            let service_time = load.usual_service_time?;
            let own = self.traffic.since(Some(&only(name)), traffic.from)?;
            let wait = (own.latency()? - service_time).max(0.0);
            let is_probe = service_time < self.targets.noise && own.requests() >= ENOUGH_REQUESTS;
            // With a much longer latency, the route itself has become slow.
            (is_probe && wait < 2.0 * probed + self.targets.starved).then_some(wait)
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
        let traffic = self.traffic.recent(Some(&only(name)), SHORTEST_WINDOW)?;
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

    /// Requests a second that want an answer, rejected ones included if they are known. Requests that
    /// end behind a backlog arrived before those that are being rejected, so few of them count.
    pub fn demand(&self, traffic: &Traffic) -> Option<f64> {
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

    /// Whether most pods make requests wait. `None` if no wait is measured.
    pub fn has_queue(&self) -> Option<bool> {
        Some(self.wait? > self.targets.noise)
    }

    /// When the wait was last measured.
    pub fn measured_at(&self) -> Option<UnixTime> {
        self.pods.iter().map(|pod| pod.at).reduce(UnixTime::max)
    }

    /// Never 0.
    pub fn ready(&self) -> f64 {
        self.input.fleet.ready().max(1).into()
    }

    pub fn is_cold(&self, pod: &Pod) -> bool {
        pod.state == PodState::Ready && self.now - pod.since < WARM_UP
    }

    pub fn most_replicas(&self) -> u32 {
        let (fleet, scaling) = (&self.input.fleet, self.settings.scaling.as_ref());
        let own = scaling.map_or(fleet.wanted, |scaling| scaling.max_replicas);
        (fleet.autoscaler).map_or(own, |autoscaler| own.min(autoscaler.maximum))
    }

    /// Only replicas that were added are ever taken away.
    pub fn fewest_replicas(&self) -> u32 {
        let (fleet, scaling) = (&self.input.fleet, self.settings.scaling.as_ref());
        let minimum = scaling.and_then(|scaling| scaling.min_replicas);
        // An autoscaler may rest at zero.
        let minimum = minimum.unwrap_or(fleet.autoscaler.is_none().into());
        minimum.min(self.most_replicas()).max(fleet.resting)
    }
}

/// The scope of one route.
pub fn only(route: &str) -> BTreeSet<String> {
    BTreeSet::from([route.to_owned()])
}
