//! Reads the input while leaving out old, future and invalid samples, and those of dead pods.

use super::Input;
use crate::decide::{Fleet, Pod};
use crate::policy::{Limit, PodState, Reading, Readings, Sample, Seconds, Signal, UnixTime};

impl Readings {
    /// Three missed scrapes, and never less than cAdvisor or a remote write may lag by.
    pub(super) fn max_age(&self) -> Seconds {
        (3.0 * self.interval).max(45.0)
    }

    fn usable(&self, signal: Signal, sample: &Sample, now: UnixTime) -> Option<Sample> {
        // Pods may report far less often than the proxy that measures the objective.
        let own = self.intervals.get(&signal).map_or(0.0, |it| 3.0 * it);
        let valid = sample.value.is_finite() && sample.value >= 0.0;
        (valid && (now - sample.at).abs() <= self.max_age().max(own)).then_some(*sample)
    }

    pub(super) fn whole(&self, signal: Signal, now: UnixTime) -> Option<Sample> {
        match self.signals.get(&signal)? {
            Reading::Whole(sample) => self.usable(signal, sample, now),
            _ => None,
        }
    }

    /// Each route's value of a signal.
    pub(super) fn by_route(
        &self,
        signal: Signal,
        now: UnixTime,
    ) -> impl Iterator<Item = (&String, f64)> {
        let routes = self.routes.keys();
        routes.filter_map(move |route| Some((route, self.of_route(route, signal, now)?)))
    }

    pub(super) fn of_route(&self, route: &str, signal: Signal, now: UnixTime) -> Option<f64> {
        Some(
            self.usable(signal, self.routes.get(route)?.get(&signal)?, now)?
                .value,
        )
    }
}

impl Fleet {
    pub(super) fn held(&self) -> u32 {
        self.autoscaler
            .map_or(self.wanted, |autoscaler| autoscaler.minimum)
    }

    pub(super) fn ready(&self) -> u32 {
        self.pods
            .iter()
            .filter(|pod| pod.state == PodState::Ready)
            .count() as u32
    }

    /// Pods that have come, including those that the load has since driven out of service.
    pub(super) fn started(&self) -> impl Iterator<Item = &Pod> {
        use PodState::{Ready, Restarting, Unready};
        (self.pods.iter()).filter(|pod| matches!(pod.state, Ready | Unready | Restarting))
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Pod> {
        self.pods
            .iter()
            .filter(|pod| matches!(pod.state, PodState::Ready | PodState::Unready))
    }
}

impl Input {
    pub(super) fn limit_in_force(&self) -> Option<Limit> {
        self.limiter?.in_force
    }

    pub(super) fn misses_scrapes(&self, pod: &Pod, now: UnixTime) -> bool {
        // A scrape that failed while the pod was still starting proves nothing.
        let counts = |up: &Sample| pod.state == PodState::Unready || up.at >= pod.since;
        self.share_of(Signal::Up, pod, now)
            .filter(counts)
            .is_some_and(|up| up.value < 0.5)
    }

    /// One pod's sample of a signal. A figure for the whole workload is shared out evenly.
    pub(super) fn of_pod(&self, signal: Signal, pod: &Pod, now: UnixTime) -> Option<Sample> {
        let sample = self.share_of(signal, pod, now)?;
        // Some back ends go on returning a silent pod's last value.
        let from_the_app = !matches!(
            signal,
            Signal::Cpu | Signal::CpuWait | Signal::Memory | Signal::ContainerThreads
        );
        let superseded = from_the_app
            && self
                .share_of(Signal::Up, pod, now)
                .is_some_and(|up| up.value < 0.5 && up.at > sample.at);
        (!superseded).then_some(sample)
    }

    /// Only a sample that is the pod's own.
    pub(super) fn of_own(&self, signal: Signal, pod: &Pod, now: UnixTime) -> Option<Sample> {
        let is_by_pod = matches!(self.readings.signals.get(&signal), Some(Reading::PerPod(_)));
        self.of_pod(signal, pod, now).filter(|_| is_by_pod)
    }

    fn share_of(&self, signal: Signal, pod: &Pod, now: UnixTime) -> Option<Sample> {
        match self.readings.signals.get(&signal)? {
            Reading::PerPod(samples) => self.readings.usable(signal, samples.get(&pod.name)?, now),
            Reading::Whole(sample) => {
                let sharers = if is_total(signal) {
                    self.fleet.running().count().max(1)
                } else {
                    1
                };
                let sample = self.readings.usable(signal, sample, now)?;
                Some(Sample {
                    value: sample.value / sharers as f64,
                    ..sample
                })
            }
            Reading::Empty | Reading::Failed => None,
        }
    }

    /// A per-pod signal for the whole workload: a total or a mean over the pods that report it.
    pub(super) fn of_fleet(&self, signal: Signal, now: UnixTime) -> Option<Sample> {
        if let Some(whole) = self.readings.whole(signal, now) {
            return Some(whole);
        }
        let samples = self
            .fleet
            .running()
            .filter_map(|pod| self.of_pod(signal, pod, now));
        let (count, total) = samples.fold((0.0, None::<Sample>), |(count, total), sample| {
            let sum = total.map_or(sample, |total| Sample {
                value: total.value + sample.value,
                from: total.from.min(sample.from),
                at: total.at.max(sample.at),
            });
            (count + 1.0, Some(sum))
        });
        let sharers = if is_total(signal) { 1.0 } else { count };
        total.map(|total| Sample {
            value: total.value / sharers,
            ..total
        })
    }
}

fn is_total(signal: Signal) -> bool {
    use Signal::{Completed, ContainerThreads, InFlight, OutboundCalls, Queue, Threads};
    matches!(
        signal,
        Queue | Threads | ContainerThreads | Completed | InFlight | OutboundCalls
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_signal_ages_by_its_own_interval() {
        let at = UnixTime::from_secs(1000.0);
        let sample = Reading::Whole(Sample {
            value: 1.0,
            from: at,
            at,
        });
        let readings = Readings {
            signals: [(Signal::Latency, sample.clone()), (Signal::Queue, sample)].into(),
            interval: 5.0,
            intervals: [(Signal::Queue, 60.0)].into(),
            ..Readings::default()
        };
        let is_usable = |signal, age: Seconds| readings.whole(signal, at + age).is_some();
        assert!(is_usable(Signal::Queue, 59.0) && !is_usable(Signal::Latency, 59.0));
        assert!(!is_usable(Signal::Queue, 181.0));
    }
}
