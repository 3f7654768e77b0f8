//! Every decision, as a pure function: no I/O, no clock and no prose.
//!
//! The control [`law`] says what the service needs. The rest says what may be done about it, given
//! the policy's mode, what others have written, and how the proxy took the limit.

mod attachment;
mod budget;
mod ceiling;
mod clock;
mod conflicts;
mod counts;
mod effectiveness;
pub mod law;
mod memory;
mod observation;
mod permissions;
mod plan;
mod planner;
mod replicas;
mod scale_in;
mod settings;
mod state;
#[cfg(test)]
mod tests;

pub use budget::{Budget, BudgetRequest, added_replicas, allowance};
pub use ceiling::{PodObstacle, PodSupply, WaitingPod};
pub use effectiveness::IneffectiveLimit;
pub use memory::PlannerMemory;
pub use observation::*;
pub use plan::*;
pub use planner::{GiveBackScope, decide, decide_within, give_back};
pub use replicas::{AutoscalerBounds, CountWrite, ReplicaCount, SetBy};
pub use scale_in::{ScaleInLimit, Shutdown};
pub use settings::*;
pub use state::*;
