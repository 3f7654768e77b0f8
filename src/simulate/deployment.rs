//! A Deployment's controller, with the default rolling update, under a quota of pods.

use fastrand::Rng;

use super::chance::Stream;
use super::pod::SimulatedPod;
use super::pool::Queue;
use super::scenario::{START, Scenario, has_just_passed};
use crate::decide::{PodObstacle, PodSupply, WaitingPod};
use crate::policy::{Seconds, UnixTime};

/// The age of the first pods when the scenario starts.
const FIRST_PODS_AGE: Seconds = 3600.0;
/// The defaults of `maxSurge` and `maxUnavailable` are both one in this many.
const ROLLOUT_STEPS: u32 = 4;

pub struct Deployment<'a> {
    scenario: &'a Scenario,
    /// `spec.replicas`.
    pub wanted: u32,
    /// In the order of their numbers.
    pub pods: Vec<SimulatedPod>,
    pub restarts: u32,
    pub evictions: u32,
    revision: u32,
    pods_made: u32,
    /// The quota has just refused a pod.
    is_refused: bool,
    random: Rng,
}

impl<'a> Deployment<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let mut deployment = Self {
            scenario,
            wanted: scenario.replicas,
            pods: Vec::new(),
            restarts: 0,
            evictions: 0,
            revision: 1,
            pods_made: 0,
            is_refused: false,
            random: Stream::Probes.seeded(scenario.seed),
        };
        deployment.reconcile(START - FIRST_PODS_AGE);
        for pod in &mut deployment.pods {
            pod.become_ready(START - FIRST_PODS_AGE, scenario, &mut deployment.random);
        }
        deployment
    }

    /// The pods that are not terminating.
    pub fn staying(&self) -> impl Iterator<Item = &SimulatedPod> {
        self.pods.iter().filter(|pod| !pod.is_deleted)
    }

    pub fn is_rolling_out(&self) -> bool {
        self.staying().any(|pod| pod.revision != self.revision)
    }

    pub fn has_mixed_revisions(&self) -> bool {
        let first = self.staying().next().map(|pod| pod.revision);
        self.staying().any(|pod| Some(pod.revision) != first)
    }

    /// Does the cluster's work of one second. Returns the queues of the containers that were
    /// killed. `call` is the mean service time.
    pub fn end_second(&mut self, now: UnixTime, call: Seconds) -> Vec<Queue> {
        let mut lost = Vec::new();
        self.pods.retain_mut(|pod| {
            pod.pool.end_second(now, self.scenario);
            pod.probe(now, call, self.scenario, &mut self.random);
            let Some(queue) = pod.kill_if_due(now, self.scenario) else {
                return true;
            };
            lost.push(queue);
            self.restarts += u32::from(!pod.is_deleted);
            !pod.is_deleted
        });
        self.revision += u32::from(has_just_passed(&self.scenario.rollouts, now));
        self.reconcile(now);
        lost
    }

    /// Creates and deletes pods, as far as a rollout and the quota allow.
    pub fn reconcile(&mut self, now: UnixTime) {
        let revision = self.revision;
        let count = |fits: &dyn Fn(&SimulatedPod) -> bool| {
            self.staying().filter(|pod| fits(pod)).count() as u32
        };
        let old = count(&|pod| pod.revision != revision);
        let new = count(&|pod| pod.revision == revision);
        let new_and_ready = count(&|pod| pod.revision == revision && pod.is_ready());

        let least_available = self.wanted - self.wanted / ROLLOUT_STEPS;
        let spare = (old + new_and_ready).saturating_sub(least_available);
        self.delete(spare.min(old), false, now);
        self.delete(new.saturating_sub(self.wanted), true, now);

        let most = self.wanted + self.wanted.div_ceil(ROLLOUT_STEPS);
        let missing = (most.saturating_sub(old).min(self.wanted)).saturating_sub(new);
        let quota = self.scenario.pod_quota.unwrap_or(u32::MAX);
        let room = quota.saturating_sub(self.pods.len() as u32);
        self.is_refused = missing > room;
        for _ in 0..missing.min(room) {
            self.pods_made += 1;
            let pod = SimulatedPod::new(self.pods_made, revision, now, self.scenario);
            self.pods.push(pod);
        }
    }

    pub fn evict(&mut self, name: &str, now: UnixTime) {
        let mut pods = self.pods.iter_mut();
        if let Some(pod) = pods.find(|pod| pod.name == name && !pod.is_deleted) {
            pod.delete(now);
            self.evictions += 1;
        }
    }

    /// Pods that are not ready go first, and then the newest, as in a ReplicaSet.
    fn delete(&mut self, count: u32, of_latest_revision: bool, now: UnixTime) {
        for _ in 0..count {
            let pods = self.pods.iter_mut().filter(|pod| !pod.is_deleted);
            let pods = pods.filter(|pod| (pod.revision == self.revision) == of_latest_revision);
            if let Some(pod) = pods.max_by_key(|pod| (!pod.is_ready(), pod.number)) {
                pod.delete(now);
            }
        }
    }

    pub fn supply(&self) -> PodSupply {
        let quota = self.scenario.pod_quota;
        let exhausted = quota.filter(|quota| self.pods.len() as u32 >= *quota);
        let exhausted = exhausted.map(|quota| format!("exceeded quota: limited: pods={quota}"));
        let is_sound =
            |revision| (self.staying()).any(|pod| pod.revision == revision && pod.has_been_ready);
        let waiting = self.staying().filter(|pod| !pod.has_been_ready);
        let waiting = waiting.map(|pod| WaitingPod {
            created: pod.created,
            is_scheduled: true,
            has_sound_revision: is_sound(pod.revision),
            obstacle: None,
        });
        let refusal = exhausted.clone().filter(|_| self.is_refused);
        PodSupply {
            existing: self.staying().count() as u32,
            are_all_ready: self.staying().all(SimulatedPod::is_ready),
            any_terminating: self.pods.iter().any(|pod| pod.is_deleted),
            is_rolling_out: self.is_rolling_out(),
            waiting: waiting.collect(),
            refusal: refusal.map(|message| PodObstacle {
                message,
                is_lack_of_room: true,
            }),
            exhausted_quota: exhausted,
            quotas: Some(format!("{quota:?}")),
            revision: self.staying().last().map(|pod| pod.revision.to_string()),
        }
    }
}
