//! Fetches the proxies' raw counters.

use std::collections::BTreeSet;
use std::ops::Deref;

use super::Spelling;
use super::origin::Origin;
use crate::metrics::interval::{LONGEST_INTERVAL, SHORTEST_INTERVAL, bounded_interval};
use crate::metrics::prometheus::server::{QueryError, ReplyLimits, Series, Server, Total, When};
use crate::metrics::promql::{self, TAG};
use crate::metrics::traffic::{RouteSelector, Scrapes, millis};
use crate::policy::{Seconds, UnixTime};

/// A span of time that holds three scrapes of each proxy, whenever in the interval the proxy is
/// scraped.
pub fn span(interval: Option<Seconds>) -> Seconds {
    3.0 * bounded_interval(interval) + 2.0
}

/// The samples of the `span` before `end`.
pub struct FetchedScrapes {
    scrapes: Scrapes,
    spelling: Spelling,
    end: UnixTime,
    span: Seconds,
}

impl Deref for FetchedScrapes {
    type Target = Scrapes;

    fn deref(&self) -> &Scrapes {
        &self.scrapes
    }
}

/// A summary that is cheap to query, and that changes whenever a proxy has been scraped.
#[derive(Clone, Copy, PartialEq)]
pub struct ScrapeMarker {
    pub newest: UnixTime,
    /// Changes with every sample that arrives and every series that goes.
    pub checksum: f64,
}

impl FetchedScrapes {
    /// Queries the marker. Returns `None` if there is no series.
    pub async fn marker(
        source: &Server,
        spelling: Spelling,
        scope: &str,
    ) -> Result<Option<ScrapeMarker>, QueryError> {
        let metric = spelling.preset.metrics()[0];
        let mut times = format!("timestamp({metric}{{{scope}}})");
        if let Some((histogram, _)) = histogram_of(metric) {
            times = format!("{times} or timestamp({histogram}{{{scope}}})");
        }
        let query = promql::tagged(["max", "sum"].map(|of| (of, format!("{of}({times})"))));
        let (mut newest, mut checksum) = (None, 0.0);
        let visit = |series: Series| {
            let value = series.points().next().map(|(_, value)| value);
            match series.label(TAG) {
                "max" => {
                    newest = value
                        .filter(|time| time.is_finite())
                        .map(UnixTime::from_secs)
                }
                _ => checksum = value.unwrap_or_default().round(),
            }
        };
        source
            .query(&query, When::Now, ReplyLimits::CUSTOM, visit)
            .await?;
        Ok(newest.map(|newest| ScrapeMarker { newest, checksum }))
    }

    /// The last few scrapes of every proxy, given how often they were last seen to be scraped.
    pub async fn newest(
        source: &Server,
        spelling: Spelling,
        scope: &str,
        marker: ScrapeMarker,
        interval: Option<Seconds>,
    ) -> Result<Self, QueryError> {
        let fetch = |interval| Self::fetch(source, spelling, scope, marker.newest, span(interval));
        let scrapes = fetch(interval.or(Some(SHORTEST_INTERVAL))).await?;
        // A proxy that shows only one scrape may be scraped less often than the others.
        if scrapes.are_timed() {
            return Ok(scrapes);
        }
        fetch(Some(LONGEST_INTERVAL)).await
    }

    /// Every sample in the `span` before `end`.
    pub async fn fetch(
        source: &Server,
        spelling: Spelling,
        scope: &str,
        end: UnixTime,
        span: Seconds,
    ) -> Result<Self, QueryError> {
        let mut scrapes = Self {
            scrapes: Scrapes::new(spelling.preset),
            spelling,
            end,
            span,
        };
        for metric in spelling.preset.metrics() {
            scrapes.fetch_metric(source, metric, scope).await?;
        }
        if let Some(heartbeat) = &spelling.preset.heartbeat {
            let everywhere = source.scope([]);
            scrapes.fetch_metric(source, heartbeat, &everywhere).await?;
        }
        Ok(scrapes)
    }

    /// Adds the metrics that only some policies need: those of a breakdown by route, and buckets.
    pub async fn fetch_details(
        &mut self,
        source: &Server,
        targets: &[&RouteSelector],
        entries: &[BTreeSet<usize>],
    ) -> Result<(), QueryError> {
        let preset = self.spelling.preset;
        for (index, breakdown) in preset.by_route.iter().enumerate() {
            let divided = targets.iter().zip(entries);
            let divided =
                divided.filter(|(routes, entries)| self.has_routes(routes, entries, index));
            let divided: Vec<_> = divided.map(|(routes, _)| *routes).collect();
            if divided.is_empty() {
                continue;
            }
            for metric in preset.extra_metrics(breakdown) {
                let scope = self.spelling.scope(source, &divided);
                self.fetch_metric(source, metric, &scope).await?;
            }
            let buckets = preset.bucket_metrics(Some(breakdown));
            self.fetch_buckets(source, buckets, &divided).await;
        }
        self.fetch_buckets(source, preset.bucket_metrics(None), targets)
            .await;
        Ok(())
    }

    /// Fetches histogram buckets for the targets that want them. A failure is only logged: buckets
    /// are many series, and no policy should lose its other signals if the reply is too large.
    async fn fetch_buckets(
        &mut self,
        source: &Server,
        metrics: BTreeSet<String>,
        targets: &[&RouteSelector],
    ) {
        let mut targets = targets.to_vec();
        targets.retain(|routes| routes.wants_histogram);
        for metric in metrics.iter().filter(|_| !targets.is_empty()) {
            let scope = self.spelling.scope(source, &targets);
            if let Err(error) = self.fetch_metric(source, metric, &scope).await {
                tracing::debug!(metric, %error, "cannot read a histogram's buckets");
            }
        }
    }

    async fn fetch_metric(
        &mut self,
        source: &Server,
        metric: &str,
        scope: &str,
    ) -> Result<(), QueryError> {
        let (span, when) = (self.span.ceil(), When::At(self.end));
        let samples = |metric: &str| format!("{metric}{{{scope}}}[{span}s]");
        let (query, mut newest) = (samples(metric), UnixTime::EPOCH);
        let visit = |series: Series| {
            newest = series
                .points()
                .fold(newest, |newest, (at, _)| newest.max(at));
            self.add(metric, &series, series.points());
        };
        let partial = (source.query(&query, when, ReplyLimits::SHARED, visit)).await?;
        self.scrapes.partial |= partial;

        // A native histogram holds its count and its sum, and may have replaced their series.
        let has_ended = self.end - newest > LONGEST_INTERVAL;
        let Some((histogram, total)) = histogram_of(metric).filter(|_| has_ended) else {
            return Ok(());
        };
        let visit = |series: Series| {
            let later = series.totals(total).filter(|(at, _)| *at > newest);
            self.add(metric, &series, later);
        };
        let query = samples(histogram);
        let partial = (source.query(&query, when, ReplyLimits::HISTOGRAMS, visit)).await?;
        self.scrapes.partial |= partial;
        Ok(())
    }

    fn add(
        &mut self,
        metric: &str,
        series: &Series,
        points: impl Iterator<Item = (UnixTime, f64)>,
    ) {
        let mut points: Vec<_> = points
            .filter(|(_, value)| value.is_finite())
            .map(|(time, value)| (millis(time), value))
            .collect();
        points.dedup_by(|later, earlier| later.0 <= earlier.0);
        if points.is_empty() {
            return;
        }
        let spelling = self.spelling;
        let origin = Origin::of(series, spelling);
        let proxy = self.scrapes.proxy(origin.instance, &origin.scraper);
        self.scrapes.name_pod(proxy, origin.pod);
        let label = |name| series.label(spelling.label(name));
        self.scrapes.add(proxy, metric, &label, points);
    }
}

/// The histogram that a metric is a total of, going by its name.
fn histogram_of(metric: &str) -> Option<(&str, Total)> {
    let totals = [("_count", Total::Count), ("_sum", Total::Sum)];
    (totals.into_iter()).find_map(|(suffix, total)| Some((metric.strip_suffix(suffix)?, total)))
}
