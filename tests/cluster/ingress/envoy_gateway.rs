use super::envoy::{Envoy, Limits};
use super::*;

const KIND: &str = "BackendTrafficPolicy";

const ROUTE: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: orders}
spec:
  parentRefs: [{name: edge}]
  rules: [{backendRefs: [{name: orders, port: 80}]}]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: edge}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]
  circuitBreaker: {maxConnections: 900}
";

#[derive(Clone, Copy)]
enum Read {
    Directly,
    ThroughPrometheus,
}

/// The route, an Envoy that serves it, and the operator.
async fn gateway(
    ns: &Namespace,
    backend: &Dependency,
    read: Read,
) -> (Envoy, Option<ScrapeTarget>, Operator) {
    ns.apply(ROUTE).await;
    let cluster = format!("httproute/{ns}/orders/rule/0");
    let envoy = Envoy::start(&cluster, backend.address(), Limits::default()).await;
    if let Read::ThroughPrometheus = read {
        let scraped = ScrapeTarget::add_path("envoy", envoy.admin, "/stats/prometheus").await;
        return (envoy, Some(scraped), Operator::start(ns).await);
    }
    let operator = Operator::start_with_config_and_prometheus(ns, &envoy.read_directly()).await;
    (envoy, None, operator)
}

async fn route_policy(ns: &Namespace) -> Value {
    let mut all = ns.list(KIND).await.into_iter();
    let found = all.find(|policy| policy["metadata"]["name"] != "edge");
    found.unwrap_or_default()
}

/// Does Envoy Gateway's part for as long as `test` runs.
async fn translating(ns: &Namespace, envoy: &Envoy, test: impl Future<Output = ()>) {
    let translate = async {
        let mut applied = Limits::default();
        loop {
            let spec = &route_policy(ns).await["spec"];
            let limits = Limits {
                max_requests: spec["circuitBreaker"]["maxParallelRequests"].as_u64(),
                per_second: spec["rateLimit"]["local"]["rules"][0]["limit"]["requests"].as_u64(),
            };
            if std::mem::replace(&mut applied, limits) != limits {
                envoy.set(limits);
            }
            tokio::time::sleep(secs(0.5)).await;
        }
    };
    tokio::select! {
        () = test => {}
        () = translate => {}
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_overloaded_route_is_rescued_from_envoys_own_metrics() {
    let ns = namespace("envoy-rescue").await;
    // 15 requests a second.
    let backend = Dependency::start(secs(0.2), Some(3)).await;
    backend.report_wait(&ns).await;
    let (envoy, _scraped, operator) = gateway(&ns, &backend, Read::Directly).await;
    ns.apply(&with_scripted_wait(policy(
        "EnvoyGateway",
        "HTTPRoute",
        &["orders"],
        json!({}),
    )))
    .await;
    let load = |rate: u32| Load::to_host(envoy.address, "orders").phase(rate, secs(240));
    let _usual = load(8).seed(2).start();
    wait_for_baseline(&operator).await;
    let load = load(40).start();

    let test = async {
        wait_for_limit(&ns).await;
        eventually("most of the capacity is used well", secs(90), async || {
            let now = load.elapsed();
            let span = now.saturating_sub(secs(15))..now.saturating_sub(secs(5));
            let tally = load.record().during(span);
            // The surge's part of the capacity is 125.
            ensure(tally.good >= 90, tally).map(|()| println!("in 10 s: {tally}"))
        })
        .await;
        ns.wait_for_verdict("orders", "Shedding", secs(60)).await;
    };
    translating(&ns, &envoy, test).await;
    assert!(load.record().count(Outcome::Status(503)) > 0);
    let own = route_policy(&ns).await;
    assert_eq!(own["spec"]["mergeType"], "StrategicMerge");
    assert_eq!(own["spec"]["circuitBreaker"]["maxConnections"], 900);

    delete_policy(&ns, "BackendTrafficPolicy").await;
    assert_eq!(route_policy(&ns).await, Value::Null);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_stall_is_seen_although_envoy_times_no_request() {
    tokio::join!(stall(Read::Directly), stall(Read::ThroughPrometheus));
}

async fn stall(read: Read) {
    let ns = namespace("envoy-stall").await;
    let backend = Dependency::start(secs(60), None).await;
    let (envoy, _scraped, _operator) = gateway(&ns, &backend, read).await;
    ns.apply(&policy("EnvoyGateway", "HTTPRoute", &["orders"], json!({})))
        .await;
    let _load = Load::to_host(envoy.address, "orders")
        .phase(10, secs(120))
        .start();
    // Callers give up after 5 s.
    wait_for_policy(&ns, "a latency of about 5 s", |policy| {
        let latency = policy["status"]["vitals"]["latency"].as_f64();
        latency.is_some_and(|latency| (2.0..8.0).contains(&latency))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_routes_own_policy_is_tightened_by_rate_and_restored_when_refused() {
    let ns = namespace("envoy-rate").await;
    let backend = Dependency::start(secs(0.05), None).await;
    let (envoy, _scraped, _operator) = gateway(&ns, &backend, Read::ThroughPrometheus).await;
    ns.apply(
        "
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: theirs}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}]
  timeout: {http: {requestTimeout: 9s}}
  rateLimit: {local: {rules: [{limit: {requests: 500, unit: Second}}]}}
",
    )
    .await;
    let before = as_written(&ns, KIND, "theirs").await;
    let load = Load::to_host(envoy.address, "orders")
        .phase(25, secs(180))
        .start();
    let mut rate_limit = fixed_rate(10);
    ns.apply(&policy(
        "EnvoyGateway",
        "HTTPRoute",
        &["orders"],
        rate_limit.clone(),
    ))
    .await;
    assert!(
        wait_for_problem(&ns, "LimitConflict")
            .await
            .contains("patchExisting")
    );

    rate_limit["patchExisting"] = json!(true);
    ns.apply(&policy(
        "EnvoyGateway",
        "HTTPRoute",
        &["orders"],
        rate_limit,
    ))
    .await;
    let test = async {
        assert_eq!(wait_for_limit(&ns).await, 10);
        // Envoy counts its 429s for no route, so this verdict rests on the admitted rate alone.
        ns.wait_for_verdict("orders", "Shedding", secs(60)).await;
        let from = load.elapsed();
        tokio::time::sleep(secs(6)).await;
        let tally = load.record().during(from..from + secs(5));
        assert!(
            (40..=65).contains(&(tally.offered() - tally.rejected)),
            "{tally}"
        );
    };
    translating(&ns, &envoy, test).await;

    let generation = &route_policy(&ns).await["metadata"]["generation"];
    let status = json!({"status": {"ancestors": [{
        "ancestorRef": {"name": "edge"},
        "controllerName": "gateway.envoyproxy.io/gatewayclass-controller",
        "conditions": [{
            "type": "Accepted", "status": "False", "reason": "Invalid", "message": "no such unit",
            "observedGeneration": generation, "lastTransitionTime": "2026-01-01T00:00:00Z",
        }],
    }]}});
    let (api, patch) = (ns.api(KIND).await, kube::api::Patch::Merge(status));
    api.patch_status("theirs", &Default::default(), &patch)
        .await
        .unwrap();
    assert!(
        wait_for_problem(&ns, "LimitTakenBack")
            .await
            .contains("no such unit")
    );
    assert_eq!(as_written(&ns, KIND, "theirs").await, before);
}
