//! Builds what the operator publishes: the status, events and its own metrics. This folder only
//! makes data, and the controller sends that data.

mod actions;
mod diagnosis;
mod episode_series;
mod events;
mod message;
mod metric_families;
mod metrics;
mod notice;
mod policy_labels;
mod policy_series;
mod problems;
mod routes;
mod shortfall;
mod status;
#[cfg(test)]
mod tests;
pub mod units;
mod vitals;
mod write_due;

pub use actions::describe;
pub use events::{Stage, notices};
pub use message::Message;
pub use metrics::{Metrics, ProcessState};
pub use notice::{Audience, Notice, Severity};
pub use policy_series::PolicySeries;
pub use problems::problem;
pub use status::{StatusDraft, clipped};
pub use write_due::is_due;
