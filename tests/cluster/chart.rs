//! The chart on a real cluster: install, upgrade and uninstall.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::*;

const CRD: &str = "starvationpolicies.unstarve.io";

/// `orders` gets replicas and a limit; `cart` has an HPA, whose minimum is raised.
fn services() -> String {
    let queries = Script::queries(&["latency", "queue", "cpu", "offered", "served"]);
    let policy = |name: &str, more: &str| {
        format!(
            "---{}---
apiVersion: unstarve.io/v1alpha1
kind: StarvationPolicy
metadata: {{name: {name}}}
spec:
  targetRef: {{kind: Deployment, name: {name}}}
  latencyObjective: 1s
  scaling: {{maxReplicas: 2}}
  metrics: {{queries: {queries}}}
  {more}
",
            idle_deployment(name, 1)
        )
    };
    let limited = "ingress: {provider: Traefik, targetRefs: [{kind: Service, name: orders}]}
  rateLimit: {}";
    format!(
        "
apiVersion: v1
kind: Service
metadata: {{name: orders}}
spec: {{selector: {{app: orders}}, ports: [{{port: 80}}]}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{name: cart}}
spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: cart}}, minReplicas: 1, maxReplicas: 2}}
{}{}",
        policy("orders", limited),
        policy("cart", ""),
    )
}

/// Every option that changes the pod or adds an object.
fn values(shop: &Namespace, timeout: &str) -> String {
    format!(
        "
namespaces: [{shop}]
sources:
  default: {{bearerToken: {{secretName: reader, key: token}}, timeout: {timeout}}}
providers: {{traefik: {{safeNaming: false, serviceMiddlewares: true}}}}
resources: {{requests: {{cpu: 10m}}}}
# The sidecar's image names no user.
podSecurityContext: {{runAsUser: 65532}}
sidecars: [{{name: proxy, image: 'lab.local/pause:1'}}]
priorityClass: {{create: true}}
admissionPolicy: {{enabled: true}}
networkPolicy: {{enabled: true}}
metrics:
  serviceMonitor: {{enabled: true}}
  prometheusRule: {{enabled: true}}
  dashboard: {{enabled: true}}
"
    )
}

async fn may(ops: &Namespace, account: &str, action: &str) -> bool {
    let account = format!("--as=system:serviceaccount:{ops}:{account}");
    let mut arguments = vec!["auth", "can-i", &account];
    arguments.extend(action.split(' '));
    ops.kubectl(&arguments).await.is_ok()
}

async fn is_limited(shop: &Namespace) -> bool {
    let annotations = &shop.get("Service", "orders").await["metadata"]["annotations"];
    annotations["traefik.ingress.kubernetes.io/service.middlewares"].is_string()
}

async fn floor(shop: &Namespace) -> Value {
    shop.get("HorizontalPodAutoscaler", "cart").await["spec"]["minReplicas"].take()
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_confined_release_holds_through_an_upgrade_and_gives_all_back_on_uninstall() {
    let (ops, shop) = (Namespace::new("ops").await, Namespace::new("shop").await);
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    ops.patch("Namespace", ops.name(), restricted).await;
    ops.apply(
        "{apiVersion: v1, kind: Secret, metadata: {name: reader}, stringData: {token: hunter2}}",
    )
    .await;
    let script = Script::start(&shop).await;
    script.play(STARVED);
    script.play(&[("offered", 100.0), ("served", 20.0)]);
    shop.apply(&services()).await;

    let release = Release::install(&ops, &values(&shop, "10s")).await;
    let name = format!("{ops}-unstarve");
    assert_eq!(
        ops.get("Deployment", &name).await["status"]["readyReplicas"],
        2
    );
    assert!(may(&ops, &name, &format!("list pods -n {shop}")).await);
    for action in [
        "get secrets",
        &format!("get secrets -n {shop}"),
        "list pods -n default",
        "list starve -A",
    ] {
        assert!(!may(&ops, &name, action).await, "it may {action}");
    }
    let held = async || {
        let seen = (
            shop.replicas("orders").await,
            is_limited(&shop).await,
            floor(&shop).await,
        );
        ensure(seen == (2, true, json!(2)), format!("{seen:?}"))
    };
    eventually("both remedies are applied", secs(120), held).await;
    let log = release.log().await;
    assert!(
        !log.contains("hunter2") && !log.contains("forbidden"),
        "{log}"
    );

    let first_pods = ops.pod_names().await;
    release.upgrade(&values(&shop, "9s")).await;
    eventually("a new pod leads", secs(60), async || {
        let lease = ops.get("Lease", &name).await;
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let is_old = first_pods.iter().any(|pod| holder.starts_with(pod));
        ensure(!holder.is_empty() && !is_old, holder)
    })
    .await;
    consistently("the remedies are kept", secs(5), held).await;

    release.uninstall().await;
    consistently("nothing is left or put back", secs(5), async || {
        ensure(!is_limited(&shop).await, "the limit is attached")?;
        ensure(shop.list("Middleware").await.is_empty(), "a Middleware")?;
        ensure(floor(&shop).await == 1, "a raised floor")?;
        let policies = shop.list("StarvationPolicy").await;
        let is_free = |policy: &&Value| policy["metadata"]["finalizers"][0].is_null();
        ensure(
            policies.iter().filter(is_free).count() == 2,
            json!(policies),
        )
    })
    .await;
    assert_eq!(
        shop.replicas("orders").await,
        2,
        "a release never lowers replicas"
    );
    for kind in ["Job", "Role", "RoleBinding"] {
        assert_eq!(ops.list(kind).await, [] as [Value; 0], "{kind}");
    }
}

async fn helm(ns: &Namespace, arguments: &[&str]) {
    let mut helm = ns.cluster().command("helm");
    helm.args(arguments).args(["--namespace", ns.name()]);
    output(&mut helm, "").await.unwrap();
}

async fn install(ns: &Namespace, chart: &Path) {
    let source = format!("--set=sources.default.url={}", prometheus_url());
    helm(
        ns,
        &[
            "upgrade",
            "--install",
            "unstarve",
            chart.to_str().unwrap(),
            &source,
        ],
    )
    .await;
}

/// A copy of the chart whose CRD does not know `spec.suspend` yet.
async fn older_chart(folder: &Path) -> std::path::PathBuf {
    let mut copy = std::process::Command::new("cp");
    copy.arg("-r")
        .arg(repository().join("charts/unstarve"))
        .arg(folder);
    output(&mut copy, "").await.unwrap();
    let file = folder.join("unstarve/files/crd.yaml");
    let crd = fs::read_to_string(&file).unwrap();
    fs::write(file, crd.replace(" suspend:\n", " pause:\n")).unwrap();
    folder.join("unstarve")
}

async fn an_upgrade_cannot_strand_what_a_policy_holds(ns: &Namespace, chart: &Path) {
    let holding = json!({"status": {"undo": {"limit": {"objects": []}}}}).to_string();
    let patch = [
        "patch",
        "starve",
        "orders",
        "--subresource=status",
        "--type=merge",
        "-p",
        &holding,
    ];
    ns.kubectl(&patch).await.unwrap();
    for (value, is_refused) in [
        ("namespaces={other}", true),
        ("providers.traefik.enabled=false", true),
        ("readOnly=true", true),
        ("enforce=false", false),
    ] {
        let mut helm = ns.cluster().command("helm");
        helm.args(["upgrade", "unstarve"]).arg(chart);
        helm.args([
            "--namespace",
            ns.name(),
            "--reuse-values",
            "--dry-run=server",
            "--set",
            value,
        ]);
        match output(&mut helm, "").await {
            Ok(_) => assert!(!is_refused, "{value}"),
            Err(error) => assert!(
                is_refused && error.contains("could not be given back"),
                "{error}"
            ),
        }
    }
}

/// On an API server of its own, since the CRD and a ClusterRole would reach the other tests. No
/// pod runs there, so the operator and the hook's command run here, as the chart's account.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_cluster_wide_release_upgrades_the_crd_and_leaves_it_and_the_policies_behind() {
    let server = ApiServer::start().await;
    let ns = Namespace::on(server.cluster(), "ops").await;
    let folder = tempfile::tempdir().unwrap();
    let knows_suspend = async || {
        let crd = ns.get("CustomResourceDefinition", CRD).await;
        crd["spec"].to_string().contains(r#""suspend":"#)
    };
    install(&ns, &older_chart(folder.path()).await).await;
    assert!(!knows_suspend().await);
    let chart = repository().join("charts/unstarve");
    install(&ns, &chart).await;
    assert!(knows_suspend().await);

    ns.apply(&idle_deployment("orders", 1)).await;
    let policy = include_str!("../../examples/observe.yaml");
    ns.apply(&policy.replace("mode: Observe", "")).await;
    let kubeconfig = folder.path().join("kubeconfig");
    let mut config: Value =
        serde_yaml::from_slice(&fs::read(ns.cluster().kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = json!(format!("system:serviceaccount:{ns}:unstarve"));
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    let mut run = ns.cluster().command(unstarve());
    run.args([
        "run",
        &kubeconfig,
        "--listen=127.0.0.1:0",
        "--prometheus-url",
        &prometheus_url(),
    ]);
    let mut operator = Process::spawn(&format!("operator-{ns}"), &mut run);
    let is_reported = |policy: &Value| policy["status"]["observedGeneration"] == 1;
    ns.wait_for(
        "StarvationPolicy",
        "orders",
        "a status",
        secs(60),
        is_reported,
    )
    .await;
    operator.terminate().await;
    assert!(!operator.log().contains("forbidden"), "{}", operator.log());
    ns.unstarve(&["release", "--all", "--all-namespaces", &kubeconfig])
        .await
        .unwrap();

    an_upgrade_cannot_strand_what_a_policy_holds(&ns, &chart).await;
    helm(&ns, &["uninstall", "unstarve", "--no-hooks"]).await;
    assert!(ns.get("ClusterRole", "unstarve").await.is_null());
    assert!(knows_suspend().await);
    assert_eq!(ns.policy("orders").await["spec"]["runtime"], "DotNet");
    // The release that is installed next takes the CRD over again.
    install(&ns, &chart).await;
}
