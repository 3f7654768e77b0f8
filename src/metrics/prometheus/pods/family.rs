//! The PromQL that reads an exporter's metrics for some pods.

use std::collections::BTreeSet;

use super::Naming;
use super::copies::{SCRAPER_LABELS, TARGET_LABELS};
use crate::metrics::PodCounts;
use crate::metrics::prometheus::server::Server;
use crate::metrics::promql;
use crate::policy::Signal;
use crate::runtimes::{Column, MetricFamily};

/// `irate` reads the last two samples of its range, so one range serves every scrape interval.
const RANGE: &str = "3m";

/// The pods of a namespace whose names start alike.
#[derive(Clone, Debug)]
pub struct PodSelection {
    pub namespace: String,
    pub prefix: String,
    /// How many pods are expected. This sizes the batches.
    pub pods: usize,
    pub pod_counts: Option<PodCounts>,
}

impl PodSelection {
    pub(super) fn includes(&self, namespace: &str, pod: &str) -> bool {
        self.namespace == namespace && pod.starts_with(&self.prefix)
    }
}

/// Ignores `pod_counts`, so that a change in unrelated pods does not count as a new query.
impl PartialEq for PodSelection {
    fn eq(&self, other: &Self) -> bool {
        (&self.namespace, &self.prefix, self.pods) == (&other.namespace, &other.prefix, other.pods)
    }
}

/// Which columns to query besides the family's signals: the scrape interval, and the containers'
/// limits.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub spacing: bool,
    pub limits: bool,
}

impl MetricFamily {
    pub(super) fn columns(&self, extras: Extras) -> Vec<(Column, String)> {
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

    /// Whether each scrape target of a pod gets its own row, so that copies of a series are not
    /// added up. The other families take the minimum or maximum of a pod's series, which copies do
    /// not change.
    pub(super) fn is_read_by_target(&self) -> bool {
        !self.per_container && !self.signals.contains_key(&Column::Signal(Signal::Up))
    }

    /// Fills in a template of this family. It selects pods by name only if `narrow` is true, and
    /// otherwise whole namespaces.
    pub fn render(
        &self,
        template: &str,
        source: &Server,
        naming: Naming,
        selections: &[&PodSelection],
        narrow: bool,
    ) -> String {
        let [namespace, pod, container] = naming.labels(source);
        let namespaces: BTreeSet<_> = selections.iter().map(|s| s.namespace.as_str()).collect();
        let prefixes: BTreeSet<_> = selections.iter().map(|s| s.prefix.as_str()).collect();
        let namespaces = promql::any_of(namespaces);
        let mut matchers = vec![promql::regex_matcher(namespace, &namespaces)];
        if narrow && !prefixes.contains("") {
            let pods = format!("{}.*", promql::any_of(prefixes));
            matchers.push(promql::regex_matcher(pod, &pods));
        } else if naming != Naming::default() {
            matchers.push(format!("{}!=\"\"", promql::label(pod)));
        }
        let identity = [namespace, pod, source.labels().namespace.as_str()];
        let mut by = identity.to_vec();
        if self.per_container {
            matchers.push(format!("{}!~\"|POD\"", promql::label(container)));
            // A container that was restarted lingers for minutes under its old name.
            by.extend([container, "name"]);
        }
        if self.is_read_by_target() {
            by.extend(SCRAPER_LABELS.into_iter().chain(TARGET_LABELS));
        }
        let variables = [
            ("scope", &*source.scope(matchers)),
            ("by", &promql::by(by)),
            ("bypod", &promql::by(identity)),
            ("range", RANGE),
        ];
        promql::substitute(&naming.spell(template), &variables)
    }
}
