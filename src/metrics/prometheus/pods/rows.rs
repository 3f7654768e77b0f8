//! Gathers the series of a reply into rows, and the rows into each policy's table.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::copies::{self, SCRAPER_LABELS, TARGET_LABELS};
use super::{Naming, PodRow, PodSelection, PodTable};
use crate::metrics::interval::bounded_interval;
use crate::metrics::prometheus::server::{Series, Server, When};
use crate::policy::UnixTime;
use crate::runtimes::{Column, MetricFamily};

/// A namespace, and the row of one of its pods.
type NamespacedRow = (String, PodRow);

/// The rows that the replies about one family have given, for each moment.
pub struct Rows<'a> {
    family: &'a MetricFamily,
    when: When,
    moments: Vec<HashMap<u64, NamespacedRow>>,
    pub partial: bool,
}

impl<'a> Rows<'a> {
    pub fn new(family: &'a MetricFamily, when: When) -> Self {
        Self {
            family,
            when,
            moments: vec![HashMap::new(); when.count()],
            partial: false,
        }
    }

    pub fn add(&mut self, source: &Server, naming: Naming, column: Column, series: &Series) {
        let Some((namespace, pod)) = pod_of(source, naming, series) else {
            return;
        };
        let container = match self.family.per_container {
            true => series.label(naming.labels(source)[2]),
            false => "",
        };
        let scraper = hash(SCRAPER_LABELS.map(|label| series.label(label)));
        let target = TARGET_LABELS.map(|label| series.label(label));
        let name = series.label("name");
        let key = hash((namespace, pod, container, name, scraper, target));
        for (time, value) in series.points() {
            let Some(index) = self.when.index_of(time) else {
                continue;
            };
            let (_, row) = self.moments[index].entry(key).or_insert_with(|| {
                let row = PodRow {
                    pod: pod.into(),
                    container: container.into(),
                    at: UnixTime::from_secs(f64::NAN),
                    naming,
                    scraper,
                    ..PodRow::default()
                };
                (namespace.into(), row)
            });
            match column {
                Column::At => row.at = UnixTime::from_secs(value),
                // A series may have its labels in two spellings.
                _ if row.get(column).is_some() => {}
                _ => row.values.push((column, value)),
            }
        }
    }

    /// Returns, for each moment, a table for each selection.
    pub fn into_tables(mut self, selections: &[&PodSelection]) -> Vec<Vec<PodTable>> {
        let moments = std::mem::take(&mut self.moments).into_iter();
        let divide = |rows: HashMap<u64, NamespacedRow>| {
            let rows = self.settle(rows.into_values().collect());
            selections
                .iter()
                .map(|selection| self.table(&rows, selection))
                .collect()
        };
        moments.map(divide).collect()
    }

    /// Sorts the rows, and leaves out those that have ended or are copies.
    fn settle(&self, mut rows: Vec<NamespacedRow>) -> Vec<NamespacedRow> {
        rows.sort_by(|(n, a), (m, b)| {
            let names = (n, &a.pod, &a.container).cmp(&(m, &b.pod, &b.container));
            (names.then(a.at.total_cmp(&b.at))).then(a.scraper.cmp(&b.scraper))
        });
        let same = |(n, a): &NamespacedRow, (m, b): &NamespacedRow| {
            (n, &a.pod, &a.container) == (m, &b.pod, &b.container)
        };
        let mut settled = Vec::new();
        for group in rows.chunk_by_mut(same) {
            let namespace = group[0].0.clone();
            // A rate still has a value for the length of its range after its series has ended. Such
            // a row has no time.
            let (mut dated, undated): (Vec<_>, Vec<_>) = (group.iter_mut())
                .map(|(_, row)| std::mem::take(row))
                .partition(|row| row.at.as_secs().is_finite());
            // kube-state-metrics gives the limits of a container, not of one run of it.
            for column in [Column::CoreLimit, Column::ByteLimit] {
                let limit = undated.iter().find_map(|row| row.get(column));
                for row in dated.iter_mut().filter(|row| row.get(column).is_none()) {
                    row.values.extend(limit.map(|limit| (column, limit)));
                }
            }
            if self.family.is_read_by_target() {
                dated = Vec::from_iter(copies::merge(&dated));
            }
            settled.extend(dated.into_iter().map(|row| (namespace.clone(), row)));
        }
        settled
    }

    fn table(&self, rows: &[NamespacedRow], selection: &PodSelection) -> PodTable {
        let (namespace, prefix) = (&selection.namespace, &selection.prefix);
        let start = rows.partition_point(|(n, row)| (n, &row.pod) < (namespace, prefix));
        let length = rows[start..].partition_point(|(n, row)| selection.includes(n, &row.pod));
        let own = rows[start..start + length].iter();
        let mut rows: Vec<PodRow> = own.map(|(_, row)| row.clone()).collect();
        // Missed scrapes only ever widen the spacing.
        let spacings = rows.iter().filter_map(|row| row.get(Column::Spacing));
        let interval = spacings.filter(|s| *s > 0.0).min_by(f64::total_cmp);
        for row in &mut rows {
            row.values.retain(|(column, _)| *column != Column::Spacing);
        }
        PodTable {
            rows,
            interval: interval.map(|seconds| bounded_interval(Some(seconds))),
            partial: self.partial,
        }
    }
}

/// The namespace and the pod that a series is of.
pub fn pod_of<'s>(
    source: &Server,
    naming: Naming,
    series: &'s Series,
) -> Option<(&'s str, &'s str)> {
    let [namespace, pod, _] = naming.labels(source).map(|label| series.label(label));
    // A page can give itself any label but the scraper's, and so pose as another tenant's pod.
    let scraped_in = series.label(&source.labels().namespace);
    let is_honest = scraped_in.is_empty() || scraped_in == namespace;
    (is_honest && !pod.is_empty()).then_some((namespace, pod))
}

/// A hash with a fixed key, so that hashes from different replies can be compared.
pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
