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

/// An operator that reads only this Traefik, and so sees none of the other tests' 404s.
async fn operator_for(ns: &Namespace, traefik: &Traefik, options: Value) -> Operator {
    let source = json!({"url": prometheus_url(), "matchers": {"instance": traefik.instance()}});
    let config = json!({"sources": {"default": source}, "providers": {"traefik": options}});
    Operator::start_with_config(ns, &config.to_string()).await
}

async fn operator_beside_pods(ns: &Namespace) -> Operator {
    let traefik = json!({"pods": {"namespace": ns.name()}});
    let config = json!({"sources": {"default": {"url": prometheus_url()}}, "providers": {"traefik": traefik}});
    Operator::start_with_config(ns, &config.to_string()).await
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
async fn a_traefik_that_cannot_be_seen_gets_the_reference_that_every_version_takes() {
    let ns = namespace("older").await;
    let traefik = Traefik::start_version(&ns, "3.6.12").await;
    let route = ingress(&ns, "orders", &format!("{ns}.lab"));
    attach_and_detach(&ns, &traefik, "Service", &route).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn traefiks_pods_say_where_the_reference_goes_and_no_request_is_lost() {
    let on = async |version, place: &str| {
        let ns = namespace("pods").await;
        let traefik = TraefikPods::new()
            .version(version)
            .watching(&ns)
            .deploy(&ns)
            .await;
        let load = under_load(
            &ns,
            &traefik,
            &ingress(&ns, "orders", &format!("{ns}.lab")),
            10,
        )
        .await;
        let _operator = operator_beside_pods(&ns).await;
        ns.apply(&policy("Traefik", "Service", &["orders"], fixed_rate(4)))
            .await;
        wait_for_rejections(&load).await;
        assert!(
            as_written(&ns, place, "orders")
                .await
                .to_string()
                .contains("unstarve-")
        );
        delete_policy(&ns, "Middleware").await;
        assert_eq!(load.record().count(NOT_FOUND), 0, "{version}");
    };
    tokio::join!(on("3.7.1", "Service"), on("3.6.12", "Ingress"));
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_traefik_that_would_not_see_the_middleware_is_named_and_loses_no_request() {
    let ns = namespace("filtered").await;
    let pods = TraefikPods::new()
        .watching(&ns)
        .arg("--providers.kubernetescrd.labelSelector=!app.kubernetes.io/managed-by");
    let traefik = pods.deploy(&ns).await;
    let load = under_load(
        &ns,
        &traefik,
        &ingress(&ns, "orders", &format!("{ns}.lab")),
        10,
    )
    .await;
    let _operator = operator_beside_pods(&ns).await;
    ns.apply(&policy("Traefik", "Ingress", &["orders"], fixed_rate(4)))
        .await;
    assert!(
        wait_for_problem(&ns, "RouteUnsuitable")
            .await
            .contains("labelSelector")
    );
    next_seconds(&load, 6).await;
    assert_eq!(load.record().count(NOT_FOUND), 0);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_second_traefik_with_a_label_selector_keeps_its_route_while_the_first_limits() {
    let ns = namespace("second").await;
    let inner = Namespace::new("second-inner").await;
    let public = TraefikPods::new().watching(&ns);
    let internal = (public.clone())
        .arg("--providers.kubernetescrd.labelSelector=traefik=internal")
        .arg("--providers.kubernetesingress.labelSelector=traefik=internal");
    let (public, internal) = tokio::join!(public.deploy(&ns), internal.deploy(&inner));
    let host = format!("{ns}.lab");
    let load = under_load(&ns, &public, &ingress(&ns, "orders", &host), 10).await;
    let label = json!({"metadata": {"labels": {"traefik": "internal"}}});
    ns.apply(&ingress(&ns, "staff", &format!("staff.{host}")))
        .await;
    ns.patch("Ingress", "staff", label.clone()).await;
    ns.patch("Middleware", "kept", label).await;
    internal.wait_for_route(&format!("staff.{host}")).await;

    let _operator = operator_beside_pods(&ns).await;
    ns.apply(&policy("Traefik", "Service", &["orders"], fixed_rate(4)))
        .await;
    wait_for_rejections(&load).await;
    let message = wait_for_problem(&ns, "RouteUnsuitable").await;
    assert!(
        message.contains("Ingress staff") && message.contains(inner.name()),
        "{message}"
    );
    assert_eq!(internal.get(&format!("staff.{host}"), "/").await, Ok(200));
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_http_route_that_is_also_on_another_proxys_gateway_is_left_alone() {
    let ns = namespace("two-gateways").await;
    let route = format!(
        "{}---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: other}}
spec: {{gatewayClassName: envoy, listeners: [{{name: web, port: 80, protocol: HTTP}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: orders}}
spec:
  parentRefs: [{{name: edge}}, {{name: other}}]
  hostnames: [{ns}.lab]
  rules: [{{backendRefs: [{{name: orders, port: 80}}]}}]
",
        routes::gateway(&ns)
    );
    ns.apply(&routes::service(routes::pool(4).await)).await;
    ns.apply(&route).await;
    Traefik::shared().wait_for_route(&format!("{ns}.lab")).await;
    let _load = Load::to(&ns).phase(2, secs(240)).start();
    let _operator = Operator::start(&ns).await;
    ns.apply(&policy("Traefik", "HTTPRoute", &["orders"], fixed_rate(4)))
        .await;
    wait_for_policy(&ns, "the other Gateway is named", |policy| {
        let message = condition(policy, "Ready")["message"].to_string();
        message.contains(&format!("Gateway {ns}/other"))
    })
    .await;
    assert!(ns.list("Middleware").await.is_empty());
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_wrongly_spelt_reference_is_taken_back_with_the_reason() {
    let ns = namespace("misnamed").await;
    let (traefik, host) = (Traefik::start(&ns).await, format!("{ns}.lab"));
    let load = under_load(&ns, &traefik, &ingress(&ns, "orders", &host), 10).await;
    let before = as_written(&ns, "Ingress", "orders").await;
    let _operator = operator_for(&ns, &traefik, json!({"safeNaming": true})).await;
    ns.apply(&policy("Traefik", "Ingress", &["orders"], fixed_rate(4)))
        .await;

    let message = wait_for_problem(&ns, "LimitTakenBack").await;
    assert!(
        message.contains("404") && message.contains("safeNaming"),
        "{message}"
    );
    traefik.wait_for_route(&host).await;
    assert_eq!(as_written(&ns, "Ingress", "orders").await, before);
    println!(
        "the route was gone for {} s",
        load.record().count(NOT_FOUND) / 10
    );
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
