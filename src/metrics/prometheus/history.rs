//! Reads a policy's signals with no cluster: now, or step by step through the past.

use std::collections::BTreeSet;
use std::sync::Arc;

use regex::Regex;

use super::Server;
use super::assemble::{Answers, QueryResult, assemble};
use super::custom::{CustomAnswer, CustomQuery};
use super::pods::{Batch, Extras, PodTable};
use super::queries::{NamesInUse, PolicyQueries, Purpose, pod_pattern};
use super::server::{QueryError, ReplyLimits, Series, When};
use super::traffic::{self, FetchedScrapes, Spelling};
use crate::metrics::interval::{LONGEST_INTERVAL, SHORTEST_INTERVAL};
use crate::metrics::traffic::{RouteSelector, TrafficRates};
use crate::metrics::{Backend, IngressPreset, Measurements, Subject};
use crate::policy::{Problem, Reading, Reason, Seconds, StarvationPolicy, UnixTime};
use crate::runtimes::{Column, MetricFamily};

/// What the operator would have read at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moment {
    pub at: UnixTime,
    /// The pods that are named like the workload's and have a recent sample of any kind.
    pub pods: Vec<String>,
    pub measurements: Measurements,
}

/// Reads every signal once, and says which query gave it.
pub async fn inspect(
    source: &Server,
    policy: &StarvationPolicy,
    preset: Option<&'static IngressPreset>,
    backends: &[Backend],
) -> Moment {
    let mut at = UnixTime::from_secs(
        k8s_openapi::jiff::Timestamp::now().as_millisecond() as Seconds / 1000.0,
    );
    let mut reader = match HistoryReader::new(source, policy, preset, backends) {
        Ok(reader) => reader,
        Err(problem) => {
            let mut moment = Moment {
                at,
                ..Moment::default()
            };
            moment.measurements.problem = Some(problem);
            return moment;
        }
    };
    // Take the present from the source's clock, which also dated the samples.
    let clock = |series: Series| at = series.points().next().map_or(at, |(time, _)| time);
    reader.outage = source
        .query("time()", When::Now, ReplyLimits::CUSTOM, clock)
        .await
        .err();
    let mut moment = reader.read(When::At(at), &[at]).await.remove(0);
    let Measurements {
        readings, queries, ..
    } = &mut moment.measurements;
    for signal in readings.signals.keys() {
        let query = reader
            .queries
            .query(*signal, reader.found, readings.interval);
        queries.extend(query.map(|query| (*signal, query.into())));
    }
    moment
}

pub struct History {
    reader: Result<HistoryReader, Problem>,
    next: UnixTime,
    end: UnixTime,
    step: Seconds,
    steps: usize,
}

impl History {
    /// The first batch of steps is short, because it only finds out how far apart the steps should
    /// be.
    const FIRST_STEPS: usize = 60;
    /// Prometheus allows 11,000 steps in one query.
    const MOST_STEPS: usize = 2_000;
    /// Bounds pods times steps, which keeps the replies about a large workload to some megabytes.
    const MOST_POD_STEPS: usize = 20_000;

    pub fn new(
        source: &Server,
        policy: &StarvationPolicy,
        preset: Option<&'static IngressPreset>,
        backends: &[Backend],
        from: UnixTime,
        to: UnixTime,
    ) -> Self {
        Self {
            reader: HistoryReader::new(source, policy, preset, backends),
            next: UnixTime::from_secs(from.as_secs().ceil()),
            end: to,
            step: SHORTEST_INTERVAL,
            steps: Self::FIRST_STEPS,
        }
    }

    /// Returns the next moments in order, or `None` at the end. A query that fails is an error,
    /// because it would otherwise look like a time at which nothing happened.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Moment>>, Problem> {
        let reader = self.reader.as_mut().map_err(|problem| problem.clone())?;
        if self.next > self.end {
            return Ok(None);
        }
        let (start, step) = (self.next, self.step);
        let left = ((self.end - start) / step) as usize + 1;
        let moments = loop {
            let count = self.steps.min(left);
            let times: Vec<_> = (0..count)
                .map(|index| start + step * index as f64)
                .collect();
            let moments = reader
                .read(When::Steps { start, step, count }, &times)
                .await;
            match reader.failure.take() {
                None => break moments,
                // Try fewer steps, because the query may have been too large or too slow for the
                // source.
                Some(_) if count > Self::FIRST_STEPS => {
                    self.steps = Self::FIRST_STEPS.max(count / 4)
                }
                Some(error) => {
                    let stated = moments
                        .into_iter()
                        .find_map(|moment| moment.measurements.problem);
                    let stated = stated.filter(|problem| problem.reason == error.reason());
                    return Err(
                        stated.unwrap_or_else(|| Problem::new(error.reason(), error.to_string()))
                    );
                }
            }
            reader.outage = None;
        };

        let pods = moments
            .iter()
            .map(|moment| moment.pods.len())
            .max()
            .unwrap_or_default();
        let bound = (Self::MOST_POD_STEPS / pods.max(1)).clamp(Self::FIRST_STEPS, Self::MOST_STEPS);
        self.steps = bound.min(self.steps * 4);
        // A step of half the scrape interval misses no scrape. Moments without data do not show the
        // interval.
        let with_data = moments.iter().map(|moment| &moment.measurements);
        let with_data = with_data.filter(|measurements| measurements.problem.is_none());
        let intervals = with_data.map(|measurements| measurements.readings.interval);
        if let Some(interval) = intervals.min_by(f64::total_cmp) {
            self.step = (interval / 2.0).floor().max(SHORTEST_INTERVAL);
        }
        self.next = start + step * (moments.len() - 1) as f64 + self.step;
        Ok(Some(moments))
    }
}

struct HistoryReader {
    queries: PolicyQueries,
    pod_names: Regex,
    container: Option<String>,
    workload: String,
    found: NamesInUse,
    /// Each family's table at the last moment read.
    latest: Vec<Arc<PodTable>>,
    /// Set once the source is known to be down, so that it is waited for only once.
    outage: Option<QueryError>,
    failure: Option<QueryError>,
}

impl HistoryReader {
    fn new(
        source: &Server,
        policy: &StarvationPolicy,
        preset: Option<&'static IngressPreset>,
        backends: &[Backend],
    ) -> Result<Self, Problem> {
        let queries = PolicyQueries::of(source, policy, preset, backends, None)?;
        let pod_names = Regex::new(&format!("^(?:{})$", pod_pattern(policy)))
            .map_err(|_| Problem::new(Reason::InvalidSpec, "targetRef.name is too long"))?;
        Ok(Self {
            latest: queries.families().map(|_| Arc::default()).collect(),
            queries,
            pod_names,
            container: policy.spec.metrics.container.clone(),
            workload: policy.spec.target_ref.name.clone(),
            found: NamesInUse::default(),
            outage: None,
            failure: None,
        })
    }

    async fn read(&mut self, when: When, times: &[UnixTime]) -> Vec<Moment> {
        let mut all: Vec<Answers> = times.iter().map(|_| Answers::default()).collect();
        let (source, outage) = (&self.queries.source, &mut self.outage);
        let mut querier = Querier {
            source,
            when,
            times,
            outage,
            failure: &mut self.failure,
        };
        for (spelling, routes) in self.queries.spellings() {
            for (answers, reply) in all.iter_mut().zip(querier.traffic(spelling, routes).await) {
                answers.traffic.push(reply);
            }
        }
        for ((_, family), latest) in self.queries.families().zip(&mut self.latest) {
            let replies = querier.pods(&self.queries, family, latest).await;
            for (answers, reply) in all.iter_mut().zip(replies) {
                answers.pods.push(reply);
            }
        }
        for custom in &self.queries.custom {
            for (answers, reply) in all.iter_mut().zip(querier.custom(custom).await) {
                answers.custom.push(reply);
            }
        }
        let moment = |(answers, &at): (Answers, &UnixTime)| {
            let subject = self.subject(&answers, at);
            let measurements = assemble(&self.queries, &subject, &answers, &mut self.found);
            Moment {
                at,
                pods: subject.pods,
                measurements,
            }
        };
        all.into_iter().zip(times).map(moment).collect()
    }

    /// Infers the workload's pods and its container from the series, because there is no API server
    /// to ask.
    fn subject(&self, answers: &Answers, now: UnixTime) -> Subject {
        let tables = (self.queries.families().zip(&answers.pods))
            .filter_map(|((purpose, _), reply)| Some((purpose, reply.as_ref()?.as_ref().ok()?)));
        let rows = tables
            .flat_map(|(purpose, table)| table.rows.iter().map(move |row| (purpose, table, row)));
        let rows: Vec<_> = rows
            .filter(|(_, _, row)| self.pod_names.is_match(&row.pod))
            .collect();

        // A deleted pod's series linger for five minutes.
        let recent = |at: UnixTime, interval: Option<Seconds>| {
            now - at <= 3.0 * interval.unwrap_or(LONGEST_INTERVAL)
        };
        let mut pods: BTreeSet<&String> = (rows.iter())
            .filter(|(_, table, row)| recent(row.at, table.interval))
            .map(|(_, _, row)| &row.pod)
            .collect();
        for answer in answers.custom.iter().flatten().flatten() {
            if let Reading::PerPod(samples) = &answer.reading {
                let live = samples
                    .iter()
                    .filter(|(_, sample)| recent(sample.at, answer.interval));
                pods.extend(
                    live.map(|(pod, _)| pod)
                        .filter(|pod| self.pod_names.is_match(pod)),
                );
            }
        }

        // Choose the container that is named after the workload, or else the one that uses the most
        // memory.
        let containers = rows
            .iter()
            .filter(|(purpose, ..)| *purpose == Purpose::Container);
        let likeliest = containers.map(|(_, _, row)| row).max_by_key(|row| {
            (
                row.container == self.workload,
                row.get(Column::Bytes).unwrap_or_default() as u64,
            )
        });
        Subject {
            pods: pods.into_iter().cloned().collect(),
            container: self
                .container
                .clone()
                .or(likeliest.map(|row| row.container.clone())),
            ..Subject::default()
        }
    }
}

/// Runs each kind of query for the same moments, and remembers the first failure.
struct Querier<'a> {
    source: &'a Server,
    when: When,
    times: &'a [UnixTime],
    outage: &'a mut Option<QueryError>,
    failure: &'a mut Option<QueryError>,
}

impl Querier<'_> {
    async fn traffic(
        &mut self,
        spelling: Spelling,
        routes: &RouteSelector,
    ) -> Vec<QueryResult<TrafficRates>> {
        let (source, times) = (self.source, self.times);
        self.attempt(async {
            let (start, end) = (times[0], times[times.len() - 1]);
            let span = end - start + traffic::span(Some(LONGEST_INTERVAL));
            let scope = spelling.scope(source, &[routes]);
            let mut scrapes = FetchedScrapes::fetch(source, spelling, &scope, end, span).await?;
            let entries = [scrapes.find(routes)];
            scrapes.fetch_details(source, &[routes], &entries).await?;
            Ok(times
                .iter()
                .map(|now| Ok(Arc::new(scrapes.traffic(routes, &entries[0], *now))))
                .collect())
        })
        .await
    }

    async fn pods(
        &mut self,
        queries: &PolicyQueries,
        family: &MetricFamily,
        latest: &mut Arc<PodTable>,
    ) -> Vec<QueryResult<PodTable>> {
        let (source, when) = (self.source, self.when);
        self.attempt(async {
            let extras = Extras {
                spacing: true,
                limits: true,
            };
            let batch = Batch::cover(source, family, &[&queries.selection], extras).remove(0);
            let follow = |mut table: PodTable| {
                table.follow(latest);
                *latest = Arc::new(table);
                Ok(latest.clone())
            };
            Ok(batch
                .fetch(source, when)
                .await?
                .into_iter()
                .flatten()
                .map(follow)
                .collect())
        })
        .await
    }

    async fn custom(&mut self, custom: &CustomQuery) -> Vec<QueryResult<CustomAnswer>> {
        let (source, when) = (self.source, self.when);
        self.attempt(async {
            let all_scrapes = custom.scrape_times(source, when).await?;
            let interval = all_scrapes
                .iter()
                .filter_map(|scrapes| scrapes.interval)
                .min_by(f64::total_cmp);
            let answers = custom.fetch(source, when, &all_scrapes, interval).await?;
            Ok(answers
                .into_iter()
                .map(|answer| answer.map(Arc::new))
                .collect())
        })
        .await
    }

    async fn attempt<T>(
        &mut self,
        ask: impl Future<Output = Result<Vec<Result<Arc<T>, QueryError>>, QueryError>>,
    ) -> Vec<QueryResult<T>> {
        let result = match self.outage.clone() {
            Some(error) => Err(error),
            None => ask.await,
        };
        match result {
            Ok(results) => results.into_iter().map(Some).collect(),
            Err(error) => {
                *self.outage = Some(error.clone()).filter(|e| !matches!(e, QueryError::Query(_)));
                self.failure.get_or_insert(error.clone());
                vec![Some(Err(error)); self.times.len()]
            }
        }
    }
}
