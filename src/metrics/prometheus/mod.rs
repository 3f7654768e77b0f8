//! Reads signals from Prometheus.
//!
//! There are three kinds of query: [`traffic`] at the ingress, [`pods`] for runtimes and
//! containers, and a policy's [`custom`] queries. [`live`] repeats them for the operator,
//! [`history`] runs them over the past, and [`assemble`] turns the answers of both into readings.

mod assemble;
mod confinement;
mod custom;
mod fleet_journal;
mod history;
mod journal;
mod live;
mod pods;
mod queries;
mod server;
mod survey;
#[cfg(test)]
mod tests;
mod traffic;

pub use fleet_journal::PolicyJournal;
pub use history::{History, Moment, inspect};
pub use journal::journal;
pub use live::Prometheus;
pub use server::{DEFAULT_SOURCE, Server, SourceConfig};
pub use survey::TrafficHistory;
