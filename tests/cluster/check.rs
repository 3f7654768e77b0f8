//! `unstarve check` with a real Prometheus.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Runs `unstarve check` with no cluster, and returns its exit status and output.
async fn check(ns: &Namespace, spec: Value, flags: &[&str]) -> (i32, String) {
    let mut policy = json!({
        "apiVersion": "unstarve.io/v1alpha1",
        "kind": "StarvationPolicy",
        "metadata": {"name": "orders"},
        "spec": spec,
    });
    policy["spec"]["targetRef"] = json!({"kind": "StatefulSet", "name": "orders"});
    policy["spec"]["latencyObjective"] = json!("1s");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, policy.to_string()).unwrap();
    let mut command = tokio::process::Command::new(unstarve());
    command
        .env_remove("KUBECONFIG")
        .args(["check", "-n", ns.name()])
        .args(flags);
    let output = command.arg("-f").arg(file.path()).output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn each_signal_shows_its_query_value_age_and_coverage_or_why_it_is_empty() {
    let ns = Namespace::new("check").await;
    let script = Script::start(&ns).await;
    script.play(&[("latency", 0.25), ("queueWait", f64::NAN)]);
    for (pod, queue) in [("orders-0", 3), ("orders-1", 4), ("orders-admin-0", 500)] {
        script.set_for_pod("queue", pod, queue);
    }
    script.set_for_pod("busy", "orders-0", 0.5);
    let scraped = format!(r#"script_busy{{namespace="{ns}"}}"#);
    eventually("a scrape", secs(30), async || {
        ensure(promql(&scraped).await.is_some(), "none")
    })
    .await;

    let url = format!("--prometheus-url={}", prometheus_url());
    let queries = Script::queries(&["latency", "queueWait", "queue", "busy", "served"]);
    let spec = json!({"metrics": {"source": "named-in-the-cluster", "queries": queries}});
    let (code, text) = check(&ns, spec.clone(), &[&url, "-o", "json"]).await;
    assert_eq!(code, 0, "{text}");
    let report: Value = serde_json::from_str(&text).unwrap();
    let inspection = &report["policies"][0]["inspection"];
    let lines = inspection["signals"].as_array().unwrap();
    let line = |signal| lines.iter().find(|line| line["signal"] == signal).unwrap();
    assert_eq!(inspection["pods"], json!(["orders-0", "orders-1"]));
    assert_eq!(line("latency")["value"], 0.25);
    assert_eq!(
        line("latency")["query"],
        format!(r#"script_latency{{namespace="{ns}"}}"#)
    );
    assert!(line("latency")["ageSeconds"].as_f64().unwrap() < 30.0);
    assert_eq!(line("queue")["value"], 7.0);
    assert_eq!(line("queue")["podsReporting"], 2);
    for (signal, why) in [
        ("served", "no series"),
        ("queueWait", "NaN"),
        ("cpu", "cAdvisor"),
    ] {
        assert!(line(signal)["value"].is_null());
        assert!(
            line(signal)["whyEmpty"].as_str().unwrap().contains(why),
            "{}",
            line(signal)
        );
    }

    let (_, text) = check(&ns, spec, &[&url]).await;
    let busy = text
        .lines()
        .find(|line| line.starts_with("  busy"))
        .unwrap();
    assert!(busy.contains("50%") && busy.ends_with("1 of 2"), "{text}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_objective_that_cannot_be_measured_fails_with_the_cause() {
    let ns = Namespace::new("unmeasured").await;
    let live = format!("--prometheus-url={}", prometheus_url());
    let (address, _server) =
        serve(axum::Router::new().fallback(async || axum::http::StatusCode::SERVICE_UNAVAILABLE))
            .await;
    let down = format!("--prometheus-url=http://{address}");
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &config,
        json!({"sources": {"other": {"url": prometheus_url()}}}).to_string(),
    )
    .unwrap();
    let config = format!("--config={}", config.path().display());
    for (query, flag, reason) in [
        ("no_such_metric", &live, "NoData"),
        ("sum(", &live, "QueryFailed"),
        ("vector(1)", &down, "SourceUnavailable"),
        ("vector(1)", &config, "SourceNotFound"),
    ] {
        let spec = json!({"metrics": {"queries": {"latency": query}}});
        let (code, text) = check(&ns, spec, &[flag]).await;
        assert_eq!(code, 1, "{text}");
        assert!(
            text.contains(reason) && text.contains("1 cannot be measured"),
            "{text}"
        );
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_mistyped_service_is_called_that() {
    let ns = Namespace::new("mistyped").await;
    ns.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: catalog}, spec: {ports: [{port: 80}]}}",
    )
    .await;
    let kubeconfig = format!("--kubeconfig={}", ns.cluster().kubeconfig().display());
    let routes = ["catalog", "catalog-svc"].map(|name| json!({"kind": "Service", "name": name}));
    let spec = json!({"ingress": {"provider": "Traefik", "targetRefs": routes}});
    let (code, text) = check(&ns, spec, &[&kubeconfig]).await;
    assert_eq!(code, 1, "{text}");
    let slip =
        format!("Service catalog-svc does not exist in the namespace {ns}; did you mean catalog?");
    assert!(
        text.contains(&slip) && !text.contains("targetRefs[0]"),
        "{text}"
    );
    assert!(text.contains("StatefulSet orders does not exist"), "{text}");
}
