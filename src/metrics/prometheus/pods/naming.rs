//! The names under which a source may have stored a pod's metrics and labels.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::metrics::prometheus::server::Server;
use crate::runtimes::{self, MetricFamily};

/// The namespace, pod and container labels of widespread scrape configurations.
const USUAL_LABELS: [[&str; 3]; 6] = [
    ["namespace", "pod", "container"],
    ["kubernetes_namespace", "kubernetes_pod_name", "container"],
    ["namespace", "kubernetes_pod_name", "container"],
    ["k8s_namespace_name", "k8s_pod_name", "k8s_container_name"],
    ["namespace", "k8s_pod_name", "k8s_container_name"],
    ["namespace", "pod_name", "container_name"],
];

/// One way in which a source may name a family's labels and metrics. The default has the source's
/// own labels, and no dots in the metrics' names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Naming {
    usual_labels: Option<usize>,
    dotted: bool,
}

impl Naming {
    /// Every other way in which a source may hold this family, likeliest first.
    pub fn others(source: &Server, family: &MetricFamily) -> Vec<Self> {
        let has_dots = with_dots(&family.anchor).is_some();
        let spellings = Self::label_spellings(source).flat_map(|plain| {
            let dotted = has_dots.then_some(Self {
                dotted: true,
                ..plain
            });
            [plain].into_iter().chain(dotted)
        });
        spellings.skip(1).collect()
    }

    /// The labels that may name a pod, the source's own first.
    pub fn pod_labels(source: &Server) -> Vec<&str> {
        let mut labels = Vec::new();
        for [_, pod, _] in Self::label_spellings(source).map(|naming| naming.labels(source)) {
            if !labels.contains(&pod) {
                labels.push(pod);
            }
        }
        labels
    }

    /// The labels by which usual scrape configurations name a namespace.
    pub fn usual_namespace_labels() -> impl Iterator<Item = &'static str> {
        USUAL_LABELS.into_iter().map(|[namespace, ..]| namespace)
    }

    fn label_spellings(source: &Server) -> impl Iterator<Item = Self> {
        let own = Self::default();
        let usual = (0..USUAL_LABELS.len()).map(|index| Self {
            usual_labels: Some(index),
            dotted: false,
        });
        let others = usual.filter(move |naming| naming.labels(source) != own.labels(source));
        [own].into_iter().chain(others)
    }

    /// The namespace, pod and container labels.
    pub fn labels(self, source: &Server) -> [&str; 3] {
        let own = source.labels();
        match self.usual_labels {
            Some(index) => USUAL_LABELS[index],
            None => [&own.namespace, &own.pod, &own.container].map(String::as_str),
        }
    }

    /// Rewrites the metrics' names in a preset's template for this naming. The template must not
    /// yet hold any text of a user's.
    pub fn spell(self, template: &str) -> String {
        static SELECTOR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\w+)\{").expect("a valid regex"));
        if !self.dotted {
            return template.into();
        }
        // Prometheus 2 can parse this form too.
        let respell = |found: &Captures| match with_dots(&found[1]) {
            Some(name) => format!("{{__name__=\"{name}\","),
            None => found[0].to_owned(),
        };
        SELECTOR.replace_all(template, respell).into_owned()
    }
}

/// The metric's name as its library spells it, if a preset says that the name has dots.
fn with_dots(metric: &str) -> Option<String> {
    let presets = runtimes::ALL.iter().copied().map(runtimes::preset);
    let longest_start = presets
        .flat_map(|preset| &preset.dotted_names)
        .filter(|dotted| metric.starts_with(&dotted.replace('.', "_")))
        .max_by_key(|dotted| dotted.len())?;
    Some(format!("{longest_start}{}", &metric[longest_start.len()..]))
}
