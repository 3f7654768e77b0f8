//! Health, readiness and metrics over HTTP.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    registry::Registry,
};
use tokio::net::TcpListener;

use super::operator::Operator;
use crate::publish::ProcessState;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Listens on `address`. `[::]` accepts both address families, and falls back to `0.0.0.0` if the
/// kernel has no IPv6.
pub async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error)
            if address.ip() == Ipv6Addr::UNSPECIFIED
                && error.kind() != io::ErrorKind::AddrInUse =>
        {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}

pub async fn serve(listener: TcpListener, operator: Arc<Operator>) -> io::Result<()> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(MetricsCollector(operator.clone())));
    let registry = Arc::new(registry);
    let metrics = async move || {
        let mut body = String::new();
        text::encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(CONTENT_TYPE, OPEN_METRICS)], body))
    };
    // Listing the policies starts their watch, so that a standby is ready to take over.
    let _ = readiness(&operator);
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async move || readiness(&operator)))
        .route("/metrics", get(metrics));
    axum::serve(listener, router).await
}

/// The operator is ready once it can list policies in at least one of its namespaces.
fn readiness(operator: &Operator) -> (StatusCode, String) {
    let listings: Vec<_> = operator.cluster.policies.listings().collect();
    match listings.into_iter().reduce(Result::or) {
        Some(Err(problem)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        _ => (StatusCode::OK, "ok\n".into()),
    }
}

struct MetricsCollector(Arc<Operator>);

impl Collector for MetricsCollector {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let policies: Vec<_> = self
            .0
            .cluster
            .policies
            .listings()
            .flatten()
            .flatten()
            .collect();
        let process = ProcessState {
            is_leader: self.0.is_leader.load(Relaxed),
            policies: policies.len(),
            limits_held: policies
                .iter()
                .filter(|stored| stored.status.limit.is_some())
                .count(),
        };
        self.0.metrics.encode(process, encoder)
    }
}

impl fmt::Debug for MetricsCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MetricsCollector")
    }
}
