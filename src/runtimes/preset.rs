//! The format of a runtime's `preset.yaml`.

use serde::Deserialize;

use super::detection::Detection;
use super::family::MetricFamily;
use super::wording::{RuntimeAdvice, Words};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RuntimePreset {
    /// Tells the user how to turn the metrics on. The status shows it when no family is found.
    pub enable: String,
    /// Each pod is read with the first of these families that it exports.
    pub families: Vec<MetricFamily>,
    /// Gives the signal `up`, for an exporter that keeps answering while the application does not.
    pub liveness: Option<MetricFamily>,
    pub page: PageLocation,
    /// Replaces the queue probe's default path, if the server answers that path without a thread.
    pub probe_path: Option<String>,
    /// What the queue probe needs on this server, which `suggest` says beside the runtime.
    pub probe_advice: Option<String>,
    /// The starts of metric names that Prometheus 3 may store with dots in place of underscores.
    /// They are listed because some back ends refuse a regex for a metric's name.
    #[serde(default)]
    pub dotted_names: Vec<String>,
    pub detection: Detection,
    #[serde(default)]
    pub words: Words,
    #[serde(default)]
    pub advice: RuntimeAdvice,
}

/// Where the runtime's pods usually serve their metrics.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PageLocation {
    pub path: String,
    pub query: Option<String>,
    /// If set, the page is never read directly, and the status gives this reason.
    pub not_read: Option<String>,
}

impl RuntimePreset {
    /// Panics if the file is invalid. The files are built in, and a test parses each of them.
    pub(super) fn parse(file: &str) -> Self {
        crate::io::yaml::built_in(file)
    }

    /// Whether any of the runtime's exporters reports a queue's length or the wait.
    pub fn may_show_queue(&self) -> bool {
        self.families.iter().any(MetricFamily::shows_queue)
    }

    /// The usual path of the page, or `None` if the page must not be read directly.
    pub fn readable_path(&self) -> Option<&str> {
        self.page.not_read.is_none().then_some(&self.page.path)
    }
}
