//! Divides many policies' pods among a few queries, and the replies among the policies.

use std::collections::{BTreeMap, HashSet};

use super::rows::{Rows, hash, pod_of};
use super::{Extras, Naming, PodSelection, PodTable};
use crate::metrics::prometheus::server::{QueryError, ReplyLimits, Series, Server, When};
use crate::metrics::promql::{self, TAG};
use crate::runtimes::{Column, MetricFamily};

/// One query, and the selections that it answers.
///
/// The query reads a family under the source's own names, and lists the pods that have the family
/// under other names. A further query is sent only if there are such pods.
pub struct Batch<'a> {
    pub selections: Vec<&'a PodSelection>,
    family: &'a MetricFamily,
    columns: Vec<Column>,
    template: String,
    narrow: bool,
    pub query: String,
}

impl<'a> Batch<'a> {
    /// VictoriaMetrics refuses queries of more than 16 KiB.
    const MOST_BYTES: usize = 16_000;
    /// Keeps each reply to a megabyte or two.
    const MOST_PODS: usize = 1_500;

    /// Divides `selections`, which must be sorted by namespace, among as few queries as the limits
    /// allow. Their order is kept.
    pub fn cover(
        source: &Server,
        family: &'a MetricFamily,
        selections: &[&'a PodSelection],
        extras: Extras,
    ) -> Vec<Self> {
        let (columns, templates): (Vec<_>, Vec<_>) = family.columns(extras).into_iter().unzip();
        let template = promql::tagged(templates.into_iter().enumerate());
        let others = Naming::others(source, family);
        let listing = format!("count $bypod ({}{{$scope}})", family.anchor);
        let mut batches = Vec::new();
        let mut parts = vec![selections];
        while let Some(part) = parts.pop() {
            let render = |narrow| {
                let fill = |text, naming| family.render(text, source, naming, part, narrow);
                let listings = others.iter().map(|naming| fill(&listing, *naming));
                let listings = promql::tagged((columns.len()..).zip(listings));
                let own = fill(&template, Naming::default());
                (format!("{own} or {listings}"), narrow)
            };
            let border = middle_border(part);
            let query = match pods_if_fetched_whole(part) {
                Some(pods) if pods <= Self::MOST_PODS => Some(render(false)),
                Some(_) if border.is_some() => None,
                _ if part.len() > 1 && own_pods(part) > Self::MOST_PODS => None,
                _ => Some(render(true)),
            };
            match query.filter(|(query, _)| query.len() <= Self::MOST_BYTES || part.len() <= 1) {
                Some((query, narrow)) => batches.push(Self {
                    selections: part.to_vec(),
                    family,
                    columns: columns.clone(),
                    template: template.clone(),
                    narrow,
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

    /// Runs the query. Returns, for each moment, a table for each selection.
    pub async fn fetch(
        &self,
        source: &Server,
        when: When,
    ) -> Result<Vec<Vec<PodTable>>, QueryError> {
        let others = Naming::others(source, self.family);
        let mut rows = Rows::new(self.family, when);
        // Hashes of the pods and moments that were found under each naming. The key is the naming's
        // index in `others`, or `None` for the source's own naming.
        let mut found = BTreeMap::<Option<usize>, HashSet<u64>>::new();
        let visit = |series: Series| {
            let Ok(part) = series.label(TAG).parse::<usize>() else {
                return;
            };
            let column = self.columns.get(part).copied();
            if let Some(column) = column {
                rows.add(source, Naming::default(), column, &series);
            }
            let other = part.checked_sub(self.columns.len());
            let naming = match other {
                Some(index) => others.get(index).copied(),
                None => (column == Some(Column::At)).then(Naming::default),
            };
            let is_wanted = |(namespace, pod): &(&str, &str)| {
                other.is_none()
                    || self
                        .selections
                        .iter()
                        .any(|selection| selection.includes(namespace, pod))
            };
            let pod = naming.and_then(|naming| pod_of(source, naming, &series));
            if let Some(pod) = pod.filter(is_wanted) {
                let moments = series
                    .points()
                    .map(|(at, _)| hash((pod, when.index_of(at))));
                found.entry(other).or_default().extend(moments);
            }
        };
        let partial = (source.query(&self.query, when, ReplyLimits::SHARED, visit)).await?;
        rows.partial = partial;

        let mut read = found.remove(&None).unwrap_or_default();
        for (index, pods) in found {
            if let Some(index) = index.filter(|_| !pods.is_subset(&read)) {
                (self.fetch_under(source, when, others[index], &mut rows)).await?;
                read.extend(pods);
            }
        }
        Ok(rows.into_tables(&self.selections))
    }

    async fn fetch_under(
        &self,
        source: &Server,
        when: When,
        naming: Naming,
        rows: &mut Rows<'_>,
    ) -> Result<(), QueryError> {
        let query = (self.family).render(
            &self.template,
            source,
            naming,
            &self.selections,
            self.narrow,
        );
        let visit = |series: Series| {
            let part = series.label(TAG).parse().ok();
            if let Some(column) = part.and_then(|part: usize| self.columns.get(part)) {
                rows.add(source, naming, *column, &series);
            }
        };
        let partial = (source.query(&query, when, ReplyLimits::SHARED, visit)).await?;
        rows.partial |= partial;
        Ok(())
    }
}

fn own_pods(selections: &[&PodSelection]) -> usize {
    selections.iter().map(|selection| selection.pods).sum()
}

/// The number of pods in the selections' namespaces, if it is cheaper to fetch those whole. Returns
/// `None` if it is cheaper to select pods by name, for which Prometheus matches the name of every
/// pod in the cluster, once for each selector of each query.
fn pods_if_fetched_whole(selections: &[&PodSelection]) -> Option<usize> {
    /// Roughly how many names Prometheus tries in the time that it takes to return a series.
    const NAMES_A_SERIES: usize = 3;
    let namespaces = selections.chunk_by(|a, b| a.namespace == b.namespace);
    let sizes = namespaces.map(|neighbours| Some(neighbours[0].pod_counts?.in_namespace));
    let whole = sizes.sum::<Option<usize>>()?;
    let in_cluster = selections.first()?.pod_counts?.in_cluster;
    let picked = own_pods(selections) + in_cluster / NAMES_A_SERIES;
    let is_nameless = selections.iter().any(|one| one.prefix.is_empty());
    (whole <= picked || is_nameless).then_some(whole)
}

/// The index nearest to the middle at which a new namespace begins.
fn middle_border(selections: &[&PodSelection]) -> Option<usize> {
    (1..selections.len())
        .filter(|&index| selections[index - 1].namespace != selections[index].namespace)
        .min_by_key(|index| index.abs_diff(selections.len() / 2))
}
