//! What the control law is given, read without the samples that are old, invalid or of dead pods.

use crate::decide::{ChainState, Fleet, LimiterState, Pod, RouteState, StackReport};
use crate::policy::{
    Limit, PodState, Reading, Readings, RouteLimits, Sample, Seconds, Signal, UnixTime,
};

/// cAdvisor and remote write deliver samples up to this late.
const LONGEST_LAG: Seconds = 45.0;
/// A signal is missing after this many scrapes without a sample.
const MISSED_SCRAPES: f64 = 3.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    pub readings: Readings,
    pub fleet: Fleet,
    /// The revision of the newest pod. What was learned of another revision does not hold for this one.
    pub revision: Option<String>,
    /// `None` when traffic cannot be limited: no `rateLimit`, or its provider is out of order.
    pub limiter: Option<LimiterState>,
    pub routes: Vec<RouteState>,
    /// The limits in force for single routes, where they differ from the common limit.
    pub route_limits: RouteLimits,
    pub chain: ChainState,
    pub stacks: Option<StackReport>,
    /// False when the plan will only be reported: `Observe` mode, `suspend`, a replay, a back-off.
    pub enforcing: bool,
}

impl Readings {
    pub(super) fn max_age(&self) -> Seconds {
        (MISSED_SCRAPES * self.interval).max(LONGEST_LAG)
    }

    pub(super) fn usable(&self, signal: Signal, sample: &Sample, now: UnixTime) -> Option<Sample> {
        // Pods may report far less often than the proxy that measures the objective.
        let own_interval = self.intervals.get(&signal).copied().unwrap_or(0.0);
        let max_age = self.max_age().max(MISSED_SCRAPES * own_interval);
        let is_valid = sample.value.is_finite() && sample.value >= 0.0;
        (is_valid && (now - sample.at).abs() <= max_age).then_some(*sample)
    }

    pub(super) fn whole(&self, signal: Signal, now: UnixTime) -> Option<Sample> {
        match self.signals.get(&signal)? {
            Reading::Whole(sample) => self.usable(signal, sample, now),
            _ => None,
        }
    }
}

impl Fleet {
    /// The number that a plan's replicas replace: the target's own, or its autoscaler's minimum.
    pub(super) fn held(&self) -> u32 {
        (self.autoscaler).map_or(self.wanted, |autoscaler| autoscaler.minimum)
    }

    pub(super) fn ready(&self) -> u32 {
        let ready = self.pods.iter().filter(|pod| pod.state == PodState::Ready);
        ready.count() as u32
    }

    /// Pods that have been ready, including those that the load has since driven out of service.
    pub(super) fn started(&self) -> impl Iterator<Item = &Pod> {
        use PodState::{Ready, Restarting, Unready};
        (self.pods.iter()).filter(|pod| matches!(pod.state, Ready | Unready | Restarting))
    }

    pub(super) fn running(&self) -> impl DoubleEndedIterator<Item = &Pod> {
        (self.pods.iter()).filter(|pod| matches!(pod.state, PodState::Ready | PodState::Unready))
    }
}

impl Input {
    pub(super) fn limit_in_force(&self) -> Option<Limit> {
        self.limiter?.in_force
    }

    /// Whether requests over the limit wait in the queue of the operator's own sidecar.
    pub(super) fn has_sidecar_queue(&self) -> bool {
        self.limiter
            .is_some_and(|limiter| limiter.queue_ms.is_some())
    }

    /// Whether the pod's metrics page went unanswered. A miss during the pod's start-up does not count.
    pub(super) fn misses_scrapes(&self, pod: &Pod, now: UnixTime) -> bool {
        let up = self.last_of_pod(Signal::Up, pod, now);
        up.is_some_and(|up| {
            up.value < 0.5 && (pod.state == PodState::Unready || up.at >= pod.since)
        })
    }

    /// One pod's sample. Some back ends go on returning a silent pod's last value, which is dropped.
    pub(super) fn of_pod(&self, signal: Signal, pod: &Pod, now: UnixTime) -> Option<Sample> {
        use Signal::{ContainerThreads, Cpu, CpuWait, Memory, NodeCpu};
        let sample = self.last_of_pod(signal, pod, now)?;
        let is_from_kubelet = matches!(signal, Cpu | CpuWait | NodeCpu | Memory | ContainerThreads);
        let up = self.last_of_pod(Signal::Up, pod, now);
        let is_outdated = up.is_some_and(|up| up.value < 0.5 && up.at > sample.at);
        (is_from_kubelet || !is_outdated).then_some(sample)
    }

    /// One pod's last usable sample. A total for the whole workload is shared out evenly among the pods.
    fn last_of_pod(&self, signal: Signal, pod: &Pod, now: UnixTime) -> Option<Sample> {
        let (sample, sharers) = match self.readings.signals.get(&signal)? {
            Reading::PerPod(samples) => (samples.get(&pod.name)?, 1),
            Reading::Whole(sample) if is_total(signal) => (sample, self.fleet.running().count()),
            Reading::Whole(sample) => (sample, 1),
            Reading::Empty | Reading::Failed => return None,
        };
        let mut sample = self.readings.usable(signal, sample, now)?;
        sample.value /= sharers.max(1) as f64;
        Some(sample)
    }

    /// A per-pod signal for the whole workload: a total or a mean over the pods that report it.
    pub(super) fn of_fleet(&self, signal: Signal, now: UnixTime) -> Option<f64> {
        if let Some(whole) = self.readings.whole(signal, now) {
            return Some(whole.value);
        }
        let pods = self.fleet.running();
        let values = pods.filter_map(|pod| Some(self.of_pod(signal, pod, now)?.value));
        match is_total(signal) {
            true => values.reduce(|sum, value| sum + value),
            false => super::statistics::mean(values),
        }
    }
}

fn is_total(signal: Signal) -> bool {
    use Signal::{Completed, ContainerThreads, InFlight, OutboundCalls, Queue, Threads};
    matches!(
        signal,
        Queue | Threads | ContainerThreads | Completed | InFlight | OutboundCalls
    )
}
