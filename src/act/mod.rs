//! Every write to the cluster: undo records, replicas, autoscalers' minimums, ingress limits and
//! evictions.

mod change;
mod editor;
mod eviction;
mod executor;
mod lease_deadline;
mod limit_steps;
#[cfg(test)]
pub mod limit_tests;
mod ownership;
mod perform;
mod replicas;
mod sidecars;
mod status_writer;
mod writer;

pub use eviction::Evictor;
pub use executor::{Executor, Outcome};
pub use lease_deadline::LeaseDeadline;
pub use perform::remove_stale_ownership;
pub use replicas::ReplicaWriter;
pub use sidecars::steer_sidecars;
pub use status_writer::{StatusWriter, Writers};
pub use writer::{Address, WriteError, Writer};
