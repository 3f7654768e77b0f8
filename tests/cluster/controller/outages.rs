//! The API server or Prometheus fails for a while: hold, say so, recover unaided.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    relay::{Fate, Relay},
    scene::*,
};
use crate::support::*;

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_api_server_that_fails_is_reported_and_waited_for() {
    let scene = Scene::new("api-outage").await;
    let relay = Relay::start(&scene).await;
    relay.set(|_| Fate::Garble);
    let operator = relay.operator(&scene, &[]).await;
    eventually("it says why it is not ready", PATIENCE, async || {
        let (code, body) = operator.get("/readyz").await;
        ensure(code == 503 && body.contains("cannot list"), body)
    })
    .await;
    assert_eq!(operator.get("/healthz").await.0, 200);
    relay.set(|_| Fate::Pass);
    scene.watch_over(scaling()).await;

    relay.set(|_| Fate::Refuse(503));
    scene.starve();
    for fate in [
        Fate::Refuse(503),
        Fate::Refuse(429),
        Fate::Garble,
        Fate::Lose,
    ] {
        relay.set(move |_| fate);
        let failures = || operator.log().matches("ApiServerUnavailable").count();
        let before = failures();
        relay.take();
        eventually("the failure is logged", PATIENCE, async || {
            ensure(failures() > before, "not yet")
        })
        .await;
        assert!(relay.take().len() < 30, "it hammers the API server");
    }
    assert_mentions(
        &operator.get("/metrics").await.1,
        &[r#"reason="ApiServerUnavailable""#],
    );
    assert_eq!(scene.replicas("orders").await, 2);
    relay.set(|_| Fate::Pass);
    scene.until_scaled_out("Deployment").await;
    scene.until_reason("Ready", "Enforcing").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_refused_write_is_reported_and_made_once_it_is_allowed() {
    let scene = Scene::routed("refused").await;
    let relay = Relay::start(&scene).await;
    relay.set(|request| match request.ends_with("/ingresses/orders") {
        true => Fate::Refuse(403),
        false => Fate::Pass,
    });
    let _operator = relay.operator(&scene, &[]).await;
    scene.watch_over(both_remedies()).await;
    scene.starve();
    assert_mentions(
        &scene.until_reason("Ready", "Forbidden").await,
        &["patch Ingress orders"],
    );
    scene.until_scaled_out("Deployment").await;
    let since =
        async || condition(&scene.policy("orders").await, "Ready")["lastTransitionTime"].clone();
    let first = since().await;
    consistently("Ready does not flap at each retry", secs(6), async || {
        let now = since().await;
        ensure(now == first, now)
    })
    .await;
    relay.set(|_| Fate::Pass);
    scene.until_limited().await;
    scene.until_reason("Ready", "Enforcing").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn while_prometheus_fails_the_replicas_hold_and_another_source_goes_on() {
    let scene = Scene::new("prom-outage").await;
    let fate = Arc::new(Mutex::new(Fate::Pass));
    let (shared, client) = (
        fate.clone(),
        reqwest::Client::builder()
            .tls_certs_only([])
            .build()
            .unwrap(),
    );
    let handler = async move |request| {
        let fate = *shared.lock().unwrap();
        prometheus_behind(client, fate, request).await
    };
    let (flaky, _) = serve(Router::new().fallback(handler)).await;
    let sources =
        json!({"default": {"url": format!("http://{flaky}")}, "sound": {"url": prometheus_url()}});
    let _operator =
        Operator::start_with_config(&scene, &json!({"sources": sources}).to_string()).await;
    let metrics = json!({"source": "sound", "queries": Script::queries(&["latency", "queue"])});
    scene
        .apply(&policy(
            "witness",
            json!({"mode": "Observe", "metrics": metrics}),
        ))
        .await;
    scene
        .watch_over(json!({"scaling": {"maxReplicas": 20, "scaleInAfter": "25s"}}))
        .await;
    scene.starve();
    let replicas = scene.until_scaled_out("Deployment").await;

    *fate.lock().unwrap() = Fate::Refuse(503);
    let is_blind = |p: &Value| {
        p["status"]["verdict"] == "Unknown" && condition(p, "Ready")["status"] == "False"
    };
    scene.until(POLICY, "blind", is_blind).await;
    scene.recover();
    scene.wait_for_verdict("witness", "Healthy", PATIENCE).await;
    for failure in [Fate::Garble, Fate::Lose] {
        *fate.lock().unwrap() = failure;
        scene.stays_at(replicas, 13).await;
    }

    // The first readings after the outage look healthy, although the service still starves.
    *fate.lock().unwrap() = Fate::Pass;
    scene.wait_for_verdict("orders", "Healthy", PATIENCE).await;
    scene.starve();
    scene.wait_for_verdict("orders", "Starving", PATIENCE).await;
    assert!(scene.replicas("orders").await >= replicas);
    scene.until_reason("Ready", "Enforcing").await;
}

async fn prometheus_behind(client: reqwest::Client, fate: Fate, request: Request) -> Response {
    match fate {
        Fate::Pass => {
            let (parts, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX)
                .await
                .unwrap_or_default();
            let url = format!("{}{}", prometheus_url(), parts.uri);
            let request = client
                .request(parts.method, url)
                .headers(parts.headers)
                .body(body);
            let answer = request.send().await.unwrap();
            (
                answer.status(),
                answer.headers().clone(),
                answer.bytes().await.unwrap(),
            )
                .into_response()
        }
        Fate::Refuse(code) => StatusCode::from_u16(code).unwrap().into_response(),
        Fate::Garble => "<html>Please sign in</html>".into_response(),
        Fate::Lose | Fate::LoseAnswer => std::future::pending().await,
    }
}
