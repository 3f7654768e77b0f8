//! The names that a real Traefik gives to what is behind a route.

use std::process::Command;

use axum::routing::get;

use super::*;

/// Services whose names no guess would find, and TraefikServices that divide requests among them.
async fn backends(ns: &Namespace) -> String {
    let (server, _) = serve(axum::Router::new().fallback(get(async || "ok"))).await;
    let (ip, port) = (server.ip(), server.port());
    for name in ["old", "new", "shadow"] {
        ns.apply(&format!(
            "
{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{ports: [{{name: http, port: 80}}]}}}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: {name}, labels: {{kubernetes.io/service-name: {name}}}}}
addressType: IPv4
ports: [{{name: http, port: {port}}}]
endpoints: [{{addresses: [{ip}], conditions: {{ready: true, serving: true}}}}]
"
        ))
        .await;
    }
    "
apiVersion: traefik.io/v1alpha1
kind: TraefikService
metadata: {name: split}
spec: {weighted: {services: [{name: old, port: http}, {kind: TraefikService, name: copy}]}}
---
apiVersion: traefik.io/v1alpha1
kind: TraefikService
metadata: {name: copy}
spec: {mirroring: {name: new, port: 80, mirrors: [{name: shadow, port: 80, percent: 100}]}}
"
    .into()
}

/// Waits until the operator and `check` have found the route's traffic.
async fn is_read(ns: &Namespace, kind: &str, route: &str) {
    let objects = format!("{}---{route}", backends(ns).await);
    ns.apply(&objects).await;
    Traefik::shared().wait_for_route(&format!("{ns}.lab")).await;
    let _load = Load::to(ns).phase(10, secs(300)).start();
    let operator = Operator::start(ns).await;
    let policy = policy("Traefik", kind, &["orders"], Value::Null);
    ns.apply(&policy).await;
    eventually("the operator reads a latency", secs(120), async || {
        let (_, metrics) = operator.get("/metrics").await;
        ensure(metrics.contains(r#"signal="latency""#), metrics)
    })
    .await;

    let manifests = format!("{objects}---{policy}");
    eventually("check reads a latency", secs(120), async || {
        let mut check = Command::new(unstarve());
        check.args(["check", "-f", "-", "-n", ns.name(), "--prometheus-url"]);
        output(check.arg(prometheus_url()), &manifests).await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_ingress_route_to_nested_traefik_services_is_read() {
    let ns = namespace("nested").await;
    let route = format!(
        "
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {{name: orders}}
spec: {{routes: [{{match: Host(`{ns}.lab`), services: [{{kind: TraefikService, name: split}}]}}]}}
"
    );
    is_read(&ns, "IngressRoute", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_ingress_route_that_hands_on_to_another_is_read() {
    let ns = namespace("layered").await;
    let route = format!(
        "
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {{name: orders}}
spec: {{routes: [{{match: Host(`{ns}.lab`)}}]}}
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {{name: child}}
spec:
  parentRefs: [{{name: orders}}]
  routes: [{{match: PathPrefix(`/`), services: [{{name: old, port: 80}}]}}]
"
    );
    is_read(&ns, "IngressRoute", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_http_route_to_a_traefik_service_is_read() {
    let ns = namespace("gateway-split").await;
    let gateway = routes::gateway(&ns);
    let route = format!(
        "{gateway}---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: orders}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [{ns}.lab]
  rules: [{{backendRefs: [{{group: traefik.io, kind: TraefikService, name: split}}]}}]
"
    );
    is_read(&ns, "HTTPRoute", &route).await;
}
