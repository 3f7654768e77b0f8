//! The families that are read for every runtime.

use std::sync::LazyLock;

use crate::runtimes::MetricFamily;

/// cAdvisor's figures of each container.
pub static CONTAINER: LazyLock<MetricFamily> =
    LazyLock::new(|| MetricFamily::parse(include_str!("container.yaml")));

/// Prometheus's own record of whether each pod answered its scrape.
pub static SCRAPE: LazyLock<MetricFamily> =
    LazyLock::new(|| MetricFamily::parse(include_str!("scrape.yaml")));
