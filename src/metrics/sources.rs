//! Direct reading and Prometheus as one source: each signal comes from the fresher of the two, and
//! falls back to the other by itself.

use std::collections::{BTreeMap, HashMap};

use futures::future::{BoxFuture, pending};
use parking_lot::Mutex;

use super::detail::{RememberedDetail, percentile_note};
use super::direct::{Direct, DirectConfig};
use super::merge::merge;
use super::prometheus::{DEFAULT_SOURCE, Prometheus, SourceConfig};
use super::source::{Measurements, Source};
use super::subject::Subject;
use crate::policy::{
    PolicyKey, Problem, Signal, SourceName, SourceStatus, StarvationPolicy, UnixTime,
    sidecar::Orders,
};

pub struct Sources {
    direct: Option<Direct>,
    prometheus: Prometheus,
    /// Whether a default Prometheus is configured.
    has_default: bool,
    details: Mutex<HashMap<PolicyKey, RememberedDetail>>,
}

impl Sources {
    pub fn new(
        direct: DirectConfig,
        servers: BTreeMap<String, SourceConfig>,
        cluster: Option<kube::Client>,
    ) -> Result<Self, Problem> {
        Ok(Self {
            direct: direct.enabled.then(|| Direct::new(direct, cluster)),
            has_default: servers.contains_key(DEFAULT_SOURCE),
            prometheus: Prometheus::new(servers)?,
            details: Mutex::default(),
        })
    }
}

impl Source for Sources {
    fn read(&self, policy: &StarvationPolicy, subject: &Subject) -> Measurements {
        let mut measured = match &self.direct {
            None => with_status_entry(self.prometheus.read(policy, subject)),
            Some(direct) if !self.has_default && !policy.spec.metrics.needs_prometheus() => {
                self.prometheus.forget(&PolicyKey::of(policy));
                direct.read(policy, subject)
            }
            Some(direct) => {
                let scraped = with_status_entry(self.prometheus.read(policy, subject));
                merge(&policy.spec, subject, direct.read(policy, subject), scraped)
            }
        };
        let signals = &measured.readings.signals;
        let is_probed = |signal| signal == Signal::QueueWait && measured.is_probed;
        let missing = signals.iter();
        let missing =
            missing.filter(|(signal, reading)| !reading.has_samples() && !is_probed(**signal));
        let missing = SourceStatus::new(
            SourceName::None,
            missing.map(|(signal, _)| *signal),
            None,
            None,
        );
        (measured.sources).extend(Some(missing).filter(|entry| !entry.signals.is_empty()));
        if let Some(preset) = subject.ingress {
            let mut details = self.details.lock();
            let known = details.entry(PolicyKey::of(policy)).or_default();
            measured.detail = known.update(std::mem::take(&mut measured.detail), UnixTime::now());
            let note = percentile_note(&policy.spec, preset, &measured.detail);
            measured.notes.extend(note);
        }
        measured
    }

    fn set_urgent(&self, policy: &PolicyKey, is_urgent: bool) {
        if let Some(direct) = &self.direct {
            direct.set_urgent(policy, is_urgent);
        }
    }

    fn steer(&self, policy: &PolicyKey, orders: Option<Orders>) -> bool {
        (self.direct.as_ref()).is_some_and(|direct| direct.steer(policy, orders))
    }

    fn forget(&self, policy: &PolicyKey) {
        self.direct.iter().for_each(|direct| direct.forget(policy));
        self.prometheus.forget(policy);
        self.details.lock().remove(policy);
    }

    fn updated(&self) -> BoxFuture<'_, Vec<PolicyKey>> {
        let direct = self.direct.as_ref();
        let direct = direct.map_or(Box::pin(pending()) as BoxFuture<_>, Direct::updated);
        Box::pin(async {
            tokio::select! {
                policies = direct => policies,
                policies = self.prometheus.updated() => policies,
            }
        })
    }
}

/// Adds Prometheus's entry for the status.
fn with_status_entry(mut scraped: Measurements) -> Measurements {
    let signals = scraped.readings.signals.iter();
    let signals: Vec<_> = signals
        .filter(|(_, reading)| reading.has_samples())
        .map(|(signal, _)| *signal)
        .collect();
    let interval = (!signals.is_empty()).then_some(scraped.readings.interval);
    let problem = scraped
        .problem
        .as_ref()
        .map(|problem| problem.message.clone());
    let message = problem.or_else(|| Some(scraped.gaps.values().next()?.to_string()));
    let status = SourceStatus::new(SourceName::Prometheus, signals, interval, message);
    scraped.sources.push(status);
    scraped
}
