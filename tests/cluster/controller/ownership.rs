//! The team's own deploy always wins, and afterwards every field is its owner's again.

use serde_json::{Value, json};

use super::{
    relay::{Fate, Relay},
    scene::*,
};
use crate::support::*;

/// Applies the manifest without force, as Helm 4 and `kubectl apply --server-side` do.
async fn deploy(scene: &Scene, flags: &[&str], manifest: &str) {
    let file = lab_dir().join(format!("deploy-{}.yaml", scene.name()));
    std::fs::write(&file, manifest).unwrap();
    let arguments = [&["apply", "-f", file.to_str().unwrap()], flags].concat();
    scene.kubectl(&arguments).await.unwrap();
}

const AS_HELM: [&str; 2] = ["--server-side", "--field-manager=helm"];

/// The object's `managedFields`, without the entries for the status and without times.
fn owners(object: &Value) -> Vec<Value> {
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter();
    let entries = entries.filter(|entry| entry["subresource"] != "status");
    entries
        .map(|entry| json!([entry["manager"], entry["operation"], entry["fieldsV1"]]))
        .collect()
}

fn route(scene: &Scene, middlewares: &str) -> String {
    format!(
        "
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {{name: orders}}
spec:
  routes: [{{match: Host(`{}.route.lab`), middlewares: [{middlewares}], services: [{{name: orders, port: 80}}]}}]
",
        scene.name()
    )
}

fn on_the_route() -> Value {
    let ingress =
        json!({"provider": "Traefik", "targetRefs": [{"kind": "IngressRoute", "name": "orders"}]});
    json!({"ingress": ingress, "rateLimit": {}})
}

fn is_attached(route: &Value) -> bool {
    route["spec"].to_string().contains("unstarve-")
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_deploy_succeeds_during_an_episode_and_the_owners_are_as_before_after_it() {
    const KINDS: [&str; 2] = ["HorizontalPodAutoscaler", "IngressRoute"];
    for (name, first) in [("applied", &AS_HELM[..]), ("client-side", &[])] {
        let scene = Scene::routed(name).await;
        let manifest = |middlewares| format!("{}---{}", hpa(2, 9), route(&scene, middlewares));
        deploy(&scene, first, &manifest("{name: a}")).await;
        let mut before = Vec::new();
        for kind in KINDS.into_iter().chain(["Deployment"]) {
            before.push((kind, owners(&scene.get(kind, "orders").await)));
        }
        let _operator = Operator::start(&scene).await;
        scene.watch_over(on_the_route()).await;
        let until_held = async || {
            scene
                .until(KINDS[0], "raised", |object| {
                    object["spec"]["minReplicas"].as_u64() > Some(2)
                })
                .await;
            scene.until(KINDS[1], "limited", is_attached).await
        };
        scene.starve();
        until_held().await;
        scene.until_scaled_out("Deployment").await;
        scene.edit(json!({"mode": "Observe"})).await;
        for (kind, before) in before {
            assert_eq!(
                owners(&scene.until_untouched(kind).await),
                before,
                "{name} {kind}"
            );
        }

        // Whoever made the objects, a server-side apply changes the held fields.
        scene.edit(json!({"mode": "Enforce"})).await;
        until_held().await;
        scene.until_reason("RateLimited", "LimitInForce").await;
        deploy(&scene, &AS_HELM, &manifest("{name: a}, {name: auth}")).await;
        assert_eq!(
            until_held().await["spec"]["routes"][0]["middlewares"][1]["name"],
            "auth"
        );
        scene.delete(POLICY, "orders").await;
        let left = &scene.until_untouched(KINDS[1]).await["spec"]["routes"][0]["middlewares"];
        assert_eq!(*left, json!([{"name": "a"}, {"name": "auth"}]));
        assert_eq!(
            scene.until_untouched(KINDS[0]).await["spec"]["minReplicas"],
            2
        );
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn an_operator_that_dies_between_two_writes_of_one_change_blocks_no_deploy() {
    let scene = Scene::routed("half-done").await;
    deploy(&scene, &AS_HELM, &route(&scene, "{name: a}")).await;
    let relay = Relay::start(&scene).await;
    let (mut to_the_route, mut is_scaled) = (0, false);
    relay.set(move |request| {
        let is_lost = match request.rsplit_once(&['/'][..]) {
            _ if request.contains("/ingressroutes/orders") => {
                to_the_route += 1;
                to_the_route > 2
            }
            Some((_, "scale")) => std::mem::replace(&mut is_scaled, true),
            _ => is_scaled && request.contains("/deployments/orders"),
        };
        if is_lost {
            Fate::Refuse(503)
        } else {
            Fate::Pass
        }
    });
    let mut operator = relay.operator(&scene, &[]).await;
    scene.watch_over(on_the_route()).await;
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    scene.until("IngressRoute", "limited", is_attached).await;
    operator.kill();
    let manifest = format!("{}---{}", workload(3), route(&scene, "{name: b}"));
    deploy(&scene, &AS_HELM, &manifest).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_very_count_that_was_reached_stands_once_it_is_deployed() {
    for (name, flags) in [("declared", &AS_HELM[..]), ("declared-csa", &[])] {
        let scene = Scene::new(name).await;
        deploy(&scene, flags, &workload(2)).await;
        let _operator = Operator::start(&scene).await;
        scene.watch_over(scaling()).await;
        scene.starve();
        let replicas = scene.until_scaled_out("Deployment").await;
        scene.until_event("Scaled").await;
        deploy(&scene, flags, &workload(replicas as u32)).await;
        scene.until_untouched("Deployment").await;
        scene.delete(POLICY, "orders").await;
        scene.stays_at(replicas, 4).await;
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_count_that_is_deployed_in_the_middle_of_a_step_down_stands() {
    for (name, flags) in [("mid-step", &AS_HELM[..]), ("mid-step-csa", &[])] {
        let scene = Scene::new(name).await;
        deploy(&scene, flags, &workload(2)).await;
        let relay = Relay::start(&scene).await;
        let _operator = relay.operator(&scene, &[]).await;
        scene
            .watch_over(json!({"scaling": {"maxReplicas": 4}}))
            .await;
        scene.starve();
        scene.until_replicas("Deployment", 4).await;
        scene.until_event("Scaled").await;

        // The step down gets as far as the undo record, and the deploy lands before the count.
        relay.set(
            |request| match request.ends_with("/deployments/orders/scale") {
                true => Fate::Refuse(409),
                false => Fate::Pass,
            },
        );
        scene.edit(json!({"mode": "Observe"})).await;
        let is_recorded = |policy: &Value| policy["status"]["undo"]["replicas"]["written"] == 2;
        scene.until(POLICY, "a step down", is_recorded).await;
        deploy(&scene, flags, &workload(4)).await;
        relay.set(|_| Fate::Pass);
        let is_done = |policy: &Value| policy["status"]["undo"].is_null();
        scene.until(POLICY, "given back", is_done).await;
        assert_eq!(
            scene.until_untouched("Deployment").await["spec"]["replicas"],
            4
        );
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn with_only_the_right_to_scale_it_still_scales_and_gives_back() {
    let scene = Scene::new("scale-only").await;
    let relay = Relay::start(&scene).await;
    relay.set(|request| match request.ends_with("/deployments/orders") {
        true => Fate::Refuse(403),
        false => Fate::Pass,
    });
    let _operator = relay.operator(&scene, &[]).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    scene.until_event("Scaled").await;
    scene.until_reason("Ready", "Enforcing").await;
    scene.delete(POLICY, "orders").await;
    scene.until_replicas("Deployment", 2).await;
}
