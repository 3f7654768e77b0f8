//! Beside autoscalers, other policies, GitOps and people.

use serde_json::{Value, json};

use super::{
    relay::{Fate, Relay, is_action},
    scene::*,
};
use crate::support::*;

const HPA: &str = "HorizontalPodAutoscaler";

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_hpa_has_its_minimum_raised_up_to_its_maximum_and_restored() {
    let scene = Scene::new("hpa").await;
    scene.apply(&hpa(2, 3)).await;
    let _operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    scene
        .until(HPA, "raised", |hpa| hpa["spec"]["minReplicas"] == 3)
        .await;
    scene.until_replicas("Deployment", 3).await;
    scene.recover();
    scene
        .until(HPA, "restored", |hpa| hpa["spec"]["minReplicas"] == 2)
        .await;
    scene.until_untouched(HPA).await;
    scene.until_untouched("Deployment").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_hpa_that_arrives_mid_episode_takes_over_the_replicas() {
    let scene = Scene::new("late-hpa").await;
    let mut operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    let replicas = scene.until_scaled_out("Deployment").await;
    scene.apply(&hpa(2, 30)).await;
    scene
        .until(HPA, "raised", |hpa| hpa["spec"]["minReplicas"] == replicas)
        .await;
    scene.until_event("FloorSet").await;

    operator.kill();
    let said = scene
        .unstarve(&["release", "--all", "-n", scene.name()])
        .await;
    assert_mentions(&said.unwrap(), &["minReplicas", "to 2"]);
    assert_eq!(scene.get(HPA, "orders").await["spec"]["minReplicas"], 2);
    assert_eq!(scene.replicas("orders").await, replicas);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_scaled_object_outranks_its_own_hpa_and_gets_its_unset_minimum_back() {
    let scene = Scene::new("keda").await;
    let _operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.apply(&hpa(1, 100)).await;
    scene
        .apply(
            "
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: orders}
spec:
  scaleTargetRef: {name: orders}
  triggers: [{type: cpu, metadata: {value: '60'}}]
",
        )
        .await;
    let original = scene.get("ScaledObject", "orders").await["spec"].clone();
    consistently("it may still scale to zero", secs(3), async || {
        let spec = &scene.get("ScaledObject", "orders").await["spec"];
        ensure(spec["minReplicaCount"].is_null(), spec)
    })
    .await;
    scene.starve();
    let is_raised = |object: &Value| object["spec"]["minReplicaCount"].as_u64() > Some(2);
    scene.until("ScaledObject", "raised", is_raised).await;
    // The operator scales the Deployment without waiting for the autoscaler, which here would never
    // notice.
    scene.until_scaled_out("Deployment").await;
    scene.delete(POLICY, "orders").await;
    assert_eq!(
        scene.until_untouched("ScaledObject").await["spec"],
        original
    );
    assert_eq!(scene.get(HPA, "orders").await["spec"]["minReplicas"], 1);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_paused_scaled_object_is_left_alone() {
    let scene = Scene::new("paused").await;
    scene
        .apply(
            "
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: orders, annotations: {autoscaling.keda.sh/paused-replicas: '2'}}
spec: {scaleTargetRef: {name: orders}, minReplicaCount: 2, triggers: [{type: cpu, metadata: {}}]}
",
        )
        .await;
    let before = scene.get("ScaledObject", "orders").await;
    let _operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    scene.wait_for_verdict("orders", "Starving", PATIENCE).await;
    let why = scene
        .until_reason("ScalingLimited", "AutoscalerPaused")
        .await;
    assert_mentions(&why, &["ScaledObject orders", "paused-replicas"]);
    scene.stays_at(2, 4).await;
    assert_eq!(scene.get("ScaledObject", "orders").await, before);

    let pause = |by_count: Value, wholly: Value| {
        let annotations = json!({"autoscaling.keda.sh/paused-replicas": by_count, "autoscaling.keda.sh/paused": wholly});
        json!({"metadata": {"annotations": annotations}})
    };
    scene
        .patch("ScaledObject", "orders", pause(Value::Null, json!("false")))
        .await;
    let is_raised = |object: &Value| object["spec"]["minReplicaCount"].as_u64() > Some(2);
    scene.until("ScaledObject", "raised", is_raised).await;
    scene
        .patch("ScaledObject", "orders", pause(Value::Null, json!("true")))
        .await;
    assert_eq!(
        scene.until_untouched("ScaledObject").await["spec"],
        before["spec"]
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_pods_are_given_back_after_their_hpa_is_deleted() {
    let scene = Scene::new("hpa-gone").await;
    scene.apply(&hpa(2, 30)).await;
    let _operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    let replicas = scene.until_scaled_out("Deployment").await;
    scene.delete(HPA, "orders").await;
    scene.stays_at(replicas, 5).await;
    scene.recover();
    scene.until_replicas("Deployment", 2).await;
    scene.until_untouched("Deployment").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_pods_are_given_back_though_their_hpa_and_the_status_are_lost_unseen() {
    let scene = Scene::new("hpa-lost").await;
    scene.apply(&hpa(2, 30)).await;
    let relay = Relay::start(&scene).await;
    // After its first write to the HPA, the operator's writes to the Deployment are lost, so the
    // HPA adds the pods.
    let mut has_begun = false;
    relay.set(move |request| {
        has_begun |= is_action(request) && request.contains("/horizontalpodautoscalers/");
        match has_begun && is_action(request) && request.contains("/deployments/") {
            true => Fate::Lose,
            false => Fate::Pass,
        }
    });
    let mut operator = relay.operator(&scene, &[]).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    operator.kill();

    scene.delete(HPA, "orders").await;
    scene.delete(POLICY, "orders").await;
    scene.recover();
    scene.apply(&policy("orders", scaling())).await;
    let _operator = Operator::start(&scene).await;
    scene.until_replicas("Deployment", 2).await;
    scene.until_untouched("Deployment").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn of_two_policies_on_one_target_or_route_the_older_acts() {
    let scene = Scene::routed("rivals").await;
    scene.apply(&idle_deployment("other", 0)).await;
    let _operator = Operator::start(&scene).await;
    let mut spec = both_remedies();
    spec["scaling"] = json!({"maxReplicas": 3});
    scene.watch_over(spec).await;
    tokio::time::sleep(secs(1)).await;
    // Their names sort first, so only age can put them second.
    scene.apply(&policy("a-target", scaling())).await;
    let mut spec = both_remedies();
    spec["targetRef"] = json!({"kind": "Deployment", "name": "other"});
    scene.apply(&policy("a-route", spec)).await;
    scene
        .apply(&policy("a-watcher", json!({"mode": "Observe"})))
        .await;
    for (name, shared) in [
        ("a-target", "Deployment orders"),
        ("a-route", "Service orders"),
    ] {
        let why = until_reason(&scene, name, "Ready", "Superseded").await;
        assert_mentions(&why, &["older policy orders", shared]);
    }
    scene.starve();
    scene
        .wait_for_verdict("a-watcher", "Starving", PATIENCE)
        .await;
    scene.until_replicas("Deployment", 3).await;
    scene.stays_at(3, 4).await;
    assert_eq!(scene.list("Middleware").await.len(), 1);

    // The policy that takes over sets no limit, so only admitted requests count as demand.
    scene.script.play(&[("offered", 30.0), ("admitted", 30.0)]);
    scene.delete(POLICY, "orders").await;
    scene
        .until("Deployment", "scaled by the heir", |d| {
            d["spec"]["replicas"].as_u64() > Some(3)
        })
        .await;
}

/// Plays a sync loop until the operator gives up, and gives the message and the number of reverts.
async fn revert_until_contested(scene: &Scene, revert: impl AsyncFn() -> bool) -> (String, u32) {
    let mut reverts = 0;
    let message = eventually("contested", PATIENCE, async || {
        reverts += u32::from(revert().await);
        let policy = scene.policy("orders").await;
        let ready = condition(&policy, "Ready");
        ensure(
            ready["reason"] == "Contested" && ready["status"] == "False",
            ready,
        )?;
        Ok(ready["message"].as_str().unwrap().to_owned())
    })
    .await;
    (message, reverts)
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn replicas_that_gitops_puts_back_are_left_alone_even_after_a_restart() {
    let scene = Scene::new("gitops").await;
    let mut operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    let (message, reverts) = revert_until_contested(&scene, async || {
        let drifted = scene.replicas("orders").await != 2;
        if drifted {
            let manifest = workload(2);
            scene
                .try_apply_as("argocd-controller", &manifest)
                .await
                .unwrap();
        }
        drifted
    })
    .await;
    assert_eq!(reverts, 3);
    assert_mentions(
        &message,
        &["argocd-controller", "remove replicas from the manifest"],
    );
    operator.kill();
    let _operator = Operator::start(&scene).await;
    scene.stays_at(2, 10).await;

    scene.edit(json!({"scaling": {"maxReplicas": 19}})).await;
    scene.until_scaled_out("Deployment").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_limit_that_is_put_back_is_left_off_while_scaling_goes_on() {
    let scene = Scene::routed("gitops-limit").await;
    let _operator = Operator::start(&scene).await;
    scene.watch_over(both_remedies()).await;
    scene.starve();
    let (message, reverts) = revert_until_contested(&scene, async || {
        let drifted = is_limited(&scene.get("Ingress", "orders").await);
        if drifted {
            let manifest = ingress(&scene).replace(
                "metadata: {name: orders",
                &format!("metadata: {{name: orders, annotations: {{{ATTACHMENT}: ''}}"),
            );
            scene
                .try_apply_as("kustomize-controller", &manifest)
                .await
                .unwrap();
        }
        drifted
    })
    .await;
    assert!(reverts >= 3, "{reverts}");
    assert_mentions(
        &message,
        &["kustomize-controller", "the limit", "annotation"],
    );
    scene.until_scaled_out("Deployment").await;
    consistently("no limit", secs(6), async || {
        let ingress = scene.get("Ingress", "orders").await;
        ensure(!is_limited(&ingress), ingress)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_count_set_by_a_person_stands() {
    let scene = Scene::new("manual").await;
    let _operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    let scale = async |count: &str| {
        scene
            .kubectl(&["scale", "deployment/orders", "--replicas", count])
            .await
            .unwrap()
    };
    scale("2").await;
    assert_mentions(
        &scene.until_reason("ScalingLimited", "ManualScale").await,
        &["kubectl"],
    );
    scene.stays_at(2, 6).await;

    // An edit of the policy ends the back-off. A higher count then becomes the one to return to.
    scene.edit(json!({"scaling": {"maxReplicas": 19}})).await;
    scene.until_scaled_out("Deployment").await;
    scale("15").await;
    scene.recover();
    scene.wait_for_verdict("orders", "Healthy", PATIENCE).await;
    scene.stays_at(15, 10).await;
    scene.delete(POLICY, "orders").await;
    scene.until_untouched("Deployment").await;
    scene.stays_at(15, 3).await;
}
