//! What the runtimes' data files say that each can tell.

use schemars::schema_for;

use crate::metrics::runtimes::{self, MetricFamily, RuntimePreset};
use crate::policy::{Runtime, Signal};

/// One way in which a runtime exports its pool.
#[derive(Clone, Copy)]
pub struct Exporter {
    pub runtime: Runtime,
    pub(in crate::metrics) family: &'static MetricFamily,
}

impl Exporter {
    /// Of those that one pod has, the earliest is the one to believe.
    pub(in crate::metrics) fn all() -> Vec<Self> {
        let names = schema_for!(Runtime).to_value()["enum"].take();
        let all: Vec<Runtime> = serde_json::from_value(names).expect("a plain enum");
        let of = |runtime| {
            let families = runtimes::runtime(runtime).families.iter();
            families.map(move |family| Self { runtime, family })
        };
        all.into_iter().flat_map(of).collect()
    }

    /// The metric that gives it away.
    pub fn metric(&self) -> &'static str {
        &self.family.anchor
    }

    pub fn shows_queue(&self) -> bool {
        shows_queue(self.family)
    }
}

pub struct RuntimeFacts(&'static RuntimePreset);

impl RuntimeFacts {
    pub fn of(runtime: Runtime) -> Self {
        Self(runtimes::runtime(runtime))
    }

    /// Whether any of its exporters tells of work that waits.
    pub fn may_show_queue(&self) -> bool {
        self.0.families.iter().any(shows_queue)
    }

    /// Where its page is, unless reading that would do harm.
    pub fn path(&self) -> Option<&'static str> {
        let page = &self.0.page;
        page.not_read.is_none().then_some(&page.path)
    }
}

fn shows_queue(family: &MetricFamily) -> bool {
    (family.signals()).any(|signal| matches!(signal, Signal::Queue | Signal::QueueWait))
}
