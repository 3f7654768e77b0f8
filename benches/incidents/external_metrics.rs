//! Answers the external metrics API from PromQL, as KEDA and prometheus-adapter do. The scaling is
//! then the controller manager's own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Cluster, Namespace, promql, serve_api};

const GROUP: &str = "external.metrics.k8s.io";

/// Serves one metric, `load`, with a query for each namespace.
#[derive(Clone, Default)]
pub struct Adapter(Arc<Mutex<HashMap<String, String>>>);

impl Adapter {
    /// Returns once the API server forwards to it.
    pub async fn start() -> Self {
        let adapter = Self::default();
        let routes = Router::new()
            .route("/namespaces/{namespace}/load", get(load))
            .with_state(adapter.clone());
        let resource = ("load", "ExternalMetricValueList");
        serve_api(&Cluster::lab(), GROUP, resource, routes).await;
        adapter
    }

    pub fn answer(&self, ns: &Namespace, query: String) {
        self.0.lock().unwrap().insert(ns.to_string(), query);
    }
}

async fn load(
    State(adapter): State<Adapter>,
    Path(namespace): Path<String>,
) -> Result<Json<Value>, StatusCode> {
    let query = adapter.0.lock().unwrap().get(&namespace).cloned();
    let value = promql(&query.ok_or(StatusCode::NOT_FOUND)?).await;
    let thousandths = (1000.0 * value.ok_or(StatusCode::NOT_FOUND)?).round();
    Ok(Json(json!({
        "kind": "ExternalMetricValueList",
        "apiVersion": format!("{GROUP}/v1beta1"),
        "metadata": {},
        "items": [
            {"metricName": "load", "timestamp": Timestamp::now().to_string(), "value": format!("{thousandths}m")},
        ],
    })))
}
