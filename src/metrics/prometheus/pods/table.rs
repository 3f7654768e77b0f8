//! The values that a query returned for each pod.

use super::Naming;
use crate::metrics::interval::ASSUMED_INTERVAL;
use crate::policy::{Seconds, UnixTime};
use crate::runtimes::Column;

/// One family's answer about one selection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTable {
    /// Sorted by pod.
    pub rows: Vec<PodRow>,
    pub interval: Option<Seconds>,
    pub partial: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodRow {
    pub pod: String,
    pub container: String,
    pub at: UnixTime,
    pub naming: Naming,
    /// Tells apart the jobs that scrape the pod.
    pub(super) scraper: u64,
    /// The time of the scrape before `at`, if it was seen.
    pub(super) previous: Option<UnixTime>,
    pub(super) values: Vec<(Column, f64)>,
}

impl PodRow {
    pub fn get(&self, column: Column) -> Option<f64> {
        let found = self.values.iter().find(|(c, _)| *c == column);
        found.map(|(_, value)| *value)
    }
}

impl PodTable {
    pub fn rows_of(&self, pod: &str) -> &[PodRow] {
        let start = self.rows.partition_point(|row| row.pod.as_str() < pod);
        let length = self.rows[start..].partition_point(|row| row.pod == pod);
        &self.rows[start..start + length]
    }

    /// Where the span of a row's rates begins.
    pub fn rate_start(&self, row: &PodRow) -> UnixTime {
        (row.previous).unwrap_or(row.at - self.interval.unwrap_or(ASSUMED_INTERVAL))
    }

    /// Takes from the `earlier` table what a single evaluation does not show: the scrape interval,
    /// and the time of each row's previous scrape.
    pub fn follow(&mut self, earlier: &Self) {
        self.interval = self.interval.or(earlier.interval);
        for row in &mut self.rows {
            let same = earlier.rows_of(&row.pod).iter();
            let same = same.filter(|old| old.container == row.container && old.at <= row.at);
            let same = same.filter(|old| old.scraper == row.scraper);
            row.previous = (same.max_by(|a, b| a.at.total_cmp(&b.at))).and_then(|old| {
                if old.at < row.at {
                    Some(old.at)
                } else {
                    old.previous
                }
            });
        }
    }
}
