//! How long requests wait for a thread in each pod. Only this file knows where that figure comes
//! from: the queue probes, or else the runtime's own report.

use std::collections::{BTreeMap, VecDeque};

use super::{Estimates, Traffic};
use crate::decide::Pod;
use crate::decide::law::statistics::{margin, mean, median};
use crate::decide::law::{Input, WaitSource};
use crate::policy::{PodProbes, PodState, Seconds, Signal, UnixTime};

/// A probe's answer describes the present for this long.
const ANSWER_LIFETIME: Seconds = 3.0;
/// Older answers are used as well, until this many pods are measured.
const FEWEST_PODS: usize = 4;
/// Probes that have shown a queue overrule the runtime's slower reports for this long.
const TRUST_IN_PROBES: Seconds = 60.0;
/// A queue counts from this many work items. A single item often waits for an instant in a pool that
/// has spare capacity.
const SHORTEST_QUEUE: f64 = 2.0;
/// A pool is full when more than this share of its threads is busy.
const FULL_POOL: f64 = 0.9;
/// The wait that stands for a queue which does not move.
pub const ENDLESS_WAIT: Seconds = 3600.0;

#[derive(Clone, Debug)]
pub struct PodWait<'a> {
    pub pod: &'a Pod,
    pub source: WaitSource,
    pub wait: Seconds,
    /// The wait of the last work that got a thread.
    pub answered_wait: Seconds,
    /// When the wait was measured.
    pub at: UnixTime,
    /// Since when work has waited and the pod is known to have started none of it.
    pub silent_since: Option<UnixTime>,
    /// Work that arrived until this moment is known to have got a thread.
    pub cleared_until: Option<UnixTime>,
    /// When the pod last gave a thread to work that had queued.
    pub progress_at: Option<UnixTime>,
    /// Demand over capacity, where the growth of the wait shows it.
    pub load_factor: Option<f64>,
}

/// The waits that were measured in a span of time.
#[derive(Clone, Copy, Debug)]
pub struct Waits {
    pub mean: Seconds,
    /// How far chance may have moved that mean.
    pub error: Seconds,
    pub longest: Seconds,
    /// The share of them that were longer than noise.
    pub queued_share: f64,
}

impl Waits {
    /// Whether most requests queued, and for a notable part of the `target` wait.
    pub fn is_full(&self, target: Seconds) -> bool {
        self.queued_share > 0.5 && self.mean > target / 3.0
    }
}

#[derive(Clone, Debug, Default)]
struct PodHistory {
    last_sample: UnixTime,
    has_reported: bool,
    stalled_since: Option<UnixTime>,
    reported_at: UnixTime,
}

#[derive(Clone, Debug, Default)]
pub struct WaitHistory {
    /// When each wait ended, and its length.
    samples: VecDeque<(UnixTime, Seconds)>,
    pods: BTreeMap<String, PodHistory>,
    probes_queued_at: Option<UnixTime>,
    /// When a runtime last reported a queue, or a pod that had done so was still silent.
    runtime_queued_at: Option<UnixTime>,
}

impl WaitHistory {
    /// Gives the wait of each pod that has a current one. A wait over `notable` is surely a queue.
    pub fn measure<'a>(
        &mut self,
        input: &'a Input,
        traffic: Option<Traffic>,
        estimates: &Estimates,
        notable: Seconds,
        now: UnixTime,
    ) -> Vec<PodWait<'a>> {
        let (readings, max_age) = (&input.readings, input.readings.max_age());
        (self.pods).retain(|name, _| input.fleet.started().any(|pod| pod.name == *name));
        let probed = input.fleet.running().filter_map(|pod| {
            let measured = from_probes(pod, readings.probes.get(&pod.name)?, notable, now)?;
            (now - measured.at <= max_age).then_some(measured)
        });
        let mut probed: Vec<_> = probed.collect();
        probed.sort_by(|one, other| other.at.total_cmp(&one.at));
        let current = probed.partition_point(|pod| now - pod.at <= ANSWER_LIFETIME);
        probed.truncate(current.max(FEWEST_PODS));
        if probed.iter().any(|pod| pod.wait > notable) {
            self.probes_queued_at = Some(now);
        }

        let reported =
            self.runtime_waits(input, traffic, estimates, probed.is_empty(), notable, now);
        let are_probes_trusted =
            (self.probes_queued_at).is_some_and(|at| now - at < TRUST_IN_PROBES);
        // If the runtime reports a queue that the probes do not meet, the probes bypass the pool.
        let is_bypassed = !are_probes_trusted && reported.iter().any(|pod| pod.wait > 0.0);
        let pods = match probed.is_empty() || is_bypassed {
            true => reported,
            false => probed,
        };

        for measured in &pods {
            let samples = match readings.probes.get(&measured.pod.name) {
                Some(probes) if measured.source == WaitSource::Probes => (probes.answers.iter())
                    .map(|answer| (answer.at, answer.wait))
                    .collect(),
                _ => vec![(measured.at, measured.wait)],
            };
            let history = self.pods.entry(measured.pod.name.clone()).or_default();
            let known_until = history.last_sample;
            for sample in samples.into_iter().filter(|sample| sample.0 > known_until) {
                history.last_sample = history.last_sample.max(sample.0);
                self.samples.push_back(sample);
            }
        }
        self.samples.retain(|(at, _)| now - *at <= max_age);
        pods
    }

    /// The waits that ended after `since`. A wait under `noise` did not queue.
    pub fn since(&self, since: UnixTime, noise: Seconds) -> Option<Waits> {
        let samples = || self.samples.iter().filter(|(at, _)| *at > since);
        let average = mean(samples().map(|sample| sample.1))?;
        let variance = mean(samples().map(|sample| (sample.1 - average).powi(2)))?;
        Some(Waits {
            mean: average,
            longest: samples().map(|sample| sample.1).fold(0.0, f64::max),
            error: variance.sqrt() * (margin(samples().count() as f64) - 1.0),
            queued_share: mean(samples().map(|sample| f64::from(sample.1 > noise)))?,
        })
    }

    pub fn median(&self) -> Option<Seconds> {
        median(self.samples.iter().map(|sample| sample.1))
    }

    fn runtime_waits<'a>(
        &mut self,
        input: &'a Input,
        traffic: Option<Traffic>,
        estimates: &Estimates,
        has_no_probes: bool,
        notable: Seconds,
        now: UnixTime,
    ) -> Vec<PodWait<'a>> {
        // The part of the latency that the service time does not explain.
        let unexplained = traffic.and_then(|traffic| {
            let threads = estimates
                .reported_threads
                .map(|threads| threads * traffic.ready_pods());
            let served = traffic.served().filter(|_| !traffic.has_failures());
            let with_full_pools = threads
                .zip(served)
                .map(|(threads, served)| threads / served);
            let service_time = with_full_pools.or(estimates.whole.map(|whole| whole.service_time));
            Some((traffic.latency()? - service_time.unwrap_or(0.0)).max(0.0))
        });
        let served = traffic.and_then(|traffic| traffic.served());
        let served_by_each = served.map(|served| served / f64::from(input.fleet.ready().max(1)));
        let (mut pods, mut silent) = (Vec::new(), Vec::new());
        for pod in input.fleet.running() {
            let report = from_runtime(input, pod, served_by_each, unexplained, notable, now);
            let Some(mut report) = report else {
                let has_reported = self.pods.get(&pod.name).is_some_and(|pod| pod.has_reported);
                silent.extend((has_reported && input.misses_scrapes(pod, now)).then_some(pod));
                continue;
            };
            let history = self.pods.entry(pod.name.clone()).or_default();
            (history.has_reported, history.reported_at) = (true, report.at);
            let stalled_since = report
                .silent_since
                .map(|at| history.stalled_since.unwrap_or(at));
            (history.stalled_since, report.silent_since) = (stalled_since, stalled_since);
            pods.push(report);
        }

        // A metrics page needs a thread too, so the last thing that a starving pod reports is its
        // queue. Silence alone is no queue, unless the pods answer no caller either.
        let max_age = input.readings.max_age();
        let followed_queue = (self.runtime_queued_at).is_some_and(|at| now - at <= max_age);
        let serves_nothing = traffic.is_some_and(|traffic| traffic.serves_nothing());
        silent.retain(|_| has_no_probes && (followed_queue || serves_nothing));
        if !silent.is_empty() || pods.iter().any(|pod| pod.wait > notable) {
            self.runtime_queued_at = Some(now);
        }
        pods.extend(silent.into_iter().map(|pod| {
            PodWait {
                pod,
                source: WaitSource::Runtime,
                wait: unexplained
                    .unwrap_or(now - self.pods[&pod.name].reported_at)
                    .min(ENDLESS_WAIT),
                answered_wait: 0.0,
                at: traffic.map_or(now, |traffic| traffic.at),
                silent_since: None,
                cleared_until: None,
                progress_at: None,
                load_factor: None,
            }
        }));
        pods
    }
}

/// The latest answer's wait, or the age of the oldest open probe if that is longer.
fn from_probes<'a>(
    pod: &'a Pod,
    probes: &PodProbes,
    notable: Seconds,
    now: UnixTime,
) -> Option<PodWait<'a>> {
    let mut answers = probes.answers.iter().rev();
    let (latest, previous) = (answers.next(), answers.next());
    let answered_at = latest.map(|answer| answer.at);
    let age = probes.open_since.map(|since| now - since);
    // Probes that were sent `gap` apart are answered `gap` times demand over capacity apart.
    let between_answers = latest
        .zip(previous)
        .filter(|(new, old)| new.sent > old.sent);
    let between_answers =
        between_answers.map(|(new, old)| 1.0 + (new.wait - old.wait) / (new.sent - old.sent));
    let until_now = (latest.zip(probes.open_since)).filter(|(old, sent)| *sent > old.sent);
    let until_now = until_now.map(|(old, sent)| (now - old.at) / (sent - old.sent));
    let queued = latest.filter(|answer| answer.wait > notable);
    Some(PodWait {
        pod,
        source: WaitSource::Probes,
        wait: (latest.map(|answer| answer.wait).into_iter().chain(age)).reduce(f64::max)?,
        answered_wait: latest.map_or(0.0, |answer| answer.wait),
        at: age.map(|_| now).or(answered_at)?,
        silent_since: probes.silent_since,
        cleared_until: latest.map(|answer| answer.sent),
        progress_at: queued.and(answered_at),
        load_factor: between_answers
            .into_iter()
            .chain(until_now)
            .reduce(f64::max),
    })
}

/// The wait that the runtime reports, or else its queue over the rate at which the queue is served.
/// A full pool may stop accepting connections, so that most of its queue is out of its sight. Its wait
/// is therefore at least the `unexplained` latency.
fn from_runtime<'a>(
    input: &Input,
    pod: &'a Pod,
    served: Option<f64>,
    unexplained: Option<Seconds>,
    notable: Seconds,
    now: UnixTime,
) -> Option<PodWait<'a>> {
    let [stated, queue, busy, completed] = [
        Signal::QueueWait,
        Signal::Queue,
        Signal::Busy,
        Signal::Completed,
    ]
    .map(|signal| input.of_pod(signal, pod, now));
    let at = stated.or(queue).or(busy)?.at;
    let queue = queue.map(|queue| queue.value);
    let completed = completed.map(|completed| completed.value);
    let is_full = busy.is_some_and(|busy| busy.value > FULL_POOL);
    // One request may be several work items, so the slower of the two rates is that of requests.
    let rates = [served.filter(|served| *served > 0.0), completed];
    let rate = rates.into_iter().flatten().reduce(f64::min).or(served);
    let wait = match (stated, queue) {
        (Some(stated), _) => stated.value,
        (None, Some(queue)) if queue >= SHORTEST_QUEUE => match rate {
            Some(rate) if is_full => (queue / rate).max(unexplained.unwrap_or(0.0)),
            Some(rate) => queue / rate,
            // A queue that neither a rate nor the latency measures has an unknown wait.
            None => Some(unexplained.unwrap_or(ENDLESS_WAIT)).filter(|wait| *wait > notable)?,
        },
        (None, None) if is_full => unexplained?,
        (None, Some(_)) if is_full => unexplained.unwrap_or(0.0),
        _ => 0.0,
    };
    let is_stalled = completed == Some(0.0) && (wait > 0.0 || is_full);
    Some(PodWait {
        pod,
        source: WaitSource::Runtime,
        wait: wait.min(ENDLESS_WAIT),
        answered_wait: 0.0,
        at,
        silent_since: is_stalled.then_some(at),
        cleared_until: Some(at),
        progress_at: completed.filter(|rate| *rate > 0.0).map(|_| at),
        load_factor: None,
    })
}

/// The wait that most of the pods have. Pods that take traffic count, or all if none does.
pub fn typical<'a>(pods: impl Iterator<Item = &'a PodWait<'a>> + Clone) -> Option<Seconds> {
    let ready = pods
        .clone()
        .filter(|measured| measured.pod.state == PodState::Ready);
    median(ready.map(|pod| pod.wait)).or_else(|| median(pods.map(|pod| pod.wait)))
}
