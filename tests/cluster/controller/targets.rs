//! Workloads other than a steady Deployment.

use serde_json::json;

use super::scene::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_stateful_set_is_scaled_out_and_in() {
    let scene = Scene::empty("stateful").await;
    scene.run_two_pods("StatefulSet").await;
    let _operator = Operator::start(&scene).await;
    scene
        .watch_over(json!({"targetRef": {"kind": "StatefulSet", "name": "orders"}}))
        .await;
    scene.starve();
    scene.until_scaled_out("StatefulSet").await;
    scene.recover();
    scene.until_replicas("StatefulSet", 2).await;
}

/// No Argo controller runs, so the pods are borrowed from a Deployment with the same labels.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_argo_rollout_is_scaled_through_its_subresource() {
    let scene = Scene::new("rollout").await;
    let rollout = idle_deployment("orders", 2).replace("Deployment", "Rollout");
    scene
        .apply(&rollout.replace("apps/v1", "argoproj.io/v1alpha1"))
        .await;
    let mut operator = Operator::start(&scene).await;
    let target = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "orders"});
    scene.watch_over(json!({"targetRef": target})).await;
    scene.starve();
    scene.until_scaled_out("Rollout").await;
    assert_eq!(scene.replicas("orders").await, 2);

    // Pointing the policy elsewhere gives the first target its count back.
    scene
        .edit(json!({"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment"}}))
        .await;
    scene.until_replicas("Rollout", 2).await;
    scene.until_scaled_out("Deployment").await;

    // With no policy left to name the kind, a new operator still finds it.
    scene.edit(json!({"targetRef": target})).await;
    scene.until_scaled_out("Rollout").await;
    operator.kill();
    scene.delete(POLICY, "orders").await;
    let _operator = Operator::start(&scene).await;
    assert_eq!(
        scene.until_untouched("Rollout").await["spec"]["replicas"],
        2
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn pods_without_a_node_are_reported_and_mixed_revisions_are_not_scaled_in() {
    let scene = Scene::empty("mixed").await;
    scene.apply(&idle_deployment("orders", 2)).await;
    scene.wait_until_ready("orders").await;
    let _operator = Operator::start(&scene).await;
    scene
        .watch_over(json!({"scaling": {"maxReplicas": 3, "scaleInAfter": "3s"}}))
        .await;
    let place = |nodes| json!({"spec": {"template": {"spec": {"nodeSelector": nodes}}}});
    scene
        .patch("Deployment", "orders", place(json!({"no": "such-node"})))
        .await;
    scene.starve();
    scene.until_replicas("Deployment", 3).await;
    assert_mentions(
        &scene.until_reason("ScalingLimited", "PodsStuck").await,
        &["nodes are available"],
    );

    scene.recover();
    scene.wait_for_verdict("orders", "Healthy", PATIENCE).await;
    scene.stays_at(3, 12).await;
    scene
        .patch("Deployment", "orders", place(json!(null)))
        .await;
    scene.until_replicas("Deployment", 2).await;
}
