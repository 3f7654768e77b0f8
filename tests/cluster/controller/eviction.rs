//! A stuck pod is evicted, as far as the cluster allows.

use std::time::Instant;

use serde_json::{Value, json};

use super::{
    relay::{Fate, Relay},
    scene::*,
    stacks::{run_pods_with_stacks, until_blocked_in},
};
use crate::support::*;

const SIGNALS: [&str; 9] = [
    "latency",
    "queue",
    "busy",
    "threads",
    "completed",
    "cpu",
    "offered",
    "admitted",
    "served",
];

fn disruption_budget(name: &str) -> String {
    format!(
        "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{name: {name}}}
spec: {{maxUnavailable: 0, selector: {{matchLabels: {{app: orders}}}}}}
"
    )
}

/// Each event about the policy with this reason, as often as it was sent.
async fn events(scene: &Scene, reason: &str) -> Vec<String> {
    let all = scene.list("Event").await;
    let is_wanted =
        |event: &&Value| event["involvedObject"]["kind"] == POLICY && event["reason"] == reason;
    let sent = |event: &Value| {
        let count = event["count"]
            .as_u64()
            .or(event["series"]["count"].as_u64());
        vec![event["message"].as_str().unwrap().to_owned(); count.unwrap_or(1) as usize]
    };
    all.iter().filter(is_wanted).flat_map(sent).collect()
}

async fn until_refused(scene: &Scene, cause: &str) {
    eventually(&format!("refused: {cause}"), PATIENCE, async || {
        let refusals = events(scene, "EvictionRefused").await;
        let is_told = refusals.iter().any(|refusal| refusal.contains(cause));
        ensure(is_told, json!(refusals))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_stuck_pod_gives_its_stacks_and_is_evicted_once_rights_and_budgets_allow() {
    let scene = Scene::empty("evict").await;
    run_pods_with_stacks(&scene, 4).await;
    let (script, pods) = (&scene.script, scene.pod_names().await);
    script.remove("queue");
    for pod in &pods {
        script.set_for_pod("queue", pod, 0);
        script.set_for_pod("busy", pod, 0.0625);
        script.set_for_pod("threads", pod, 16);
        script.set_for_pod("completed", pod, 10);
    }
    script.play(&[("offered", 40.0), ("admitted", 40.0), ("served", 40.0)]);
    scene.apply(&disruption_budget("first")).await;
    scene.apply(&disruption_budget("second")).await;
    let relay = Relay::start(&scene).await;
    relay.set(|request| match request.ends_with("/eviction") {
        true => Fate::Refuse(403),
        false => Fate::Pass,
    });
    let _operator = relay.operator(&scene, &[]).await;
    let spec = json!({
        "eviction": {},
        "scaling": null,
        "runtime": "DotNet",
        "stacks": {"port": 52323},
        "metrics": {"queries": Script::queries(&SIGNALS)},
    });
    scene.watch_over(spec).await;
    // A pod is stuck only by comparison with calm times.
    tokio::time::sleep(secs(12)).await;

    let (stuck, began) = (&pods[2], Instant::now());
    script.set_for_pod("queue", stuck, 200);
    script.set_for_pod("busy", stuck, 1);
    script.set_for_pod("completed", stuck, 0);
    script.play(&[("latency", 2.5), ("served", 30.0)]);
    until_refused(&scene, "eviction.enabled").await;
    let episode = until_blocked_in(&scene).await;
    assert_eq!(episode["stacks"], format!("from {stuck}"));

    relay.set(|_| Fate::Pass);
    until_refused(&scene, "more than one PodDisruptionBudget").await;
    scene.delete("PodDisruptionBudget", "second").await;
    until_refused(&scene, "disruption budget first").await;
    let mut attempts = 0;
    let mut count_attempts = || {
        let requests = relay.take();
        attempts += (requests
            .iter()
            .filter(|(request, _)| request.ends_with("/eviction")))
        .count();
        attempts
    };
    let before = count_attempts();
    eventually("it is tried again", PATIENCE, async || {
        ensure(count_attempts() > before, "no attempt")
    })
    .await;
    assert_eq!(scene.pod_names().await, pods);
    scene.until_reason("Ready", "Enforcing").await;

    scene.delete("PodDisruptionBudget", "first").await;
    assert_mentions(&scene.until_event("Evicted").await, &[stuck]);
    scene
        .wait_for("Pod", stuck, "gone", PATIENCE, Value::is_null)
        .await;
    script.play(&[("latency", 0.1), ("served", 40.0)]);
    scene.wait_until_ready("orders").await;
    let left = scene.pod_names().await;
    assert_eq!(left.iter().filter(|pod| pods.contains(pod)).count(), 3);
    assert_eq!(events(&scene, "Evicted").await.len(), 1);
    assert_eq!(events(&scene, "EvictionRefused").await.len(), 3);
    assert!(count_attempts() as u64 <= 1 + began.elapsed().as_secs() / 10);
}
