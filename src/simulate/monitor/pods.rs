//! Scrapes of the pods, of cAdvisor and of a broker.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::policy::{Reading, Readings, Sample, Seconds, Signal, UnixTime};
use crate::simulate::chance::Stream;
use crate::simulate::pod::SimulatedPod;
use crate::simulate::pool::Place;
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

fn level(value: impl Into<f64>, at: UnixTime) -> Sample {
    let (value, from) = (value.into(), at);
    Sample { value, from, at }
}

/// A scrape that has yet to be answered. Its samples will bear the time at which it began.
struct Scrape {
    began: UnixTime,
    place: Place,
    turns_left: u32,
    /// Of the container, when the scrape began.
    restarts: u32,
}

#[derive(Default)]
struct Target {
    next_scrape: UnixTime,
    scrape: Option<Scrape>,
    /// How long its last answer took.
    last_duration: Option<Seconds>,
    completed: Counter,
    cpu_seconds: Counter,
    /// What is not yet delivered. `None` ends a series.
    news: Vec<(Signal, Option<Sample>)>,
}

pub struct PodScrapes {
    /// By the pod's name.
    targets: BTreeMap<String, Target>,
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
            .filter(|it| it.1 && scenario.pool_metrics);
        Self {
            targets: BTreeMap::new(),
            runtime_signals: exported.map(|(signal, _)| signal).collect(),
            next_broker_scrape: START + random.f64() * scenario.interval(),
            broker_queue: None,
            random,
        }
    }

    /// Says whether there is anything new to deliver.
    pub fn scrape(&mut self, world: &World) -> bool {
        let (scenario, now, mut any) = (world.scenario, world.now, false);
        for pod in &world.deployment.pods {
            let Some(target) = self.targets.get_mut(&pod.name) else {
                let target = Target {
                    next_scrape: now + self.random.f64() * scenario.interval(),
                    ..Target::default()
                };
                self.targets.insert(pod.name.clone(), target);
                continue;
            };
            target.follow_scrape(pod, &self.runtime_signals, world);
            if now >= target.next_scrape {
                target.next_scrape += scenario.interval();
                if self.random.f64() >= scenario.lost_scrapes {
                    target.read_container(pod, world);
                    if scenario.pool_metrics && target.scrape.is_none() {
                        target.scrape = Some(Scrape {
                            began: now,
                            place: pod.pool.join_queue(),
                            // The queue is looked at once a second, so a turn takes that long.
                            turns_left: TURNS_PER_SCRAPE.min(timeout(scenario) as u32),
                            restarts: pod.restarts,
                        });
                        target.follow_scrape(pod, &self.runtime_signals, world);
                    }
                }
            }
            any |= !target.news.is_empty();
        }
        if scenario.work_from == WorkSource::Pull && now >= self.next_broker_scrape {
            self.next_broker_scrape += scenario.interval();
            if self.random.f64() >= scenario.lost_scrapes {
                (self.broker_queue, any) = (Some(level(world.broker.length() as f64, now)), true);
            }
        }
        any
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
                for (_, sample) in target.news.iter().filter(|news| news.0 == signal) {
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
        (self.targets.values_mut()).for_each(|target| target.news.clear());
        if let Some(queue) = self.broker_queue {
            readings
                .signals
                .insert(Signal::Queue, Reading::Whole(queue));
        }
    }
}

impl Target {
    /// cAdvisor needs nothing of the application, so it goes on reporting.
    fn read_container(&mut self, pod: &SimulatedPod, world: &World) {
        let now = world.now;
        if !pod.is_running(now) {
            self.news.extend(CONTAINER_SIGNALS.map(|it| (it, None)));
        } else if (self.cpu_seconds.0).is_none_or(|(at, _)| now - at >= CADVISOR_REFRESH) {
            let most = world.scenario.node_cpu.at(now);
            let cpu = self.cpu_seconds.rate(pod.cpu_seconds, now);
            let cpu = cpu.map(|cpu| Sample {
                value: cpu.value.min(most),
                ..cpu
            });
            let node = if most < 1.0 { 1.0 } else { CALM_NODE_CPU };
            let node = world.scenario.shared_node.then(|| level(node, now));
            let threads = f64::from(pod.pool.threads()) + OTHER_THREADS;
            let threads = (!world.scenario.is_read_directly()).then(|| level(threads, now));
            self.news.extend([
                (Signal::Cpu, cpu),
                (Signal::NodeCpu, node),
                (Signal::Memory, Some(level(MEMORY_SHARE, now))),
                (Signal::ContainerThreads, threads),
            ]);
        }
    }

    /// Takes the scrape under way as far as the pod lets it.
    fn follow_scrape(&mut self, pod: &SimulatedPod, signals: &[Signal], world: &World) {
        let (Some(scrape), scenario) = (&mut self.scrape, world.scenario) else {
            return;
        };
        let is_refused = !pod.is_listening(world.now, scenario) || pod.restarts != scrape.restarts;
        while scrape.turns_left > 0 && pod.pool.has_reached(scrape.place) {
            scrape.turns_left -= 1;
            scrape.place = pod.pool.join_queue();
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
                self.news.push((Signal::Up, Some(level(true, now))));
                for &signal in signals {
                    let sample = is_answered.then(|| self.read_pool(signal, pod, scenario, now));
                    self.news.push((signal, sample.flatten()));
                }
            } else if (self.last_duration)
                .is_some_and(|last| is_refused || duration >= (2.0 * last).clamp(1.0, 5.0))
            {
                self.news.push((Signal::Up, Some(level(false, now))));
            }
            return;
        }
        if !has_reply && !is_refused && !is_over {
            return;
        }
        self.scrape = None;
        self.news.push((Signal::Up, Some(level(is_answered, at))));
        for &signal in signals {
            let sample = is_answered.then(|| self.read_pool(signal, pod, scenario, at));
            self.news.push((signal, sample.flatten()));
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
        Some(level(value, at))
    }
}
