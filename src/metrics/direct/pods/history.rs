//! The earlier values of a pod's counters, from which rates are measured. A tenant writes the page,
//! so neither its text nor its labels are kept.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::metrics::direct::page::Series;
use crate::policy::{Seconds, UnixTime};

/// In a shorter span, a pod that finishes a few items a second would often seem to finish none.
pub const SHORTEST_RATE: Seconds = 4.0;

/// The counters of one page.
pub struct Counters {
    pub at: UnixTime,
    /// In the order of the hash of each series' name and labels.
    values: Box<[(u64, f64)]>,
}

impl Counters {
    /// Of a series that is repeated, the last is the newest.
    pub fn of<'a>(series: impl DoubleEndedIterator<Item = &'a Series<'a>>, at: UnixTime) -> Self {
        let entry = |series: &Series| (key(series.name, &sorted_labels(series)), series.value);
        let mut values: Vec<_> = series.rev().map(entry).collect();
        values.sort_by_key(|(key, _)| *key);
        values.dedup_by_key(|(key, _)| *key);
        let values = values.into();
        Self { at, values }
    }

    pub fn get(&self, name: &str, sorted_labels: &[(&str, &str)]) -> Option<f64> {
        let wanted = key(name, sorted_labels);
        let index = self.values.binary_search_by_key(&wanted, |(key, _)| *key);
        Some(self.values[index.ok()?].1)
    }
}

pub fn sorted_labels<'a>(series: &'a Series) -> Vec<(&'a str, &'a str)> {
    let mut labels: Vec<_> = series.pairs().collect();
    labels.sort_unstable();
    labels
}

fn key(name: &str, sorted_labels: &[(&str, &str)]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (name, sorted_labels).hash(&mut hasher);
    hasher.finish()
}

/// Oldest first.
#[derive(Default)]
pub struct History(VecDeque<Counters>);

impl History {
    /// Drops what no rate of up to `span` that ends at `now` or later is measured from.
    pub fn trim(&mut self, now: UnixTime, span: Seconds) {
        let kept = &mut self.0;
        kept.retain(|counters| counters.at < now);
        while kept.get(1).is_some_and(|next| now - next.at >= span) {
            kept.pop_front();
        }
        // Only long rates use what is older than the recent counters, and a few seconds more or
        // less make no difference to a long rate.
        let recent = self.recent(now).map_or(now, |recent| recent.at);
        let mut previous = None;
        self.0.retain(|counters| {
            let is_needed = counters.at >= recent
                || previous.is_none_or(|previous| counters.at - previous >= SHORTEST_RATE);
            previous = is_needed.then_some(counters.at).or(previous);
            is_needed
        });
    }

    /// What short rates are measured from.
    pub fn recent(&self, now: UnixTime) -> Option<&Counters> {
        let old_enough = self
            .0
            .iter()
            .rfind(|counters| now - counters.at >= SHORTEST_RATE);
        old_enough.or(self.oldest())
    }

    pub fn oldest(&self) -> Option<&Counters> {
        self.0.front()
    }

    pub fn push(&mut self, counters: Counters) {
        self.0.reserve_exact(1);
        self.0.push_back(counters);
    }

    #[cfg(test)]
    pub fn values_kept(&self) -> usize {
        self.0.iter().map(|counters| counters.values.len()).sum()
    }
}
