//! Changes to the cluster: replicas, the floors of other autoscalers, and ingress limits.

pub mod cache;
pub mod floor;
pub mod ingress;
pub mod pods;
pub mod raw;
pub mod replicas;
mod selector;
mod store;
pub mod watch;
pub mod workload;
pub mod write;

#[cfg(test)]
mod tests;
