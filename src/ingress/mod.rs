//! The proxies in front of workloads, and the registry of providers. Nothing here does I/O.
//!
//! A [`Provider`] says which series show a route's traffic, and how the cluster should look for a
//! given limit (a [`Layout`]). `act` then makes the writes in a safe order.
//!
//! Each provider has a folder. Outside those folders, only this file names a provider.

mod envoy_gateway;
mod ingress_nginx;
mod istio;
pub mod pod_proxy;
mod traefik;

mod context;
mod delay;
mod discovery;
mod gitops;
mod inspection;
mod json;
mod layout;
mod limit_marks;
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
mod wanted_limits;

pub use context::Context;
pub use delay::extra_delay;
pub use discovery::{CustomRoutes, Discovery, Sidecar};
pub use gitops::gitops_warning;
pub use inspection::inspect;
pub use json::difference;
pub use layout::{DesiredObject, Layout};
pub use limit_marks::{LimitMark, complete_undo_record};
pub use protection::{finalizers, is_being_deleted, is_protected};
use provider::{Provider, configure};
pub use providers::{Providers, config_key, default_provider, discovery, series};
pub use routes::SERVICE;
#[cfg(test)]
pub use traefik::tests as traefik_tests;
pub use wanted_limits::WantedLimits;

use crate::policy::ProviderName;

/// The provider whose way of counting and limiting the simulator imitates.
pub const SIMULATED_PROVIDER: ProviderName = ProviderName::Traefik;

/// The proxies that can limit single routes, as a message recommends them.
const PROXIES_WITH_ROUTES: &str = "a Traefik or an Envoy Gateway";

/// Builds a provider from its section of the configuration.
fn build_provider(
    name: ProviderName,
    settings: serde_json::Value,
) -> Result<Box<dyn Provider>, String> {
    match name {
        ProviderName::Traefik => configure::<traefik::Traefik>(settings),
        ProviderName::EnvoyGateway => configure::<envoy_gateway::EnvoyGateway>(settings),
        ProviderName::Istio => configure::<istio::Istio>(settings),
        ProviderName::PodProxy => configure::<pod_proxy::PodProxy>(settings),
        ProviderName::IngressNginx => configure::<ingress_nginx::IngressNginx>(settings),
    }
}
