//! What `check` found. The field names are part of the JSON output.

use serde::Serialize;

use super::signals::SignalReport;
use crate::cli::manifests::Unreadable;
use crate::policy::{Fault, SourceStatus, StarvationPolicy};

#[derive(Serialize)]
pub struct CheckResults {
    /// Whether the command exits with 0.
    pub ok: bool,
    pub policies: Vec<CheckedPolicy>,
    pub unreadable: Vec<Unreadable>,
    /// The number of objects of other kinds.
    pub skipped: usize,
}

#[derive(Serialize)]
pub struct CheckedPolicy {
    pub file: String,
    pub namespace: String,
    pub name: String,
    pub valid: bool,
    pub faults: Vec<Fault>,
    /// What the API server would accept, but is unlikely to be meant.
    pub warnings: Vec<Fault>,
    /// Where the operator would read the policy's signals, and what each source needs.
    pub sources: Vec<SourceStatus>,
    /// Absent unless the policy is valid and a Prometheus is named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspection: Option<SignalReport>,
    #[serde(skip)]
    pub policy: Option<StarvationPolicy>,
}

impl CheckedPolicy {
    pub fn passes(&self) -> bool {
        self.valid
            && self
                .inspection
                .iter()
                .all(|inspection| inspection.problem.is_none())
    }
}
