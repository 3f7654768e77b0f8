//! Deadlines outlast the process that set them, and a source with a wrong clock prolongs no remedy.

use std::sync::{
    Arc,
    atomic::{AtomicI32, Ordering::Relaxed},
};

use axum::{Json, Router, http::StatusCode};
use reqwest::Url;
use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

/// Makes the stored deadlines older, as if the time had passed.
async fn age_deadlines(scene: &Scene, seconds: f64) {
    let mut policy = scene.policy("orders").await;
    let mut deadlines = policy["status"]["record"]["deadlines"].take();
    for since in deadlines.as_object_mut().unwrap().values_mut() {
        *since = json!(since.as_f64().unwrap() - seconds);
    }
    let patch = json!({"status": {"record": {"deadlines": deadlines}}}).to_string();
    let arguments = [
        "patch",
        POLICY,
        "orders",
        "--subresource=status",
        "--type=merge",
        "-p",
        &patch,
    ];
    scene.kubectl(&arguments).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn with_the_source_down_each_successor_keeps_the_deadlines() {
    let scene = Scene::routed("deadlines").await;
    let operator = Operator::start(&scene).await;
    scene.watch_over(both_remedies()).await;
    scene.starve();
    let raised = scene.until_scaled_out("Deployment").await;
    scene.until_limited().await;
    drop(operator);

    let (down, _) = serve(Router::new().fallback(async || StatusCode::BAD_GATEWAY)).await;
    let url = format!("http://{down}");
    let start = async || Operator::start_with(&[&scene], &["--prometheus-url", &url]).await;
    let operator = start().await;
    let has_begun =
        |policy: &Value| policy["status"]["record"]["deadlines"]["blindSince"].is_number();
    scene.until(POLICY, "the start is stored", has_begun).await;
    assert!(is_limited(&scene.get("Ingress", "orders").await));
    drop(operator);

    age_deadlines(&scene, 900.0).await;
    let operator = start().await;
    scene.until_reason("RateLimited", "NoLimit").await;
    assert!(!is_limited(&scene.get("Ingress", "orders").await));
    assert_eq!(scene.replicas("orders").await, raised);
    drop(operator);

    age_deadlines(&scene, 2700.0).await;
    let _operator = start().await;
    scene.until_replicas("Deployment", raised * 3 / 4).await;
}

/// Moves each point's time, and its value if that is a time too.
fn postdate(reply: &mut Value, ahead: f64) {
    match reply {
        Value::Array(point) if let Some(time) = point.first().and_then(Value::as_f64) => {
            point[0] = json!(time + ahead);
            let value: f64 = point[1].as_str().unwrap().parse().unwrap();
            if (value - time).abs() < 3600.0 {
                point[1] = json!((value + ahead).to_string());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| postdate(item, ahead)),
        Value::Object(fields) => fields.values_mut().for_each(|field| postdate(field, ahead)),
        _ => {}
    }
}

/// The lab's Prometheus, with every time in its queries and replies `ahead` seconds later.
async fn prometheus_with_clock(ahead: Arc<AtomicI32>) -> String {
    let client = reqwest::Client::builder()
        .tls_certs_only([])
        .build()
        .unwrap();
    let handler = async move |form: String| {
        let ahead = f64::from(ahead.load(Relaxed));
        let mut url: Url = format!("{}/api/v1/query?{form}", prometheus_url())
            .parse()
            .unwrap();
        let pairs: Vec<_> = url.query_pairs().into_owned().collect();
        let pairs = pairs.into_iter().map(|(name, value)| match name.as_str() {
            "time" => (name, (value.parse::<f64>().unwrap() - ahead).to_string()),
            _ => (name, value),
        });
        url.query_pairs_mut().clear().extend_pairs(pairs);
        let mut reply: Value = client.get(url).send().await.unwrap().json().await.unwrap();
        postdate(&mut reply, ahead);
        Json(reply)
    };
    format!("http://{}", serve(Router::new().fallback(handler)).await.0)
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_sources_wrong_clock_is_named_and_its_correction_delays_no_recovery() {
    let episode = async |name, seconds, words| {
        let scene = Scene::routed(name).await;
        let ahead = Arc::new(AtomicI32::new(seconds));
        let url = prometheus_with_clock(ahead.clone()).await;
        let _operator = Operator::start_with(&[&scene], &["--prometheus-url", &url]).await;
        scene.watch_over(both_remedies()).await;
        scene.starve();
        scene.until_scaled_out("Deployment").await;
        scene.until_limited().await;
        let policy = scene.policy("orders").await;
        assert_mentions(policy["status"]["message"].as_str().unwrap(), &[words]);
        let named = policy["status"]["vitals"]["clockSkew"].as_f64().unwrap();
        assert!((named - f64::from(seconds)).abs() < 10.0, "{named}");

        ahead.store(0, Relaxed);
        scene.recover();
        scene.until_replicas("Deployment", 2).await;
        scene.until_reason("RateLimited", "NoLimit").await;
        let policy = scene.policy("orders").await;
        assert_eq!(policy["status"]["vitals"]["clockSkew"], Value::Null);
    };
    tokio::join!(
        episode("clock-ahead", 600, "s ahead of the operator's"),
        episode("clock-behind", -600, "s behind the operator's"),
    );
}
