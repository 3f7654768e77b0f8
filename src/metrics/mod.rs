//! Measures a policy's signals. A [`Source`] gives them, and each kind of source has a folder.

mod backend;
mod detail;
mod direct;
mod ingress_preset;
mod interval;
mod merge;
mod objectives;
mod prometheus;
mod promql;
mod proxy_config;
mod sidecar_counts;
mod source;
mod sources;
mod stacks;
mod subject;
pub mod survey;
mod traffic;
mod updates;

pub use backend::{Backend, BackendRole};
pub use direct::{DirectConfig, forecast};
pub use ingress_preset::{IngressPreset, ProxyPage, RouteLabel};
#[cfg(test)]
use prometheus::Prometheus;
pub use prometheus::{DEFAULT_SOURCE, History, Moment, Server, SourceConfig, inspect, journal};
pub use prometheus::{PolicyJournal, TrafficHistory};
pub use proxy_config::{MetricsUrl, ProxyPods};
pub use sidecar_counts::{RouteCounts, SidecarTraffic};
pub use source::{Measurements, RuntimeMetrics, Source};
pub use sources::Sources;
pub use stacks::{Capture, StackReader, StackRequest};
pub use subject::{ContainerLimits, PodCounts, PodLimits, ProbeTarget, Proxies, Subject};
pub use traffic::RouteSelector;
#[cfg(test)]
pub use traffic::Scrapes;
pub use traffic::normalize;
