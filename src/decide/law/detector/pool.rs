//! What the pods say about their thread pools, CPU and memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::decide::Pod;
use crate::decide::law::Input;
use crate::decide::law::math::mean;
use crate::decide::law::parameters::{
    BURST, CPU_EXHAUSTED, EXHAUSTED, FEWEST_REQUESTS, LONGEST_WINDOW, NOTABLE_CHANGE,
    SHORTEST_WINDOW, WARM_UP,
};
use crate::policy::{PodState, Sample, Seconds, Signal, UnixTime};

/// A sign that a pool is exhausted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    Queue,
    Full,
    ThreadsClimbing,
    Silent,
    Restarting,
}

/// The state of the workload's pools, taken together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pools {
    /// Pods that take traffic, or did until their probes failed.
    pub running: u32,
    /// The pods that show a sign.
    pub exhausted: Vec<String>,
    /// How many pods show each sign.
    pub signs: BTreeMap<Sign, u32>,
    /// Enough pods show one that it is the workload's trouble, and not one pod's.
    pub widespread: bool,
    /// Since when half of the pods have each been seen with room to spare, if they have it now.
    pub half_free_at: Option<UnixTime>,
    /// The same, if the trouble is not widespread.
    pub free_at: Option<UnixTime>,
    /// The threads of an exhausted pool, as last reported.
    pub threads: Option<f64>,
    pub cpu: Option<f64>,
    pub cpu_wait: Option<f64>,
    pub memory: Option<f64>,
}

impl Pools {
    pub fn showing(&self, sign: Sign) -> u32 {
        self.signs.get(&sign).copied().unwrap_or(0)
    }

    pub fn are_unresponsive(&self) -> bool {
        self.widespread && self.showing(Sign::Silent) + self.showing(Sign::Restarting) > 0
    }

    pub fn are_growing(&self) -> bool {
        self.showing(Sign::ThreadsClimbing) > 0
    }

    /// Of its own limit, or of what the node has left.
    pub fn cpu_shortage(&self) -> Option<f64> {
        self.cpu.into_iter().chain(self.cpu_wait).reduce(f64::max)
    }

    pub fn are_out_of_cpu(&self) -> bool {
        self.cpu_shortage().is_some_and(|cpu| cpu >= CPU_EXHAUSTED)
    }

    pub fn are_out_of_memory(&self) -> bool {
        self.memory.is_some_and(|memory| memory >= EXHAUSTED)
    }
}

/// What earlier samples said of each pod.
#[derive(Clone, Debug, Default)]
pub struct PoolHistory(BTreeMap<String, PodHistory>);

#[derive(Clone, Debug, Default)]
struct PodHistory {
    queued_since: Option<UnixTime>,
    last_threads: Option<f64>,
    threads: Climb,
    container_threads: Climb,
}

/// An earlier point of a thread count.
#[derive(Clone, Copy, Debug, Default)]
struct Climb {
    earlier: Option<Sample>,
    next: Option<Sample>,
}

impl Climb {
    fn is_climbing(&mut self, sample: Option<Sample>, span: Seconds) -> bool {
        let Some(sample) = sample else { return false };
        if (self.next).is_none_or(|next| sample.at - next.at >= span / 2.0) {
            self.earlier = self.next.filter(|next| sample.at - next.at <= 2.0 * span);
            self.next = Some(sample);
        }
        (self.earlier).is_some_and(|earlier| has_climbed(earlier.value, sample.value))
    }
}

/// Whether a count of threads has risen by more than a busy moment explains.
pub fn has_climbed(from: f64, to: f64) -> bool {
    to >= (NOTABLE_CHANGE * from).max(from + BURST)
}

pub struct PodFinding<'a> {
    pub pod: &'a Pod,
    pub signs: Vec<Sign>,
    /// When it last said how its pool stands.
    pub reported_at: Option<UnixTime>,
    /// The same, if nothing waited then.
    pub free_at: Option<UnixTime>,
    pub threads: Option<f64>,
}

impl PoolHistory {
    /// `long_wait` is the wait for a thread that would matter to this workload's callers.
    pub fn examine<'a>(
        &mut self,
        input: &'a Input,
        long_wait: Seconds,
        unscraped: &mut BTreeSet<String>,
        now: UnixTime,
    ) -> Vec<PodFinding<'a>> {
        // A new process has no `up` yet, which is not to say that the pod answers.
        let is_scraped =
            |pod| input.of_pod(Signal::Up, pod, now).is_some() && !input.misses_scrapes(pod, now);
        let (mut known, was_unscraped) = (std::mem::take(&mut self.0), std::mem::take(unscraped));
        let mut findings = Vec::new();
        for pod in input.fleet.started() {
            let is_unscraped = was_unscraped.contains(&pod.name) && !is_scraped(pod);
            unscraped.extend(is_unscraped.then(|| pod.name.clone()));
            let (name, mut history) = (known.remove_entry(&pod.name))
                .unwrap_or_else(|| (pod.name.clone(), PodHistory::default()));
            findings.push(history.examine(pod, input, long_wait, is_unscraped, now));
            self.0.insert(name, history);
        }
        findings
    }
}

impl Pools {
    pub fn of(findings: &[PodFinding], stuck: &[String], input: &Input, now: UnixTime) -> Self {
        // A stuck pod says nothing of the load, and a cold one looks starved and burns CPU. So they
        // count only if there is no other.
        let worth = |it: &PodFinding| {
            let is_warm = it.pod.state != PodState::Ready || now - it.pod.since >= WARM_UP;
            let is_live = !stuck.contains(&it.pod.name);
            (is_live, is_warm && is_live)
        };
        let most_worth = findings.iter().map(worth).max();
        let counted = || findings.iter().filter(|it| Some(worth(it)) == most_worth);
        let mean_of = |signal| {
            let running = counted().filter(|it| it.pod.state != PodState::Restarting);
            mean(running.filter_map(|it| Some(input.of_pod(signal, it.pod, now)?.value)))
        };
        let exhausted = || counted().filter(|it| !it.signs.is_empty());
        let (troubled, all) = (exhausted().count(), counted().count());
        let widespread =
            troubled > 0 && (2 * troubled >= all || (troubled > 1 && 3 * troubled >= all));
        let mut free: Vec<UnixTime> = counted().filter_map(|it| it.free_at).collect();
        free.sort_by(|a, b| b.total_cmp(a));
        let half_free_at = free.get(all.saturating_sub(1) / 2).copied();

        let mut pools = Pools {
            running: findings.len() as u32,
            widespread,
            half_free_at,
            free_at: half_free_at.filter(|_| !widespread),
            threads: mean(exhausted().filter_map(|it| it.threads)),
            cpu: mean_of(Signal::Cpu),
            cpu_wait: mean_of(Signal::CpuWait),
            memory: mean_of(Signal::Memory),
            ..Pools::default()
        };
        for finding in findings.iter().filter(|it| !it.signs.is_empty()) {
            pools.exhausted.push(finding.pod.name.clone());
            for sign in &finding.signs {
                *pools.signs.entry(*sign).or_default() += 1;
            }
        }
        pools
    }
}

/// The pods that miss scrapes. While callers are fine, that is a fault of the scraping.
pub fn unscraped(input: &Input, now: UnixTime) -> BTreeSet<String> {
    let pods = input.fleet.running();
    let silent = pods.filter(|pod| input.misses_scrapes(pod, now));
    silent.map(|pod| pod.name.clone()).collect()
}

impl PodHistory {
    fn examine<'a>(
        &mut self,
        pod: &'a Pod,
        input: &Input,
        long_wait: Seconds,
        is_unscraped: bool,
        now: UnixTime,
    ) -> PodFinding<'a> {
        if pod.state == PodState::Restarting {
            return PodFinding {
                pod,
                signs: vec![Sign::Restarting],
                reported_at: None,
                free_at: None,
                threads: self.last_threads,
            };
        }
        let sample = |signal| input.of_pod(signal, pod, now);
        let value = |signal| sample(signal).map(|sample| sample.value);
        self.last_threads = value(Signal::Threads).or(self.last_threads);
        let is_queued = self.has_queue(sample(Signal::Queue))
            || value(Signal::QueueWait).is_some_and(|wait| wait >= long_wait);

        let span = LONGEST_WINDOW.max(2.0 * input.readings.interval) / 2.0;
        // Every process adds threads as it starts.
        let since_start = |signal| {
            sample(signal).filter(|it| pod.state == PodState::Unready || it.at >= pod.since)
        };
        let is_climbing = self.threads.is_climbing(since_start(Signal::Threads), span)
            | (self.container_threads).is_climbing(since_start(Signal::ContainerThreads), span);
        // Threads that are started before any work has to wait are no sign.
        let is_climbing = is_climbing && value(Signal::Queue) != Some(0.0);
        let reported_at = [Signal::Queue, Signal::Busy, Signal::QueueWait]
            .into_iter()
            .find_map(sample)
            .map(|sample| sample.at);
        // A pod that fails its probe and still reports is unready for some other reason.
        let fails_probes =
            pod.state == PodState::Unready && reported_at.is_none_or(|at| at < pod.since);
        let is_silent = (input.misses_scrapes(pod, now) && !is_unscraped) || fails_probes;
        let is_full = value(Signal::Busy).is_some_and(|busy| busy > EXHAUSTED);

        let signs: Vec<Sign> = [
            (Sign::Queue, is_queued),
            (Sign::Full, is_full),
            (Sign::ThreadsClimbing, is_climbing),
            (Sign::Silent, is_silent),
        ]
        .into_iter()
        .filter_map(|(sign, is_shown)| is_shown.then_some(sign))
        .collect();
        PodFinding {
            pod,
            reported_at,
            free_at: reported_at.filter(|_| signs.is_empty() && self.queued_since.is_none()),
            signs,
            threads: self.last_threads,
        }
    }

    /// A few items wait in any busy pool. A queue counts at once if it is as long as the pool, and
    /// otherwise if it stays.
    fn has_queue(&mut self, queue: Option<Sample>) -> bool {
        let threads = self.last_threads.unwrap_or(0.0);
        let notable = ((NOTABLE_CHANGE - 1.0) * threads).floor().max(2.0);
        let Some(queue) = queue.filter(|queue| queue.value >= notable) else {
            self.queued_since = None;
            return false;
        };
        let since = *self.queued_since.get_or_insert(queue.at);
        queue.value >= threads.max(FEWEST_REQUESTS) || queue.at - since >= SHORTEST_WINDOW
    }
}
