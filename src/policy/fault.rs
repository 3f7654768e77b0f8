//! What validation finds.

use serde::Serialize;

/// One thing that is wrong with a policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Fault {
    /// The path of the field, such as `spec.scaling.maxReplicas`.
    pub field: String,
    pub cause: String,
}

impl Fault {
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            cause: cause.into(),
        }
    }
}
