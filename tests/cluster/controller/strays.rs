//! What was added is found and undone from the cluster alone.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

/// Runs `events` while every request through Traefik must succeed.
async fn probed(scene: &Scene, events: impl Future<Output = ()>) {
    let (traefik, host) = (Traefik::shared(), format!("{}.lab", scene.name()));
    traefik.wait_for_route(&host).await;
    let probe = async {
        loop {
            assert_eq!(traefik.get(&host, "/").await, Ok(200));
            tokio::time::sleep(secs(0.1)).await;
        }
    };
    tokio::select! {
        () = events => {}
        () = probe => {}
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_policy_restored_without_status_carries_on_and_gives_back() {
    let (scene, mut operator, replicas) = Scene::mid_episode("restored").await;
    probed(&scene, async {
        operator.kill();
        scene.delete(POLICY, "orders").await;
        scene.apply(&policy("orders", both_remedies())).await;
        let _operator = Operator::start(&scene).await;
        scene
            .until(POLICY, "aware", |policy| {
                policy["status"]["undo"]["replicas"]["original"] == 2
            })
            .await;
        assert!(scene.replicas("orders").await >= replicas);
        scene.recover();
        scene.until_replicas("Deployment", 2).await;
        scene.delete(POLICY, "orders").await;
        scene.until_ingress_is_clean().await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn what_a_deleted_policy_left_is_swept_at_start_though_one_that_observes_stands_by() {
    let (scene, mut operator, _) = Scene::mid_episode("swept").await;
    probed(&scene, async {
        operator.kill();
        scene.delete(POLICY, "orders").await;
        scene
            .apply(&policy("watcher", json!({"mode": "Observe"})))
            .await;
        let _operator = Operator::start(&scene).await;
        scene.until_ingress_is_clean().await;
        assert_eq!(
            scene.until_untouched("Deployment").await["spec"]["replicas"],
            2
        );
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn release_finds_what_a_deleted_policy_left() {
    let scene = Scene::routed("release-stray").await;
    scene.apply(&hpa(2, 9)).await;
    let mut operator = Operator::start(&scene).await;
    scene.watch_over(both_remedies()).await;
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    scene.until_limited().await;
    operator.kill();
    scene.delete(POLICY, "orders").await;
    probed(&scene, async {
        let said = scene
            .unstarve(&["release", "--all", "-n", scene.name()])
            .await;
        assert_mentions(
            &said.unwrap(),
            &["policy is gone", "Ingress orders", "minReplicas", "to 2"],
        );
    })
    .await;
    scene.until_ingress_is_clean().await;
    for kind in ["HorizontalPodAutoscaler", "Deployment", "Ingress"] {
        scene.until_untouched(kind).await;
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_route_saved_in_an_episode_loses_its_reference_with_or_without_the_policy() {
    let (scene, _operator, _) = Scene::mid_episode("saved").await;
    let annotations = scene.get("Ingress", "orders").await["metadata"]["annotations"].take();
    let apply_saved = async || {
        let saved = json!({"metadata": {"annotations": annotations}});
        scene.patch("Ingress", "orders", saved).await;
        scene
            .until("Ingress", "clean again", |ingress: &Value| {
                !is_limited(ingress)
            })
            .await;
    };
    scene.recover();
    scene.until_event("LimitLifted").await;
    probed(&scene, apply_saved()).await;
    scene.edit(json!({"mode": "Observe"})).await;
    scene.until_ingress_is_clean().await;
    apply_saved().await;
    scene.delete(POLICY, "orders").await;
    apply_saved().await;
}
