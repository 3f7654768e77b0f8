//! Combines the measurements of direct reading with those of a Prometheus.

use std::collections::BTreeMap;

use super::objectives;
use super::source::{Measurements, RuntimeMetrics, is_per_pod};
use super::subject::{Proxies, Subject};
use crate::policy::{
    PolicySpec, Reading, Readings, Reason, Sample, Seconds, Signal, SourceName, UnixTime,
};

/// `merged` starts as Prometheus's measurements, and takes whatever is better in `direct`.
pub(super) fn merge(
    spec: &PolicySpec,
    subject: &Subject,
    mut direct: Measurements,
    mut merged: Measurements,
) -> Measurements {
    let takes_traffic = has_better_traffic(spec, subject, &direct, &merged);
    if takes_traffic {
        replace_traffic(spec, &mut direct, &mut merged);
    }
    let has_direct_queues = merge_signals(spec, takes_traffic, &mut direct, &mut merged);

    merged.sidecars = direct.sidecars.take();
    merged.readings.shortest_round_trip = direct.readings.shortest_round_trip;
    merged.readings.probes = std::mem::take(&mut direct.readings.probes);
    (merged.is_probed, merged.probe_gap) = (direct.is_probed, direct.probe_gap.take());

    let direct_measures_objectives = (spec.latency_objective.is_none() || takes_traffic)
        && (spec.queue_objective.is_none() || has_direct_queues || direct.is_probed);
    if direct_measures_objectives {
        let scraped = merged.readings.interval;
        ignore_prometheus_failures(spec, subject, &direct, &mut merged);
        if direct.is_probed && !has_direct_queues {
            keep_interval(&mut merged.readings, scraped);
        }
    } else {
        revise_problem(spec, &direct, &mut merged);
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

/// Drops Prometheus's traffic, apart from the policy's own queries, and takes the direct routes and
/// histograms in its place.
fn replace_traffic(spec: &PolicySpec, direct: &mut Measurements, merged: &mut Measurements) {
    let has_own_query = |signal: &Signal| spec.metrics.queries.contains_key(signal);
    let scraped = &mut merged.readings;
    scraped
        .signals
        .retain(|signal, _| is_per_pod(*signal) || has_own_query(signal));
    merged
        .gaps
        .retain(|signal, _| is_per_pod(*signal) || has_own_query(signal));
    scraped.routes = std::mem::take(&mut direct.readings.routes);
    scraped.histogram = direct.readings.histogram.take();
    scraped.route_histograms = std::mem::take(&mut direct.readings.route_histograms);
    scraped.sidecar_wait = direct.readings.sidecar_wait;
    scraped.route_sidecar_waits = std::mem::take(&mut direct.readings.route_sidecar_waits);
    merged.detail = std::mem::take(&mut direct.detail);
    (scraped.interval, scraped.partial) = (direct.readings.interval, direct.readings.partial);
}

/// Takes each direct signal that the policy has no query for. Returns whether direct reading has
/// samples of the pods' queues.
fn merge_signals(
    spec: &PolicySpec,
    takes_traffic: bool,
    direct: &mut Measurements,
    merged: &mut Measurements,
) -> bool {
    let has_own_query = |signal: &Signal| spec.metrics.queries.contains_key(signal);
    let mut has_direct_queues = false;
    for (signal, reading) in std::mem::take(&mut direct.readings.signals) {
        if has_own_query(&signal) || (!is_per_pod(signal) && !takes_traffic) {
            continue;
        }
        let known = merged.readings.signals.remove(&signal);
        has_direct_queues |=
            matches!(signal, Signal::Queue | Signal::QueueWait) && reading.has_samples();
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
    has_direct_queues
}

/// Corrects Prometheus's problem for what Prometheus does not know, such as the queue probes.
fn revise_problem(spec: &PolicySpec, direct: &Measurements, merged: &mut Measurements) {
    let Some(problem) = &merged.problem else {
        return;
    };
    let unmet = objectives::unmet(spec, merged);
    let is_probed_instead = problem.reason == Reason::NoData && direct.is_probed && unmet.is_none();
    if problem.reason == Reason::ObjectiveUnmeasured || is_probed_instead {
        merged.problem = unmet;
    }
    merged.pending |= merged.problem.is_some() && direct.pending && spec.metrics.queries.is_empty();
}

/// When direct reading measures the objectives, a failure of Prometheus is a problem only if the
/// policy names a source or has queries of its own.
fn ignore_prometheus_failures(
    spec: &PolicySpec,
    subject: &Subject,
    direct: &Measurements,
    merged: &mut Measurements,
) {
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
    merged.pending = direct.pending && subject.proxies == Proxies::Steered;
    merged.problem = asked
        .or_else(|| objectives::unmet(spec, merged))
        .or(disputed);
}

/// Keeps Prometheus's interval for the pods' signals, which frequent probes do not make any fresher.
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

/// Whether the traffic should come from direct reading. The signals of traffic must add up, so they
/// all come from one source.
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
    if subject.proxies == Proxies::Steered {
        return !queries.contains_key(&Signal::Latency);
    }
    let Some(read) = proxies(direct).filter(|_| !queries.contains_key(&Signal::Latency)) else {
        return false;
    };
    proxies(scraped).is_none_or(|seen| {
        let has_own_queries = queries.keys().any(|signal| !is_per_pod(*signal));
        // Prometheus counts the callers' sidecars, and direct reading counts the target's.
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
            // If the pod has answered Prometheus since it fell silent, only the operator cannot reach it.
            Signal::Up if read.value < scraped.value => read.from > scraped.at,
            _ => read.at > scraped.at,
        };
        if is_better {
            *scraped = read;
        }
    }
    merged
}
