//! The tasks that poll a source, and their schedules.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::feed::{FALLBACK_PERIOD, Feed, Pace, Slot, TICK};
use crate::metrics::interval::{SHORTEST_INTERVAL, bounded_interval};
use crate::metrics::prometheus::custom::{CustomAnswer, CustomQuery};
use crate::metrics::prometheus::pods::{Batch, Extras, PodSelection, PodTable};
use crate::metrics::prometheus::server::{QueryError, Server, When};
use crate::metrics::prometheus::traffic::{FetchedScrapes, ScrapeMarker, Spelling};
use crate::metrics::traffic::{RouteSelector, TrafficRates};
use crate::policy::{Seconds, UnixTime};
use crate::runtimes::MetricFamily;

pub type PodSlot = Slot<PodSelection, PodTable>;
pub type TrafficSlot = Slot<RouteSelector, TrafficRates>;
pub type CustomSlot = Slot<CustomQuery, CustomAnswer>;

fn secs(seconds: Seconds) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// Polls one metric family for all slots of `feed`. It polls on a timer, because pods are scraped
/// at scattered moments and there is no single scrape to wait for.
pub async fn pods(
    feed: Arc<Feed<PodSelection, PodTable>>,
    source: Server,
    family: &'static MetricFamily,
) {
    /// Bounds the pods that urgent polls read each second.
    const URGENT_PODS_A_SECOND: f64 = 1000.0;
    const EARLY_PODS_A_SECOND: f64 = 200.0;
    let [mut fallback_due, mut normal_due, mut urgent_due] = [Instant::now(); 3];
    while let Some(mut slots) = feed.slots() {
        let now = Instant::now();
        let slowest = match () {
            () if now >= fallback_due => Some(Pace::Fallback),
            () if now >= normal_due => Some(Pace::Normal),
            () if now >= urgent_due => Some(Pace::Urgent),
            () => None,
        };
        slots.retain(|slot| slot.take_overdue() || slowest.is_some_and(|pace| slot.pace() >= pace));
        if !slots.is_empty() {
            let remeasure = slowest == Some(Pace::Fallback);
            poll_pods(&source, family, &slots, remeasure).await;
        }

        let intervals = slots.iter().filter_map(|slot| slot.answer()?.interval);
        let interval = intervals
            .min_by(f64::total_cmp)
            .unwrap_or(SHORTEST_INTERVAL);
        // Each poll is due a little early, so that the tick which ends its period is not missed.
        let after = |period: Duration| now + period - TICK / 4;
        if slowest == Some(Pace::Fallback) {
            fallback_due = after(FALLBACK_PERIOD);
        }
        if slowest.is_some_and(|pace| pace <= Pace::Normal) {
            let mut period = (interval / 2.0).max(SHORTEST_INTERVAL);
            if family.early {
                let pods: usize = slots.iter().map(|slot| slot.question().pods).sum();
                period = period.min(pods as f64 / EARLY_PODS_A_SECOND).max(1.0);
            }
            normal_due = after(secs(period));
        }
        let urgent = slots.iter().filter(|slot| slot.pace() == Pace::Urgent);
        if let Some(pods) = urgent.map(|slot| slot.question().pods).reduce(|a, b| a + b) {
            urgent_due = after(secs(
                (interval / 5.0).max(pods as f64 / URGENT_PODS_A_SECOND),
            ));
        }
        drop(slots);
        feed.rest().await;
    }
}

async fn poll_pods(
    source: &Server,
    family: &MetricFamily,
    slots: &[Arc<PodSlot>],
    remeasure: bool,
) {
    let mut asked: Vec<_> = slots.iter().map(|slot| (slot.question(), slot)).collect();
    asked.sort_by(|(a, _), (b, _)| a.namespace.cmp(&b.namespace));
    let unmeasured = |slot: &Arc<PodSlot>| {
        (slot.answer()).is_none_or(|table| table.interval.is_none() && !table.rows.is_empty())
    };
    let extras = Extras {
        spacing: remeasure || slots.iter().any(unmeasured),
        limits: false,
    };
    let selections: Vec<_> = asked.iter().map(|(selection, _)| &**selection).collect();
    let mut slots = asked.iter().map(|(_, slot)| slot);
    let mut outage = None;
    for batch in Batch::cover(source, family, &selections, extras) {
        let slots = slots.by_ref().take(batch.selections.len());
        // A source that hangs is waited for once, not once for each batch.
        let result = match outage.clone() {
            Some(error) => Err(error),
            None => batch.fetch(source, When::Now).await,
        };
        match result {
            Ok(moments) => {
                for (mut table, slot) in moments.into_iter().flatten().zip(slots) {
                    if let Some(earlier) = slot.answer() {
                        table.follow(&earlier);
                    }
                    slot.publish(Ok(table));
                }
            }
            Err(error) => {
                slots.for_each(|slot| slot.publish(Err(error.clone())));
                outage = Some(error).filter(|error| !matches!(error, QueryError::Query(_)));
            }
        }
    }
}

/// Polls the cheap [`ScrapeMarker`], and fetches the proxies' counters whenever it has changed.
pub async fn traffic(
    feed: Arc<Feed<RouteSelector, TrafficRates>>,
    source: Server,
    spelling: Spelling,
) {
    let mut poller = TrafficPoller {
        source,
        spelling,
        interval: None,
        fetched: None,
        rest: Duration::ZERO,
    };
    let mut fallback_due = Instant::now();
    while let Some(mut slots) = feed.slots() {
        let now = Instant::now();
        let is_fallback_due = now >= fallback_due;
        if is_fallback_due {
            fallback_due = now + FALLBACK_PERIOD;
        }
        let mut overdue = false;
        slots.retain(|slot| {
            let this = slot.take_overdue();
            overdue |= this;
            this || is_fallback_due || slot.pace() > Pace::Fallback
        });
        if !slots.is_empty()
            && let Err(error) = poller.poll(&slots, overdue).await
        {
            poller.fetched = None;
            slots
                .iter()
                .for_each(|slot| slot.publish(Err(error.clone())));
        }
        drop(slots);
        sleep_until(now + TICK.max(poller.rest)).await;
    }
}

struct TrafficPoller {
    source: Server,
    spelling: Spelling,
    interval: Option<Seconds>,
    fetched: Option<(ScrapeMarker, Instant)>,
    /// The least time between polls. It grows with the size of the last fetch, because the marker's
    /// query reads many series too.
    rest: Duration,
}

impl TrafficPoller {
    /// Bounds the work that Prometheus is asked for.
    const SERIES_A_SECOND: f64 = 10_000.0;

    async fn poll(&mut self, slots: &[Arc<TrafficSlot>], overdue: bool) -> Result<(), QueryError> {
        let questions: Vec<_> = slots.iter().map(|slot| slot.question()).collect();
        let targets: Vec<_> = questions.iter().map(|routes| &**routes).collect();
        let scope = self.spelling.scope(&self.source, &targets);
        let Some(marker) = FetchedScrapes::marker(&self.source, self.spelling, &scope).await?
        else {
            slots
                .iter()
                .for_each(|slot| slot.publish(Ok(TrafficRates::default())));
            return Ok(());
        };
        // The marker follows only one metric, and another may have arrived later. So the counters
        // are fetched at least once in each interval.
        let interval = bounded_interval(self.interval);
        let current = |(seen, at): (ScrapeMarker, Instant)| {
            seen == marker && at.elapsed() < secs(interval) + TICK
        };
        if !overdue && self.fetched.is_some_and(current) {
            return Ok(());
        }

        let mut scrapes =
            FetchedScrapes::newest(&self.source, self.spelling, &scope, marker, self.interval)
                .await?;
        let entries: Vec<_> = targets.iter().map(|routes| scrapes.find(routes)).collect();
        scrapes
            .fetch_details(&self.source, &targets, &entries)
            .await?;
        self.interval = scrapes.interval();
        self.fetched = Some((marker, Instant::now()));
        self.rest = secs((scrapes.series() as f64 / Self::SERIES_A_SECOND).min(interval * 0.8));

        let traffic = scrapes.divide(&targets, &entries, marker.newest);
        for (slot, traffic) in slots.iter().zip(traffic) {
            slot.publish(Ok(traffic));
        }
        Ok(())
    }
}

/// Polls one custom query. Each has its own task, so that none can hold up another.
pub async fn custom(slot: Weak<CustomSlot>, source: Server) {
    let mut poller = CustomPoller {
        source,
        interval: None,
        published: None,
        misses: 0,
        had_series: None,
    };
    while let Some(slot) = slot.upgrade() {
        let rest = poller.poll(&slot).await.unwrap_or_else(|error| {
            poller.published = None;
            slot.publish(Err(error));
            SHORTEST_INTERVAL
        });
        drop(slot);
        sleep(secs(rest)).await;
    }
}

struct CustomPoller {
    source: Server,
    interval: Option<Seconds>,
    /// When the data behind the last answer was scraped.
    published: Option<UnixTime>,
    misses: u32,
    /// When the query's selectors last matched something.
    had_series: Option<Instant>,
}

impl CustomPoller {
    /// How long a scrape usually takes to become queryable.
    const INGESTION: Seconds = 0.3;
    const PROMPT_RETRIES: u32 = 3;
    /// A failed scrape ends all of a target's series until the next scrape. The last answer, whose
    /// samples show their age, is kept for this many intervals.
    const BRIDGED_SCRAPES: f64 = 2.0;

    /// Publishes a new answer if there has been a new scrape. Returns the time until just after the
    /// next scrape is due.
    async fn poll(&mut self, slot: &CustomSlot) -> Result<Seconds, QueryError> {
        let custom = slot.question();
        let all_scrapes = custom.scrape_times(&self.source, When::Now).await?;
        let scrapes = &all_scrapes[0];
        self.interval = scrapes.interval.or(self.interval);
        let period = self
            .interval
            .map_or(SHORTEST_INTERVAL, |i| bounded_interval(Some(i)));

        let bridged = secs(Self::BRIDGED_SCRAPES * period);
        if scrapes.newest().is_some() {
            self.had_series = Some(Instant::now());
        } else if self.published.is_some()
            && self.had_series.is_some_and(|at| at.elapsed() < bridged)
        {
            return Ok(1.0);
        }

        // An answer from the same scrape would be counted as a second sample.
        let at = scrapes.newest().or(scrapes.now);
        if at
            .zip(self.published)
            .is_some_and(|(at, last)| (at - last).abs() < 0.9 * period)
        {
            self.misses += 1;
            return Ok(if self.misses <= Self::PROMPT_RETRIES {
                1.0
            } else {
                period
            });
        }
        let when = scrapes.now.map_or(When::Now, When::At);
        for answer in custom
            .fetch(&self.source, when, &all_scrapes, self.interval)
            .await?
        {
            slot.publish(Ok(answer?));
        }
        (self.published, self.misses) = (at, 0);
        let waited = scrapes.now.zip(at).map_or(0.0, |(now, at)| now - at);
        Ok((period + Self::INGESTION - waited).clamp(1.0, period))
    }
}
