//! The operator's queue probes, at the pace at which the real ones are sent.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use crate::policy::{PodProbes, PodState, ProbeAnswer, Seconds, UnixTime};
use crate::simulate::chance::Stream;
use crate::simulate::pod::SimulatedPod;
use crate::simulate::scenario::{START, Scenario};
use crate::simulate::world::World;

/// The time between probes while the service is calm. It is longer if a proxy reports the latency.
const CALM_PERIOD_WITH_PROXY: Seconds = 2.0;
const CALM_PERIOD: Seconds = 1.0;
/// While probing is urgent, the first this many pods are probed each second, and two of the others
/// in turn.
const STABLE_SAMPLE: usize = 6;
/// While a pod has unanswered probes, its next probe waits for this share of the age of the oldest.
const SPACING: f64 = 0.125;
const DEADLINE: Seconds = 120.0;
const LEAST_ROUND_TRIP: Seconds = 0.001;

#[derive(Default)]
struct ProbedPod {
    name: String,
    /// When each open probe was sent.
    open: VecDeque<UnixTime>,
    probes: PodProbes,
}

pub struct QueueProbes {
    /// The keys are a pod's number and its restart count.
    targets: BTreeMap<(u32, u32), ProbedPod>,
    shortest_round_trip: Option<Seconds>,
    turn: usize,
    next_calm_probe: UnixTime,
    random: Rng,
}

fn is_probed(pod: &SimulatedPod) -> bool {
    matches!(pod.state, PodState::Ready | PodState::Unready)
}

impl QueueProbes {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            targets: BTreeMap::new(),
            shortest_round_trip: None,
            turn: 0,
            next_calm_probe: START,
            random: Stream::QueueProbes.seeded(scenario.seed),
        }
    }

    /// Forgets all probes, because the operator has died or cannot reach the pods. The shortest
    /// round trip is kept, since the real operator stores it.
    pub fn forget(&mut self) {
        self.targets.clear();
    }

    /// Takes in the answers of the last second.
    pub fn collect(&mut self, world: &mut World) {
        let (now, mut known) = (world.now, std::mem::take(&mut self.targets));
        for pod in world
            .deployment
            .pods
            .iter_mut()
            .filter(|pod| is_probed(pod))
        {
            let answers = std::mem::take(&mut pod.pool.answered_probes);
            let Some((key, mut target)) = known.remove_entry(&(pod.number, pod.restarts)) else {
                continue;
            };
            for (sent, answered) in answers {
                if target.open.pop_front_if(|open| *open == sent).is_none() {
                    continue;
                }
                let noise = world.scenario.probe_noise * self.random.f64().powi(3);
                let round_trip = answered - sent + LEAST_ROUND_TRIP + noise;
                let shortest = self.shortest_round_trip.get_or_insert(round_trip);
                *shortest = shortest.min(round_trip);
                let wait = round_trip - *shortest;
                target.probes.answers.push(ProbeAnswer {
                    sent,
                    at: answered,
                    wait,
                });
                target.probes.silent_since = target.open.front().map(|next| answered.max(*next));
            }
            target.open.retain(|sent| now - *sent < DEADLINE);
            let answers = &mut target.probes.answers;
            let is_old = |answer: &ProbeAnswer| now - answer.at > PodProbes::ANSWERS_KEPT_FOR;
            let old = answers
                .iter()
                .rev()
                .skip(1)
                .filter(|answer| is_old(answer))
                .count();
            answers.drain(..old);
            self.targets.insert(key, target);
        }
    }

    /// Returns each pod's probes by its name. There are none until some pod has answered a probe.
    pub fn read(&self) -> BTreeMap<String, PodProbes> {
        let Some(shortest) = self.shortest_round_trip else {
            return BTreeMap::new();
        };
        let read = |target: &ProbedPod| PodProbes {
            open_since: target.open.front().map(|sent| *sent + shortest),
            ..target.probes.clone()
        };
        let targets = self.targets.values();
        targets
            .map(|target| (target.name.clone(), read(target)))
            .collect()
    }

    pub fn send(&mut self, world: &mut World, is_urgent: bool) {
        let (scenario, now) = (world.scenario, world.now);
        let pods = world
            .deployment
            .pods
            .iter_mut()
            .filter(|pod| is_probed(pod));
        let pods: Vec<_> = pods.filter(|_| scenario.is_probed()).collect();
        let (count, is_due) = (pods.len(), is_urgent || now >= self.next_calm_probe);
        if is_due {
            let period = if scenario.has_ingress() {
                CALM_PERIOD_WITH_PROXY
            } else {
                CALM_PERIOD
            };
            (self.turn, self.next_calm_probe) = (self.turn + 1, now + period);
        }
        for (index, pod) in pods.into_iter().enumerate() {
            let target = self.targets.entry((pod.number, pod.restarts)).or_default();
            target.name.clone_from(&pod.name);
            let is_chosen = match is_urgent {
                true => index
                    .checked_sub(STABLE_SAMPLE)
                    .is_none_or(|place| (place + 2 * self.turn) % (count - STABLE_SAMPLE) < 2),
                false => is_due && index == self.turn % count,
            };
            let is_spaced = (target.open.front().zip(target.open.back()))
                .map(|(oldest, newest)| now - *newest >= SPACING * (now - *oldest));
            if !is_spaced.unwrap_or(is_chosen) {
                continue;
            }
            target.open.push_back(now);
            target.probes.silent_since.get_or_insert(now);
            match scenario.probe_bypasses_pool {
                true => pod.pool.answered_probes.push((now, now)),
                false => pod.pool.receive_probe(now),
            }
        }
    }
}
