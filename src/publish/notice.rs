//! The content of a Kubernetes event, and the objects that get the event.

use serde::Serialize;

use crate::policy::TargetRef;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

/// The objects that get an event. Important events also go to the workload, because its owner may
/// not know of the policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    Policy,
    Workload,
    Both,
    /// No object gets an event, and the notice is only logged.
    Log,
}

#[derive(Debug)]
pub struct Notice {
    pub severity: Severity,
    pub reason: String,
    pub note: String,
    pub audience: Audience,
    /// The workload that was changed. The policy may name another workload by now.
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
