//! Makes one row of a pod that is scraped more than once.

use super::PodRow;
use crate::metrics::interval::ASSUMED_INTERVAL;
use crate::runtimes::Column;

/// Series that differ in one of these were collected by different scrapers.
pub const SCRAPER_LABELS: [&str; 7] = [
    "job",
    "exported_job",
    "service",
    "prometheus",
    "prometheus_replica",
    "replica",
    "__replica__",
];
/// These tell apart the targets that one scraper has in a pod.
pub const TARGET_LABELS: [&str; 3] = ["instance", "exported_instance", "container"];

/// Merges one pod's rows, which are sorted oldest first. The result is the newest row, with the
/// columns that only other recent rows have.
pub fn merge(copies: &[PodRow]) -> Option<PodRow> {
    let (newest, older) = copies.split_last()?;
    let mut row = newest.clone();
    for other in older.iter().rev() {
        let interval = other.get(Column::Spacing).filter(|seconds| *seconds > 0.0);
        if newest.at - other.at > 1.5 * interval.unwrap_or(ASSUMED_INTERVAL) {
            continue;
        }
        for &(column, value) in &other.values {
            match row.values.iter_mut().find(|(known, _)| *known == column) {
                None => row.values.push((column, value)),
                Some((Column::Spacing, known)) if value > 0.0 => *known = known.min(value),
                // Two ports of a pod may serve the same page, or may each have a pool. The higher
                // value suits both cases.
                Some((_, known)) if other.scraper == newest.scraper => *known = known.max(value),
                Some(_) => {}
            }
        }
    }
    Some(row)
}
