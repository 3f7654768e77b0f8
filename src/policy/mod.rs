//! The `StarvationPolicy` resource, its stored formats, and the types that all other folders share.
//! Nothing here does input or output.

mod chain;
mod conditions;
mod definition;
mod endpoint;
mod fault;
mod key;
pub mod lenient;
pub mod limit_undo;
pub mod marks;
mod problem;
mod providers;
mod quantity;
mod readings;
mod reason;
mod restraints;
mod rules;
mod schemaless;
pub mod sidecar;
mod spec;
mod status;
mod structure;
mod target;
mod terms;
mod time;
mod totals;
mod undo;
mod validation;

pub use chain::{BlockedBy, MOST_DEPENDENCIES, PolicyRef, consents};
pub use conditions::ConditionType;
pub use definition::definition;
pub use endpoint::{
    DeclaredPort, HttpPort, HttpVersion, PodEndpoint, Port, PortName, ScrapeAnnotations,
};
pub use fault::Fault;
pub use key::PolicyKey;
pub use limit_undo::LimitUndo;
pub use marks::fnv1a;
pub use problem::Problem;
pub use providers::{ProviderName, RouteKind, RouteRef};
pub use quantity::quantity;
pub use readings::{Histogram, PodProbes, ProbeAnswer, Reading, Readings, Sample};
pub use reason::Reason;
pub use restraints::{Override, Overrides, ReplicaCeiling};
pub use schemaless::drop_nulls;
pub use spec::*;
pub use status::*;
pub use structure::suggestion;
pub use target::TargetRef;
pub use terms::*;
pub use time::{Seconds, UnixTime};
pub use totals::{EpisodeTotals, ProposedLimit};
pub use undo::{AutoscalerKind, AutoscalerRef, ReplicasUndo, Undo};
pub use validation::{admit, validate};
