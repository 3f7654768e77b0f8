//! The first step: from readings to the facts that every other step works from.
//!
//! *Wait* is how long a request queues for a thread. *Service time* is how long it then keeps the
//! thread. Latency is their sum.

mod estimates;
mod facts;
mod learning;
mod targets;
mod traffic;
mod wait;

#[cfg(test)]
pub use estimates::Threads;
pub use estimates::{ESTIMATE_LIFETIME, Estimates, Load};
pub use facts::{Facts, SHORTEST_WINDOW, WARM_UP, route_scope};
pub use learning::USUAL_SPAN;
pub use targets::{LIGHT_SHARE, Targets};
pub use traffic::{ENOUGH_REQUESTS, STEADY_WAIT, Scope, Traffic, TrafficHistory};
pub use wait::{ENDLESS_WAIT, PodWait, WaitHistory, Waits, typical};

use std::collections::BTreeMap;

use super::Input;
use super::statistics::mean;
use crate::decide::Settings;
use crate::policy::{Limit, RouteLimits, Seconds, Signal, UnixTime};

/// The counters of a limit are counted from this much traffic.
const COUNTING_SPAN: Seconds = 10.0;

/// The samples that facts are drawn from. Losing them delays the next decision by a few seconds.
#[derive(Clone, Debug, Default)]
pub struct History {
    traffic: TrafficHistory,
    waits: WaitHistory,
    queued_since: Option<UnixTime>,
    /// The limit in force with its numbers by route, and since when.
    written: (Option<Limit>, RouteLimits),
    written_at: UnixTime,
    /// The threads that each running pod last reported.
    threads: BTreeMap<String, f64>,
}

impl History {
    /// A starving pod stops answering at its metrics page, so its last report is kept.
    fn note_threads(&mut self, input: &Input, now: UnixTime) {
        let last_reports = input.fleet.running().filter_map(|pod| {
            let report = input.of_pod(Signal::Threads, pod, now);
            let threads = report.map(|sample| sample.value);
            let threads = threads.or(self.threads.get(&pod.name).copied())?;
            Some((pod.name.clone(), threads))
        });
        self.threads = last_reports.collect();
    }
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
    history.note_threads(input, now);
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
        threads: &history.threads,
        wait,
        queued_since: history.queued_since,
        written_at: history.written_at,
        pods,
        estimates: estimates.clone(),
        targets,
    };
    if has_new_traffic && let Some(learned) = learning::learn(&facts, is_calm) {
        facts.targets = Targets::new(settings, input, &learned);
        estimates.clone_from(&learned);
        facts.estimates = learned;
    }
    facts
}
