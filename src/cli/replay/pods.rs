//! Infers the state of past pods from their metrics.

use std::collections::BTreeMap;

use crate::decide::{Fleet, Pod};
use crate::metrics::Moment;
use crate::policy::{PodState, Reading, Signal, UnixTime};

#[derive(Default)]
pub struct PastPods {
    known: BTreeMap<String, Pod>,
    /// When the first pod was seen.
    first_seen: Option<UnixTime>,
    /// The resting replicas: the last count of pods outside an episode.
    resting: u32,
}

impl PastPods {
    /// Gives the pods at one moment. A pod is `Starting` until it first answers a scrape, so that
    /// its missed scrapes do not count as starvation. No pod is ever `Unready`, because the metrics
    /// do not show readiness probes.
    pub fn fleet(&mut self, moment: &Moment, in_episode: bool) -> Fleet {
        let readings = &moment.measurements.readings;
        let is_down = |name: &String| match readings.signals.get(&Signal::Up) {
            Some(Reading::PerPod(up)) => up.get(name).is_none_or(|up| up.value == 0.0),
            _ => false,
        };
        // If no pod has a sample, the previous pods are kept, because missing data is more likely
        // than missing pods.
        if !moment.pods.is_empty() {
            // Pods that appear in the first two scrapes are taken to have started before the range.
            let first_seen = *self.first_seen.get_or_insert(moment.at);
            let were_there = moment.at <= first_seen + 2.0 * readings.interval;
            let pods = moment.pods.iter().map(|name| {
                let (state, since) = match self.known.get(name) {
                    None if were_there => (PodState::Ready, UnixTime::EPOCH),
                    None if is_down(name) => (PodState::Starting, moment.at),
                    Some(pod) if pod.state == PodState::Ready || is_down(name) => {
                        (pod.state, pod.since)
                    }
                    _ => (PodState::Ready, moment.at),
                };
                let name = name.clone();
                (name.clone(), Pod { name, state, since })
            });
            self.known = pods.collect();
        }

        let mut pods: Vec<_> = self.known.values().cloned().collect();
        if pods.is_empty() {
            pods.push(Pod {
                name: "unseen".into(),
                state: PodState::Ready,
                since: UnixTime::EPOCH,
            });
        }
        let wanted = pods.len() as u32;
        if !in_episode {
            self.resting = wanted;
        }
        Fleet {
            wanted,
            resting: self.resting,
            pods,
            ..Fleet::default()
        }
    }

    pub fn any_seen(&self) -> bool {
        self.first_seen.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{Sample, Seconds};

    fn states(pods: &mut PastPods, at: Seconds, up: &[(&str, f64)]) -> Vec<PodState> {
        let at = UnixTime::from_secs(at);
        let sample = |value| Sample {
            value,
            from: at,
            at,
        };
        let up = up.iter().map(|(name, up)| (name.to_string(), sample(*up)));
        let up: BTreeMap<_, _> = up.collect();
        let mut moment = Moment {
            at,
            pods: up.keys().cloned().collect(),
            ..Moment::default()
        };
        let readings = &mut moment.measurements.readings;
        readings.interval = 5.0;
        readings.signals.insert(Signal::Up, Reading::PerPod(up));
        let fleet = pods.fleet(&moment, false);
        fleet.pods.iter().map(|pod| pod.state).collect()
    }

    #[test]
    fn only_a_pod_that_has_answered_can_fall_silent() {
        use PodState::{Ready, Starting};
        let pods = &mut PastPods::default();
        assert_eq!(states(pods, 100.0, &[("a", 0.0)]), [Ready]);
        assert_eq!(
            states(pods, 200.0, &[("a", 1.0), ("b", 0.0)]),
            [Ready, Starting]
        );
        assert_eq!(states(pods, 205.0, &[("b", 0.0)]), [Starting]);
        assert_eq!(states(pods, 210.0, &[("b", 1.0)]), [Ready]);
        assert_eq!(states(pods, 215.0, &[("b", 0.0)]), [Ready]);
    }
}
