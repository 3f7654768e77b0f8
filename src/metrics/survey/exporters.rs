//! The exporters that the runtimes' presets know.

use crate::policy::Runtime;
use crate::runtimes::{self, MetricFamily};

/// One way in which a runtime exports the metrics of its pool.
#[derive(Clone, Copy)]
pub struct Exporter {
    pub runtime: Runtime,
    pub(in crate::metrics) family: &'static MetricFamily,
}

impl Exporter {
    /// In order of preference, for a pod that has several exporters.
    pub(in crate::metrics) fn all() -> Vec<Self> {
        let exporters_of = |&runtime: &Runtime| {
            let families = runtimes::preset(runtime).families.iter();
            families.map(move |family| Self { runtime, family })
        };
        runtimes::ALL.iter().flat_map(exporters_of).collect()
    }

    /// The metric by which the exporter is recognised.
    pub fn metric(&self) -> &'static str {
        &self.family.anchor
    }

    pub fn shows_queue(&self) -> bool {
        self.family.shows_queue()
    }
}
