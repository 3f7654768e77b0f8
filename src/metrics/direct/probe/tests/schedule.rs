//! The pace and the bookkeeping, on a clock that the tests move themselves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::metrics::direct::probe::calm_period;
use crate::metrics::direct::probe::clock::Timestamp;
use crate::metrics::direct::probe::pod::{Connection, Target};
use crate::metrics::direct::probe::request::{Address, Failure};
use crate::metrics::direct::probe::schedule::{DueProbe, Schedule};
use crate::metrics::direct::tests::support::{LOOPBACK, endpoint};
use crate::policy::{HttpVersion, PodEndpoint, PodProbes, UnixTime};

const STEP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Behaviour {
    AnswersAfter(u64),
    Refuses,
    /// As a .NET pod does whose pool has been deadlocked for a while.
    Closes,
    /// As behind a NetworkPolicy.
    DropsPackets,
}
use Behaviour::*;

const QUICK: Behaviour = AnswersAfter(10);
const HUNG: Behaviour = AnswersAfter(u32::MAX as u64);

struct World {
    schedule: Schedule,
    now: Timestamp,
    endpoint: Arc<PodEndpoint>,
    pods: Vec<Behaviour>,
    /// Each with its end, and whether that is an answer.
    open: Vec<(DueProbe, Instant, Result<(), Failure>)>,
    /// The pods that were probed, and the wakes, in the last call of `run`.
    probed: Vec<String>,
    wakes: Vec<Duration>,
}

impl World {
    fn new(pods: Vec<Behaviour>) -> Self {
        let mut world = Self {
            schedule: Schedule::default(),
            now: Timestamp {
                at: Instant::now(),
                wall: UnixTime::from_secs(1000.0),
                stalled: Duration::ZERO,
            },
            endpoint: Arc::new(endpoint(LOOPBACK, &[])),
            pods,
            open: Vec::new(),
            probed: Vec::new(),
            wakes: Vec::new(),
        };
        world.schedule.calm_period = calm_period(None);
        world.set_targets(0);
        world
    }

    /// Every pod has answered quickly.
    fn warm(count: usize) -> Self {
        let mut world = Self::new(vec![QUICK; count]);
        world.run(1.2 * count as f64);
        while !world.open.is_empty() {
            world.run(0.01);
        }
        world
    }

    fn set_targets(&mut self, incarnation: u32) {
        let target = |index: usize| Target {
            pod: index.to_string(),
            incarnation,
            address: Address {
                socket: (LOOPBACK, 80).into(),
                path: "/".into(),
                version: HttpVersion::Http1,
            },
            endpoint: Arc::downgrade(&self.endpoint),
        };
        let targets = (0..self.pods.len()).map(target).collect();
        self.schedule.set_targets(targets);
    }

    fn run(&mut self, seconds: f64) {
        let start = self.now.at;
        (self.probed, self.wakes) = Default::default();
        while (self.now.at - start).as_secs_f64() < seconds {
            let (now, mut sent) = (self.now, Vec::new());
            for (due, _, result) in self.open.extract_if(.., |(_, end, _)| *end <= now.at) {
                if result.is_ok() {
                    self.schedule.answered(&due.pod, due.id, now);
                }
                self.schedule.closed(&due.pod, due.id, result);
            }
            self.schedule.send_due(now, &mut |due| {
                sent.push(due);
                Some(Box::new(()) as Connection)
            });
            sent.into_iter().for_each(|due| self.deliver(due));
            if self.schedule.wake_due(now).0 {
                self.wakes.push(now.at - start);
            }
            self.advance(STEP);
        }
    }

    fn deliver(&mut self, due: DueProbe) {
        let (millis, result) = match self.pods[due.pod.parse::<usize>().unwrap()] {
            Refuses => (0, Err(Failure::Refused)),
            Closes => (0, Err(Failure::Broken)),
            DropsPackets if due.is_connect_timed => (120_000, Err(Failure::TimedOut)),
            DropsPackets => (5000, Err(Failure::Unreachable)),
            AnswersAfter(millis) => {
                self.schedule.connected(&due.pod, due.id, self.now);
                match millis {
                    120_000.. => (120_000, Err(Failure::TimedOut)),
                    _ => (millis, Ok(())),
                }
            }
        };
        self.probed.push(due.pod.clone());
        let end = self.now.at + Duration::from_millis(millis);
        self.open.push((due, end, result));
    }

    fn advance(&mut self, by: Duration) {
        self.now.at += by;
        self.now.wall += by.as_secs_f64();
    }

    fn stall(&mut self, length: Duration) {
        self.advance(length);
        self.now.stalled += length;
    }

    fn run_until_probed(&mut self) {
        self.run(0.01);
        while self.probed.is_empty() {
            self.run(0.01);
        }
    }

    fn reading(&self) -> Option<PodProbes> {
        self.schedule.readings(self.now).remove("0")
    }

    fn silence(&self) -> Option<f64> {
        Some(self.now.wall - self.reading()?.silent_since?)
    }

    fn distinct(&self) -> usize {
        BTreeSet::from_iter(&self.probed).len()
    }
}

#[test]
fn a_calm_service_is_probed_one_pod_a_second_and_wakes_its_policy_once() {
    let mut world = World::new(vec![QUICK; 5]);
    world.run(0.01);
    assert_eq!(world.probed.len(), 1);
    world.run(60.0);
    assert!((54..=67).contains(&world.probed.len()));
    assert_eq!((world.distinct(), world.wakes.len()), (5, 1));
    let answers = world.reading().unwrap().answers;
    assert!((2..=4).contains(&answers.len()) && answers.iter().all(|answer| answer.wait == 0.0));
}

#[test]
fn services_behind_an_ingress_share_twenty_probes_a_second() {
    let seconds = |policies| calm_period(Some(policies)).as_secs_f64();
    assert_eq!([1, 300, 1000].map(seconds), [1.5, 15.0, 50.0]);
}

#[test]
fn urgency_probes_at_once_and_about_eight_pods_a_second() {
    for (count, at_once) in [(3, 3), (8, 8), (40, 6)] {
        let mut world = World::warm(count);
        world.schedule.set_urgent(true);
        world.run(0.12);
        assert!(world.probed.len() >= at_once, "{count}");
        world.run(30.0);
        let rate = world.probed.len() as f64 / 30.0;
        assert!((rate - count.min(8) as f64).abs() < 0.6, "{count}: {rate}");
        assert_eq!(world.distinct(), count);
        assert!(world.wakes.len() >= 29);
    }
}

#[test]
fn a_wait_is_the_round_trip_less_the_shortest() {
    let mut world = World::new(vec![AnswersAfter(300)]);
    world.run(3.0);
    let obstacle = world.schedule.obstacle(world.now).unwrap();
    assert!(obstacle.contains("took 300 ms"), "{obstacle}");
    world.pods[0] = AnswersAfter(2300);
    world.run(10.0);
    let reading = world.reading().unwrap();
    assert_eq!(reading.answers.last().unwrap().wait, 2.0);
    assert!(world.now.wall - reading.open_since.unwrap() <= 2.001);
    assert!(world.silence().unwrap() < 1.0);
    assert!(world.probed.len() >= 8, "it does not wait for answers");
}

#[test]
fn an_open_probe_wakes_the_policy_early_and_then_each_second() {
    let mut world = World::warm(1);
    world.pods[0] = HUNG;
    world.run_until_probed();
    world.run(3.5);
    let wakes: Vec<_> = world.wakes.iter().map(Duration::as_millis).collect();
    assert_eq!(wakes, [100, 350, 600, 1000, 2000, 3000]);
}

#[test]
fn a_hung_pod_stays_silent_past_the_deadline_with_few_probes_open() {
    let mut world = World::warm(1);
    world.pods[0] = HUNG;
    world.run_until_probed();
    for _ in 0..300 {
        world.run(1.0);
        assert!((1..=36).contains(&world.open.len()));
    }
    assert!(world.silence().unwrap() > 299.0);
    assert_eq!(world.reading().unwrap().answers.len(), 1);

    world.set_targets(1);
    assert_eq!(world.reading(), None, "a restart starts afresh");
}

#[test]
fn a_hung_pod_of_a_large_service_stays_in_the_sample() {
    let mut world = World::warm(30);
    world.pods[0] = HUNG;
    world.schedule.set_urgent(true);
    world.run(20.0);
    let before = world.open.iter().filter(|open| open.0.pod == "0").count();
    world.run(5.0);
    assert!(before > 0 && world.probed.iter().any(|pod| pod == "0"));
}

#[test]
fn the_port_is_blamed_only_if_the_pod_has_never_answered_there() {
    for behaviour in [Refuses, Closes] {
        for (mut world, is_blamed) in [(World::new(vec![QUICK]), true), (World::warm(1), false)] {
            world.pods[0] = behaviour;
            world.run(30.0);
            let obstacle = world.schedule.obstacle(world.now).unwrap();
            assert_eq!(obstacle.contains("probe-port"), is_blamed, "{obstacle}");
        }
    }
}

#[test]
fn what_keeps_probes_from_the_pods_is_never_a_queue() {
    for (behaviour, words) in [
        (DropsPackets, "NetworkPolicy"),
        (Refuses, "refuses"),
        (HUNG, "has not answered yet"),
    ] {
        let mut world = World::new(vec![behaviour; 2]);
        assert!(world.schedule.is_starting(world.now));
        world.run(100.0);
        assert!(world.schedule.readings(world.now).is_empty());
        assert!(world.schedule.obstacle(world.now).unwrap().contains(words));
        assert!(world.probed.len() < 20, "{words}");
    }
    for behaviour in [DropsPackets, Refuses] {
        let mut world = World::warm(1);
        world.pods[0] = behaviour;
        world.schedule.set_urgent(true);
        for _ in 0..30 {
            world.run(1.0);
            let reading = world.reading().unwrap();
            assert_eq!((reading.open_since, reading.silent_since), (None, None));
        }
        world.run(40.0);
        assert_eq!(world.reading(), None);
    }
}

#[test]
fn a_full_backlog_is_a_wait_once_the_pod_has_shown_a_queue() {
    let mut world = World::warm(1);
    world.pods[0] = AnswersAfter(500);
    world.run(3.0);
    world.pods[0] = DropsPackets;
    world.run(10.0);
    assert!(world.silence().unwrap() > 8.0);
}

#[test]
fn a_stall_of_the_operator_is_no_wait() {
    let mut world = World::warm(1);
    world.run_until_probed();
    let before = world.reading().unwrap().answers;
    world.stall(Duration::from_secs(3));
    assert!(world.silence().unwrap() < 0.001);
    world.run(0.01);
    assert_eq!(world.reading().unwrap().answers, before);

    // A long wait is still measured, without the stall.
    world.pods[0] = AnswersAfter(4010);
    world.run_until_probed();
    world.stall(Duration::from_secs(1));
    world.run(4.0);
    assert_eq!(world.reading().unwrap().answers.last().unwrap().wait, 3.0);
}

#[test]
fn a_pod_that_has_left_the_cache_is_not_probed_until_the_policy_has_looked_again() {
    let mut world = World::warm(1);
    world.endpoint = Arc::new(endpoint(LOOPBACK, &[]));
    world.run(5.0);
    assert_eq!((world.probed.len(), world.wakes.len()), (0, 1));
    world.set_targets(0);
    world.run(0.01);
    assert_eq!(world.probed.len(), 1);
}
