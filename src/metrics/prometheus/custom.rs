//! A policy's own PromQL.

use std::collections::BTreeMap;

use super::confinement::{Confinement, Query, without_label_values};
use super::pods::Naming;
use super::server::{QueryError, ReplyLimits, Series, Server, When, shorten};
use crate::metrics::interval::bounded_interval;
use crate::metrics::promql::{self, TAG};
use crate::metrics::source::is_per_pod;
use crate::policy::{Reading, Sample, Seconds, Signal, UnixTime};

pub const MOST_CHARACTERS: usize = 4096;
/// The longest query after its variables have been filled in.
const MOST_BYTES: usize = 256 << 10;
/// The length of `$window` in scrape intervals. A rate over four scrapes is steady, and survives a
/// missed one.
const INTERVALS_IN_WINDOW: f64 = 4.0;

#[derive(Clone, Debug, PartialEq)]
pub struct CustomQuery {
    pub signal: Signal,
    pub template: String,
    pub namespace: String,
    /// `None` where the admin lets the namespace query freely.
    pub confinement: Option<Confinement>,
    pub workload: String,
    /// A regex for the names of the workload's pods.
    pub pods: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CustomAnswer {
    pub reading: Reading,
    pub interval: Option<Seconds>,
    pub partial: bool,
}

/// When the samples behind a query were scraped. The query's result only says when it was
/// evaluated.
#[derive(Clone, Debug, Default)]
pub struct ScrapeTimes {
    /// When the query was evaluated, by the source's clock.
    pub now: Option<UnixTime>,
    pub interval: Option<Seconds>,
    by_pod: BTreeMap<String, UnixTime>,
}

impl ScrapeTimes {
    pub fn newest(&self) -> Option<UnixTime> {
        self.by_pod.values().copied().max_by(UnixTime::total_cmp)
    }
}

impl CustomQuery {
    /// The query as it is sent.
    pub fn render(&self, interval: Option<Seconds>) -> Result<Query, QueryError> {
        let text = self.fill_in(interval)?;
        match &self.confinement {
            Some(confinement) => confinement.apply(&text),
            None => Ok(Query::as_written(text)),
        }
    }

    fn fill_in(&self, interval: Option<Seconds>) -> Result<String, QueryError> {
        let pods = promql::string(&self.pods);
        let uses =
            self.template.matches("$pods").count() + self.template.matches("${pods}").count();
        if self.template.chars().count() > MOST_CHARACTERS || uses * pods.len() > MOST_BYTES {
            return Err(QueryError::query(format!(
                "the query is longer than the limit of {MOST_CHARACTERS} characters, \
                 or of {} KiB with $pods filled in",
                MOST_BYTES >> 10
            )));
        }
        let variables = [
            ("namespace", &*promql::string(&self.namespace)),
            ("workload", &promql::string(&self.workload)),
            ("pods", &pods),
            ("window", &format!("{}s", window(interval))),
        ];
        Ok(promql::substitute(&self.template, &variables))
    }

    /// Asks when the series of the query's first few selectors were last scraped, for each moment
    /// of `when`.
    pub async fn scrape_times(
        &self,
        source: &Server,
        when: When,
    ) -> Result<Vec<ScrapeTimes>, QueryError> {
        const MOST_SELECTORS: usize = 3;
        let mut selectors = self.render(None)?.selectors;
        selectors.truncate(MOST_SELECTORS);
        let pod_labels = Naming::pod_labels(source);
        let by = promql::by(pod_labels.iter().copied());
        let mut parts = vec![("now", "vector(time())".to_owned())];
        for selector in &selectors {
            parts.push(("at", format!("max {by} (timestamp({selector}))")));
            parts.push(("spacing", format!("min({})", promql::spacing(selector))));
        }

        let mut all_scrapes = vec![ScrapeTimes::default(); when.count()];
        let visit = |series: Series| {
            for (time, value) in series.points().filter(|(_, value)| value.is_finite()) {
                let Some(scrapes) = when.index_of(time).map(|index| &mut all_scrapes[index]) else {
                    continue;
                };
                match series.label(TAG) {
                    "now" => scrapes.now = Some(time),
                    "at" => {
                        let pod = self.pod_of(&series, &pod_labels).into();
                        let at = UnixTime::from_secs(value);
                        let newest = scrapes.by_pod.entry(pod).or_insert(at);
                        *newest = newest.max(at);
                    }
                    "spacing" if value > 0.0 => scrapes.interval = Some(value),
                    _ => {}
                }
            }
        };
        match source
            .query(&promql::tagged(parts), when, limits(when), visit)
            .await
        {
            // If the user's query is at fault, running that query will give a clearer error.
            Ok(_) | Err(QueryError::Query(_)) => Ok(all_scrapes),
            Err(error) => Err(error),
        }
    }

    /// Runs the query, and returns its answer for each moment of `when`.
    pub async fn fetch(
        &self,
        source: &Server,
        when: When,
        all_scrapes: &[ScrapeTimes],
        interval: Option<Seconds>,
    ) -> Result<Vec<Result<CustomAnswer, QueryError>>, QueryError> {
        let query = self.render(interval)?;
        let range = promql::reads(&self.fill_in(interval)?).longest_range;
        let span = window(interval).max(range);
        let pod_labels = Naming::pod_labels(source);
        let mut names = Vec::new();
        let mut moments = vec![Vec::new(); when.count()];
        let visit = |series: Series| {
            for (time, value) in series.points() {
                if let Some(index) = when.index_of(time) {
                    moments[index].push(SeriesPoint {
                        series: names.len(),
                        time,
                        value,
                    });
                }
            }
            names.push(SeriesName {
                pod: self.pod_of(&series, &pod_labels).into(),
                labels: series.label_names(),
            });
        };
        let reply = source.query(&query.text, when, limits(when), visit).await;
        let partial = reply.map_err(without_label_values)?;
        let answer = |(points, scrapes): (&Vec<SeriesPoint>, &ScrapeTimes)| {
            let mut reading = self.reading(points, &names, scrapes, span)?;
            // The selectors match nothing, so any result is not a measurement. It is a rate whose
            // series have ended, or comes from `or vector(0)`.
            if !query.selectors.is_empty() && scrapes.now.is_some() && scrapes.by_pod.is_empty() {
                reading = Reading::Empty;
            }
            Ok(CustomAnswer {
                reading,
                interval,
                partial,
            })
        };
        Ok(moments.iter().zip(all_scrapes).map(answer).collect())
    }

    /// The pod that a series is of, or the empty string. `labels` starts with the source's own pod
    /// label. Any other label counts only if it names one of the workload's pods.
    fn pod_of<'s>(&self, series: &'s Series, labels: &[&str]) -> &'s str {
        let mut names = labels.iter().map(|label| series.label(label));
        let own = names.next().filter(|pod| !pod.is_empty());
        let is_ours = |pod: &&str| {
            (pod.strip_prefix(&self.workload)).is_some_and(|rest| rest.starts_with('-'))
        };
        own.or_else(|| names.find(is_ours)).unwrap_or_default()
    }

    fn reading(
        &self,
        points: &[SeriesPoint],
        names: &[SeriesName],
        scrapes: &ScrapeTimes,
        span: Seconds,
    ) -> Result<Reading, QueryError> {
        let sample = |point: &SeriesPoint, at: Option<UnixTime>| {
            let at = at.unwrap_or(point.time);
            Sample {
                value: point.value,
                from: at - span,
                at,
            }
        };
        let per_pod = is_per_pod(self.signal);
        let by_pod: BTreeMap<_, _> = (points.iter())
            .map(|point| (&names[point.series].pod, point))
            .filter(|(pod, _)| per_pod && !pod.is_empty())
            .map(|(pod, point)| {
                // A pod that has stopped answering still has a rate for a while. Such a rate is
                // dated one whole span back.
                let silent = || scrapes.newest().map(|newest| newest - span);
                let at = scrapes
                    .by_pod
                    .get(pod)
                    .or(scrapes.by_pod.get(""))
                    .copied()
                    .or_else(silent);
                (pod.clone(), sample(point, at))
            })
            .collect();
        match points {
            [] => Ok(Reading::Empty),
            _ if by_pod.len() == points.len() => Ok(Reading::PerPod(by_pod)),
            [only] => Ok(Reading::Whole(sample(only, scrapes.newest()))),
            [first, second, ..] if first.series == second.series => Err(QueryError::query(
                "the result is a range of samples; wrap it in rate() or avg_over_time()",
            )),
            [first, ..] => Err(QueryError::query(shorten(&format!(
                "the result must be one series{}, but has several, with the labels {}",
                if per_pod { " or one for each pod" } else { "" },
                names[first.series].labels,
            )))),
        }
    }
}

#[derive(Clone)]
struct SeriesPoint {
    series: usize,
    time: UnixTime,
    value: f64,
}

struct SeriesName {
    pod: String,
    labels: String,
}

fn window(interval: Option<Seconds>) -> Seconds {
    INTERVALS_IN_WINDOW * bounded_interval(interval)
}

fn limits(when: When) -> ReplyLimits {
    if when.count() == 1 {
        ReplyLimits::CUSTOM
    } else {
        ReplyLimits::SHARED
    }
}
