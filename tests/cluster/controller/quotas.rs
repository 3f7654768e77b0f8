//! Replicas that cannot come are given back, and keep no rollout from finishing.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn quota(pods: u32) -> String {
    format!(
        "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: pods}}, spec: {{hard: {{pods: {pods}}}}}}}"
    )
}

/// Two pods that really run, a quota of three, and an episode that calls for more.
async fn at_the_quota(name: &str, kind: &str, more: &str) -> (Scene, Operator) {
    let scene = Scene::empty(name).await;
    let manifest = idle_deployment("orders", 2).replace("Deployment", kind);
    scene
        .apply(&format!("{}\n---{manifest}{more}", quota(3)))
        .await;
    scene
        .until(kind, "ready", |workload| {
            workload["status"]["readyReplicas"] == 2
        })
        .await;
    let operator = Operator::start(&scene).await;
    // A scripted throughput would not rise with the pods, which the operator takes for a full dependency.
    let queries = Script::queries(&["latency", "queue", "cpu"]);
    let spec =
        json!({"targetRef": {"kind": kind, "name": "orders"}, "metrics": {"queries": queries}});
    scene.watch_over(spec).await;
    scene.starve();
    scene
        .until(POLICY, "at a ceiling", |policy| {
            policy["status"]["replicaCeiling"]["replicas"] == 3
                && policy["status"]["desiredReplicas"] == 3
        })
        .await;
    scene.until_replicas(kind, 3).await;
    (scene, operator)
}

async fn roll_out_a_fix(scene: &Scene) {
    let template = json!({"metadata": {"annotations": {"fixed": "yes"}}});
    scene.patch_template(template).await;
    eventually("every pod is of the fix", PATIENCE * 2, async || {
        let pods = scene.list("Pod").await;
        let is_fixed = |pod: &&Value| pod["metadata"]["annotations"]["fixed"] == "yes";
        let fixed = pods.iter().filter(is_fixed).count();
        ensure(
            fixed >= 2 && fixed == pods.len(),
            format!("{fixed} of {}", pods.len()),
        )
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn under_a_quota_the_fix_rolls_out_and_no_more_is_asked_for_until_the_quota_changes() {
    let (scene, mut operator) = at_the_quota("quota", "Deployment", "").await;
    let why = scene.until_reason("ScalingLimited", "PodsStuck").await;
    assert_mentions(&why, &["above 3", "exceeded quota"]);
    roll_out_a_fix(&scene).await;
    scene.until_replicas("Deployment", 3).await;
    operator.kill();
    let _operator = Operator::start(&scene).await;
    scene.stays_at(3, 10).await;

    scene.apply(&quota(4)).await;
    scene
        .until("Deployment", "larger", |deployment| {
            deployment["spec"]["replicas"].as_u64() > Some(3)
        })
        .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn beside_an_hpa_and_with_no_metrics_the_fix_rolls_out_too() {
    let (scene, _operator) =
        at_the_quota("quota-hpa", "Deployment", &format!("---{}", hpa(2, 9))).await;
    scene.script.clear();
    roll_out_a_fix(&scene).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_stateful_set_that_a_quota_stops_in_silence_is_given_back_with_the_cause() {
    let (scene, _operator) = at_the_quota("quota-set", "StatefulSet", "").await;
    let why = scene.until_reason("ScalingLimited", "PodsStuck").await;
    assert_mentions(&why, &["ResourceQuota pods is used up"]);
}
