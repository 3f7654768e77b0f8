//! The proxies in front of workloads. Nothing here does I/O.
//!
//! A [`Provider`](provider::Provider) says which series show a route's traffic, and how the cluster
//! should look for a given limit (a [`Layout`]). `act` finds a safe way there.

mod context;
mod delay;
mod envoy_gateway;
mod holdings;
mod ingress_nginx;
mod inspection;
mod istio;
mod json;
mod layout;
mod named_routes;
mod other_workloads;
pub mod overlay;
mod protection;
mod provider;
mod providers;
mod proxies;
mod pruning;
mod route_settings;
mod routes;
mod traefik;
mod wish;

pub use context::Context;
pub use delay::extra_delay;
pub use holdings::{Holding, complete_record};
pub use inspection::inspect;
pub use json::difference;
pub use layout::{Layout, Part};
pub use protection::{finalizers, is_leaving, is_protected};
pub use providers::{Providers, series};
pub use routes::SERVICE;
pub use wish::Wish;
