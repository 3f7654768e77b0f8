//! Limits in a real Traefik.

mod limits;
mod safe_references;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;

use super::*;

const NOT_FOUND: Outcome = Outcome::Status(404);

/// The Service `orders`, in front of a server that wants the header of the user's Middleware `kept`.
async fn service(ns: &Namespace) {
    let answer = async |headers: HeaderMap| {
        tokio::time::sleep(secs(0.2)).await;
        match headers.contains_key("x-kept") {
            true => StatusCode::OK,
            false => StatusCode::BAD_REQUEST,
        }
    };
    let (server, _) = serve(axum::Router::new().fallback(get(answer))).await;
    let service = routes::service(server);
    ns.apply(&format!(
        "{service}---
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata: {{name: kept}}
spec: {{headers: {{customRequestHeaders: {{X-Kept: 'yes'}}}}}}
"
    ))
    .await;
}

fn ingress(ns: &Namespace, name: &str, host: &str) -> String {
    format!(
        "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {name}
  annotations: {{traefik.ingress.kubernetes.io/router.middlewares: {ns}-kept@kubernetescrd}}
spec:
  rules:
    - host: {host}
      http: {{paths: [{{path: /, pathType: Prefix, backend: {{service: {{name: orders, port: {{number: 80}}}}}}}}]}}
"
    )
}

/// A namespace whose Ingress `orders` is served by `traefik`, with load running through it.
async fn under_load(ns: &Namespace, traefik: &Traefik, route: &str, rate: u32) -> Running {
    service(ns).await;
    ns.apply(route).await;
    traefik.wait_for_route(&format!("{ns}.lab")).await;
    Load::to(ns).through(traefik).phase(rate, secs(240)).start()
}

/// What becomes of the requests of the next seconds.
async fn next_seconds(load: &Running, seconds: u32) -> Tally {
    let from = load.elapsed();
    tokio::time::sleep(secs(seconds + 1)).await;
    load.record().during(from..from + secs(seconds))
}

async fn wait_for_rejections(load: &Running) {
    eventually("requests are rejected", secs(120), async || {
        let tally = next_seconds(load, 2).await;
        ensure(tally.rejected > 0 && tally.failed == 0, tally)
    })
    .await;
}

/// Limits a route and releases it, with traffic all the while.
async fn attach_and_detach(ns: &Namespace, traefik: &Traefik, kind: &str, route: &str) {
    let load = under_load(ns, traefik, route, 15).await;
    let before = as_written(ns, kind, "orders").await;
    let _operator = Operator::start(ns).await;
    ns.apply(&policy("Traefik", kind, &["orders"], fixed_rate(4)))
        .await;
    assert_eq!(wait_for_limit(ns).await, 4);
    wait_for_rejections(&load).await;

    delete_policy(ns, "Middleware").await;
    assert_eq!(as_written(ns, kind, "orders").await, before);
    assert_eq!(ns.list("Middleware").await.len(), 1, "the user's own");
    eventually("nothing is rejected", secs(60), async || {
        let tally = next_seconds(&load, 2).await;
        ensure(tally.rejected == 0, tally)
    })
    .await;
    assert_eq!(load.record().count(NOT_FOUND), 0);
    assert_eq!(
        load.record().count(Outcome::Status(400)),
        0,
        "`kept` was dropped"
    );
}
