//! Every decision, as a pure function that does no I/O, reads no clock and writes no messages.
//!
//! The control [`law`] proposes what the service needs. The other modules decide how much of that
//! may be done, given the policy's mode, the writes of others, and the effect of the limit.

mod attachment;
mod autoscaled;
mod budget;
mod ceiling;
mod chain;
mod clock;
mod conflicts;
mod counts;
mod effectiveness;
mod give_back;
pub mod law;
mod memory;
mod observation;
mod permissions;
mod plan;
mod planner;
mod remedies;
mod replicas;
mod scale_in;
mod settings;
mod state;
#[cfg(test)]
mod tests;
mod totals;

pub use budget::{Budget, BudgetRequest, added_replicas, allowance};
pub use ceiling::{PodObstacle, PodSupply, WaitingPod};
pub use chain::{ChainState, StarvingDependency, WaitingCallers};
pub use effectiveness::IneffectiveLimit;
pub use give_back::{GiveBackScope, give_back};
pub use memory::PlannerMemory;
pub use observation::*;
pub use plan::*;
pub use planner::{decide, decide_within};
pub use replicas::{AutoscalerBounds, CountWrite, ReplicaCount, SetBy};
pub use scale_in::{ScaleInConstraint, Shutdown};
pub use settings::*;
pub use state::*;
pub use totals::Counters;
