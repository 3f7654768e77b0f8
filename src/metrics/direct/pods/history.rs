//! The earlier values of a pod's counters, from which rates are measured. A tenant writes the page,
//! so only hashes of names and labels are kept, and the memory counts against a quota.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use crate::metrics::direct::page::Series;
use crate::metrics::direct::quota::Reservation;
use crate::policy::{Seconds, UnixTime};

/// The shortest span of a rate. Over a shorter span, a pod that finishes a few requests a second
/// would often seem to finish none.
pub const SHORTEST_RATE: Seconds = 4.0;

/// A hash of a series' labels, whatever their order. The default stands for no labels.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelsHash(u64);

impl LabelsHash {
    pub fn of(series: &Series) -> Self {
        Self(series.pairs().map(hash).fold(0, u64::wrapping_add))
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The counters of one page.
pub struct Counters {
    pub at: UnixTime,
    /// The hash of each series' name and labels, with its value, sorted by the hash.
    values: Box<[(u64, f64)]>,
}

impl Counters {
    /// If a series is repeated, its last value is the newest and is kept.
    pub fn of<'a>(series: impl DoubleEndedIterator<Item = &'a Series<'a>>, at: UnixTime) -> Self {
        let entry = |series: &Series| (hash((series.name, LabelsHash::of(series))), series.value);
        let mut values: Vec<_> = series.rev().map(entry).collect();
        values.sort_by_key(|(key, _)| *key);
        values.dedup_by_key(|(key, _)| *key);
        let values = values.into();
        Self { at, values }
    }

    pub fn get(&self, name: &str, labels: LabelsHash) -> Option<f64> {
        let wanted = hash((name, labels));
        let index = self.values.binary_search_by_key(&wanted, |(key, _)| *key);
        Some(self.values[index.ok()?].1)
    }
}

pub struct History {
    /// The counters of earlier pages, the oldest first.
    pages: VecDeque<Counters>,
    memory: Reservation,
}

impl History {
    pub fn new(memory: Reservation) -> Self {
        let pages = VecDeque::new();
        Self { pages, memory }
    }

    /// Drops the pages that are not needed for a rate over `span` that ends at `now` or later.
    pub fn trim(&mut self, now: UnixTime, span: Seconds) {
        let kept = &mut self.pages;
        kept.retain(|counters| counters.at < now);
        while kept.get(1).is_some_and(|next| now - next.at >= span) {
            kept.pop_front();
        }
        // Pages before the recent one are thinned out. Only long rates use them, and a few seconds
        // more or less make no difference to a long rate.
        let recent = self.recent(now).map_or(now, |recent| recent.at);
        let mut previous = None;
        self.pages.retain(|counters| {
            let is_needed = counters.at >= recent
                || previous.is_none_or(|previous| counters.at - previous >= SHORTEST_RATE);
            previous = is_needed.then_some(counters.at).or(previous);
            is_needed
        });
    }

    /// The page from which short rates are measured.
    pub fn recent(&self, now: UnixTime) -> Option<&Counters> {
        let old_enough = self
            .pages
            .iter()
            .rfind(|counters| now - counters.at >= SHORTEST_RATE);
        old_enough.or(self.oldest())
    }

    pub fn oldest(&self) -> Option<&Counters> {
        self.pages.front()
    }

    /// Adds a page, and drops the oldest pages until the rest fit the quota. Returns `false` if not
    /// even the new page fits, so that no rate can be measured from it.
    pub fn push(&mut self, counters: Counters) -> bool {
        self.pages.reserve_exact(1);
        self.pages.push_back(counters);
        while !self.memory.resize(self.bytes()) {
            self.pages.pop_front();
        }
        !self.pages.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.pages
            .iter()
            .map(|page| size_of_val(&*page.values))
            .sum()
    }
}
