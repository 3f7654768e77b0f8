//! Each fault gives `Ready=False` with its cause, changes nothing, disturbs no other policy, and
//! heals once it is mended.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn faulty_policies_say_why_and_disturb_no_other() {
    let scene = Scene::new("faulty").await;
    scene.apply(&idle_deployment("spare", 1)).await;
    let (url, closed) = (prometheus_url(), free_port());
    let config = format!(
        "sources: {{default: {{url: '{url}'}}, down: {{url: 'http://127.0.0.1:{closed}'}}}}"
    );
    let _operator = Operator::start_with_config(&scene, &config).await;
    let queries = Script::queries(&["latency", "queue"]);
    let target = |api: &str, kind: &str| json!({"targetRef": {"apiVersion": api, "kind": kind, "name": "nope"}});
    let faults = [
        (
            "no-target",
            target("apps/v1", "Deployment"),
            "Deployment nope does not exist",
        ),
        (
            "no-kind",
            target("example.com/v1", "Widget"),
            "serves no Widget",
        ),
        (
            "no-scale",
            target("batch/v1", "CronJob"),
            "no scale subresource",
        ),
        (
            "no-container",
            json!({"metrics": {"queries": queries, "container": "ap"}}),
            "these: app",
        ),
        (
            "no-source",
            json!({"metrics": {"queries": queries, "source": "nope"}}),
            "nope",
        ),
        (
            "source-down",
            json!({"metrics": {"queries": queries, "source": "down"}}),
            "down",
        ),
        (
            "bad-query",
            json!({"metrics": {"queries": {"latency": "sum(("}}}),
            "latency",
        ),
        (
            "misspelt",
            json!({"metrics": {"queries": {"latency": "script_latency{namespce='x'}"}}}),
            "namespce",
        ),
    ];
    for (name, spec, _) in &faults {
        let mut spec = spec.clone();
        spec["scaling"] = Value::Null;
        scene.apply(&policy(name, spec)).await;
    }
    // Its objective can be read, and another of its queries cannot.
    let mut half = queries.clone();
    half["cpu"] = json!("rate(");
    let spec =
        json!({"targetRef": {"kind": "Deployment", "name": "spare"}, "metrics": {"queries": half}});
    scene.apply(&policy("half", spec)).await;
    scene.watch_over(scaling()).await;

    let causes = faults.iter().map(|(name, _, cause)| (*name, *cause));
    for (name, cause) in causes.chain([("half", "cpu")]) {
        let says_why = |policy: &Value| {
            let ready = condition(policy, "Ready");
            ready["status"] == "False" && ready["message"].as_str().unwrap().contains(cause)
        };
        scene
            .wait_for(POLICY, name, cause, PATIENCE, says_why)
            .await;
    }
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    consistently(
        "the faulty policy's target is untouched",
        secs(4),
        async || {
            let replicas = scene.replicas("spare").await;
            ensure(replicas == 1, replicas)
        },
    )
    .await;

    scene.apply(&idle_deployment("nope", 1)).await;
    until_reason(&scene, "no-target", "Ready", "Enforcing").await;
    let mended = json!({"spec": {"metrics": {"queries": queries}}});
    scene.patch(POLICY, "bad-query", mended).await;
    until_reason(&scene, "bad-query", "Ready", "Enforcing").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_signal_that_vanishes_mid_episode_is_unknown_and_never_zero() {
    let scene = Scene::new("vanished").await;
    let _operator = Operator::start(&scene).await;
    scene.watch_over(scaling()).await;
    scene.starve();
    let replicas = scene.until_scaled_out("Deployment").await;
    scene.script.clear();
    let policy = scene.wait_for_verdict("orders", "Unknown", PATIENCE).await;
    let ready = condition(&policy, "Ready");
    assert_eq!(ready["status"], "False");
    assert_mentions(
        ready["message"].as_str().unwrap(),
        &["latency", "script_latency{"],
    );
    scene.stays_at(replicas, 12).await;
    scene.recover();
    let is_scaled_in = |d: &Value| d["spec"]["replicas"].as_u64() < Some(replicas);
    scene.until("Deployment", "scaled in", is_scaled_in).await;
}

/// On an API server of its own, which has no Traefik CRD and accepts any spec.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_malformed_object_or_a_missing_crd_stalls_nothing_else() {
    let server = ApiServer::start().await;
    let ns = Namespace::on(server.cluster(), "malformed").await;
    let scene = Scene::within(ns).await;
    scene.cluster().install_policy_crd().await;
    let anything = json!([{
        "op": "replace",
        "path": "/spec/versions/0/schema/openAPIV3Schema",
        "value": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }]);
    let loosen = [
        "patch",
        "crd/starvationpolicies.unstarve.io",
        "--type=json",
        "-p",
        &anything.to_string(),
    ];
    scene.kubectl(&loosen).await.unwrap();
    let faults = [
        (
            "wrong-type",
            json!({"scaling": {"maxReplicas": "many"}}),
            "maxReplicas",
        ),
        (
            "bad-bounds",
            json!({"scaling": {"minReplicas": 50, "maxReplicas": 10}}),
            "minReplicas",
        ),
    ];
    for (name, spec, _) in &faults {
        let manifest = policy(name, spec.clone());
        eventually("stored", PATIENCE, async || {
            scene.try_apply_as("test", &manifest).await
        })
        .await;
    }
    scene.apply(&idle_deployment("orders", 2)).await;
    scene.apply(SERVICE).await;
    scene.apply(&ingress(&scene)).await;
    // Nothing here would create or run a pod.
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for name in ["orders-1", "orders-2"] {
        let spec = "{containers: [{name: app, image: none}]}";
        scene.apply(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{app: orders}}}}, spec: {spec}}}")).await;
        let pods = scene.api("Pod").await;
        pods.patch_status(name, &PatchParams::default(), &Patch::Merge(&running))
            .await
            .unwrap();
    }
    let _operator = Operator::start(&scene).await;
    for (name, _, field) in faults {
        assert_mentions(
            &until_reason(&scene, name, "Ready", "InvalidSpec").await,
            &[field],
        );
    }

    scene.apply(&policy("orders", both_remedies())).await;
    assert_mentions(
        &scene.until_reason("Ready", "CrdMissing").await,
        &["middlewares.traefik.io"],
    );
    scene.starve();
    scene.until_scaled_out("Deployment").await;
    let crd = repository().join("tests/lab/crds/traefik/traefik.io_middlewares.yaml");
    scene
        .kubectl(&["create", "-f", crd.to_str().unwrap()])
        .await
        .unwrap();
    scene.until_limited().await;
}
