//! Scrapes of the pods, of cAdvisor and of a broker.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::policy::{Reading, Readings, Sample, Seconds, Signal, UnixTime};
use crate::simulate::chance::Stream;
use crate::simulate::pod::SimulatedPod;
use crate::simulate::pool::QueuePosition;
use crate::simulate::scenario::{Period, START, Scenario, WorkSource};
use crate::simulate::world::World;

const LONGEST_SCRAPE_TIMEOUT: Seconds = 10.0;
/// A scrape goes through the pool's queue twice: to connect, and to be answered.
const TURNS_PER_SCRAPE: u32 = 2;
/// cAdvisor refreshes its figures this often, however often it is scraped.
const CADVISOR_REFRESH: Seconds = 15.0;
/// Threads of the runtime that are not in the pool.
const OTHER_THREADS: f64 = 12.0;
const MEMORY_SHARE: f64 = 0.3;
const CALM_NODE_CPU: f64 = 0.5;
/// ASP.NET Core runs about this many work items for one request.
const WORK_ITEMS_PER_REQUEST: f64 = 4.0;

const CONTAINER_SIGNALS: [Signal; 4] = [
    Signal::Cpu,
    Signal::NodeCpu,
    Signal::Memory,
    Signal::ContainerThreads,
];

/// A counter's value when it was last read.
#[derive(Default)]
struct Counter(Option<(UnixTime, f64)>);

impl Counter {
    /// A rate takes two samples. A counter that has fallen was reset.
    fn rate(&mut self, value: f64, at: UnixTime) -> Option<Sample> {
        let (from, last) = self.0.replace((at, value))?;
        let value = if value < last { value } else { value - last } / (at - from);
        Some(Sample { value, from, at })
    }
}

fn timeout(scenario: &Scenario) -> Seconds {
    match scenario.is_read_directly() {
        true => LONGEST_SCRAPE_TIMEOUT,
        false => scenario.interval().min(LONGEST_SCRAPE_TIMEOUT),
    }
}

fn gauge(value: impl Into<f64>, at: UnixTime) -> Sample {
    let (value, from) = (value.into(), at);
    Sample { value, from, at }
}

/// A scrape that has yet to be answered. Its samples will bear the time at which it began.
struct Scrape {
    began: UnixTime,
    position: QueuePosition,
    turns_left: u32,
    /// The container's restart count when the scrape began.
    restarts: u32,
}

#[derive(Default)]
struct ScrapedPod {
    next_scrape: UnixTime,
    scrape: Option<Scrape>,
    /// How long its last answer took.
    last_duration: Option<Seconds>,
    completed: Counter,
    cpu_seconds: Counter,
    /// The samples that have yet to be delivered. `None` ends a series.
    undelivered: Vec<(Signal, Option<Sample>)>,
}

pub struct PodScrapes {
    /// By the pod's name.
    targets: BTreeMap<String, ScrapedPod>,
    /// The signals that a pod gives when it answers.
    runtime_signals: Vec<Signal>,
    next_broker_scrape: UnixTime,
    broker_queue: Option<Sample>,
    random: Rng,
}

impl PodScrapes {
    pub fn new(scenario: &Scenario) -> Self {
        let mut random = Stream::PodScrapes.seeded(scenario.seed);
        let exported = [
            (Signal::Queue, scenario.work_from != WorkSource::Pull),
            (Signal::Threads, true),
            (Signal::Completed, true),
            (Signal::InFlight, scenario.has_ingress()),
            (Signal::Busy, scenario.busy_metric),
        ];
        let exported = exported
            .into_iter()
            .filter(|(_, is_exported)| *is_exported && scenario.pool_metrics);
        Self {
            targets: BTreeMap::new(),
            runtime_signals: exported.map(|(signal, _)| signal).collect(),
            next_broker_scrape: START + random.f64() * scenario.interval(),
            broker_queue: None,
            random,
        }
    }

    /// Starts the scrapes that are due, and advances the others. Returns whether there are samples
    /// to deliver.
    pub fn scrape(&mut self, world: &World) -> bool {
        let (scenario, now, mut has_new_samples) = (world.scenario, world.now, false);
        for pod in &world.deployment.pods {
            let Some(target) = self.targets.get_mut(&pod.name) else {
                let target = ScrapedPod {
                    next_scrape: now + self.random.f64() * scenario.interval(),
                    ..ScrapedPod::default()
                };
                self.targets.insert(pod.name.clone(), target);
                continue;
            };
            target.advance_scrape(pod, &self.runtime_signals, world);
            if now >= target.next_scrape {
                target.next_scrape += scenario.interval();
                if self.random.f64() >= scenario.lost_scrapes {
                    target.read_container(pod, world);
                    if scenario.pool_metrics && target.scrape.is_none() {
                        target.scrape = Some(Scrape {
                            began: now,
                            position: pod.pool.join_queue(),
                            // The queue is looked at once a second, so a turn takes that long.
                            turns_left: TURNS_PER_SCRAPE.min(timeout(scenario) as u32),
                            restarts: pod.restarts,
                        });
                        target.advance_scrape(pod, &self.runtime_signals, world);
                    }
                }
            }
            has_new_samples |= !target.undelivered.is_empty();
        }
        if scenario.work_from == WorkSource::Pull && now >= self.next_broker_scrape {
            self.next_broker_scrape += scenario.interval();
            if self.random.f64() >= scenario.lost_scrapes {
                (self.broker_queue, has_new_samples) =
                    (Some(gauge(world.broker.length() as f64, now)), true);
            }
        }
        has_new_samples
    }

    pub fn deliver(&mut self, world: &World, readings: &mut Readings) {
        let pods = &world.deployment.pods;
        if self.targets.len() > pods.len() {
            (self.targets).retain(|name, _| pods.iter().any(|pod| pod.name == *name));
        }
        let signals = self.runtime_signals.iter().chain(&CONTAINER_SIGNALS);
        for &signal in signals.chain(&[Signal::Up]) {
            let mut by_pod = match readings.signals.remove(&signal) {
                Some(Reading::PerPod(by_pod)) => by_pod,
                _ => BTreeMap::new(),
            };
            by_pod.retain(|name, _| self.targets.contains_key(name));
            for (name, target) in &self.targets {
                for (_, sample) in target.undelivered.iter().filter(|(of, _)| *of == signal) {
                    match sample {
                        Some(sample) => by_pod.insert(name.clone(), *sample),
                        None => by_pod.remove(name),
                    };
                }
            }
            let reading = match by_pod.is_empty() {
                true => Reading::Empty,
                false => Reading::PerPod(by_pod),
            };
            readings.signals.insert(signal, reading);
        }
        (self.targets.values_mut()).for_each(|target| target.undelivered.clear());
        if let Some(queue) = self.broker_queue {
            readings
                .signals
                .insert(Signal::Queue, Reading::Whole(queue));
        }
    }
}

impl ScrapedPod {
    /// Reads cAdvisor's figures, which arrive even if the application does not answer.
    fn read_container(&mut self, pod: &SimulatedPod, world: &World) {
        let now = world.now;
        if !pod.is_running(now) {
            self.undelivered
                .extend(CONTAINER_SIGNALS.map(|signal| (signal, None)));
        } else if (self.cpu_seconds.0).is_none_or(|(at, _)| now - at >= CADVISOR_REFRESH) {
            let most = world.scenario.node_cpu.at(now);
            let cpu = self.cpu_seconds.rate(pod.cpu_seconds, now);
            let cpu = cpu.map(|cpu| Sample {
                value: cpu.value.min(most),
                ..cpu
            });
            let node = if most < 1.0 { 1.0 } else { CALM_NODE_CPU };
            let node = world.scenario.shared_node.then(|| gauge(node, now));
            let threads = f64::from(pod.pool.threads()) + OTHER_THREADS;
            let threads = (!world.scenario.is_read_directly()).then(|| gauge(threads, now));
            self.undelivered.extend([
                (Signal::Cpu, cpu),
                (Signal::NodeCpu, node),
                (Signal::Memory, Some(gauge(MEMORY_SHARE, now))),
                (Signal::ContainerThreads, threads),
            ]);
        }
    }

    /// Moves the scrape that is under way through the pool's queue, and records its answer or its
    /// failure.
    fn advance_scrape(&mut self, pod: &SimulatedPod, signals: &[Signal], world: &World) {
        let (Some(scrape), scenario) = (&mut self.scrape, world.scenario) else {
            return;
        };
        let is_refused = !pod.is_listening(world.now, scenario) || pod.restarts != scrape.restarts;
        while scrape.turns_left > 0 && pod.pool.has_reached(scrape.position) {
            scrape.turns_left -= 1;
            scrape.position = pod.pool.join_queue();
        }
        let (at, is_over) = (scrape.began, world.now - scrape.began >= timeout(scenario));
        let is_during = |periods: &[Period]| periods.iter().any(|period| period.contains(at));
        let has_reply = !is_refused && scrape.turns_left == 0 && !is_during(&scenario.page_stalls);
        let is_error = has_reply && is_during(&scenario.page_failures);
        let is_answered = has_reply && !is_error;
        if scenario.is_read_directly() {
            let (now, duration) = (world.now, world.now - at);
            self.scrape.take_if(|_| has_reply || is_refused || is_over);
            if has_reply {
                self.last_duration = Some(duration);
                self.undelivered.push((Signal::Up, Some(gauge(true, now))));
                for &signal in signals {
                    let sample = is_answered.then(|| self.read_pool(signal, pod, scenario, now));
                    self.undelivered.push((signal, sample.flatten()));
                }
            } else if (self.last_duration)
                .is_some_and(|last| is_refused || duration >= (2.0 * last).clamp(1.0, 5.0))
            {
                self.undelivered.push((Signal::Up, Some(gauge(false, now))));
            }
            return;
        }
        if !has_reply && !is_refused && !is_over {
            return;
        }
        self.scrape = None;
        self.undelivered
            .push((Signal::Up, Some(gauge(is_answered, at))));
        for &signal in signals {
            let sample = is_answered.then(|| self.read_pool(signal, pod, scenario, at));
            self.undelivered.push((signal, sample.flatten()));
        }
    }

    fn read_pool(
        &mut self,
        signal: Signal,
        pod: &SimulatedPod,
        scenario: &Scenario,
        at: UnixTime,
    ) -> Option<Sample> {
        let pool = &pod.pool;
        let value = match signal {
            Signal::Queue => pool.queue.length() as f64,
            Signal::Threads => pool.threads().into(),
            Signal::InFlight => pool.busy.into(),
            Signal::Busy => f64::from(pool.busy) / f64::from(pool.slots),
            Signal::Completed if scenario.has_ingress() && !scenario.busy_metric => {
                return (self.completed).rate(WORK_ITEMS_PER_REQUEST * pool.completed, at);
            }
            Signal::Completed => return self.completed.rate(pool.completed, at),
            _ => return None,
        };
        Some(gauge(value, at))
    }
}
