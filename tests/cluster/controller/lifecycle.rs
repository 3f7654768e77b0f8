//! An episode from start to end, and every way of ending one early.

use kube::{Api, api::DeleteParams};
use serde_json::json;

use super::{relay::Relay, scene::*};
use crate::support::*;

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_episode_is_remedied_explained_and_undone() {
    let (scene, mut operator, replicas) = Scene::mid_episode("episode").await;
    let policy = scene.policy("orders").await;
    let status = &policy["status"];
    assert_eq!(status["verdict"], "Starving");
    assert_mentions(
        status["message"].as_str().unwrap(),
        &["3 s", "for a thread", "CPU"],
    );
    assert_eq!(status["desiredReplicas"], replicas);
    assert_eq!(status["observedGeneration"], 1);
    assert_eq!(status["undo"]["replicas"]["original"], 2);
    assert_eq!(condition(&policy, "Ready")["status"], "True");
    assert_eq!(condition(&policy, "Starved")["status"], "True");
    assert!(policy["metadata"]["finalizers"].is_null());
    assert_mentions(
        &scene.until_event("Scaled").await,
        &["Deployment orders from 2"],
    );
    assert_mentions(&scene.until_event("Limited").await, &["in flight"]);
    assert_mentions(&scene.until_event("Starving").await, &["objective"]);

    let labels = format!(r#"namespace="{}",policy="orders""#, scene.name());
    let series = [
        &format!(r#"unstarve_policy_verdict{{{labels},verdict="Starving"}} 1"#),
        &format!(r#"unstarve_policy_signal{{{labels},signal="queue"}} 200"#),
        &format!(r#"unstarve_policy_actions_total{{{labels},action="scale"}} 1"#),
        &format!(r#"unstarve_policy_limit{{{labels},kind="Concurrency"}}"#),
        "unstarve_leader 1",
        "unstarve_limits_held 1",
    ];
    assert_mentions(&operator.get("/metrics").await.1, &series);
    assert_eq!(operator.get("/readyz").await.0, 200);

    scene.recover();
    scene.until_replicas("Deployment", 2).await;
    scene.until_event("LimitLifted").await;
    assert!(!is_limited(&scene.get("Ingress", "orders").await));
    let status = &scene.policy("orders").await["status"];
    assert_eq!(status["verdict"], "Healthy");
    assert!(status["undo"]["replicas"].is_null() && status["limit"].is_null());
    assert!(status["episodes"][0]["end"].as_str() > status["episodes"][0]["start"].as_str());
    assert!(operator.terminate().await.success());
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_healthy_policy_makes_no_request_even_in_a_rollout() {
    let scene = Scene::routed("quiet").await;
    let relay = Relay::start(&scene).await;
    let _operator = relay.operator(&scene, &[]).await;
    scene.watch_over(both_remedies()).await;
    // A signal that is first seen late changes `status.sources`, which is written within 15 s.
    eventually("the requests die down", PATIENCE, async || {
        tokio::time::sleep(secs(16)).await;
        ensure(relay.take().is_empty(), "more requests")
    })
    .await;

    // The new pod never gets a node, so there are three pods of two revisions.
    let template = json!({"spec": {"nodeSelector": {"no": "such-node"}}});
    scene.patch_template(template).await;
    scene
        .until("Deployment", "surged", |d| d["status"]["replicas"] == 3)
        .await;
    scene.script.set("latency", 0.13);
    scene.stays_at(2, 12).await;
    assert_eq!(relay.take(), []);
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn suspend_freezes_and_observe_gives_back() {
    let (scene, _operator, replicas) = Scene::mid_episode("modes").await;
    scene.edit(json!({"suspend": true})).await;
    scene.until_reason("Ready", "Suspended").await;
    let frozen = scene.list("Middleware").await;
    scene.recover();
    scene.wait_for_verdict("orders", "Healthy", PATIENCE).await;
    scene.stays_at(replicas, 12).await;
    assert_eq!(scene.list("Middleware").await, frozen);
    assert!(is_limited(&scene.get("Ingress", "orders").await));

    scene.starve();
    scene
        .edit(json!({"suspend": false, "mode": "Observe"}))
        .await;
    let policy = scene
        .until(
            POLICY,
            "holds nothing and proposes both remedies",
            |policy| {
                policy["status"]["undo"].is_null()
                    && policy["status"]["proposedLimit"].is_object()
                    && policy["status"]["desiredReplicas"].as_u64() > Some(2)
            },
        )
        .await;
    assert_eq!(condition(&policy, "Ready")["reason"], "Observing");
    assert_eq!(condition(&policy, "RateLimited")["status"], "False");
    scene.stays_at(2, 3).await;
    scene.until_ingress_is_clean().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn deleting_the_policy_gives_everything_back() {
    let (scene, operator, _) = Scene::mid_episode("delete").await;
    scene.edit(json!({"suspend": true})).await;
    scene.delete(POLICY, "orders").await;
    scene.until_replicas("Deployment", 2).await;
    scene.until_untouched("Deployment").await;
    scene.until_ingress_is_clean().await;
    eventually("its series are gone", PATIENCE, async || {
        let (_, metrics) = operator.get("/metrics").await;
        ensure(!metrics.contains(r#"policy="orders""#), metrics)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn deleting_the_target_or_the_route_leaves_nothing_behind() {
    let (scene, _operator, _) = Scene::mid_episode("vanish").await;
    scene.delete("Deployment", "orders").await;
    scene.until_reason("Ready", "TargetNotFound").await;
    scene
        .until("Ingress", "clean", |ingress| !is_limited(ingress))
        .await;

    scene.run_two_pods("Deployment").await;
    scene.until_limited().await;
    scene.delete("Service", "orders").await;
    scene.until_reason("Ready", "RouteNotFound").await;
    scene.delete(POLICY, "orders").await;
    scene.until_gone(POLICY).await;
    scene.until_ingress_is_clean().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn with_no_operator_only_an_attached_limit_holds_up_a_namespace_until_release() {
    let (scene, mut operator, _) = Scene::mid_episode("doomed").await;
    operator.kill();
    let namespaces = Api::<k8s_openapi::api::core::v1::Namespace>::all(scene.client());
    namespaces
        .delete(scene.name(), &DeleteParams::default())
        .await
        .unwrap();
    scene.until_gone(POLICY).await;
    scene.until_gone("Ingress").await;
    let release = ["release", "--all", "-n", scene.name()];
    scene.unstarve(&release).await.unwrap();
    scene
        .wait_for("Namespace", scene.name(), "gone", PATIENCE * 2, |ns| {
            ns.is_null()
        })
        .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn release_lifts_the_limit_and_keeps_the_pods() {
    let (scene, mut operator, replicas) = Scene::mid_episode("release").await;
    operator.kill();
    let missing = scene
        .unstarve(&["release", "other", "-n", scene.name()])
        .await;
    assert_mentions(&missing.unwrap_err(), &["no StarvationPolicy other"]);

    let said = scene
        .unstarve(&["release", "orders", "-n", scene.name()])
        .await;
    assert_mentions(
        &said.unwrap(),
        &["orders released", "Lifted the limit", "had 2"],
    );
    scene.until_ingress_is_clean().await;
    assert_eq!(scene.replicas("orders").await, replicas);
    scene.until_untouched("Deployment").await;
    let policy = scene.policy("orders").await;
    assert!(policy["status"]["undo"].is_null());
    assert_eq!(condition(&policy, "RateLimited")["status"], "False");

    let again = scene
        .unstarve(&["release", "--all", "-n", scene.name(), "-o", "json"])
        .await;
    let again: serde_json::Value = serde_json::from_str(&again.unwrap()).unwrap();
    assert_eq!(again["policies"][0]["notes"], json!([]));
}
