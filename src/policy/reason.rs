//! The reasons of conditions and problems.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The variants' names are public: alerts and scripts match on them. Each has an entry in the
/// manual.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    // Ready.
    Enforcing,
    Observing,
    Suspended,

    // The policy and its target.
    InvalidSpec,
    /// The target, or its whole kind, does not exist.
    TargetNotFound,
    TargetNotScalable,
    ContainerNotFound,
    /// An older policy acts on the same workload or route.
    Superseded,
    Deleting,
    Released,

    // Metrics.
    SourceNotFound,
    SourceNotAllowed,
    SourceUnavailable,
    SourceUnauthorized,
    InvalidSource,
    QueryFailed,
    NoData,
    ObjectiveUnmeasured,
    AmbiguousRoute,

    // The ingress.
    ProviderDisabled,
    RouteNotFound,
    RouteUnsuitable,
    LimitConflict,
    LimitTakenBack,
    LimitIneffective,

    // The cluster.
    Contested,
    /// The first listing of a kind is under way. This ends by itself within moments.
    CacheNotSynced,
    CrdMissing,
    Forbidden,
    WriteRefused,
    /// The API server is down or slow, or its answers are malformed.
    ApiServerUnavailable,

    // ScalingLimited.
    WithinBounds,
    AtMaximum,
    PodsStuck,
    ManualScale,
    AutoscalerPaused,
    /// All policies together have added `maxAddedReplicas`.
    FleetBudget,

    // RateLimited.
    LimitInForce,
    NoLimit,
}

impl Reason {
    /// Whether the reason only means that the API server has not answered yet.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::CacheNotSynced | Self::ApiServerUnavailable)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
