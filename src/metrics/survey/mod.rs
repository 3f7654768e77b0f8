//! A rough look at many workloads at once, before they have policies.

mod exporters;
mod pages;
mod table;

pub use exporters::Exporter;
pub use pages::{PodPage, look_at_traffic};
pub use table::{TrafficSummary, TrafficTable};
