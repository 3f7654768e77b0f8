//! Direct reading and Prometheus as one source: each signal comes from the fresher of the two, and
//! falls back to the other by itself.

use std::collections::{BTreeMap, HashMap};

use futures::future::{BoxFuture, pending};
use parking_lot::Mutex;

use super::detail::{KnownDetail, percentile_note};
use super::direct::{Direct, DirectConfig};
use super::objectives;
use super::prometheus::{DEFAULT_SOURCE, Prometheus, SourceConfig};
use super::source::{Measurements, RuntimeMetrics, Source, is_per_pod};
use super::subject::{Proxies, Subject};
use crate::policy::{
    PolicyKey, PolicySpec, Problem, Reading, Readings, Reason, Sample, Seconds, Signal, SourceName,
    SourceStatus, StarvationPolicy, UnixTime,
};

pub struct Sources {
    direct: Option<Direct>,
    prometheus: Prometheus,
    has_default: bool,
    details: Mutex<HashMap<PolicyKey, KnownDetail>>,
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
            None => listed(self.prometheus.read(policy, subject)),
            Some(direct) if !self.has_default && !policy.spec.metrics.needs_prometheus() => {
                self.prometheus.forget(&PolicyKey::of(policy));
                direct.read(policy, subject)
            }
            Some(direct) => {
                let scraped = listed(self.prometheus.read(policy, subject));
                merge(&policy.spec, subject, direct.read(policy, subject), scraped)
            }
        };
        let signals = &measured.readings.signals;
        let is_probed = |signal| signal == Signal::QueueWait && measured.is_probed;
        let missing = signals.iter();
        let missing =
            missing.filter(|(signal, reading)| !reading.has_samples() && !is_probed(**signal));
        let missing = SourceStatus::new(SourceName::None, missing.map(|it| *it.0), None, None);
        (measured.sources).extend(Some(missing).filter(|it| !it.signals.is_empty()));
        if let Some(preset) = subject.ingress {
            let mut details = self.details.lock();
            let known = details.entry(PolicyKey::of(policy)).or_default();
            measured.detail = known.follow(std::mem::take(&mut measured.detail), UnixTime::now());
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
fn listed(mut scraped: Measurements) -> Measurements {
    let signals = scraped.readings.signals.iter();
    let signals: Vec<_> = signals
        .filter(|(_, it)| it.has_samples())
        .map(|it| *it.0)
        .collect();
    let interval = (!signals.is_empty()).then_some(scraped.readings.interval);
    let problem = scraped.problem.as_ref().map(|it| it.message.clone());
    let message = problem.or_else(|| Some(scraped.gaps.values().next()?.to_string()));
    let status = SourceStatus::new(SourceName::Prometheus, signals, interval, message);
    scraped.sources.push(status);
    scraped
}

pub(super) fn merge(
    spec: &PolicySpec,
    subject: &Subject,
    mut direct: Measurements,
    mut merged: Measurements,
) -> Measurements {
    let is_own = |signal: &Signal| spec.metrics.queries.contains_key(signal);
    let takes_traffic = has_better_traffic(spec, subject, &direct, &merged);
    let mut takes_pods = false;
    if takes_traffic {
        let scraped = &mut merged.readings;
        scraped
            .signals
            .retain(|signal, _| is_per_pod(*signal) || is_own(signal));
        merged
            .gaps
            .retain(|signal, _| is_per_pod(*signal) || is_own(signal));
        scraped.routes = std::mem::take(&mut direct.readings.routes);
        scraped.histogram = direct.readings.histogram.take();
        scraped.route_histograms = std::mem::take(&mut direct.readings.route_histograms);
        merged.detail = std::mem::take(&mut direct.detail);
        (scraped.interval, scraped.partial) = (direct.readings.interval, false);
    }
    for (signal, reading) in std::mem::take(&mut direct.readings.signals) {
        if is_own(&signal) || (!is_per_pod(signal) && !takes_traffic) {
            continue;
        }
        let known = merged.readings.signals.remove(&signal);
        takes_pods |= matches!(signal, Signal::Queue | Signal::QueueWait) && reading.has_samples();
        let reading = match (known, reading) {
            (Some(Reading::PerPod(scraped)), Reading::PerPod(read)) => {
                Reading::PerPod(merge_pods(signal, scraped, read))
            }
            (Some(known), Reading::Empty) => known,
            (_, reading) => reading,
        };
        if let Some(interval) = direct.readings.intervals.remove(&signal) {
            merged.readings.intervals.entry(signal).or_insert(interval);
        }
        match direct.gaps.remove(&signal) {
            _ if reading.has_samples() => _ = merged.gaps.remove(&signal),
            Some(why) => _ = merged.gaps.entry(signal).or_insert(why),
            None => {}
        }
        merged.readings.signals.insert(signal, reading);
    }

    merged.readings.shortest_round_trip = direct.readings.shortest_round_trip;
    merged.readings.probes = std::mem::take(&mut direct.readings.probes);
    (merged.is_probed, merged.probe_gap) = (direct.is_probed, direct.probe_gap.take());

    let stands_in = (spec.latency_objective.is_none() || takes_traffic)
        && (spec.queue_objective.is_none() || takes_pods || direct.is_probed);
    if stands_in {
        let scraped = merged.readings.interval;
        stand_in(spec, &direct, &mut merged);
        if direct.is_probed && !takes_pods {
            keep_interval(&mut merged.readings, scraped);
        }
    } else if let Some(problem) = &merged.problem {
        // Prometheus knows nothing of the probes.
        let unmet = objectives::unmet(spec, &merged);
        let is_probed_instead =
            problem.reason == Reason::NoData && direct.is_probed && unmet.is_none();
        if problem.reason == Reason::ObjectiveUnmeasured || is_probed_instead {
            merged.problem = unmet;
        }
        merged.pending |=
            merged.problem.is_some() && direct.pending && spec.metrics.queries.is_empty();
    }
    if !matches!(merged.runtime, Some(RuntimeMetrics::Found(_))) {
        merged.runtime = direct.runtime.or(merged.runtime);
    }
    for status in &mut direct.sources {
        let is_passed_over = status.source == SourceName::Proxies && !takes_traffic;
        if is_passed_over && !status.signals.is_empty() {
            status.signals.clear();
            let why = "Prometheus is used instead: it sees more proxies, is fresher, or answers \
                       the policy's own queries";
            status.message.get_or_insert(why.into());
        }
    }
    merged.sources.splice(..0, direct.sources);
    merged
}

/// Direct reading measures the objectives, so Prometheus's troubles matter only to what the policy
/// has asked of it by name.
fn stand_in(spec: &PolicySpec, direct: &Measurements, merged: &mut Measurements) {
    let queries = &spec.metrics.queries;
    for (signal, reading) in &mut merged.readings.signals {
        if *reading == Reading::Failed && !queries.contains_key(signal) {
            *reading = Reading::Empty;
        }
    }
    if spec.latency_objective.is_none() {
        let has_failed = merged.problem.is_some() || merged.pending;
        let scraped = Some(merged.readings.interval).filter(|_| !has_failed);
        merged.readings.interval = direct.readings.interval.min(scraped.unwrap_or(f64::MAX));
    }
    let asked = merged
        .problem
        .take()
        .filter(|problem| match problem.reason {
            Reason::NoData | Reason::ObjectiveUnmeasured | Reason::AmbiguousRoute => false,
            Reason::SourceNotFound => true,
            Reason::SourceNotAllowed if spec.metrics.source.is_some() => true,
            _ => !queries.is_empty(),
        });
    let disputed = direct.problem.clone();
    let disputed = disputed.filter(|problem| problem.reason == Reason::AmbiguousRoute);
    merged.pending = false;
    merged.problem = asked
        .or_else(|| objectives::unmet(spec, merged))
        .or(disputed);
}

/// The pods' signals are no fresher for the probes being frequent.
fn keep_interval(readings: &mut Readings, scraped: Seconds) {
    if scraped > readings.interval {
        for signal in readings
            .signals
            .keys()
            .filter(|signal| is_per_pod(**signal))
        {
            readings.intervals.entry(*signal).or_insert(scraped);
        }
    }
}

/// The signals of traffic must add up, so they all come from one source.
fn has_better_traffic(
    spec: &PolicySpec,
    subject: &Subject,
    direct: &Measurements,
    scraped: &Measurements,
) -> bool {
    let proxies = |measured: &Measurements| {
        let sample = measured.readings.since(Signal::Proxies, UnixTime::EPOCH)?;
        Some(sample.value)
    };
    let queries = &spec.metrics.queries;
    let Some(read) = proxies(direct).filter(|_| !queries.contains_key(&Signal::Latency)) else {
        return false;
    };
    proxies(scraped).is_none_or(|seen| {
        let has_own_queries = queries.keys().any(|it| !is_per_pod(*it));
        // Prometheus counts the callers' sidecars, and direct reading those of the target.
        let sees_all = read >= seen || subject.proxies == Proxies::Sidecars;
        sees_all && !has_own_queries && direct.readings.interval <= scraped.readings.interval
    })
}

fn merge_pods(
    signal: Signal,
    mut merged: BTreeMap<String, Sample>,
    direct: BTreeMap<String, Sample>,
) -> BTreeMap<String, Sample> {
    for (pod, read) in direct {
        let scraped = merged.entry(pod).or_insert(read);
        let is_better = match signal {
            // cAdvisor's figure includes throttling, and is hardly ever the older.
            Signal::Cpu => read.from > scraped.at,
            // If Prometheus has been answered since, the pod is silent to the operator alone.
            Signal::Up if read.value < scraped.value => read.from > scraped.at,
            _ => read.at > scraped.at,
        };
        if is_better {
            *scraped = read;
        }
    }
    merged
}
