//! How policies name one another in a chain of calls, and who may name whom.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;

pub const MOST_DEPENDENCIES: usize = 32;
/// The entry of `callerNamespaces` that stands for every namespace.
const EVERY_NAMESPACE: &str = "*";

/// The policy of a service that this one calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyRef {
    /// The policy's name.
    #[schemars(transform = rules::object_name)]
    pub name: String,
    /// The policy's namespace, if it is another one. That policy must then list this policy's
    /// namespace in its `callerNamespaces`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::namespace)]
    pub namespace: Option<String>,
}

/// The deepest starving service of a chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BlockedBy {
    /// The name of that service's policy.
    pub name: String,
    /// The namespace of that service's policy.
    pub namespace: String,
}

impl fmt::Display for BlockedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Whether a policy in `own_namespace` with these `caller_namespaces` lets a policy in the
/// namespace `caller` depend on it.
pub fn consents(own_namespace: &str, caller_namespaces: &[String], caller: &str) -> bool {
    own_namespace == caller
        || (caller_namespaces.iter()).any(|entry| entry == caller || entry == EVERY_NAMESPACE)
}
