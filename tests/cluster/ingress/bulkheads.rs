//! Two routes of one service get different numbers, and the proxy holds each to its own.

use super::envoy::{Envoy, Limits};
use super::routes::*;
use super::*;

const PATHS: [&str; 2] = [REPORTS, "/"];

fn http_route(ns: &Namespace) -> String {
    format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: orders}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [{ns}.lab]
  rules:
    - {{name: reports, matches: [{{path: {{value: {REPORTS}}}}}], backendRefs: [{{name: orders, port: 80}}]}}
    - {{backendRefs: [{{name: orders, port: 80}}]}}
"
    )
}

async fn small_pool(ns: &Namespace) -> SocketAddr {
    let pool = Dependency::start(secs(0.2), Some(4)).await;
    pool.report_wait(ns).await;
    pool.address()
}

/// Overloads a pool of 4 threads through the route of low priority, until the two routes' numbers
/// differ. Then freezes them, and finds each at the proxy. Gives the load that is still running.
async fn hold_apart(
    ns: &Namespace,
    operator: &Operator,
    proxy: SocketAddr,
    (provider, kind): (&str, &str),
) -> Running {
    let routes = json!([{"path": REPORTS, "priority": "Low"}]);
    let by_concurrency = json!({"rateLimit": {"by": "Concurrency"}});
    ns.apply(&with_scripted_wait(policy_with(
        provider,
        kind,
        routes,
        by_concurrency,
    )))
    .await;
    let host = format!("{ns}.lab");
    let load = |rate: u32, reports| {
        let load = Load::to_host(proxy, &host).beside(REPORTS, reports);
        load.phase(rate, secs(240)).seed(rate.into()).start()
    };
    let usual = load(8, 2.0);
    wait_for_baseline(operator).await;
    let surge = load(6, 25.0);

    let numbers = |policy: &Value| {
        let status = &policy["status"];
        let number = |path| {
            let route = status["routes"]
                .as_array()?
                .iter()
                .find(|route| route["name"] == path)?;
            (route["perCounter"].as_u64()).or(status["limit"]["perCounter"].as_u64())
        };
        let [low, normal] = PATHS.map(number);
        Some([low?, normal?]).filter(|[low, normal]| low < normal)
    };
    let suspend = async |is_on: bool| {
        (ns.patch(
            "StarvationPolicy",
            "orders",
            json!({"spec": {"suspend": is_on}}),
        ))
        .await;
        let is_seen = |policy: &Value| {
            policy["status"]["observedGeneration"] == policy["metadata"]["generation"]
        };
        wait_for_policy(ns, "the edit is seen", is_seen).await
    };
    let frozen = eventually("different numbers are frozen", secs(180), async || {
        wait_for_policy(ns, "the numbers differ", |policy| numbers(policy).is_some()).await;
        let frozen = numbers(&suspend(true).await);
        if frozen.is_none() {
            suspend(false).await;
        }
        frozen.ok_or_else(|| "they changed meanwhile".to_owned())
    })
    .await;
    assert_eq!(usual.record().count(Outcome::Status(404)), 0);
    drop((usual, surge));
    println!("{provider} {kind}: {PATHS:?} allow {frozen:?}");
    for (index, path) in PATHS.into_iter().enumerate() {
        eventually(
            &format!("{path} has its own number"),
            secs(60),
            async || {
                // A write that was under way may have followed the status that was read.
                let number = numbers(&ns.policy("orders").await).unwrap_or(frozen)[index];
                let clients = u8::try_from(number + 20).unwrap_or(u8::MAX).max(60);
                let admitted = admitted_at(proxy, &host, path, clients, 1).await;
                ensure(
                    admitted as u64 == number,
                    format!("{admitted} under {number}"),
                )
            },
        )
        .await;
    }
    load(2, 2.0)
}

/// `routes` are the names of objects of the kind `held`.
async fn through_traefik(
    ns: &Namespace,
    traefik: &Traefik,
    mut operator: Operator,
    kind: &str,
    (held, routes): (&str, &[&str]),
) {
    ns.apply(&service(small_pool(ns).await)).await;
    traefik.wait_for_route(&format!("{ns}.lab")).await;
    let written = async || join_all(routes.iter().map(|name| as_written(ns, held, name))).await;
    let before = written().await;
    let load = hold_apart(ns, &operator, traefik.address(), ("Traefik", kind)).await;
    assert!(ns.list("Middleware").await.len() > 1);

    // The objects alone must show what is to be undone.
    operator.kill();
    ns.patch(
        "StarvationPolicy",
        "orders",
        json!({"metadata": {"finalizers": null}}),
    )
    .await;
    ns.delete("StarvationPolicy", "orders").await;
    ns.unstarve(&["release", "--all", "-n", ns.name()])
        .await
        .unwrap();
    assert_eq!(ns.list("Middleware").await, [] as [Value; 0]);
    assert_eq!(written().await, before);
    assert_eq!(load.record().count(Outcome::Status(404)), 0);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_services_two_ingresses_get_their_own_numbers() {
    let ns = namespace("two-ingresses").await;
    let traefik = Traefik::start(&ns).await;
    ns.apply(&ingress(&ns, "orders", &["/"])).await;
    ns.apply(&ingress(&ns, "reports", &[REPORTS])).await;
    let operator =
        Operator::start_with_config_and_prometheus(&ns, &reading_directly(&traefik)).await;
    through_traefik(
        &ns,
        &traefik,
        operator,
        "Service",
        ("Ingress", &["orders", "reports"]),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_ingress_routes_rules_get_their_own_numbers_from_traefik_3_6() {
    let ns = namespace("two-rules").await;
    let traefik = Traefik::start_version(&ns, "3.6.12").await;
    ns.apply(&ingress_route(&ns)).await;
    let operator =
        Operator::start_with_config_and_prometheus(&ns, &reading_directly(&traefik)).await;
    through_traefik(
        &ns,
        &traefik,
        operator,
        "IngressRoute",
        ("IngressRoute", &["orders"]),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_http_routes_rules_get_their_own_numbers_through_prometheus() {
    let ns = namespace("two-http-rules").await;
    ns.apply(&gateway(&ns)).await;
    ns.apply(&http_route(&ns)).await;
    let operator = Operator::start(&ns).await;
    through_traefik(
        &ns,
        &Traefik::shared(),
        operator,
        "HTTPRoute",
        ("HTTPRoute", &["orders"]),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn envoy_gateways_rules_get_their_own_numbers() {
    const KIND: &str = "BackendTrafficPolicy";
    let ns = namespace("envoy-rules").await;
    ns.apply(&http_route(&ns)).await;
    let cluster = |rule| format!("httproute/{ns}/orders/rule/{rule}");
    let envoy = Envoy::start(&cluster(1), small_pool(&ns).await, Limits::default()).await;
    let operator = Operator::start_with_config_and_prometheus(&ns, &envoy.read_directly()).await;

    // Envoy Gateway's part: a policy on the rule comes before one on the route.
    let translate = async {
        let mut applied = None;
        loop {
            let policies = ns.list(KIND).await;
            let on = |section: Value| {
                let mut all = policies.iter().map(|policy| &policy["spec"]);
                let names = |target: &Value| target["sectionName"] == section;
                let spec =
                    all.find(|spec| spec["targetRefs"].as_array().unwrap().iter().any(names))?;
                spec["circuitBreaker"]["maxParallelRequests"].as_u64()
            };
            let numbers = [on(json!("reports")).or(on(Value::Null)), on(Value::Null)];
            if applied.replace(numbers) != Some(numbers) {
                let limits = numbers.map(|max_requests| Limits {
                    max_requests,
                    per_second: None,
                });
                envoy
                    .set_routes(&[0, 1].map(|index| (PATHS[index], cluster(index), limits[index])));
            }
            tokio::time::sleep(secs(0.5)).await;
        }
    };
    tokio::select! {
        _ = hold_apart(&ns, &operator, envoy.address, ("EnvoyGateway", "HTTPRoute")) => {}
        () = translate => {}
    }
    assert!(ns.list(KIND).await.len() > 1);
    delete_policy(&ns, KIND).await;
}
