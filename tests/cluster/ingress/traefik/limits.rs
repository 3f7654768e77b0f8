//! Each kind of route is limited and released while traffic flows.

use super::*;

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_service_is_limited_and_released_without_router_metrics() {
    let ns = namespace("on-service").await;
    let traefik = Traefik::start_with(&ns, &["--metrics.prometheus.addrouterslabels=false"]).await;
    let route = ingress(&ns, "orders", &format!("{ns}.lab"));
    attach_and_detach(&ns, &traefik, "Service", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_ingress_is_limited_and_released() {
    let ns = namespace("on-ingress").await;
    let route = ingress(&ns, "orders", &format!("{ns}.lab"));
    attach_and_detach(&ns, &Traefik::shared(), "Ingress", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_ingress_route_is_limited_and_released() {
    let ns = namespace("on-ingressroute").await;
    let route = format!(
        "
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {{name: orders}}
spec:
  routes:
    - match: Host(`{ns}.lab`)
      middlewares: [{{name: kept}}]
      services: [{{name: orders, port: 80}}]
"
    );
    attach_and_detach(&ns, &Traefik::shared(), "IngressRoute", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_http_route_is_limited_and_released() {
    let ns = namespace("on-httproute").await;
    let gateway = routes::gateway(&ns);
    let route = format!(
        "{gateway}---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: orders}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [{ns}.lab]
  rules:
    - filters: [{{type: ExtensionRef, extensionRef: {{group: traefik.io, kind: Middleware, name: kept}}}}]
      backendRefs: [{{name: orders, port: 80}}]
"
    );
    attach_and_detach(&ns, &Traefik::shared(), "HTTPRoute", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_budget_is_a_total_over_proxies_routes_and_clients() {
    let ns = namespace("budget").await;
    service(&ns).await;
    let hosts = [format!("a.{ns}.lab"), format!("b.{ns}.lab")];
    ns.apply(&ingress(&ns, "a", &hosts[0])).await;
    ns.apply(&ingress(&ns, "b", &hosts[1])).await;
    let proxies = join_all((0..3).map(|_| Traefik::start(&ns))).await;
    let ways: Vec<_> = (proxies
        .iter()
        .flat_map(|proxy| hosts.iter().map(move |h| (proxy, h))))
    .collect();
    join_all(ways.iter().map(|(proxy, host)| proxy.wait_for_route(host))).await;
    let loads = |rate: u32, seconds: u32| {
        let load = |(seed, (proxy, host)): (u64, &(&Traefik, &String))| {
            let load = Load::to_host(proxy.address(), host).seed(seed);
            load.phase(rate, secs(seconds)).start()
        };
        (1..).zip(&ways).map(load).collect::<Vec<_>>()
    };
    let wait_for_number = async |number: u64| {
        let is_written = |p: &Value| p["status"]["limit"]["perCounter"] == number;
        wait_for_policy(&ns, "each counter has its share", is_written).await;
        for (proxy, host) in &ways {
            eventually("the proxy has the number", secs(60), async || {
                let admitted = admitted_of_burst(proxy.address(), host, 50, 1).await;
                ensure(
                    admitted as u64 <= number + 2,
                    format!("{admitted} of 50 clients"),
                )
            })
            .await;
        }
    };

    let _trickle = loads(1, 240);
    let _operator = Operator::start(&ns).await;
    ns.apply(&policy("Traefik", "Ingress", &["a", "b"], fixed_rate(100)))
        .await;
    wait_for_number(100 / 6).await;
    // A busy machine delays requests into the seconds that are counted, so it gets further tries.
    let admitted = eventually("about 100 a second pass", secs(60), async || {
        let records = join_all(loads(30, 8).into_iter().map(Running::finish)).await;
        let tallies = records.iter().map(|record| record.during(secs(2)..));
        let admitted = tallies.map(|t| t.offered() - t.rejected).sum::<u32>() / 6;
        ensure((80..=110).contains(&admitted), admitted).map(|()| admitted)
    })
    .await;
    println!("admitted {admitted} a second of 180, with a budget of 100");

    ns.apply(&policy("Traefik", "Ingress", &["a", "b"], fixed_rate(1)))
        .await;
    wait_for_number(1).await;
    proxies[0].wait_for_route(&hosts[0]).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_cap_in_flight_holds_and_its_middleware_outlasts_a_deletion() {
    let ns = namespace("in-flight").await;
    let (traefik, host) = (Traefik::start(&ns).await, format!("{ns}.lab"));
    let load = under_load(&ns, &traefik, &ingress(&ns, "orders", &host), 10).await;
    let _operator = Operator::start(&ns).await;
    let rate_limit = json!({"when": "Always", "by": "Concurrency", "maxRequestsPerSecond": 25});
    ns.apply(&policy("Traefik", "Service", &["orders"], rate_limit))
        .await;
    wait_for_limit(&ns).await;

    let own = async || {
        let mut all = ns.list("Middleware").await.into_iter();
        let own = all.find(|middleware| middleware["metadata"]["name"] != "kept");
        own.ok_or_else(|| "missing".to_owned())
    };
    let name = own().await.unwrap()["metadata"]["name"].clone();
    ns.delete("Middleware", name.as_str().unwrap()).await;
    next_seconds(&load, 3).await;
    assert!(own().await.unwrap()["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(load.record().count(NOT_FOUND), 0);
    drop(load);
    eventually("50 clients share the cap", secs(60), async || {
        let cap = own().await?["spec"]["inFlightReq"]["amount"].clone();
        let admitted = admitted_of_burst(traefik.address(), &host, 50, 1).await;
        ensure(
            cap == admitted && admitted < 50,
            format!("{admitted} under {cap}"),
        )
    })
    .await;
    delete_policy(&ns, "Middleware").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_middleware_that_stands_by_goes_with_its_policy() {
    let ns = namespace("standby").await;
    service(&ns).await;
    ns.apply(&ingress(&ns, "orders", &format!("{ns}.lab")))
        .await;
    let _operator = Operator::start(&ns).await;
    ns.apply(&policy("Traefik", "Service", &["orders"], json!({})))
        .await;
    let wait_for_middlewares = async |count: usize| {
        eventually(&format!("{count} Middlewares"), secs(120), async || {
            let found = ns.list("Middleware").await.len();
            ensure(found == count, found)
        })
        .await;
    };
    wait_for_middlewares(2).await;
    assert_eq!(as_written(&ns, "Service", "orders").await[0], Value::Null);
    delete_policy(&ns, "Middleware").await;
    wait_for_middlewares(1).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_missing_route_is_named_while_scaling_goes_on() {
    let ns = namespace("no-route").await;
    let script = Script::start(&ns).await;
    script.play(STARVED);
    script.set("queueWait", 2.5);
    let _operator = Operator::start(&ns).await;
    let queries = Script::queries(&["latency", "queueWait", "cpu"]);
    let policy = policy("Traefik", "Ingress", &["orders"], fixed_rate(4));
    ns.apply(&format!(
        "{policy}  scaling: {{maxReplicas: 2}}\n  metrics: {{queries: {queries}}}"
    ))
    .await;
    assert!(
        wait_for_problem(&ns, "RouteNotFound")
            .await
            .contains("Ingress orders")
    );
    let is_scaled = |deployment: &Value| deployment["spec"]["replicas"] == 2;
    ns.wait_for("Deployment", "orders", "scaled", secs(60), is_scaled)
        .await;

    service(&ns).await;
    ns.apply(&ingress(&ns, "orders", &format!("{ns}.lab")))
        .await;
    wait_for_limit(&ns).await;
    wait_for_policy(&ns, "ready", |p| condition(p, "Ready")["status"] == "True").await;
}
