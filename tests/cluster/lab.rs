//! The lab's own instruments, on which every other cluster test relies.

use crate::support::{
    ApiServer, Dependency, Load, Namespace, Orders, Script, Traefik, TraefikPods, eventually,
    promql, secs,
};

async fn reads(query: String, expected: impl Fn(f64) -> bool) {
    eventually(&query, secs(90), async || match promql(&query).await {
        Some(value) if expected(value) => Ok(()),
        other => Err(format!("{other:?}")),
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn traefik_the_service_and_the_generator_count_the_same_requests() {
    let ns = Namespace::new("counts").await;
    let dependency = Dependency::start(secs(0.01), None).await;
    let traefik = Traefik::start(&ns).await;
    Orders::new()
        .replicas(1)
        .env("DEPENDENCY", dependency.url())
        .env("CALLS", 3)
        .deploy_behind(&ns, &traefik)
        .await;

    let tally = Load::to(&ns)
        .through(&traefik)
        .phase(10, secs(3))
        .run()
        .await
        .total();
    assert!(tally.offered() > 0, "{tally}");
    assert_eq!(tally.good + tally.slow, tally.offered(), "{tally}");

    let sent = f64::from(tally.offered());
    let served =
        format!(r#"traefik_service_requests_total{{service="{ns}-orders-80@kubernetes"}}"#);
    // Deploying sends one request more, to see that the route works.
    reads(served, |count| count == sent + 1.0).await;
    let calls = format!(r#"http_client_request_duration_seconds_count{{namespace="{ns}"}}"#);
    reads(calls, |count| count == 3.0 * sent).await;
    let threads = format!(r#"container_threads{{namespace="{ns}",container="orders"}}"#);
    reads(threads, |count| count > 1.0).await;
}

async fn carries_traffic_as_pods(version: &'static str, replicas: u32) {
    let (edge, shop) = (Namespace::new("edge").await, Namespace::new("shop").await);
    let pods = TraefikPods::new().version(version).replicas(replicas);
    let traefik = pods.watching(&shop).deploy(&edge).await;
    let orders = Orders::new().replicas(1).env("BLOCK_MS", 10);
    orders.deploy_behind(&shop, &traefik).await;

    let load = Load::to(&shop).through(&traefik).phase(10, secs(3));
    let tally = load.run().await.total();
    assert!(tally.offered() > 0, "{tally}");
    assert_eq!(tally.good + tally.slow, tally.offered(), "{tally}");
    let served = format!(
        r#"sum(traefik_service_requests_total{{namespace="{edge}",service="{shop}-orders-80@kubernetes"}})"#
    );
    reads(served, |count| count >= f64::from(tally.offered())).await;

    let selector = "--selector=app.kubernetes.io/name=traefik";
    let log = edge
        .kubectl(&["logs", "--tail=-1", selector])
        .await
        .unwrap();
    assert!(log.contains(&format!("Traefik version {version}")), "{log}");
    assert!(!log.contains("forbidden"), "{log}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn traefik_pods_carry_traffic_and_are_scraped() {
    carries_traffic_as_pods("3.7.1", 2).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_older_traefik_runs_as_pods_too() {
    carries_traffic_as_pods("3.6.12", 1).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn prometheus_reads_what_a_script_plays() {
    let ns = Namespace::new("script").await;
    let script = Script::start(&ns).await;
    script.set("queue", 200);
    script.set_rate("requests_total", 50);
    reads(format!(r#"script_queue{{namespace="{ns}"}}"#), |queue| {
        queue == 200.0
    })
    .await;
    let rate = format!(r#"rate(script_requests_total{{namespace="{ns}"}}[5s])"#);
    reads(rate, |rate| (45.0..55.0).contains(&rate)).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_bare_api_server_stores_objects_apart_from_the_lab() {
    let server = ApiServer::start().await;
    let ns = Namespace::on(server.cluster(), "bare").await;
    ns.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {text: kept}}")
        .await;
    assert_eq!(ns.get("ConfigMap", "note").await["data"]["text"], "kept");
    assert!(ns.kubectl(&["get", "middlewares"]).await.is_err());
}
