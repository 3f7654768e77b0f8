//! Kubernetes' HorizontalPodAutoscaler, with its default behaviour.

use std::collections::{BTreeMap, VecDeque};

use super::deployment::Deployment;
use super::scenario::{Hpa, HpaMetric, START, Scenario};
use crate::policy::{Seconds, UnixTime};

const SYNC_PERIOD: Seconds = 15.0;
const TOLERANCE: f64 = 0.1;
/// One step adds as many pods as there are, or this many if that is more.
const LEAST_STEP: u32 = 4;

pub struct SimulatedHpa {
    hpa: Hpa,
    pub minimum: u32,
    pub maximum: u32,
    synced: UnixTime,
    /// The counters at the last sync: the proxies' count of requests, and each pod's CPU time by
    /// the pod's number.
    offered: f64,
    cpu_seconds: BTreeMap<u32, Seconds>,
    recommendations: VecDeque<(UnixTime, u32)>,
}

impl SimulatedHpa {
    pub fn of(scenario: &Scenario) -> Option<Self> {
        Some(Self {
            hpa: scenario.hpa?,
            minimum: scenario.replicas,
            maximum: scenario.max_replicas,
            synced: START,
            offered: 0.0,
            cpu_seconds: BTreeMap::new(),
            recommendations: VecDeque::new(),
        })
    }

    /// Returns the replicas that the HPA wants, if a sync is due. `offered` is the proxies' count
    /// of requests so far.
    pub fn sync(&mut self, deployment: &Deployment, offered: f64, now: UnixTime) -> Option<u32> {
        if now - self.synced < SYNC_PERIOD {
            return None;
        }
        let used = match self.hpa.metric {
            HpaMetric::Requests => offered - self.offered,
            HpaMetric::Cpu => (deployment.staying())
                .map(|pod| pod.cpu_seconds - self.cpu_seconds.get(&pod.number).unwrap_or(&0.0))
                .sum(),
        };
        let counters = deployment
            .staying()
            .map(|pod| (pod.number, pod.cpu_seconds));
        (self.synced, self.offered, self.cpu_seconds) = (now, offered, counters.collect());

        let (current, needed) = (deployment.wanted, used / SYNC_PERIOD / self.hpa.target);
        // With no ready pod the HPA has no metric, and keeps the present count.
        let keeps_count = (needed / f64::from(current) - 1.0).abs() <= TOLERANCE
            || !deployment.staying().any(|pod| pod.is_ready());
        let recommended = if keeps_count {
            current
        } else {
            needed.ceil() as u32
        };
        self.recommendations
            .retain(|(at, _)| now - *at < self.hpa.scale_in_after);
        self.recommendations.push_back((now, recommended));
        let recent = self.recommendations.iter().map(|(_, count)| *count).max()?;
        let wanted = recommended.max(recent.min(current));
        let most = current + current.max(LEAST_STEP);
        Some(wanted.min(most).max(self.minimum).min(self.maximum))
    }
}
