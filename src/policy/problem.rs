//! Why a policy cannot do its job.

use super::Reason;

/// The reason and message of a `Ready=False` condition.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    /// The cause, and what to fix.
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}
