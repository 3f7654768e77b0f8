use std::sync::Arc;
use std::time::Instant;

use axum::{Router, http::Method};
use parking_lot::Mutex;
use serde_json::json;

use super::support::*;
use crate::metrics::{Proxies, Subject};
use crate::policy::{PodEndpoint, Signal, sidecar::CONTROL_PORT};

/// Stands in for a sidecar that serves 40 requests a second. Gives the methods that it was sent.
async fn start_sidecar() -> Arc<Mutex<Vec<Method>>> {
    let (methods, started) = (Arc::<Mutex<Vec<Method>>>::default(), Instant::now());
    let seen = methods.clone();
    let report = move |method: Method| async move {
        seen.lock().push(method);
        let count = 40.0 * started.elapsed().as_secs_f64();
        let route = json!({"arrived": count, "ended": count, "served": count, "rejected": 0,
            "late": 0, "totalMs": 100.0 * count, "queuedMs": 0});
        json!({"refused": false, "limit": 0, "queueMs": 500, "spared": [], "routes": {"/": route}})
            .to_string()
    };
    let listener = tokio::net::TcpListener::bind((lab_ip(), CONTROL_PORT));
    let server = axum::serve(listener.await.unwrap(), Router::new().fallback(report));
    tokio::spawn(server.into_future());
    methods
}

#[tokio::test]
#[ignore = "needs the lab's address: run make test"]
async fn a_terminating_pods_traffic_is_counted_and_its_sidecar_gets_no_orders() {
    let methods = start_sidecar().await;
    let (source, policy) = (direct(), behind("PodProxy", "Service", "orders", ""));
    let steered = Subject {
        proxies: Proxies::Steered,
        ..Subject::default()
    };
    let pod = PodEndpoint {
        sidecar_port_name: Some("http".into()),
        ..endpoint(lab_ip(), &[("http", 8080)])
    };
    let running = with_pods(steered.clone(), [pod]);
    let is_counted = |measured: &_| is_near(measured, Signal::Served, 40.0);
    read_until(&source, &policy, &running, is_counted).await;
    assert_eq!(methods.lock().last(), Some(&Method::PUT));

    let terminating = Subject {
        endpoints: Vec::new(),
        ..running
    };
    let is_only_read = || methods.lock().ends_with(&[Method::GET, Method::GET]);
    read_until(&source, &policy, &terminating, |measured| {
        is_only_read() && is_counted(measured)
    })
    .await;

    let after_deletion = read_until(&source, &policy, &steered, |_| true).await;
    assert_eq!(whole(&after_deletion, Signal::Served), None);
}
