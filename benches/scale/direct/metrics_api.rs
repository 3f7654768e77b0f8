//! `metrics.k8s.io`, with every pod at a tenth of its CPU limit.

use std::{collections::HashMap, sync::Arc};

use axum::{Json, Router, extract::Path, routing::get};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{fleet::Fleet, support::*};

const GROUP: &str = "metrics.k8s.io";

pub async fn serve(fleet: &Fleet, cluster: &Cluster) {
    let mut pods: HashMap<String, Vec<String>> = HashMap::new();
    for service in &fleet.services {
        let names = pods.entry(service.namespace.clone()).or_default();
        names.extend(service.pods());
    }
    let pods = Arc::new(pods);
    let list = async move |Path(namespace): Path<String>| {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let names = pods.get(&namespace).into_iter().flatten();
        let items: Vec<_> = names.map(|name| usage(&namespace, name, &now)).collect();
        let version = format!("{GROUP}/v1beta1");
        Json(
            json!({"kind": "PodMetricsList", "apiVersion": version, "metadata": {}, "items": items}),
        )
    };
    let router = Router::new().route("/namespaces/{namespace}/pods", get(list));
    serve_api(cluster, GROUP, ("pods", "PodMetrics"), router).await;
}

fn usage(namespace: &str, name: &str, now: &str) -> Value {
    json!({
        "metadata": {"name": name, "namespace": namespace, "creationTimestamp": now},
        "timestamp": now,
        "window": "15s",
        "containers": [{"name": "app", "usage": {"cpu": "50000000n", "memory": "102400Ki"}}],
    })
}
