//! The pods that direct reading must not read. The tests in `incidents` cover those that it does
//! read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = "
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {name: orders}
spec:
  mode: Observe
  targetRef: {kind: Deployment, name: orders}
  latencyObjective: 2s
  runtime: DotNet
  ingress: {provider: Traefik, targetRefs: [{kind: Service, name: orders}]}
";

fn message<'a>(policy: &'a Value, source: &str) -> &'a str {
    let sources = policy["status"]["sources"].as_array().into_iter().flatten();
    let mut found = sources.filter(|entry| entry["source"] == source);
    (found.find_map(|entry| entry["message"].as_str())).unwrap_or_default()
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn labels_make_a_pod_neither_the_targets_nor_a_proxy() {
    let ns = Namespace::new("impostor").await;
    ns.apply(&idle_deployment("orders", 0)).await;
    let impostor = "
apiVersion: v1
kind: Pod
metadata: {name: impostor, labels: {app: orders, app.kubernetes.io/name: traefik}}
spec:
  terminationGracePeriodSeconds: 0
  automountServiceAccountToken: false
  containers:
    - {name: app, image: 'lab.local/pause:1', ports: [{name: metrics, containerPort: 9100}]}
";
    // A pod is refused until its namespace has a ServiceAccount.
    eventually("the pod is created", secs(60), async || {
        ns.try_apply_as("test", impostor).await
    })
    .await;
    let is_ready = |pod: &Value| condition(pod, "Ready")["status"] == "True";
    (ns.wait_for("Pod", "impostor", "ready", secs(180), is_ready)).await;
    let _operator = Operator::start_with(&[&ns], &[]).await;
    ns.apply(POLICY).await;

    let has_seen_it = |policy: &Value| policy["status"]["vitals"]["readyPods"] == 1.0;
    let policy = (ns.wait_for("StarvationPolicy", "orders", "seen", secs(90), has_seen_it)).await;
    assert_eq!(message(&policy, "Pods"), "the workload has no running pod");
    let advice = message(&policy, "Proxies");
    assert!(advice.contains("providers.traefik.pods"), "{advice}");
    assert_eq!(policy["status"]["verdict"], "Unknown");
    assert_eq!(condition(&policy, "Ready")["status"], "False");
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_forward_proxy_in_the_environment_is_not_used() {
    let counting = async || {
        let count = Arc::<AtomicUsize>::default();
        let counted = count.clone();
        let answer = async move || _ = counted.fetch_add(1, Relaxed);
        (serve(Router::new().fallback(answer)).await.0, count)
    };
    let ((page, reads), (forward_proxy, detours)) = (counting().await, counting().await);
    let ns = Namespace::new("unproxied").await;
    ns.cluster().install_policy_crd().await;
    ns.apply(&idle_deployment("orders", 0)).await;
    ns.apply(POLICY).await;
    let file = lab_dir().join(format!("operator-{ns}.yaml"));
    let config =
        json!({"providers": {"traefik": {"metricsUrls": [format!("http://{page}/metrics")]}}});
    std::fs::write(&file, config.to_string()).unwrap();
    let mut command = ns.cluster().command(unstarve());
    command
        .args(["run", "--listen", "127.0.0.1:0", "--namespace", ns.name()])
        .arg("--config")
        .arg(file)
        .env("HTTP_PROXY", format!("http://{forward_proxy}"))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    let _operator = Process::spawn(&format!("operator-{ns}"), &mut command);

    eventually("the page is read", secs(90), async || {
        ensure(reads.load(Relaxed) >= 3, "too few reads")
    })
    .await;
    assert_eq!(detours.load(Relaxed), 0);
}
