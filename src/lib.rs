//! A Kubernetes operator that recognises thread-pool starvation, then adds replicas and limits
//! traffic at the ingress, and gives both back afterwards.
//!
//! The product is the `unstarve` binary; the library exports only its entry point.

mod act;
mod cli;
mod cluster;
mod controller;
mod decide;
mod ingress;
mod io;
mod metrics;
mod observe;
mod policy;
mod publish;
mod report;
mod runtimes;
mod simulate;

pub use cli::main;
