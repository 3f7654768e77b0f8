//! Traefik's series, under the names that the user knows. `bulkheads` has the routes' numbers.

use super::*;

pub const REPORTS: &str = "/reports";

/// A server whose requests each hold one of so many threads for 0.2 s.
pub async fn pool(threads: usize) -> SocketAddr {
    Dependency::start(secs(0.2), Some(threads)).await.address()
}

/// The Service `orders`, in front of `server`.
pub fn service(server: SocketAddr) -> String {
    let (ip, port) = (server.ip(), server.port());
    format!(
        "
{{apiVersion: v1, kind: Service, metadata: {{name: orders}}, spec: {{ports: [{{name: http, port: 80}}]}}}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: orders, labels: {{kubernetes.io/service-name: orders}}}}
addressType: IPv4
ports: [{{name: http, port: {port}}}]
endpoints: [{{addresses: [{ip}], conditions: {{ready: true, serving: true}}}}]
"
    )
}

pub fn ingress(ns: &Namespace, name: &str, paths: &[&str]) -> String {
    let backend = json!({"service": {"name": "orders", "port": {"number": 80}}});
    let path = |path| json!({"path": path, "pathType": "Prefix", "backend": backend});
    let paths: Value = paths.iter().map(path).collect();
    format!(
        "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{name: {name}}}
spec: {{rules: [{{host: {ns}.lab, http: {{paths: {paths}}}}}]}}
"
    )
}

pub fn ingress_route(ns: &Namespace) -> String {
    format!(
        "
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {{name: orders}}
spec:
  routes:
    - {{match: 'Host(`{ns}.lab`) && PathPrefix(`{REPORTS}`)', services: [{{name: orders, port: 80}}]}}
    - {{match: 'Host(`{ns}.lab`)', services: [{{name: orders, port: 80}}]}}
"
    )
}

/// The shared Traefik's.
pub fn gateway(ns: &Namespace) -> String {
    format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {{name: {ns}}}
spec: {{controllerName: traefik.io/gateway-controller}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: edge}}
spec: {{gatewayClassName: {ns}, listeners: [{{name: web, port: 8000, protocol: HTTP}}]}}
"
    )
}

pub fn reading_directly(traefik: &Traefik) -> String {
    let urls = [format!("http://{}/metrics", traefik.instance())];
    let options = json!({"metricsUrls": urls, "serviceMiddlewares": true});
    json!({"providers": {"traefik": options}}).to_string()
}

pub async fn operator_reading(ns: &Namespace, traefik: &Traefik) -> Operator {
    Operator::start_with_config(ns, &reading_directly(traefik)).await
}

/// The policy `orders`, with `more` in its spec.
pub fn policy_with(provider: &str, kind: &str, routes: Value, more: Value) -> String {
    let mut policy: Value =
        serde_yaml::from_str(&policy(provider, kind, &["orders"], json!({}))).unwrap();
    policy["spec"]["ingress"]["routes"] = routes;
    json_patch::merge(&mut policy["spec"], &more);
    policy.to_string()
}

/// Traffic to both paths of `routes`.
async fn under_load(ns: &Namespace, traefik: &Traefik, routes: &str) -> Running {
    ns.apply(&service(pool(100).await)).await;
    ns.apply(routes).await;
    traefik.wait_for_route(&format!("{ns}.lab")).await;
    let load = Load::to(ns).through(traefik).beside(REPORTS, 5.0);
    load.phase(5, secs(240)).start()
}

async fn wait_for_routes(ns: &Namespace) {
    wait_for_traffic(ns, ["/", REPORTS]).await;
}

async fn wait_for_traffic(ns: &Namespace, expected: [&str; 2]) {
    eventually("both routes have traffic", secs(120), async || {
        // A calm policy's status is seldom written, unless its spec changes.
        let edit = json!({"scaling": {"maxReplicas": 1, "scaleInAfter": format!("{}s", fastrand::u32(300..900))}});
        ns.patch("StarvationPolicy", "orders", json!({"spec": edit})).await;
        tokio::time::sleep(secs(3)).await;
        let status = &ns.policy("orders").await["status"];
        let routes = status["routes"].as_array().into_iter().flatten();
        let busy = routes.filter(|route| route["latency"].as_f64() > Some(0.1));
        let mut names: Vec<_> = busy.filter_map(|route| route["name"].as_str()).collect();
        names.sort();
        ensure(names == expected, status)
    })
    .await;
}

async fn wait_for_note(ns: &Namespace, words: &str) {
    wait_for_policy(ns, words, |policy| {
        let mut notes = policy["status"]["notes"].as_array().into_iter().flatten();
        notes.any(|note| note.as_str().is_some_and(|text| text.contains(words)))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_services_paths_are_named_and_counted_apart_and_coarse_buckets_are_noted() {
    let ns = namespace("paths").await;
    // With settings of its own, an entry point puts its name before each router's.
    let other = format!("--entrypoints.other.address={}", loopback());
    let flags = [
        &other,
        "--entrypoints.other.asdefault",
        "--entrypoints.web.http.middlewares=gzip@file",
    ];
    let file = lab_dir().join(format!("{ns}.yaml"));
    std::fs::write(&file, "http: {middlewares: {gzip: {compress: {}}}}").unwrap();
    let file = format!("--providers.file.filename={}", file.display());
    let traefik = Traefik::start_with(&ns, &[&flags[..], &[&file]].concat()).await;
    let load = under_load(&ns, &traefik, &ingress(&ns, "orders", &["/", REPORTS])).await;
    let _operator = operator_reading(&ns, &traefik).await;
    let routes = json!([{"path": REPORTS, "latencyObjective": "20s"}, {"path": "/reprots"}]);
    let rate_limit = json!({"when": "Always", "maxRequestsPerSecond": 1000});
    let more = json!({"latencyPercentile": 95, "rateLimit": rate_limit});
    ns.apply(&policy_with("Traefik", "Service", routes, more))
        .await;

    wait_for_routes(&ns).await;
    wait_for_note(&ns, r#"metrics.prometheus.buckets to "0.1,0.3,1,1.2,5,20""#).await;
    let message = wait_for_problem(&ns, "RouteNotFound").await;
    assert!(
        message.contains("/reprots") && message.contains(REPORTS),
        "{message}"
    );
    wait_for_limit(&ns).await;
    delete_policy(&ns, "Middleware").await;
    assert_eq!(load.record().count(Outcome::Status(404)), 0);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn paths_that_differ_only_in_punctuation_are_counted_apart() {
    const TWINS: [&str; 2] = ["/orders-export", "/orders/export"];
    let ns = namespace("twins").await;
    let traefik = Traefik::start(&ns).await;
    ns.apply(&service(pool(100).await)).await;
    ns.apply(&ingress(&ns, "orders", &TWINS)).await;
    let _loads = TWINS.map(|path| {
        let load = Load::to(&ns).through(&traefik).beside(path, 5.0);
        load.phase(1, secs(240)).start()
    });
    let _operator = operator_reading(&ns, &traefik).await;
    let observing = json!({"mode": "Observe", "rateLimit": null});
    ns.apply(&policy_with("Traefik", "Ingress", json!([]), observing))
        .await;
    wait_for_traffic(&ns, TWINS).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn without_router_metrics_only_an_ingress_routes_rules_are_told_apart() {
    let ns = namespace("no-routers").await;
    let traefik = Traefik::stock(&ns);
    let _load = under_load(&ns, &traefik, &ingress_route(&ns)).await;
    let _operator = operator_reading(&ns, &traefik).await;
    let observing = |kind| {
        policy_with(
            "Traefik",
            kind,
            json!([]),
            json!({"mode": "Observe", "rateLimit": null}),
        )
    };
    ns.apply(&observing("IngressRoute")).await;
    wait_for_routes(&ns).await;

    ns.apply(&observing("Ingress")).await;
    assert!(
        wait_for_problem(&ns, "RouteNotFound")
            .await
            .contains("Ingress orders")
    );
    ns.apply(&ingress(&ns, "orders", &["/", REPORTS])).await;
    ns.delete("IngressRoute", "orders").await;
    wait_for_note(&ns, "addRoutersLabels=true").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_grpc_route_is_measured_limited_and_released() {
    let ns = namespace("grpc").await;
    // The server speaks no HTTP/2, so what is admitted fails. That leaves the limit's answers plain.
    ns.apply(&service(pool(1).await)).await;
    ns.apply(&gateway(&ns)).await;
    ns.apply(&format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {{name: orders}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [{ns}.lab]
  rules: [{{backendRefs: [{{name: orders, port: 80}}]}}]
"
    ))
    .await;
    eventually("the route is served", secs(90), async || {
        let status = Traefik::shared().get(&format!("{ns}.lab"), "/").await?;
        ensure(status >= 500, status)
    })
    .await;
    let before = as_written(&ns, "GRPCRoute", "orders").await;
    let load = Load::to(&ns).phase(10, secs(240)).start();
    let _operator = Operator::start(&ns).await;
    ns.apply(&policy("Traefik", "GRPCRoute", &["orders"], fixed_rate(2)))
        .await;
    wait_for_policy(&ns, "both ends of the limit are measured", |policy| {
        let vitals = &policy["status"]["vitals"];
        vitals["rejected"].as_f64() > Some(0.0) && vitals["latency"].is_number()
    })
    .await;
    delete_policy(&ns, "Middleware").await;
    assert_eq!(as_written(&ns, "GRPCRoute", "orders").await, before);
    assert_eq!(load.record().count(Outcome::Status(404)), 0);
}
