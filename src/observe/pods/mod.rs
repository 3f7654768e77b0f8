//! Signals of each pod, for many policies in one query.

mod batch;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

pub use batch::Batch;

use super::source::Source;
use super::{ASSUMED_INTERVAL, Census, promql};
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
#[derive(Clone, Debug)]
pub struct Selection {
    pub namespace: String,
    pub prefix: String,
    /// How many are expected, which sizes the batches.
    pub pods: usize,
    pub census: Option<Census>,
}

/// Other pods come and go without making it a new question.
impl PartialEq for Selection {
    fn eq(&self, other: &Self) -> bool {
        (&self.namespace, &self.prefix, self.pods) == (&other.namespace, &other.prefix, other.pods)
    }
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
