//! Finds each signal among the answers.

use std::collections::BTreeMap;

use super::answers::{Answers, Gap, QueryResult, answer};
use super::scraping;
use crate::metrics::interval::bounded_interval;
use crate::metrics::prometheus::pods::{PodRow, PodTable};
use crate::metrics::prometheus::queries::{NamesInUse, PolicyQueries, Purpose};
use crate::metrics::traffic::TrafficRates;
use crate::metrics::{ContainerLimits, RuntimeMetrics, Subject};
use crate::policy::{Reading, Sample, Seconds, Signal};
use crate::runtimes::{Column, MetricFamily};

/// One policy's signals, while they are gathered from the answers.
pub struct Assembly<'a> {
    pub queries: &'a PolicyQueries,
    subject: &'a Subject,
    answers: &'a Answers,
    pub found: &'a mut NamesInUse,
    pub signals: BTreeMap<Signal, Result<Reading, Gap>>,
    pub routes: BTreeMap<String, BTreeMap<Signal, Sample>>,
    /// The answer that the signals of traffic were taken from.
    pub traffic: Option<&'a TrafficRates>,
    pub intervals: BTreeMap<Signal, Seconds>,
    /// How often each signal of the pods, and each custom one, gets a sample.
    pub own_intervals: BTreeMap<Signal, Seconds>,
    pub partial: bool,
    pub runtime: Option<RuntimeMetrics>,
    pub disputed: Option<&'a str>,
}

impl<'a> Assembly<'a> {
    pub fn of(
        queries: &'a PolicyQueries,
        subject: &'a Subject,
        answers: &'a Answers,
        found: &'a mut NamesInUse,
    ) -> Self {
        let mut assembly = Self {
            queries,
            subject,
            answers,
            found,
            signals: BTreeMap::new(),
            routes: BTreeMap::new(),
            traffic: None,
            intervals: BTreeMap::new(),
            own_intervals: BTreeMap::new(),
            partial: false,
            runtime: None,
            disputed: None,
        };
        assembly.traffic();
        assembly.runtime();
        assembly.liveness();
        assembly.container();
        assembly.custom();
        assembly
    }

    fn traffic(&mut self) {
        let Some((preset, _)) = self.queries.ingress else {
            return;
        };
        let replies = &self.answers.traffic;
        let answers = replies.iter().map(answer).enumerate();
        let mut answers = answers.filter_map(|(index, traffic)| Some((index, traffic?)));
        self.partial |= answers.clone().any(|(_, traffic)| traffic.partial);
        let Some((index, traffic)) = answers.find(|(_, traffic)| !traffic.is_empty()) else {
            let why = format!("{}; {}", preset.enable, preset.scrape);
            let gap = Gap::among(replies, &why);
            (self.signals).extend(
                preset
                    .signals()
                    .map(|(signal, _)| (signal, Err(gap.clone()))),
            );
            return;
        };
        self.found.spelling = Some(index);
        self.routes = traffic.by_route();
        self.traffic = Some(traffic);
        self.disputed = traffic.disputed.as_deref();
        self.intervals
            .extend(traffic.interval.map(|interval| (Signal::Latency, interval)));
        for (signal, _) in preset.signals() {
            let reading = match traffic.sample(signal) {
                Some(sample) => Ok(Reading::Whole(sample)),
                // These two signals come from metrics that are optional in a proxy.
                None if matches!(signal, Signal::Offered | Signal::Rejected) => continue,
                None => Err(Gap::Empty("no request has reached a pod".into())),
            };
            self.signals.insert(signal, reading);
        }
    }

    fn replies(&self, purpose: Purpose) -> Vec<(&'static MetricFamily, &'a QueryResult<PodTable>)> {
        (self.queries.families().zip(&self.answers.pods))
            .filter(|((own, _), _)| *own == purpose)
            .map(|((_, family), reply)| (family, reply))
            .collect()
    }

    /// Records the scrape interval of `signals`, and the naming under which the table's series were
    /// found.
    fn note(
        &mut self,
        purpose: Purpose,
        table: &PodTable,
        signals: impl IntoIterator<Item = Signal>,
    ) {
        if let Some(row) = table.rows.first() {
            self.found.namings[purpose as usize] = row.naming;
        }
        let Some(interval) = table.interval else {
            return;
        };
        for signal in signals {
            let longest = self.own_intervals.entry(signal).or_default();
            *longest = longest.max(interval);
        }
    }

    fn runtime(&mut self) {
        let Some(preset) = self.queries.runtime else {
            return;
        };
        let replies = self.replies(Purpose::Runtime);
        let tables = || {
            replies
                .iter()
                .filter_map(|(family, reply)| Some((*family, answer(reply)?)))
        };
        let mut samples = BTreeMap::<Signal, BTreeMap<String, Sample>>::new();
        let mut reporting = None;
        // During an upgrade of the runtime, old and new pods export different families.
        for pod in &self.subject.pods {
            let Some((family, table, row)) = tables()
                .find_map(|(family, table)| Some((family, table, table.rows_of(pod).last()?)))
            else {
                continue;
            };
            reporting.get_or_insert(family);
            self.note(Purpose::Runtime, table, family.signals());
            self.partial |= table.partial;
            self.intervals
                .extend(table.interval.map(|interval| (Signal::Queue, interval)));
            for signal in family.signals() {
                let Some(value) = row.get(Column::Signal(signal)) else {
                    continue;
                };
                let from = match signal {
                    Signal::Completed | Signal::OutboundCalls | Signal::QueueWait => {
                        table.rate_start(row).min(row.at - family.span)
                    }
                    _ => row.at,
                };
                let sample = Sample {
                    value,
                    from,
                    at: row.at,
                };
                samples
                    .entry(signal)
                    .or_default()
                    .insert(pod.clone(), sample);
            }
        }

        self.found.family = reporting.or(self.found.family);
        let why = match self.found.family {
            _ if self.subject.pods.is_empty() => "the workload has no pods",
            Some(_) if reporting.is_some() => {
                "the pods export their pool's metrics, but this signal has not been read from them. A rate needs two readings"
            }
            Some(_) => "the pods have stopped reporting",
            None => &format!(
                "{}. {}",
                preset.enable,
                scraping::of_pods(&self.queries.selection)
            ),
        };
        let gap = match reporting {
            Some(_) => Gap::Empty(why.into()),
            None => Gap::among(replies.iter().map(|(_, reply)| *reply), why),
        };
        self.runtime = match (self.found.family, &gap) {
            (Some(family), _) => Some(RuntimeMetrics::Found(&family.name)),
            (None, Gap::Empty(_)) => Some(RuntimeMetrics::Missing(&preset.enable)),
            (None, _) => None,
        };
        let expected = self.found.family.or(preset.families.first());
        for signal in expected.into_iter().flat_map(MetricFamily::signals) {
            self.signals.insert(signal, Err(gap.clone()));
        }
        let readings = samples
            .into_iter()
            .map(|(signal, pods)| (signal, Ok(Reading::PerPod(pods))));
        self.signals.extend(readings);
    }

    fn liveness(&mut self) {
        let replies = self.replies(Purpose::Liveness);
        let tables = || replies.iter().filter_map(|(_, reply)| answer(reply));
        let reading = self.per_pod(|pod| {
            let samples = tables()
                .flat_map(|table| table.rows_of(pod))
                .filter_map(|row| Some(level(row, row.get(Column::Signal(Signal::Up))?)));
            samples.min_by(|a, b| a.value.total_cmp(&b.value))
        });
        tables().for_each(|table| self.note(Purpose::Liveness, table, [Signal::Up]));
        let selection = &self.queries.selection;
        let gap = || {
            let how = scraping::of_pods(selection);
            let why = format!("Prometheus does not scrape the pods. {how}");
            Gap::among(replies.iter().map(|(_, reply)| *reply), &why)
        };
        self.signals.insert(Signal::Up, reading.ok_or_else(gap));
        let interval = tables().find_map(|table| table.interval);
        self.intervals
            .extend(interval.map(|interval| (Signal::Up, interval)));
    }

    fn container(&mut self) {
        let Some(&(_, reply)) = self.replies(Purpose::Container).first() else {
            return;
        };
        let (table, subject) = (answer(reply), self.subject);
        self.partial |= table.is_some_and(|table| table.partial);
        if let Some(table) = table {
            use Signal::{ContainerThreads, Cpu, CpuWait, Memory};
            self.note(
                Purpose::Container,
                table,
                [Cpu, CpuWait, Memory, ContainerThreads],
            );
        }
        let mut any = false;
        let mut read = |value: &dyn Fn(&PodTable, &PodRow, &ContainerLimits) -> Option<Sample>| {
            self.per_pod(|pod| {
                let rows = table?.rows_of(pod);
                let container = subject.application(pod, |name| cores(rows, name))?;
                let rows = rows.iter().filter(|row| row.container == container.name);
                any |= rows.clone().next().is_some();
                rows.rev().find_map(|row| value(table?, row, &container))
            })
        };
        let exported = |row: &PodRow, limit| row.get(limit).filter(|limit| *limit > 0.0);
        let cpu = read(&|table, row, container| {
            let rows = table.rows_of(&row.pod);
            let containers = rows.chunk_by(|a, b| a.container == b.container);
            let in_pod = containers.filter_map(|runs| cores(runs, &runs[0].container));
            let limit = container.cpu_limit.or(exported(row, Column::CoreLimit));
            let used = row.get(Column::Cores);
            let used = used.and_then(|used| subject.cpu_share(&row.pod, limit, used, in_pod.sum()));
            let shares = used.into_iter().chain(row.get(Column::Throttled));
            Some(rate(table, row, shares.reduce(f64::max)?))
        });
        let memory = read(&|_, row, container| {
            let limit = container
                .memory_limit
                .or(exported(row, Column::ByteLimit))?;
            Some(level(row, row.get(Column::Bytes)? / limit))
        });
        let threads = read(&|_, row, _| {
            Some(level(
                row,
                row.get(Column::Signal(Signal::ContainerThreads))?,
            ))
        });
        let wait = read(&|table, row, _| {
            Some(rate(table, row, row.get(Column::Signal(Signal::CpuWait))?))
        });
        // Many kubelets report no CPU pressure, so a missing value is not reported as a gap.
        self.signals
            .extend(wait.map(|reading| (Signal::CpuWait, Ok(reading))));
        for (signal, reading, why) in [
            (Signal::Cpu, cpu, "no CPU limit is known for the container"),
            (
                Signal::Memory,
                memory,
                "no memory limit is known for the container",
            ),
            (
                Signal::ContainerThreads,
                threads,
                "container_threads is not collected",
            ),
        ] {
            let why = if any {
                why
            } else {
                "cAdvisor has no series for the container"
            };
            self.signals
                .insert(signal, reading.ok_or_else(|| Gap::among([reply], why)));
        }
    }

    fn custom(&mut self) {
        for (custom, reply) in self.queries.custom.iter().zip(&self.answers.custom) {
            let answer = answer(reply);
            self.partial |= answer.is_some_and(|answer| answer.partial);
            self.own_intervals.remove(&custom.signal);
            if let Some(interval) = answer.and_then(|answer| answer.interval) {
                (self.own_intervals).insert(custom.signal, bounded_interval(Some(interval)));
                self.intervals.insert(custom.signal, interval);
            }
            let reading = match answer.map(|answer| &answer.reading) {
                Some(Reading::PerPod(all)) => {
                    self.per_pod(|pod| all.get(pod).copied()).ok_or_else(|| {
                        Gap::Empty(
                            "no series is of a live pod of the workload: keep the pod label in the query, which a plain sum() drops"
                                .into(),
                        )
                    })
                }
                Some(whole @ Reading::Whole(_)) => Ok(whole.clone()),
                _ => Err(Gap::among([reply], "no series matches")),
            };
            self.signals.insert(custom.signal, reading);
            // Drop the preset's figures by route, which would not add up to the custom query's
            // total.
            for signals in self.routes.values_mut() {
                signals.remove(&custom.signal);
            }
        }
    }

    fn per_pod(&self, mut sample: impl FnMut(&str) -> Option<Sample>) -> Option<Reading> {
        let pods = self.subject.pods.iter();
        let samples: BTreeMap<_, _> = pods
            .filter_map(|pod| Some((pod.clone(), sample(pod)?)))
            .collect();
        (!samples.is_empty()).then_some(Reading::PerPod(samples))
    }
}

/// The cores that a container uses in its latest run.
fn cores(rows: &[PodRow], container: &str) -> Option<f64> {
    let mut rows = rows.iter().filter(|row| row.container == container);
    rows.next_back()?.get(Column::Cores)
}

fn rate(table: &PodTable, row: &PodRow, value: f64) -> Sample {
    Sample {
        from: table.rate_start(row),
        ..level(row, value)
    }
}

fn level(row: &PodRow, value: f64) -> Sample {
    Sample {
        value,
        from: row.at,
        at: row.at,
    }
}
