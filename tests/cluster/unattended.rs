//! What the chart does for an episode whose operator is gone, or has lost its rights.

use serde_json::{Value, json};

use crate::support::*;

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

/// Returns once the release in `ops` has limited and scaled the service in `shop`.
async fn mid_episode<'a>(ops: &'a Namespace, shop: &Namespace) -> (Release<'a>, Script) {
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    ops.patch("Namespace", ops.name(), restricted).await;
    let script = Script::start(shop).await;
    script.play(&[STARVED, &[("offered", 100.0), ("served", 20.0)]].concat());
    let queries = Script::queries(&["latency", "queue", "cpu", "offered", "served"]);
    shop.apply(&idle_deployment("orders", 1)).await;
    shop.apply(&format!(
        "
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {{name: orders}}
spec:
  routes: [{{match: 'Host(`{shop}.lab`)', services: [{{name: orders, port: 80}}]}}]
---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: orders}}
spec:
  targetRef: {{kind: Deployment, name: orders}}
  latencyObjective: 1s
  ingress: {{provider: Traefik, targetRefs: [{{kind: IngressRoute, name: orders}}]}}
  scaling: {{maxReplicas: 2}}
  rateLimit: {{}}
  metrics: {{queries: {queries}}}
"
    ))
    .await;
    let values = format!(
        "
namespaces: [{shop}]
replicaCount: 1
resources: {{requests: {{cpu: 10m}}}}
admissionPolicy: {{enabled: true}}
"
    );
    let release = Release::install(ops, &values).await;
    eventually("both remedies are applied", PATIENCE, async || {
        is_held(shop).await
    })
    .await;
    (release, script)
}

async fn is_limited(shop: &Namespace) -> bool {
    let route = shop.get("IngressRoute", "orders").await;
    route["spec"].to_string().contains("unstarve-")
}

async fn is_held(shop: &Namespace) -> Result<(), String> {
    let seen = (is_limited(shop).await, shop.replicas("orders").await);
    ensure(seen == (true, 2), format!("{seen:?}"))
}

/// Runs the CronJob now, to its end.
async fn run_watchdog(ops: &Namespace, job: &str) {
    let from = format!("--from=cronjob/{ops}-unstarve-watchdog");
    ops.kubectl(&["create", "job", job, &from]).await.unwrap();
    let has_ended = |job: &Value| {
        ["succeeded", "failed"]
            .iter()
            .any(|count| job["status"][count].is_number())
    };
    let ended = ops.wait_for("Job", job, "ended", PATIENCE, has_ended).await;
    let log = ops.kubectl(&["logs", &format!("job/{job}")]).await;
    assert_eq!(ended["status"]["succeeded"], 1, "{log:?}");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_watchdog_lifts_a_limit_only_once_the_operator_is_gone() {
    let (ops, shop) = (Namespace::new("ops").await, Namespace::new("shop").await);
    let _episode = mid_episode(&ops, &shop).await;
    let operator = format!("{ops}-unstarve");
    let suspend = json!({"spec": {"suspend": true}});
    ops.patch("CronJob", &format!("{operator}-watchdog"), suspend)
        .await;

    // A running operator would put a lifted limit back, so the test looks at the route's
    // generation, which every edit raises.
    let generation =
        async || shop.get("IngressRoute", "orders").await["metadata"]["generation"].take();
    let before = generation().await;
    run_watchdog(&ops, "beside-the-operator").await;
    assert_eq!(generation().await, before);

    ops.patch("Deployment", &operator, json!({"spec": {"replicas": 0}}))
        .await;
    eventually("the operator has stopped", PATIENCE, async || {
        let pods = ops.list("Pod").await;
        let is_operator =
            |pod: &Value| pod["metadata"]["labels"]["app.kubernetes.io/component"] == "operator";
        ensure(!pods.iter().any(is_operator), "a pod is left")
    })
    .await;
    run_watchdog(&ops, "during-a-restart").await;
    is_held(&shop).await.unwrap();

    let long_ago = json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    ops.patch("Lease", &operator, long_ago).await;
    run_watchdog(&ops, "after-the-lease").await;
    assert!(!is_limited(&shop).await);
    assert_eq!(shop.replicas("orders").await, 2, "replicas stay");
}

/// The operator's Role is deleted with the rest of the namespace, so the operator can give nothing
/// back there.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_confined_operator_does_not_hold_up_the_deletion_of_a_namespace() {
    let (ops, shop) = (Namespace::new("ops").await, Namespace::new("shop").await);
    let _episode = mid_episode(&ops, &shop).await;
    // The namespace controller deletes in no fixed order, and this order is the worst.
    shop.delete("RoleBinding", &format!("{ops}-unstarve")).await;
    shop.delete("Namespace", shop.name()).await;
    ops.wait_for("Namespace", shop.name(), "gone", PATIENCE, Value::is_null)
        .await;
}
