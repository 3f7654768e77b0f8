//! The totals of episodes, and `unstarve explain --since` for a namespace.

use std::time::Instant;

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

async fn explain(scene: &Scene, flags: &[&str]) -> Result<String, String> {
    let own = ["explain", "-n", scene.name(), "--since", "10m"];
    scene.unstarve(&[&own, flags].concat()).await
}

/// The entry of the namespace's only policy.
async fn history(scene: &Scene, flags: &[&str]) -> Value {
    let text = explain(scene, &[&["-o", "json"], flags].concat()).await;
    serde_json::from_str::<Value>(&text.unwrap()).unwrap()["policies"][0].take()
}

/// Waits for the totals of the last episode.
async fn until_totals(scene: &Scene, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    let totals = |policy: &Value| {
        let episodes = policy["status"]["episodes"].as_array();
        (episodes.and_then(|all| all.last())).map_or(Value::Null, |last| last["totals"].clone())
    };
    totals(
        &scene
            .until(POLICY, what, |policy| wanted(&totals(policy)))
            .await,
    )
}

async fn scrape(scene: &Scene, operator: &Operator) -> ScrapeTarget {
    ScrapeTarget::add(scene.name(), operator.address(), Some(secs(1))).await
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_cost_of_an_episode_outlives_the_operator_and_the_policy() {
    let began = Instant::now();
    let (scene, mut operator, _) = Scene::mid_episode("cost").await;
    scene.script.set("offered", 60);
    let figure = |totals: &Value, name: &str| totals[name].as_f64().unwrap_or(0.0);
    let before = until_totals(&scene, "rejections", |totals| {
        figure(totals, "countedRejections") > 100.0 && figure(totals, "addedReplicaSeconds") > 0.0
    })
    .await;
    let (_, page) = operator.get("/metrics").await;
    let counter = |name: &str| {
        let name = format!("unstarve_policy_{name}_total{{");
        let line = page.lines().find(|line| line.starts_with(&name)).unwrap();
        line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()
    };
    assert_eq!(counter("episodes"), 1.0);
    assert!(counter("rejected_requests") >= 100.0 && counter("added_replica_seconds") > 0.0);

    operator.kill();
    let operator = Operator::start(&scene).await;
    let _scraped = scrape(&scene, &operator).await;
    scene.recover();
    scene.edit(json!({"mode": "Observe"})).await;
    let after = until_totals(&scene, "final totals", |totals| totals["counting"] == false).await;
    let (rejected, added) = (
        figure(&after, "countedRejections"),
        figure(&after, "addedReplicaSeconds"),
    );
    // At most 50 requests a second were rejected, and at most 18 replicas were added.
    let elapsed = began.elapsed().as_secs_f64();
    assert!(
        (figure(&before, "countedRejections")..50.0 * elapsed).contains(&rejected),
        "{after}"
    );
    assert!(
        added > figure(&before, "addedReplicaSeconds") && added < 18.0 * elapsed,
        "{after}"
    );

    // Nobody counted the rejections while no operator ran.
    let stored = history(&scene, &[]).await["episodes"][0].take();
    assert_eq!(stored["rejectedRequests"], Value::Null, "{stored}");
    assert_eq!(figure(&stored["totals"], "countedRejections"), rejected);
    assert_eq!(figure(&stored, "addedReplicaSeconds"), added);
    let text = explain(&scene, &[]).await.unwrap();
    println!("{text}");
    assert_mentions(&text, &["at least", "UTC", "less than a day old"]);

    let is_scraped = format!(
        r#"unstarve_episode{{namespace="{}",figure="final"}}"#,
        scene.ns
    );
    eventually("the totals are scraped", PATIENCE, async || {
        ensure(promql(&is_scraped).await.is_some(), "not yet")
    })
    .await;
    scene.delete(POLICY, "orders").await;
    let url = prometheus_url();
    eventually("Prometheus has the episode", PATIENCE, async || {
        let policy = history(&scene, &["--prometheus-url", &url]).await;
        let fields = ["start", "verdict", "peakReplicas", "totals"];
        let is_same = fields
            .iter()
            .all(|name| policy["episodes"][0][name] == stored[name]);
        ensure(is_same && policy["deleted"] == true, policy)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_observed_episode_says_what_would_have_been_done() {
    let scene = Scene::routed("trial").await;
    let operator = Operator::start(&scene).await;
    let _scraped = scrape(&scene, &operator).await;
    let mut spec = both_remedies();
    (spec["mode"], spec["scaling"]) = (json!("Observe"), json!({"maxReplicas": 3}));
    scene.watch_over(spec).await;
    scene.starve();
    until_totals(&scene, "proposals", |totals| {
        totals["proposedLimit"].is_object() && totals["neededReplicas"].is_number()
    })
    .await;

    let (url, page) = (prometheus_url(), lab_dir().join("trial.html"));
    let flags = ["--prometheus-url", &url, "--html", page.to_str().unwrap()];
    let text = explain(&scene, &flags).await.unwrap();
    println!("{text}");
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    for report in [text, std::fs::read_to_string(&page).unwrap()] {
        let would = "would have scaled to 3 replicas and limited the requests to";
        assert_mentions(
            &report,
            &[would, "Not ready for Enforce", "An episode needed"],
        );
        assert!(
            !report.contains("holds no episodes") && !report.contains("Nothing measures"),
            "{report}"
        );
    }
    assert_eq!(scene.replicas("orders").await, 2);

    let (broken, _server) = serve(axum::Router::new()).await;
    let error = explain(&scene, &["--prometheus-url", &format!("http://{broken}")]).await;
    assert_mentions(
        &error.unwrap_err(),
        &["cannot read the history", "would have scaled"],
    );
}
