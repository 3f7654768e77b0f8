//! What the statuses of other policies say about a service's call chain.

use crate::policy::BlockedBy;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChainState {
    /// At least one entry of `dependsOn` names a policy whose status may be read.
    pub has_dependencies: bool,
    pub starving: Option<StarvingDependency>,
    pub callers: Option<WaitingCallers>,
    /// Why entries of `dependsOn` are ignored.
    pub notes: Vec<String>,
}

/// The deepest service in an episode among those that this one calls, directly or through others.
#[derive(Clone, Debug, PartialEq)]
pub struct StarvingDependency {
    pub policy: BlockedBy,
    /// Fewer requests would help the dependency. That is not so if it only has a stuck pod, or is
    /// healthy again.
    pub is_overloaded: bool,
}

/// The services whose status names this one as the cause of their trouble.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitingCallers {
    /// This service's own policy.
    pub policy: BlockedBy,
    pub count: u32,
}

impl ChainState {
    pub fn has_overloaded_dependency(&self) -> bool {
        (self.starving.as_ref()).is_some_and(|starving| starving.is_overloaded)
    }
}
