//! One proxy's counters, from page to page.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use super::own_answers::AnswerRates;
use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::page::{Page, PageError, Series};
use crate::metrics::ingress_preset::IngressPreset;
use crate::metrics::traffic::{Scrapes, millis};
use crate::policy::{Seconds, UnixTime};

#[derive(Default)]
pub struct Counters {
    page: Page,
    /// When the newest page was read, and the one before it.
    read_at: Option<UnixTime>,
    before_at: Option<UnixTime>,
    /// The counters, by a hash of their name and labels.
    counters: HashMap<u64, Counter>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Counter {
    value: f64,
    /// The value on the previous page. `None` for a new series.
    before: Option<f64>,
    /// The counter's last rise, and when that was seen.
    step: (f64, UnixTime),
}

impl Counters {
    pub fn read_at(&self) -> Option<UnixTime> {
        self.read_at
    }

    fn span(&self) -> Option<Seconds> {
        Some(self.read_at? - self.before_at?).filter(|span| *span > 0.0)
    }

    pub fn has_rates(&self) -> bool {
        self.span().is_some()
    }

    fn key(&self, series: &Series) -> u64 {
        self.key_of(series.name, series.pairs())
    }

    fn key_of<'a>(&self, name: &str, labels: impl Iterator<Item = (&'a str, &'a str)>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        name.hash(&mut hasher);
        labels.for_each(|pair| pair.hash(&mut hasher));
        hasher.finish()
    }

    /// The `_sum` series of the histogram, if `series` is a bucket.
    fn sum_of(&self, series: &Series) -> Option<&Counter> {
        let name = format!("{}_sum", series.name.strip_suffix("_bucket")?);
        let labels = series.pairs().filter(|(name, _)| *name != "le");
        self.counters.get(&self.key_of(&name, labels))
    }

    /// Takes in the next page. A page that is malformed anywhere is ignored whole, because a part
    /// of the traffic would mislead.
    pub fn advance(&mut self, Fetched { page, at }: Fetched) -> Result<(), PageError> {
        let mut counters = HashMap::with_capacity(self.counters.len());
        for series in page.series() {
            let series = series?;
            let (key, value) = (self.key(&series), series.value);
            // A bucket that was not kept until now is no new series, so its value is not a rise.
            let unread = || {
                self.sum_of(&series).map(|_| Counter {
                    value,
                    before: None,
                    step: (0.0, at),
                })
            };
            let known = self.counters.get(&key).copied().or_else(unread);
            let step = match known {
                Some(known) if known.value == value => known.step,
                Some(known) if known.value < value => (value - known.value, at),
                _ if self.read_at.is_some() => (value, at),
                _ => (0.0, at),
            };
            let before = known.map(|known| known.value);
            if value.is_finite() {
                counters.insert(
                    key,
                    Counter {
                        value,
                        before,
                        step,
                    },
                );
            }
        }
        (self.page, self.counters) = (page, counters);
        self.before_at = self.read_at.replace(at);
        Ok(())
    }

    pub fn add_to(
        &self,
        preset: &'static IngressPreset,
        name: &str,
        scrapes: &mut Scrapes,
        answers: &mut AnswerRates,
    ) {
        let (Some(at), Some(span)) = (self.read_at, self.span()) else {
            return;
        };
        let Some(page) = &preset.page else { return };
        let (from, to) = (millis(at - span), millis(at));
        let proxy = scrapes.proxy(name, "");
        scrapes.note_scrape(proxy, from, to);
        for series in self.page.series().flatten() {
            let Some(counter) = self.counters.get(&self.key(&series)) else {
                continue;
            };
            if let Some(own) = &page.own_answers {
                let before = counter.before.filter(|before| *before <= counter.value);
                answers.add(own, &series, (counter.value - before.unwrap_or(0.0)) / span);
                if series.name == own.all {
                    continue;
                }
            }
            let is_histogram = ["_count", "_sum", "_bucket"]
                .iter()
                .any(|suffix| series.name.ends_with(suffix));
            let before = match page.histogram_flush {
                // What one flush brought is spread over the reads until the next.
                Some(flush) if is_histogram && span < flush => {
                    let (step, seen_at) = counter.step;
                    // A bucket that the last flush left alone got none of its requests.
                    let is_current = at - seen_at < flush + span / 2.0
                        && self.sum_of(&series).is_none_or(|sum| sum.step.1 <= seen_at);
                    Some(counter.value - if is_current { step * span / flush } else { 0.0 })
                }
                _ => counter.before,
            };
            let points = before.map(|value| (from, value)).into_iter();
            let points = points.chain([(to, counter.value)]).collect();
            scrapes.add(proxy, series.name, &|name| series.label(name), points);
        }
    }
}
