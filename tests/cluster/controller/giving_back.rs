//! Giving replicas back never leaves a service with less than its owner has asked for.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

const HPA: &str = "HorizontalPodAutoscaler";

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_floor_stays_in_observe_mode_and_after_the_policy() {
    let scene = Scene::new("floor").await;
    let mut operator = Operator::start(&scene).await;
    let floor = |replicas: u32| json!({"scaling": {"minReplicas": replicas, "maxReplicas": 9}});
    scene.watch_over(floor(3)).await;
    scene.until_replicas("Deployment", 3).await;
    scene.edit(json!({"mode": "Observe"})).await;
    assert_eq!(
        scene.until_untouched("Deployment").await["spec"]["replicas"],
        3
    );

    // Only the label is left to tell the next operator of the floor.
    scene.apply(&hpa(1, 9)).await;
    scene.edit(floor(4)).await;
    scene.edit(json!({"mode": "Enforce"})).await;
    scene
        .until(HPA, "raised", |hpa| hpa["spec"]["minReplicas"] == 4)
        .await;
    operator.kill();
    scene.delete(POLICY, "orders").await;
    let _operator = Operator::start(&scene).await;
    assert_eq!(scene.until_untouched(HPA).await["spec"]["minReplicas"], 4);
}

/// Starts a rollout whose pods only this scheduler places.
async fn deploy(scene: &Scene, scheduler: &str) {
    let template = json!({"spec": {"schedulerName": scheduler}});
    scene.patch_template(template).await;
}

/// Returns once the operator has seen that the rollout does not finish.
async fn start_stuck_rollout(scene: &Scene) {
    deploy(scene, "broken").await;
    let is_explained = |policy: &Value| {
        policy["status"]["notes"]
            .to_string()
            .contains("until the rollout")
    };
    scene.until(POLICY, "explained", is_explained).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn replicas_outlast_a_stuck_rollout_and_the_limit_does_not() {
    let (scene, _operator, _) = Scene::mid_episode("stuck-rollout").await;
    start_stuck_rollout(&scene).await;

    scene.edit(json!({"mode": "Observe"})).await;
    scene.until_ingress_is_clean().await;
    let raised = scene.replicas("orders").await;
    assert!(raised > 2);
    scene.delete(POLICY, "orders").await;
    scene.stays_at(raised, 3).await;

    deploy(&scene, "default-scheduler").await;
    assert_eq!(
        scene.until_untouched("Deployment").await["spec"]["replicas"],
        2
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_raised_minimum_outlasts_a_stuck_rollout_and_release_says_so() {
    let scene = Scene::routed("stuck-minimum").await;
    scene.apply(&hpa(2, 30)).await;
    let mut operator = Operator::start(&scene).await;
    scene.watch_over(both_remedies()).await;
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    scene.until_limited().await;
    start_stuck_rollout(&scene).await;
    operator.kill();
    let minimum = async || scene.get(HPA, "orders").await["spec"]["minReplicas"].clone();
    let raised = minimum().await;
    assert!(raised.as_u64() > Some(2));

    let said = scene
        .unstarve(&["release", "orders", "-n", scene.name()])
        .await;
    let stays = format!("minReplicas of {HPA} orders stays at {raised}");
    assert_mentions(
        &said.unwrap_err(),
        &[
            "not released",
            &stays,
            "minReplicas to 2",
            "Lifted the limit",
        ],
    );
    assert!(!is_limited(&scene.get("Ingress", "orders").await));
    assert_mentions(&scene.until_reason("Ready", "Released").await, &[&stays]);

    // An operator that finds the minimum of a deleted policy waits for the rollout too.
    scene.delete(POLICY, "orders").await;
    let _operator = Operator::start(&scene).await;
    consistently("the minimum stays", secs(5), async || {
        let minimum = minimum().await;
        ensure(minimum == raised, minimum)
    })
    .await;
    deploy(&scene, "default-scheduler").await;
    assert_eq!(scene.until_untouched(HPA).await["spec"]["minReplicas"], 2);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn pods_with_no_pause_go_one_at_a_time() {
    let scene = Scene::empty("one-by-one").await;
    // These pods ignore SIGTERM, and so stop only when their grace period ends.
    let slow_to_stop = workload(2).replace("GracePeriodSeconds: 0", "GracePeriodSeconds: 45");
    scene.apply(&slow_to_stop).await;
    scene.run_pods("Deployment", "orders", 2).await;
    let _operator = Operator::start(&scene).await;
    scene
        .watch_over(json!({"scaling": {"maxReplicas": 4}}))
        .await;
    scene.starve();
    scene.until_replicas("Deployment", 4).await;
    scene.run_pods("Deployment", "orders", 4).await;

    scene.edit(json!({"mode": "Observe"})).await;
    scene.until_replicas("Deployment", 3).await;
    scene.stays_at(3, 3).await;
    for pod in scene.list("Pod").await {
        if pod["metadata"]["deletionTimestamp"].is_string() {
            let name = pod["metadata"]["name"].as_str().unwrap();
            scene
                .kubectl(&["delete", "pod", name, "--now"])
                .await
                .unwrap();
        }
    }
    assert_eq!(
        scene.until_untouched("Deployment").await["spec"]["replicas"],
        2
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_operator_lifts_its_limit_as_it_stops_only_if_its_deployment_is_deleted() {
    let scene = Scene::routed("no-hooks").await;
    scene.apply(&idle_deployment("operator", 0)).await;
    let (url, own) = (
        prometheus_url(),
        format!("--release-if-deleted={}/operator", scene.ns),
    );
    let start =
        async || Operator::start_with(&[&scene.ns], &["--prometheus-url", &url, &own]).await;
    let mut operator = start().await;
    scene.watch_over(both_remedies()).await;
    scene.starve();
    scene.until_limited().await;
    operator.terminate().await;
    assert!(is_limited(&scene.get("Ingress", "orders").await));

    let mut operator = start().await;
    scene.delete("Deployment", "operator").await;
    operator.terminate().await;
    scene.until_ingress_is_clean().await;
}
