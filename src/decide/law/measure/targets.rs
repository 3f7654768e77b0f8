//! The waits that the law steers between, from the objectives and the estimates.

use super::{ENDLESS_WAIT, Estimates, Load};
use crate::decide::Settings;
use crate::decide::law::Input;
use crate::policy::Seconds;

/// A request is starved when it waits for this share of the time between service time and objective.
const STARVED_SHARE: f64 = 0.6;
/// A wait under this share of the objective is never the reason why the objective is missed.
const LEAST_STARVED_SHARE: f64 = 0.2;
/// The limit aims for this share of the starved wait, because the pods' queues are uneven.
const TARGET_SHARE: f64 = 0.5;
/// A sidecar evens out the queue of its own pod, and takes the rest of the starved wait for its own queue.
const TARGET_SHARE_BEHIND_SIDECAR: f64 = 0.3;
/// A wait under this share of the target is noise.
const NOISE_SHARE: f64 = 0.2;
/// The network and a busy node delay a probe that finds a free thread by up to this many times its
/// usual delay, and by an amount between the bounds of `NOISE`.
const USUAL_WAITS: f64 = 6.0;
const NOISE: (Seconds, Seconds) = (0.01, 0.1);
/// A route whose service time is under this share of another's needs next to no threads beside it.
pub const LIGHT_SHARE: f64 = 0.125;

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
    /// The wait that callers can bear. The kubelet's probes may make `starved` shorter.
    pub bearable: Seconds,
    /// The latency that callers can bear.
    pub objective: Seconds,
}

impl Targets {
    pub fn new(settings: &Settings, input: &Input, estimates: &Estimates) -> Self {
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
            let bearable = STARVED_SHARE * slack;
            // The kubelet's probes wait in the same queue, however patient the callers are.
            let strictest = own
                .chain(input.fleet.probe_timeout)
                .fold(objective, f64::min);
            let slack = slack.min(input.fleet.probe_timeout.unwrap_or(slack));
            let least = LEAST_STARVED_SHARE * strictest;
            ((STARVED_SHARE * slack).max(least), least, bearable)
        });
        let shortest = |by_latency: Option<Seconds>| {
            let waits = by_latency.into_iter().chain(settings.queue_objective);
            waits.fold(ENDLESS_WAIT, f64::min)
        };
        let usual_noise = USUAL_WAITS * estimates.usual_wait.unwrap_or(0.0);
        let least_noise = usual_noise.clamp(NOISE.0, NOISE.1);
        let starved = shortest(by_latency.map(|waits| waits.0)).max(2.0 * least_noise);
        let share = match input.has_sidecar_queue() {
            true => TARGET_SHARE_BEHIND_SIDECAR,
            false => TARGET_SHARE,
        };
        let wait = (share * starved)
            .min(longest_wait_for_quick_routes(input, estimates).unwrap_or(starved));
        Self {
            noise: (NOISE_SHARE * wait).max(least_noise),
            wait: wait.max(1.5 * least_noise),
            starved,
            starved_if_late: shortest(by_latency.map(|waits| waits.1)).max(2.0 * least_noise),
            bearable: shortest(by_latency.map(|waits| waits.2)).max(starved),
            objective: settings.latency_objective.unwrap_or(service_time + starved),
        }
    }
}

/// The longest wait at which a quick route still fits under a cap that it shares with a slow route.
/// Such a cap is little more than the threads, and the quick route's waiting requests count against it.
fn longest_wait_for_quick_routes(input: &Input, estimates: &Estimates) -> Option<Seconds> {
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
