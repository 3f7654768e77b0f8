//! Reads the history of many workloads for `suggest`, in a number of queries that does not grow
//! with the workloads.

use std::collections::{BTreeMap, BTreeSet};

use super::Server;
use super::pods::Naming;
use super::server::{QueryError, ReplyLimits, Series, When};
use super::traffic::Spelling;
use crate::metrics::IngressPreset;
use crate::metrics::promql;
use crate::metrics::survey::{Exporter, TrafficSummary, TrafficTable};
use crate::metrics::traffic::RouteSelector;
use crate::policy::{Seconds, UnixTime};

/// The steps into which a span is divided. For a week, each is half an hour.
const STEPS: usize = 336;
/// Keeps each query well within a Prometheus's limits on samples and time.
const STEPS_AT_ONCE: usize = 48;
const SHORTEST_STEP: Seconds = 15.0;
/// The shortest and the longest range of a rate. The shortest holds two scrapes that are a minute
/// apart, and a longer range than the longest would hide the peaks.
const WINDOWS: (Seconds, Seconds) = (120.0, 300.0);

/// A workload's traffic, sampled at even steps from its first request.
#[derive(Clone, Debug, PartialEq)]
pub struct TrafficHistory {
    pub step: Seconds,
    /// One entry for each step. The rate that was sampled stands for the whole step.
    pub stretches: Vec<TrafficSummary>,
}

/// The fewest and the most replicas, by kind, namespace and name.
pub type ReplicaHistory = BTreeMap<[String; 3], (u32, u32)>;

impl Server {
    /// The traffic of each target in the `span` up to now, if it had any.
    pub async fn traffic_history(
        &self,
        preset: &'static IngressPreset,
        targets: &[&RouteSelector],
        span: Seconds,
    ) -> anyhow::Result<Vec<Option<TrafficHistory>>> {
        let mut all = vec![None; targets.len()];
        for spelling in Spelling::all(preset) {
            if all.iter().all(Option::is_some) {
                break;
            }
            let mut found = self.sample(spelling, targets, span).await?;
            // If the history is short, sample only that part, which would otherwise get just a step
            // or two.
            let lengths = found.iter().flatten();
            let known = lengths.map(|history| history.step * history.stretches.len() as f64);
            if let Some(known) = known.reduce(f64::max).filter(|known| *known < span / 8.0) {
                found = self.sample(spelling, targets, known).await?;
            }
            for (history, found) in all.iter_mut().zip(found) {
                *history = history.take().or(found);
            }
        }
        Ok(all)
    }

    async fn sample(
        &self,
        spelling: Spelling,
        targets: &[&RouteSelector],
        span: Seconds,
    ) -> Result<Vec<Option<TrafficHistory>>, QueryError> {
        let preset = spelling.preset;
        let step = (span / STEPS as f64).ceil().max(SHORTEST_STEP);
        let steps = (span / step).ceil() as usize;
        let start = UnixTime::now().floor() - step * (steps - 1) as f64;
        let window = step.clamp(WINDOWS.0, WINDOWS.1);

        let names = Vec::from_iter(preset.latency_labels());
        let renamed = &preset.spellings[spelling.index];
        let stored = names.iter();
        let stored: Vec<_> =
            (stored.map(|name| renamed.get(*name).map_or(*name, String::as_str))).collect();
        // Two jobs, or two replicas of a Prometheus, may each hold a copy of a series.
        let copies = ["job", "prometheus", "prometheus_replica"];
        let by_copy = promql::by(stored.iter().copied().chain(copies));
        let (by, scope) = (promql::by(stored.clone()), spelling.scope(self, targets));

        let mut table = TrafficTable::new(preset, steps);
        for metric in preset.latency_metrics() {
            let query = format!("max {by} (sum {by_copy} (rate({metric}{{{scope}}}[{window}s])))");
            let mut rises = BTreeMap::<Vec<String>, Vec<f64>>::new();
            for first in (0..steps).step_by(STEPS_AT_ONCE) {
                let when = When::Steps {
                    start: start + step * first as f64,
                    step,
                    count: STEPS_AT_ONCE.min(steps - first),
                };
                let visit = |series: Series| {
                    let values = stored.iter().map(|name| series.label(name).to_owned());
                    let rises = (rises.entry(values.collect())).or_insert_with(|| vec![0.0; steps]);
                    for (at, rate) in series.points() {
                        if let Some(index) = when.index_of(at) {
                            rises[first + index] = rate * step;
                        }
                    }
                };
                self.query(&query, when, ReplyLimits::SHARED, visit).await?;
            }
            for (values, rises) in &rises {
                let label = |name| names.binary_search(&name).map_or("", |at| &values[at]);
                table.add(metric, &label, rises);
            }
        }
        let history = |routes: &&RouteSelector| {
            let mut stretches = table.of(routes)?;
            stretches.drain(..stretches.iter().position(|step| step.requests > 0.0)?);
            Some(TrafficHistory { step, stretches })
        };
        Ok(targets.iter().map(history).collect())
    }

    /// Reads replica counts from kube-state-metrics and Argo Rollouts, where those are scraped.
    pub async fn replica_history(
        &self,
        namespaces: &BTreeSet<&str>,
        span: Seconds,
    ) -> anyhow::Result<ReplicaHistory> {
        const COUNTS: [[&str; 3]; 3] = [
            ["Deployment", "kube_deployment_spec_replicas", "deployment"],
            ["StatefulSet", "kube_statefulset_replicas", "statefulset"],
            ["Rollout", "rollout_info_replicas_desired", "name"],
        ];
        let (scope, span) = (self.scope([]), span.ceil());
        let mut all = ReplicaHistory::new();
        for [kind, metric, name] in COUNTS {
            let extreme = |of| {
                let range = format!("{of}_over_time({metric}{{{scope}}}[{span}s])");
                (
                    of,
                    format!("{of} by (namespace, exported_namespace, {name}) ({range})"),
                )
            };
            let visit = |series: Series| {
                let namespace = match series.label("exported_namespace") {
                    "" => series.label("namespace"),
                    exported => exported,
                };
                let counts = series.points().filter(|_| namespaces.contains(namespace));
                for count in counts.map(|(_, count)| count as u32) {
                    let key = [kind, namespace, series.label(name)].map(String::from);
                    let (fewest, most) = all.entry(key).or_insert((count, count));
                    (*fewest, *most) = (count.min(*fewest), count.max(*most));
                }
            };
            let query = promql::tagged(["min", "max"].map(extreme));
            (self.query(&query, When::Now, ReplyLimits::SHARED, visit)).await?;
        }
        Ok(all)
    }

    /// The runtime's exporter that each pod has, by namespace and pod.
    pub async fn exporters(&self) -> anyhow::Result<BTreeMap<[String; 2], Exporter>> {
        let scope = self.scope([]);
        let mut found = BTreeMap::new();
        for exporter in Exporter::all() {
            let mut namings = Naming::others(self, exporter.family);
            namings.push(Naming::default());
            let labels: BTreeSet<_> = namings.iter().map(|naming| naming.labels(self)).collect();
            let by = promql::by(labels.iter().flat_map(|names| [names[0], names[1]]));
            let template = format!("{}{{$scope}}", exporter.metric());
            let selectors: BTreeSet<_> = namings
                .iter()
                .map(|naming| naming.spell(&template))
                .collect();
            let parts = selectors.iter().map(|selector| {
                let selector = promql::substitute(selector, &[("scope", &scope)]);
                format!("count {by} ({selector})")
            });
            let visit = |series: Series| {
                let pods = labels
                    .iter()
                    .map(|names| [names[0], names[1]].map(|name| series.label(name)));
                for pod in pods.filter(|pod| !pod.contains(&"")) {
                    found.entry(pod.map(String::from)).or_insert(exporter);
                }
            };
            let query = Vec::from_iter(parts).join(" or ");
            (self.query(&query, When::Now, ReplyLimits::SHARED, visit)).await?;
        }
        Ok(found)
    }
}
