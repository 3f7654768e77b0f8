use super::envoy::{Envoy, Limits};
use super::*;

const MESH: &str = "
apiVersion: v1
kind: Service
metadata: {name: orders}
spec: {selector: {app: orders}, ports: [{name: http, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: orders}
spec: {host: orders, trafficPolicy: {connectionPool: {tcp: {maxConnections: 500}}}}
";

/// Plays Istio's standard metrics for one outcome of calls to `orders`.
fn play(
    script: &Script,
    ns: &Namespace,
    reporter: &str,
    outcome: (&str, &str),
    rate: f64,
    millis: f64,
) {
    let (code, flags) = outcome;
    let labels = format!(
        r#"reporter="{reporter}",destination_service="orders.{ns}.svc.cluster.local",
        destination_service_name="orders",destination_service_namespace="{ns}",
        request_protocol="http",response_code="{code}",response_flags="{flags}""#
    );
    let labels: String = labels.split_whitespace().collect();
    for (part, growth) in [("count", rate), ("sum", rate * millis)] {
        let series = format!("istio_request_duration_milliseconds_{part}{{{labels}}}");
        script.set_series_rate(&series, growth);
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn each_pod_gets_a_cap_that_keeps_the_meshs_settings() {
    let ns = namespace("istio").await;
    ns.apply(MESH).await;
    let script = Script::start(&ns).await;
    // Both ends report each call, and it must count once.
    for reporter in ["source", "destination"] {
        play(&script, &ns, reporter, ("200", "-"), 20.0, 200.0);
    }
    let operator = Operator::start(&ns).await;
    let rate_limit = json!({"maxRequestsPerSecond": 40});
    script.set("queueWait", 0);
    ns.apply(&with_scripted_wait(policy(
        "Istio",
        "Service",
        &["orders"],
        rate_limit,
    )))
    .await;
    assert!(
        wait_for_problem(&ns, "RouteUnsuitable")
            .await
            .contains("no Istio sidecar")
    );
    let injected = json!({"metadata": {"labels": {"security.istio.io/tlsMode": "istio"}}});
    ns.patch("Pod", &ns.pod_names().await[0], injected).await;
    assert!(
        wait_for_problem(&ns, "CrdMissing")
            .await
            .contains("sidecars")
    );

    ns.apply(include_str!("sidecar-crd.yaml")).await;
    ns.apply(
        "{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: default},
          spec: {outboundTrafficPolicy: {mode: REGISTRY_ONLY}}}",
    )
    .await;
    wait_for_policy(&ns, "ready", |p| condition(p, "Ready")["status"] == "True").await;
    wait_for_signals(&operator, &[("latency", 0.2), ("offered", 20.0)]).await;
    wait_for_baseline(&operator).await;

    // Callers hang up after 5 s. Instant 503s must not flatter the latency.
    play(&script, &ns, "source", ("200", "-"), 0.0, 0.0);
    play(&script, &ns, "source", ("0", "DC"), 60.0, 5000.0);
    play(&script, &ns, "source", ("503", "UH"), 30.0, 1.0);
    script.set("queueWait", 5);
    wait_for_limit(&ns).await;
    let mut sidecars = ns.list("Sidecar").await.into_iter();
    let own = sidecars.find(|sidecar| sidecar["metadata"]["name"] != "default");
    let spec = &own.unwrap()["spec"];
    assert_eq!(spec["workloadSelector"]["labels"], json!({"app": "orders"}));
    assert_eq!(spec["outboundTrafficPolicy"]["mode"], "REGISTRY_ONLY");
    assert_eq!(spec["inboundConnectionPool"]["tcp"]["maxConnections"], 500);

    let max_requests = spec["inboundConnectionPool"]["http"]["http2MaxRequests"].as_u64();
    let limits = Limits {
        max_requests,
        per_second: None,
    };
    let backend = Dependency::start(secs(3), None).await;
    let envoy = Envoy::start("inbound|8080||", backend.address(), limits).await;
    let admitted = admitted_of_burst(envoy.address, "orders", 30, 1).await;
    assert_eq!(Some(admitted as u64), max_requests);

    delete_policy(&ns, "Sidecar").await;
    assert_eq!(ns.list("Sidecar").await.len(), 1, "the namespace's default");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn calls_from_outside_the_mesh_are_read_at_the_pods() {
    let ns = namespace("istio-outside").await;
    ns.apply(MESH).await;
    let script = Script::start(&ns).await;
    play(&script, &ns, "destination", ("200", "-"), 20.0, 200.0);
    play(&script, &ns, "destination", ("503", "UO"), 30.0, 1.0);
    let operator = Operator::start(&ns).await;
    ns.apply(&policy("Istio", "Service", &["orders"], Value::Null))
        .await;
    let expected = [
        ("latency", 0.2),
        ("offered", 50.0),
        ("served", 20.0),
        ("rejected", 30.0),
    ];
    wait_for_signals(&operator, &expected).await;
}
