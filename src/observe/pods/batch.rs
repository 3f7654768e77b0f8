//! Divides many policies' pods among a few queries, and the replies among the policies.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::{Column, Extras, Family, Row, Selection, Table};
use crate::observe::bounded_interval;
use crate::observe::promql::{self, TAG};
use crate::observe::source::{Limits, QueryError, Source, When};

/// One query, and the selections that it answers.
pub struct Batch<'a> {
    pub selections: Vec<&'a Selection>,
    columns: Vec<Column>,
    pub query: String,
}

impl<'a> Batch<'a> {
    /// VictoriaMetrics refuses queries of more than 16 KiB.
    const MOST_BYTES: usize = 16_000;
    /// Keeps each reply to a megabyte or two.
    const MOST_PODS: usize = 1_500;

    /// Divides selections, which must be sorted by namespace, among few queries. Their order stays.
    pub fn cover(
        source: &Source,
        family: &Family,
        selections: &[&'a Selection],
        extras: Extras,
    ) -> Vec<Self> {
        let (columns, templates): (Vec<_>, Vec<_>) = family.columns(extras).into_iter().unzip();
        let template = promql::tagged(templates.into_iter().enumerate());
        let mut batches = Vec::new();
        let mut parts = vec![selections];
        while let Some(part) = parts.pop() {
            let render = |narrow| family.render(&template, source, part, narrow);
            let border = middle_border(part);
            let query = match pods_if_fetched_whole(part) {
                Some(pods) if pods <= Self::MOST_PODS => Some(render(false)),
                Some(_) if border.is_some() => None,
                _ if part.len() > 1 && own_pods(part) > Self::MOST_PODS => None,
                _ => Some(render(true)),
            };
            match query.filter(|query| query.len() <= Self::MOST_BYTES || part.len() <= 1) {
                Some(query) => batches.push(Self {
                    selections: part.to_vec(),
                    columns: columns.clone(),
                    query,
                }),
                None => {
                    let (first, second) = part.split_at(border.unwrap_or(part.len() / 2));
                    parts.extend([second, first]);
                }
            }
        }
        batches
    }

    /// For each moment, a table for each selection.
    pub async fn fetch(&self, source: &Source, when: When) -> Result<Vec<Vec<Table>>, QueryError> {
        let labels = source.labels();
        let hasher = RandomState::new();
        let mut moments = vec![HashMap::<u64, (String, Row)>::new(); when.count()];
        let partial = source
            .query(&self.query, when, Limits::SHARED, |series| {
                let column = series.label(TAG).parse().ok();
                let Some(&column) = column.and_then(|index: usize| self.columns.get(index)) else {
                    return;
                };
                let identity = [&labels.namespace, &labels.pod, &labels.container, "name"]
                    .map(|label| series.label(label));
                let key = hasher.hash_one(identity);
                for (time, value) in series.points() {
                    let Some(index) = when.index_of(time) else {
                        continue;
                    };
                    let (_, row) = moments[index].entry(key).or_insert_with(|| {
                        let row = Row {
                            pod: identity[1].into(),
                            container: identity[2].into(),
                            at: f64::NAN,
                            ..Row::default()
                        };
                        (identity[0].into(), row)
                    });
                    match column {
                        Column::At => row.at = value,
                        _ => row.values.push((column, value)),
                    }
                }
            })
            .await?;
        let divide = |rows: HashMap<_, _>| self.divide(rows.into_values().collect(), partial);
        Ok(moments.into_iter().map(divide).collect())
    }

    fn divide(&self, mut rows: Vec<(String, Row)>, partial: bool) -> Vec<Table> {
        // A rate outlasts its series by the length of its range, but then has no date.
        rows.retain(|(_, row)| row.at.is_finite() && !row.pod.is_empty());
        rows.sort_by(|(n, a), (m, b)| {
            let names = (n, &a.pod, &a.container).cmp(&(m, &b.pod, &b.container));
            names.then(a.at.total_cmp(&b.at))
        });
        let table = |Selection {
                         namespace, prefix, ..
                     }: &Selection| {
            let start = rows.partition_point(|(n, row)| (n, &row.pod) < (namespace, prefix));
            let length = rows[start..]
                .partition_point(|(n, row)| n == namespace && row.pod.starts_with(prefix));
            let own = rows[start..start + length].iter();
            let mut rows: Vec<Row> = own.map(|(_, row)| row.clone()).collect();
            // Missed scrapes only ever widen the spacing.
            let spacings = rows.iter().filter_map(|row| row.get(Column::Spacing));
            let interval = spacings.filter(|s| *s > 0.0).min_by(f64::total_cmp);
            for row in &mut rows {
                row.values.retain(|(column, _)| *column != Column::Spacing);
            }
            Table {
                rows,
                interval: interval.map(|seconds| bounded_interval(Some(seconds))),
                partial,
            }
        };
        self.selections.iter().copied().map(table).collect()
    }
}

fn own_pods(selections: &[&Selection]) -> usize {
    selections.iter().map(|selection| selection.pods).sum()
}

/// The size of these selections' namespaces, unless it costs Prometheus less to pick out the pods.
/// For that it tries the name of every pod in the cluster, once for each selector of each query.
fn pods_if_fetched_whole(selections: &[&Selection]) -> Option<usize> {
    /// Roughly how many names Prometheus tries in the time that it takes to return a series.
    const NAMES_A_SERIES: usize = 3;
    let namespaces = selections.chunk_by(|a, b| a.namespace == b.namespace);
    let sizes = namespaces.map(|neighbours| Some(neighbours[0].census?.in_namespace));
    let whole = sizes.sum::<Option<usize>>()?;
    let in_cluster = selections.first()?.census?.in_cluster;
    let picked = own_pods(selections) + in_cluster / NAMES_A_SERIES;
    let is_nameless = selections.iter().any(|one| one.prefix.is_empty());
    (whole <= picked || is_nameless).then_some(whole)
}

/// Where one namespace ends and the next begins, as near the middle as there is such a place.
fn middle_border(selections: &[&Selection]) -> Option<usize> {
    (1..selections.len())
        .filter(|&index| selections[index - 1].namespace != selections[index].namespace)
        .min_by_key(|index| index.abs_diff(selections.len() / 2))
}
