//! The reasons of conditions and problems.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Its spelling is public: alerts and scripts match on it. Each has an entry in the manual.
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
    /// A first listing is under way. It passes by itself within moments.
    CacheNotSynced,
    CrdMissing,
    Forbidden,
    WriteRefused,
    /// It is down, slow, or answers nonsense.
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
    /// The API server has not answered yet, so nothing is known either way.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::CacheNotSynced | Self::ApiServerUnavailable)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
