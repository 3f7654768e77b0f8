//! Reads signals from Prometheus.
//!
//! Three kinds of question are asked: [`traffic`] at the ingress, [`pods`] for runtimes and
//! containers, and a policy's [`custom`] queries. [`live`] keeps asking them for the operator,
//! [`history`] asks about the past, and [`assemble`] turns either's answers into readings.

mod assemble;
mod confinement;
mod custom;
mod history;
mod journal;
mod live;
mod needs;
mod pods;
mod server;
mod survey;
#[cfg(test)]
mod tests;
mod traffic;

pub use history::{History, Moment, inspect};
pub use journal::journal;
pub use live::Prometheus;
pub use server::{DEFAULT_SOURCE, Server, SourceConfig};
pub use survey::TrafficHistory;
