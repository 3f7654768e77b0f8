//! What the person on call sees: the dashboard, the alerts and kubectl, with the real Prometheus
//! scraping the real operator.

use std::{fs, process::Command};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::*;

const DASHBOARD: &str = include_str!("../../charts/unstarve/files/dashboard.json");
const ALERTS: &str = include_str!("../../charts/unstarve/files/alerts.yaml");
const REMEDIES: &str = "scaling: {maxReplicas: 2}
  ingress: {provider: Traefik, targetRefs: [{kind: Service, name: orders}]}
  rateLimit: {}";

fn policy(name: &str, target: &str, more: &str) -> String {
    let signals = [
        "latency", "queue", "cpu", "offered", "admitted", "rejected", "served",
    ];
    format!(
        "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: {name}}}
spec:
  targetRef: {{kind: Deployment, name: {target}}}
  latencyObjective: 1s
  metrics: {{queries: {}}}
  {more}
",
        Script::queries(&signals)
    )
}

async fn has_data(query: &str) {
    eventually(query, secs(90), async || {
        ensure(promql(query).await.is_some(), "no data")
    })
    .await;
}

async fn healthy_service(ns: &Namespace) -> (Script, Operator) {
    ns.apply(&idle_deployment("orders", 1)).await;
    ns.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: orders}, spec: {ports: [{port: 80}]}}",
    )
    .await;
    let script = Script::start(ns).await;
    script.play(HEALTHY);
    script.play(&[
        ("offered", 20.0),
        ("admitted", 20.0),
        ("rejected", 0.0),
        ("served", 20.0),
    ]);
    let config = format!(
        "{{metricLabels: [team], sources: {{default: {{url: '{}'}}}}, providers: {{traefik: {{serviceMiddlewares: true}}}}}}",
        prometheus_url()
    );
    let operator = Operator::start_with_config(ns, &config).await;
    (script, operator)
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn every_query_of_the_dashboard_and_every_metric_of_the_alerts_has_data() {
    let ns = Namespace::new("monitoring").await;
    let (script, operator) = healthy_service(&ns).await;
    let _target = ScrapeTarget::add(ns.name(), operator.address(), Some(secs(1))).await;
    ns.apply(&policy("orders", "orders", REMEDIES)).await;
    ns.apply(&policy("broken", "missing", "")).await;
    ns.wait_for_verdict("orders", "Healthy", secs(60)).await;
    script.play(STARVED);
    script.play(&[("offered", 100.0), ("admitted", 100.0)]);

    let fill = |query: &str| {
        let policy = if query.contains("errors_total") {
            "broken"
        } else {
            "orders"
        };
        let query = query
            .replace("$namespace", ns.name())
            .replace("$policy", policy);
        let query = query.replace("$__range", "20s");
        query.replace("$__rate_interval", "20s")
    };
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for panel in panels.iter().filter(|panel| panel["type"] != "row") {
        for target in panel["targets"].as_array().unwrap() {
            has_data(&fill(target["expr"].as_str().unwrap())).await;
        }
    }
    let variable = Regex::new(r"^label_values\((.*), (\w+)\)$").unwrap();
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    for query in variables
        .iter()
        .filter(|variable| variable["type"] == "query")
    {
        let parts = variable.captures(query["query"].as_str().unwrap()).unwrap();
        has_data(&format!(
            r#"{} and on ({1}) {{{1}!="", job="{ns}"}}"#,
            fill(&parts[1]),
            &parts[2]
        ))
        .await;
    }

    for metric in Regex::new("unstarve_[a-z_]+").unwrap().find_iter(ALERTS) {
        has_data(&format!(r#"{}{{job="{ns}"}}"#, metric.as_str())).await;
    }
    let alerts: Value = serde_yaml::from_str(ALERTS).unwrap();
    let rules = alerts["groups"][0]["rules"].as_array().unwrap();
    let at_maximum = rules
        .iter()
        .find(|rule| rule["alert"] == "UnstarveStarvingAtMaximum");
    let at_maximum = at_maximum.unwrap()["expr"].as_str().unwrap();
    has_data(&format!(
        r#"({at_maximum}) and on (namespace) script_latency{{namespace="{ns}"}}"#
    ))
    .await;

    let pages = fs::read_dir(repository().join("docs")).unwrap();
    let manual: String = pages
        .filter_map(|page| fs::read_to_string(page.ok()?.path()).ok())
        .collect();
    let (_, served) = operator.get("/metrics").await;
    for line in served.lines().filter(|line| line.starts_with("unstarve_")) {
        let name = line.split(['{', ' ']).next().unwrap();
        assert!(
            manual.contains(&format!("`{name}`")),
            "the manual lacks {name}"
        );
    }
}

/// A Prometheus of the test's own, which scrapes one operator and has the chart's rules.
struct Alerting {
    url: String,
    _process: Process,
    _folder: tempfile::TempDir,
}

impl Alerting {
    fn start(ns: &Namespace, operator: &Operator) -> Self {
        let (folder, address) = (
            tempfile::tempdir().unwrap(),
            format!("127.0.0.1:{}", free_port()),
        );
        let config = json!({
            "rule_files": [repository().join("charts/unstarve/files/alerts.yaml")],
            "scrape_configs": [{
                "job_name": "unstarve",
                "scrape_interval": "2s",
                "honor_labels": true,
                "static_configs": [{"targets": [operator.address()]}],
            }],
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command
            .current_dir(&folder)
            .args(["--web.listen-address", &address]);
        Self {
            url: format!("http://{address}/api/v1/query"),
            _process: Process::spawn(&format!("prometheus-{ns}"), &mut command),
            _folder: folder,
        }
    }

    /// Waits until the query has a result, and gives the labels of each series.
    async fn until(&self, query: &str) -> Vec<Value> {
        let client = reqwest::Client::builder().tls_certs_only([]);
        let client = client.timeout(secs(10)).build().unwrap();
        let url = reqwest::Url::parse_with_params(&self.url, [("query", query)]).unwrap();
        eventually(query, secs(120), async || {
            let reply = async { client.get(url.clone()).send().await?.json::<Value>().await };
            let reply = reply.await.map_err(|error| error.to_string())?;
            let series = reply["data"]["result"]
                .as_array()
                .filter(|series| !series.is_empty());
            let series = series.ok_or_else(|| reply.to_string())?;
            Ok(series
                .iter()
                .map(|series| series["metric"].clone())
                .collect())
        })
        .await
    }
}

async fn until_described(ns: &Namespace, object: &str, words: &[&str]) -> String {
    eventually(&format!("{object} shows {words:?}"), secs(90), async || {
        let text = ns.kubectl(&["describe", object]).await?;
        ensure(words.iter().all(|word| text.contains(word)), &text)?;
        Ok(text)
    })
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_episode_fires_alerts_and_shows_in_kubectl_while_an_observed_one_pages_nobody() {
    let ns = Namespace::new("on-call").await;
    let (script, mut operator) = healthy_service(&ns).await;
    let alerting = Alerting::start(&ns, &operator);
    ns.apply(&idle_deployment("cart", 1)).await;
    ns.apply(&policy("orders", "orders", REMEDIES)).await;
    ns.apply(&policy(
        "cart",
        "cart",
        "mode: Observe\n  scaling: {maxReplicas: 2}",
    ))
    .await;
    let labels = json!({"metadata": {"labels": {"team": "checkout", "other": "x"}}});
    ns.patch("StarvationPolicy", "orders", labels).await;
    for name in ["orders", "cart"] {
        ns.wait_until_ready(name).await;
        ns.wait_for_verdict(name, "Healthy", secs(60)).await;
    }
    script.play(&[STARVED, &[("offered", 100.0), ("admitted", 100.0)]].concat());
    let is_limited = |policy: &Value| policy["status"]["limit"].is_object();
    ns.wait_for(
        "StarvationPolicy",
        "orders",
        "a limit",
        secs(90),
        is_limited,
    )
    .await;
    script.play(&[("admitted", 40.0), ("rejected", 60.0)]);

    let observed = r#"min_over_time(unstarve_policy_episode_open{policy="cart"}[12s]) == 1"#;
    alerting.until(observed).await;
    for name in ["UnstarveEpisodeOpen", "UnstarveRejecting"] {
        let firing = alerting
            .until(&format!(r#"ALERTS{{alertname="{name}"}}"#))
            .await;
        let wanted = json!({
            "__name__": "ALERTS",
            "alertname": name,
            "alertstate": "firing",
            "namespace": ns.name(),
            "policy": "orders",
            "team": "checkout",
            "severity": firing[0]["severity"],
        });
        assert_eq!(firing, [wanted]);
    }

    let low = r#"ALERTS{alertname="UnstarveObservedEpisode", policy="cart", severity="info"}"#;
    alerting.until(low).await;
    alerting
        .until(r#"unstarve_policy_diagnosis{policy="orders", cause="MoreTraffic"}"#)
        .await;

    let on_workload = [
        "EpisodeOpened",
        "StarvationPolicy orders: Scaled",
        "Limited traffic",
    ];
    until_described(&ns, "deployment/orders", &on_workload).await;
    let described = until_described(
        &ns,
        "starve/orders",
        &["Actions:", "% of requests are rejected"],
    )
    .await;
    assert!(!described.contains("<nil>"), "{described}");
    let table = ns.kubectl(&["get", "starve", "cart"]).await.unwrap();
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(" 1 Observe True scale to 2 "), "{table}");

    operator.terminate().await;
    let release = ["release", "cart", "--namespace", ns.name()];
    ns.unstarve(&release).await.unwrap();
    let left = ns.policy("cart").await;
    assert_eq!(left["status"]["verdict"], "Unknown");
    assert_eq!(condition(&left, "Ready")["reason"], "Released");
}
