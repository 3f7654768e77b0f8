//! A status that a later release wrote is carried on, and loses nothing.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_later_releases_episode_is_given_back_and_its_unknown_fields_stay() {
    let scene = Scene::routed("rollback").await;
    let operator = Operator::start(&scene).await;
    scene.watch_over(both_remedies()).await;
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    scene.until_limited().await;
    drop(operator);

    let time = "2026-01-01T00:00:00Z";
    let unknown = [
        ("/dumps", json!([{"pod": "orders-0"}])),
        ("/conditions/0/severity", json!("Info")),
        ("/episodes/0/id", json!("first")),
        ("/episodes/0/verdict", json!("Hung")),
        ("/record/version", json!(3)),
        ("/record/lanes", json!({"perPod": 8})),
        ("/record/episodes/0/id", json!("first")),
        ("/undo/evictions", json!(["orders-0"])),
        ("/undo/limit/lease", json!(60)),
    ];
    let gone_with_their_remedy = [
        ("/undo/replicas/owner", json!("helm")),
        ("/undo/limit/objects/0/uid", json!("1234")),
    ];
    let items = [
        (
            "/conditions",
            json!({"type": "Dumped", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": time}),
        ),
        (
            "/undo/limit/objects",
            json!({"kind": "Gadget", "name": "a", "role": "Borrowed", "stage": "InPlace", "since": time}),
        ),
    ];
    let add = |path: &str, value: &Value| json!({"op": "add", "path": format!("/status{path}"), "value": value});
    let fields = unknown.iter().chain(&gone_with_their_remedy);
    let mut patch: Vec<_> = fields
        .clone()
        .map(|(path, value)| add(path, value))
        .collect();
    patch.extend((items.iter()).map(|(path, item)| add(&format!("{path}/-"), item)));
    patch.push(add("/verdict", &json!("Hung")));
    patch.push(add("/record/episodes/0/verdict", &json!("Hung")));
    let patch = json!(patch).to_string();
    let arguments = [
        "patch",
        POLICY,
        "orders",
        "--subresource=status",
        "--type=json",
        "-p",
        &patch,
    ];
    scene.kubectl(&arguments).await.unwrap();

    let _operator = Operator::start(&scene).await;
    let policy = scene.wait_for_verdict("orders", "Starving", PATIENCE).await;
    for (path, value) in fields {
        assert_eq!(policy["status"].pointer(path), Some(value), "{path}");
    }

    scene.recover();
    scene.until_replicas("Deployment", 2).await;
    scene.edit(json!({"mode": "Observe"})).await;
    scene.until_gone("Middleware").await;
    let is_given_back = |policy: &Value| {
        policy["status"]["undo"]["limit"]["objects"] == json!([items[1].1])
            && policy["status"]["undo"]["replicas"].is_null()
    };
    let policy = scene
        .until(POLICY, "all is given back", is_given_back)
        .await;
    for (path, value) in &unknown {
        assert_eq!(policy["status"].pointer(path), Some(value), "{path}");
    }
    assert_eq!(condition(&policy, "Dumped"), &items[0].1);
    let explained = scene
        .unstarve(&["explain", "orders", "-n", scene.name()])
        .await
        .unwrap();
    assert_mentions(&explained, &["Healthy"]);
}
