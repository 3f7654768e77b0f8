//! One thing to tell, and whom it concerns.

use serde::Serialize;

use crate::policy::TargetRef;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

/// The objects that get an event. A workload's owner may never have heard of the policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    Policy,
    Workload,
    Both,
}

#[derive(Debug)]
pub struct Notice {
    pub severity: Severity,
    pub reason: String,
    pub note: String,
    pub audience: Audience,
    /// The workload, where it may not be the one that the policy names now.
    pub workload: Option<TargetRef>,
}

impl Notice {
    pub(super) fn new(severity: Severity, reason: impl ToString, note: impl Into<String>) -> Self {
        Self {
            severity,
            reason: reason.to_string(),
            note: note.into(),
            audience: Audience::Policy,
            workload: None,
        }
    }

    pub(super) fn to(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }
}
