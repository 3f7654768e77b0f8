//! The operator's settings for all policies together.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

const SERVICES: usize = 10;
const BUDGET: u64 = 3;
const SIGNALS: [&str; 6] = ["latency", "queue", "cpu", "offered", "admitted", "served"];

fn config(more: &str) -> String {
    format!(
        "sources: {{default: {{url: '{}'}}}}\n{more}",
        prometheus_url()
    )
}

/// Ten Deployments of one ready pod, each of which may get a second. The first has an HPA.
async fn ten_services(scene: &Scene) {
    for number in 0..SERVICES {
        let name = format!("s{number}");
        scene.apply(&workload(1).replace("orders", &name)).await;
        play(scene, number, [0.1, 0.0, 0.3, 10.0, 10.0, 10.0]);
        let query = |signal| json!(format!(r#"{name}_{signal}{{namespace="$namespace"}}"#));
        let spec = json!({
            "targetRef": {"kind": "Deployment", "name": name},
            "scaling": {"maxReplicas": 2, "scaleInAfter": "3s"},
            "metrics": {"queries": Value::from_iter(SIGNALS.map(|signal| (signal, query(signal))))},
        });
        scene.apply(&policy(&name, spec)).await;
    }
    scene.apply(&hpa(1, 9).replace("orders", "s0")).await;
    for number in 0..SERVICES {
        scene.run_pods("Deployment", &format!("s{number}"), 1).await;
    }
}

fn play(scene: &Scene, service: usize, values: [f64; 6]) {
    for (signal, value) in SIGNALS.into_iter().zip(values) {
        let series = format!(r#"s{service}_{signal}{{namespace="{}"}}"#, scene.ns);
        scene.script.set_series(&series, value);
    }
}

fn slow_down(scene: &Scene, service: usize, latency: f64) {
    play(scene, service, [latency, 200.0, 0.15, 19.0, 10.0, 10.0]);
}

/// The replicas added to each Deployment, through every version that the API server has stored.
#[derive(Default)]
struct Added {
    now: HashMap<String, u64>,
    most: u64,
    changes: u32,
}

async fn watch_added(scene: &Scene) -> Arc<Mutex<Added>> {
    let versions = watcher(scene.api("Deployment").await, Default::default());
    let added = Arc::<Mutex<Added>>::default();
    let shared = added.clone();
    let versions = versions.default_backoff().applied_objects();
    tokio::spawn(versions.for_each(move |version| {
        if let Ok(deployment) = version {
            let count = deployment.data["spec"]["replicas"].as_u64().unwrap() - 1;
            let mut added = shared.lock().unwrap();
            let before = added.now.insert(deployment.name_any(), count);
            added.changes += u32::from(before != Some(count));
            added.most = added.most.max(added.now.values().sum());
        }
        async {}
    }));
    added
}

/// Waits until these services, and no others, have an added replica.
async fn until_held_by(added: &Mutex<Added>, holders: &[&str]) {
    eventually(&format!("{holders:?} hold it"), PATIENCE, async || {
        let now = &added.lock().unwrap().now;
        let due = |name: &str| u64::from(holders.contains(&name));
        let is_so = now.iter().all(|(name, count)| *count == due(name));
        ensure(is_so && now.len() == SERVICES, format!("{now:?}"))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn ten_services_on_one_slow_database_share_the_budget_the_worst_hit_first() {
    let scene = Scene::empty("budget").await;
    let config = config(&format!("maxAddedReplicas: {BUDGET}"));
    let mut operator = Operator::start_with_config(&scene, &config).await;
    ten_services(&scene).await;
    for number in 0..SERVICES {
        let name = format!("s{number}");
        scene.wait_for_verdict(&name, "Healthy", PATIENCE).await;
    }
    let added = watch_added(&scene).await;

    for number in 0..SERVICES {
        slow_down(&scene, number, if number < 3 { 6.0 } else { 2.0 });
    }
    until_held_by(&added, &["s0", "s1", "s2"]).await;
    let minimum =
        async || scene.get("HorizontalPodAutoscaler", "s0").await["spec"]["minReplicas"].clone();
    assert_eq!(minimum().await, 2);
    let why = until_reason(&scene, "s5", "ScalingLimited", "FleetBudget").await;
    assert_mentions(&why, &["maxAddedReplicas"]);

    operator.kill();
    let changes = added.lock().unwrap().changes;
    let _operator = Operator::start_with_config(&scene, &config).await;
    consistently("a successor moves nothing", secs(8), async || {
        let added = added.lock().unwrap();
        ensure(added.changes == changes, format!("{:?}", added.now))
    })
    .await;

    (7..SERVICES).for_each(|number| slow_down(&scene, number, 30.0));
    until_held_by(&added, &["s7", "s8", "s9"]).await;
    assert_eq!(minimum().await, 1);
    assert_eq!(added.lock().unwrap().most, BUDGET);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn with_enforce_false_everything_is_given_back_and_the_policy_goes_on_observing() {
    let (scene, mut operator, _) = Scene::mid_episode("enforce-off").await;
    operator.kill();
    let labels = json!({"metadata": {"labels": {"team": "checkout", "tier": "gold"}}});
    scene.patch(POLICY, "orders", labels).await;
    let config = config("enforce: false\nmetricLabels: [team]");
    let operator = Operator::start_with_config(&scene, &config).await;

    scene.until_replicas("Deployment", 2).await;
    scene.until_ingress_is_clean().await;
    scene.until_untouched("Deployment").await;
    scene.until_reason("Ready", "Observing").await;
    let policy = scene.wait_for_verdict("orders", "Starving", PATIENCE).await;
    assert_eq!(policy["spec"]["mode"], "Enforce");
    assert_eq!(policy["status"]["mode"], "Observe");
    scene.stays_at(2, 3).await;
    let (_, metrics) = operator.get("/metrics").await;
    assert!(
        metrics.contains(r#"team="checkout""#) && !metrics.contains("gold"),
        "{metrics}"
    );
}
