//! The control law on scripted readings. The simulator's tests close the loop.

mod bad_data;
mod causes;
mod chains;
mod deadlines;
mod diagnosis;
mod flapping;
mod limiting;
mod probes;
mod scaling;
mod stored;
mod stuck;

use super::measure::{Load, Threads};
use super::*;
use crate::decide::{Autoscaler, Fleet, LimitSettings, LimiterState, Pod, ScalingSettings};
use crate::policy::{
    LimitBy, LimitKind, LimitWhen, PodProbes, PodState, ProbeAnswer, Reading, Readings, Sample,
    Seconds, Signal, Verdict,
};
use crate::publish::Message;

const INTERVAL: Seconds = 5.0;
const START_UP: Seconds = 20.0;

/// Four replicas, bounds of 2 to 20 and an objective of 1 s. Plans are carried out.
struct Rig {
    settings: Settings,
    seen: Input,
    memory: Memory,
    now: UnixTime,
    plans: Vec<Proposal>,
    pods_made: u32,
}

impl Rig {
    fn new() -> Self {
        Self::with_replicas(4)
    }

    fn with_replicas(replicas: u32) -> Self {
        let mut rig = Self {
            settings: Settings {
                evict_after: None,
                takes_stacks: false,
                latency_share: None,
                routes: Vec::new(),
                evictions_per_hour: None,
                latency_objective: Some(1.0),
                queue_objective: None,
                scaling: Some(ScalingSettings {
                    min_replicas: Some(2),
                    max_replicas: 20,
                    scale_in_after: 60.0,
                    utilization: 0.8,
                }),
                limiting: Some(LimitSettings {
                    when: LimitWhen::Starving,
                    by: LimitBy::Auto,
                    min_rate: 1.0,
                    max_rate: None,
                }),
            },
            seen: Input {
                routes: Vec::new(),
                route_limits: Default::default(),
                readings: Readings {
                    interval: INTERVAL,
                    ..Readings::default()
                },
                fleet: Fleet {
                    resting: replicas,
                    ..Fleet::default()
                },
                limiter: Some(LimiterState {
                    in_force: None,
                    counters_per_proxy: 1,
                    per_pod: false,
                    only: None,
                    write_gap: 0.0,
                    queue_ms: None,
                }),
                revision: None,
                chain: Default::default(),
                stacks: None,
                enforcing: true,
            },
            memory: Memory::default(),
            now: UnixTime::EPOCH,
            plans: Vec::new(),
            pods_made: 0,
        };
        rig.scale(replicas, PodState::Ready);
        rig.now = UnixTime::from_secs(10_000.0);
        rig
    }

    fn scale(&mut self, replicas: u32, state: PodState) {
        self.seen.fleet.wanted = replicas;
        self.seen.fleet.pods.truncate(replicas as usize);
        while self.seen.fleet.pods.len() < replicas as usize {
            self.seen.fleet.pods.push(Pod {
                name: format!("pod-{}", self.pods_made),
                state,
                since: self.now,
            });
            self.pods_made += 1;
        }
    }

    fn set(&mut self, signal: Signal, value: f64) {
        let sample = Sample {
            value,
            from: self.now - INTERVAL,
            at: self.now,
        };
        self.seen
            .readings
            .signals
            .insert(signal, Reading::Whole(sample));
    }

    /// `None` leaves a pod without a series.
    fn set_pods(&mut self, signal: Signal, value: impl Fn(usize, &Pod) -> Option<f64>) {
        let sample = |value| Sample {
            value,
            from: self.now,
            at: self.now,
        };
        let pods = self.seen.fleet.pods.iter().enumerate();
        let samples = pods
            .filter_map(|(index, pod)| Some((pod.name.clone(), sample(value(index, pod)?))))
            .collect();
        self.seen
            .readings
            .signals
            .insert(signal, Reading::PerPod(samples));
    }

    /// Each pod has answered a probe each second with this wait. For `None`, it has stopped answering.
    fn set_waits(&mut self, wait: impl Fn(usize) -> Option<Seconds>) {
        let (now, interval) = (self.now, self.seen.readings.interval);
        for (index, pod) in self.seen.fleet.running().enumerate() {
            let probes = self
                .seen
                .readings
                .probes
                .entry(pod.name.clone())
                .or_default();
            let Some(wait) = wait(index) else {
                let since = *probes.silent_since.get_or_insert(now - interval + 1.0);
                probes.open_since = Some(since);
                continue;
            };
            let answers = (0..interval as u32).rev().map(|age| now - f64::from(age));
            let answers = answers.map(|at| ProbeAnswer {
                sent: at - wait,
                at,
                wait,
            });
            *probes = PodProbes {
                answers: answers.collect(),
                ..PodProbes::default()
            };
        }
    }

    fn set_traffic(&mut self, offered: f64, served: f64) {
        self.set(Signal::Offered, offered);
        self.set(Signal::Served, served);
    }

    fn healthy(&mut self) {
        self.set(Signal::Latency, 0.1);
        self.set_pods(Signal::Queue, |_, _| Some(0.0));
        self.set_pods(Signal::Cpu, |_, _| Some(0.3));
    }

    fn starved(&mut self) {
        self.set(Signal::Latency, 3.0);
        self.set_pods(Signal::Queue, |_, _| Some(72.0));
        self.set_pods(Signal::Cpu, |_, _| Some(0.15));
    }

    fn healthy_with_traffic(&mut self) {
        self.healthy();
        self.set_traffic(100.0, 100.0);
    }

    fn starved_with_traffic(&mut self) {
        self.starved();
        self.set_traffic(200.0, 100.0);
    }

    /// Plays `script` once a scrape interval, and returns the plans of that span.
    fn play(&mut self, span: Seconds, script: impl Fn(&mut Self)) -> Vec<Proposal> {
        let first = self.plans.len();
        for _ in 0..(span / INTERVAL) as usize {
            self.now += INTERVAL;
            for pod in &mut self.seen.fleet.pods {
                if pod.state == PodState::Starting && self.now - pod.since >= START_UP {
                    (pod.state, pod.since) = (PodState::Ready, self.now);
                }
            }
            script(self);
            // The operator sees each sample more than once.
            self.tick();
            self.tick();
        }
        self.plans[first..].to_vec()
    }

    fn tick(&mut self) {
        let plan = propose(&self.settings, &self.seen, &mut self.memory, self.now);
        if self.seen.enforcing {
            self.seen.limiter.as_mut().unwrap().in_force = plan.limit.map(|limit| limit.written);
            if let Some(replicas) = plan.replicas {
                if let Some(autoscaler) = &mut self.seen.fleet.autoscaler {
                    autoscaler.minimum = replicas;
                }
                self.scale(replicas, PodState::Starting);
            }
        }
        self.plans.push(plan);
    }

    /// As if it had learned this many threads, and the service time of [`Self::healthy`].
    fn knows(&mut self, per_pod: f64, measured: bool) {
        let (estimates, at) = (&mut self.memory.record.estimates, self.now);
        estimates.threads = Some(Threads {
            per_pod,
            measured,
            at,
        });
        estimates.whole = Some(Load {
            service_time: 0.1,
            usual_service_time: Some(0.1),
            ..Load::default()
        });
    }

    fn usual_service_time(&self) -> Seconds {
        let whole = self.memory.record.estimates.whole;
        whole.unwrap().usual_service_time.unwrap()
    }

    fn restart(&mut self) {
        let stored = serde_json::to_string(&self.memory.record).unwrap();
        self.memory = Memory::resume(serde_json::from_str(&stored).unwrap());
    }

    fn last(&self) -> &Proposal {
        self.plans.last().unwrap()
    }

    fn message(&self) -> String {
        Message::of(self.last()).to_string()
    }

    fn wanted(&self) -> u32 {
        self.seen.fleet.wanted
    }

    fn limit(&self) -> Option<u32> {
        self.last().limit.map(|limit| limit.written.per_counter)
    }

    fn limiting(&mut self) -> &mut LimitSettings {
        self.settings.limiting.as_mut().unwrap()
    }
}

fn replica_writes(plans: &[Proposal]) -> Vec<u32> {
    plans.iter().filter_map(|plan| plan.replicas).collect()
}

#[track_caller]
fn assert_no_action(plans: &[Proposal]) {
    assert_eq!(
        plans
            .iter()
            .find(|plan| plan.replicas.is_some() || plan.limit.is_some()),
        None
    );
}
