//! Signals of each pod, for many policies in one query.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;

use super::promql::{self, TAG};
use super::source::{Limits, QueryError, Source, When};
use super::{ASSUMED_INTERVAL, bounded_interval};
use crate::decide::Seconds;
use crate::policy::Signal;

/// `irate` reads the last two samples of its range, so one range serves every scrape interval.
const RANGE: &str = "3m";

/// The metrics of one exporter. In its PromQL `$scope` selects the pods, `$by` groups by pod, and
/// `$range` holds at least two samples.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Family {
    pub name: String,
    /// The metric whose presence marks the family, and whose samples date the others.
    pub anchor: String,
    /// Pods for which this gives nothing are left out.
    valid: Option<String>,
    /// The least span that its rates cover.
    #[serde(default)]
    pub span: Seconds,
    /// It is often the first evidence, so it is read as often as its size allows.
    #[serde(default)]
    pub early: bool,
    #[serde(default)]
    per_container: bool,
    pub signals: BTreeMap<Column, String>,
    /// What the operator learns from the API server instead.
    #[serde(default)]
    without_cluster: BTreeMap<Column, String>,
}

/// A signal, or something that one is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Column {
    Cores,
    CoreLimit,
    Throttled,
    Bytes,
    ByteLimit,
    /// When the pod was scraped.
    At,
    /// The seconds between its scrapes.
    Spacing,
    #[serde(untagged)]
    Signal(Signal),
}

/// The pods of a namespace whose names start alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub namespace: String,
    pub prefix: String,
    /// How many are expected, which sizes the batches.
    pub pods: usize,
}

/// What to ask for beside the family's signals.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub spacing: bool,
    pub limits: bool,
}

/// One family's answer about one selection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// Sorted by pod.
    pub rows: Vec<Row>,
    pub interval: Option<Seconds>,
    pub partial: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub pod: String,
    pub container: String,
    pub at: Seconds,
    /// The scrape before that one, if it was seen.
    previous: Option<Seconds>,
    values: Vec<(Column, f64)>,
}

impl Row {
    pub fn get(&self, column: Column) -> Option<f64> {
        let found = self.values.iter().find(|(c, _)| *c == column);
        found.map(|(_, value)| *value)
    }
}

impl Table {
    pub fn rows_of(&self, pod: &str) -> &[Row] {
        let start = self.rows.partition_point(|row| row.pod.as_str() < pod);
        let length = self.rows[start..].partition_point(|row| row.pod == pod);
        &self.rows[start..start + length]
    }

    /// Where the span of a row's rates begins.
    pub fn rate_start(&self, row: &Row) -> Seconds {
        (row.previous).unwrap_or(row.at - self.interval.unwrap_or(ASSUMED_INTERVAL))
    }

    /// Carries over what a single evaluation does not say.
    pub fn follow(&mut self, earlier: &Self) {
        self.interval = self.interval.or(earlier.interval);
        for row in &mut self.rows {
            let same = earlier.rows_of(&row.pod).iter();
            let same = same.filter(|old| old.container == row.container && old.at <= row.at);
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

impl Family {
    fn columns(&self, extras: Extras) -> Vec<(Column, String)> {
        let anchor = format!("{}{{$scope}}", self.anchor);
        let valid = self.valid.as_ref().map(|valid| format!(" and ({valid})"));
        let at = format!("max $by (timestamp({anchor})){}", valid.unwrap_or_default());
        let spacing = || format!("min $by ({})", promql::spacing(&anchor));
        let limits = self.without_cluster.iter().filter(|_| extras.limits);
        (self.signals.iter().chain(limits))
            .map(|(column, query)| (*column, query.clone()))
            .chain([(Column::At, at)])
            .chain(extras.spacing.then(|| (Column::Spacing, spacing())))
            .collect()
    }

    /// Fills in a template of this family. Names of pods go in only if `narrow`.
    pub fn render(
        &self,
        template: &str,
        source: &Source,
        selections: &[&Selection],
        narrow: bool,
    ) -> String {
        let labels = source.labels();
        let namespaces: BTreeSet<_> = selections.iter().map(|s| s.namespace.as_str()).collect();
        let prefixes: BTreeSet<_> = selections.iter().map(|s| s.prefix.as_str()).collect();
        let namespaces = promql::any_of(namespaces);
        let mut matchers = vec![promql::regex_matcher(&labels.namespace, &namespaces)];
        // Any matcher on the pod, even `.+`, makes Prometheus go through all the cluster's pods.
        if narrow && !prefixes.contains("") {
            let pods = format!("{}.*", promql::any_of(prefixes));
            matchers.push(promql::regex_matcher(&labels.pod, &pods));
        }
        let mut by = format!("{}, {}", labels.namespace, labels.pod);
        if self.per_container {
            matchers.push(format!("{}!~\"|POD\"", labels.container));
            // A container that was restarted lingers for minutes under its old name.
            by = format!("{by}, {}, name", labels.container);
        }
        let (scope, by) = (source.scope(matchers), format!("by ({by})"));
        promql::substitute(
            template,
            &[("scope", &scope), ("by", &by), ("range", RANGE)],
        )
    }
}

/// One query, and the selections that it answers.
pub struct Batch<'a> {
    pub selections: Vec<&'a Selection>,
    columns: Vec<Column>,
    pub(super) query: String,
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
        let fits = |query: &String| query.len() <= Self::MOST_BYTES;
        let mut batches = Vec::new();
        // Each part, and whether it has its namespaces to itself. If not, it must name its pods, or
        // a crowded namespace would be fetched whole for each of its parts.
        let mut parts = vec![(selections, true)];
        while let Some((part, is_whole)) = parts.pop() {
            let render = |narrow| family.render(&template, source, part, narrow);
            let named = || Some(render(true)).filter(fits);
            let pods: usize = part.iter().map(|selection| selection.pods).sum();
            let query = match part {
                [_] => Some(named().unwrap_or_else(|| render(false))),
                _ if pods > Self::MOST_PODS => None,
                _ => named().or_else(|| is_whole.then(|| render(false)).filter(fits)),
            };
            if let Some(query) = query {
                batches.push(Self {
                    selections: part.to_vec(),
                    columns: columns.clone(),
                    query,
                });
                continue;
            }
            let border = middle_border(part);
            let (first, second) = part.split_at(border.unwrap_or(part.len() / 2));
            parts.extend([second, first].map(|half| (half, border.is_some())));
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

/// Where one namespace ends and the next begins, as near the middle as there is such a place.
fn middle_border(selections: &[&Selection]) -> Option<usize> {
    (1..selections.len())
        .filter(|&index| selections[index - 1].namespace != selections[index].namespace)
        .min_by_key(|index| index.abs_diff(selections.len() / 2))
}
