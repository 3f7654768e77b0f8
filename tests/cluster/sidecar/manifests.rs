//! The printed manifests and the examples, on an API server that runs no pods.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{ApiServer, Namespace, eventually, output, repository, secs};

const CLIENT_SIDE: &[&str] = &["apply"];
const SERVER_SIDE: &[&str] = &["apply", "--server-side", "--force-conflicts"];

/// A workload with lists and maps of its own beside each one that the sidecar adds to.
const CROWDED: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, labels: {team: shop}, annotations: {owner: shop}}
spec:
  replicas: 2
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}, annotations: {unstarve.io/probe-port: web}}
    spec:
      initContainers: [{name: migrate, image: 'migrate:1'}]
      containers:
        - {name: logs, image: 'logs:1'}
        - name: app
          image: app:1
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          ports: [{name: metrics, containerPort: 9090}, {name: web, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /ready, port: web}, periodSeconds: 3}
          livenessProbe: {tcpSocket: {port: 8080}}
          lifecycle: {postStart: {httpGet: {path: /warm, port: web}}}
      volumes: [{name: cache, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  selector: {app: app}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: metrics, port: 9090}]
";

/// A workload that declares no port at all.
fn bare(api_version: &str, kind: &str) -> String {
    format!(
        "
apiVersion: {api_version}
kind: {kind}
metadata: {{name: app}}
spec:
  replicas: 3
  selector: {{matchLabels: {{app: app}}}}
  template:
    metadata: {{labels: {{app: app}}}}
    spec: {{containers: [{{name: app, image: 'app:1'}}]}}
---
apiVersion: v1
kind: Service
metadata: {{name: app}}
spec: {{selector: {{app: app}}, ports: [{{port: 8080}}]}}
"
    )
}

/// The parts share one API server, because starting one is the largest cost.
#[tokio::test]
#[ignore = "needs the lab: run make test"]
async fn the_manifests_and_the_examples_work_on_an_api_server() {
    let server = ApiServer::start().await;
    the_manifests_can_be_applied_and_reversed_whoever_created_the_workload(&server).await;
    a_port_without_a_name_takes_two_steps_in_each_kind_of_workload(&server).await;
    the_examples_give_the_same_pods_as_the_command(&server).await;
    the_operator_is_found_by_the_charts_service_and_the_clusters_domain(&server).await;
}

async fn send(ns: &Namespace, verb: &[&str], manifests: &str) {
    let args = [verb, &["-n", ns.name(), "-f-"]].concat();
    let sent = ns.cluster().kubectl(&args, manifests).await;
    sent.unwrap_or_else(|error| panic!("{args:?}: {error}\n{manifests}"));
}

/// Runs the command, and gives its output to kubectl.
async fn sidecar(ns: &Namespace, args: &[&str], verb: &[&str]) {
    let args = [&["sidecar", "-n", ns.name()], args].concat();
    send(ns, verb, &ns.unstarve(&args).await.unwrap()).await;
}

async fn helm(ns: &Namespace, args: &[&str], chart: &Path) -> String {
    let mut helm = ns.cluster().command("helm");
    output(helm.args(args).arg(chart).args(["-n", ns.name()]), "")
        .await
        .unwrap()
}

/// The workload and the Service, without what kubectl and the API server record in them.
async fn state(ns: &Namespace, kind: &str) -> [Value; 2] {
    [ns.get(kind, "app").await, ns.get("Service", "app").await].map(|mut object| {
        let annotations = object["metadata"]["annotations"].take();
        let mut annotations = annotations.as_object().cloned().unwrap_or_default();
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        json!({"labels": object["metadata"]["labels"], "annotations": annotations, "spec": object["spec"]})
    })
}

async fn check_round_trip(ns: &Namespace, adding: &[&str], removing: &[&str]) {
    ns.patch("Deployment", "app", json!({"spec": {"replicas": 5}}))
        .await;
    let original = state(ns, "Deployment").await;
    sidecar(ns, &["deployment/app"], adding).await;
    let added = state(ns, "Deployment").await;
    let [workload, service] = &added;
    let pod = &workload["spec"]["template"]["spec"];
    let application = &pod["containers"][1];
    assert_eq!(workload["spec"]["replicas"], 5, "{ns}");
    assert_eq!(pod["initContainers"].as_array().unwrap().len(), 2, "{ns}");
    assert_eq!(service["spec"]["ports"][0]["targetPort"], "web", "{ns}");
    assert_eq!(service["spec"]["ports"][1]["targetPort"], 9090, "{ns}");
    for reference in [
        &application["ports"][1]["name"],
        &application["readinessProbe"]["httpGet"]["port"],
        &application["lifecycle"]["postStart"]["httpGet"]["port"],
        &workload["spec"]["template"]["metadata"]["annotations"]["unstarve.io/probe-port"],
    ] {
        assert_eq!(reference, "unstarve-app", "{ns}: {workload}");
    }
    sidecar(ns, &["deployment/app"], adding).await;
    assert_eq!(state(ns, "Deployment").await, added, "{ns}");
    sidecar(ns, &["deployment/app", "--remove"], removing).await;
    assert_eq!(state(ns, "Deployment").await, original, "{ns}");
}

async fn the_manifests_can_be_applied_and_reversed_whoever_created_the_workload(
    server: &ApiServer,
) {
    let chart = tempfile::tempdir().unwrap();
    let (chart, template) = (chart.path(), chart.path().join("templates/app.yaml"));
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(
        chart.join("Chart.yaml"),
        "{apiVersion: v2, name: app, version: 1.0.0}",
    )
    .unwrap();
    for (side, verb) in [("client", CLIENT_SIDE), ("server", SERVER_SIDE)] {
        for (creator, creating) in [
            ("applied", CLIENT_SIDE),
            ("ssa", SERVER_SIDE),
            ("created", &["create"]),
        ] {
            let ns = Namespace::on(server.cluster(), &format!("{creator}-{side}")).await;
            send(&ns, creating, CROWDED).await;
            check_round_trip(&ns, verb, verb).await;
        }
        let ns = Namespace::on(server.cluster(), &format!("helm-{side}")).await;
        fs::write(&template, CROWDED).unwrap();
        helm(&ns, &["install", "app"], chart).await;
        check_round_trip(&ns, verb, verb).await;
        // Helm would report a conflict if kubectl had taken a share in the image.
        fs::write(
            &template,
            CROWDED.replace("app:1", "app:2").replace("replicas: 2", ""),
        )
        .unwrap();
        helm(&ns, &["upgrade", "app"], chart).await;
    }
    let ns = Namespace::on(server.cluster(), "mixed").await;
    send(&ns, CLIENT_SIDE, CROWDED).await;
    check_round_trip(&ns, SERVER_SIDE, CLIENT_SIDE).await;
}

async fn a_port_without_a_name_takes_two_steps_in_each_kind_of_workload(server: &ApiServer) {
    let crd = repository().join("tests/lab/crds/argo-rollouts/rollout-crd.yaml");
    let create = ["create", "-f", crd.to_str().unwrap()];
    server.cluster().kubectl(&create, "").await.unwrap();
    eventually("the CRD is served", secs(60), async || {
        server.cluster().kubectl(&["get", "rollouts"], "").await
    })
    .await;
    for (api_version, kind) in [
        ("apps/v1", "StatefulSet"),
        ("argoproj.io/v1alpha1", "Rollout"),
    ] {
        for verb in [CLIENT_SIDE, SERVER_SIDE] {
            let ns = Namespace::on(server.cluster(), "bare").await;
            send(&ns, &["create"], &bare(api_version, kind)).await;
            let (original, workload) = (state(&ns, kind).await, format!("{kind}/app"));
            // The flags of each run, and whether there is then a sidecar, and the targetPort.
            for (flags, has_sidecar, target) in [
                (&[][..], false, json!(8080)),
                (&[], true, json!("unstarve-http")),
                (&["--remove"], false, json!(8080)),
                (&["--remove"], false, json!(8080)),
            ] {
                sidecar(&ns, &[&[workload.as_str()], flags].concat(), verb).await;
                let [workload, service] = state(&ns, kind).await;
                let sidecars = &workload["spec"]["template"]["spec"]["initContainers"];
                assert_eq!(
                    sidecars[0].is_object(),
                    has_sidecar,
                    "{kind} {verb:?} {flags:?}"
                );
                assert_eq!(service["spec"]["ports"][0]["targetPort"], target);
            }
            assert_eq!(state(&ns, kind).await, original, "{kind} {verb:?}");
        }
    }
}

/// The pod template of the Deployment `inventory`, with its ConfigMap's data in place of the name.
async fn inventory(ns: &Namespace) -> Value {
    let mut template = ns.get("Deployment", "inventory").await["spec"]["template"].take();
    let name = &mut template["spec"]["volumes"][0]["configMap"]["name"];
    *name = ns.get("ConfigMap", name.as_str().unwrap()).await["data"].take();
    assert!(name["control.lua"].is_string());
    template
}

async fn the_examples_give_the_same_pods_as_the_command(server: &ApiServer) {
    let copy = tempfile::tempdir().unwrap();
    let examples = repository().join("examples/sidecar/.");
    output(
        Command::new("cp").arg("-r").arg(examples).arg(copy.path()),
        "",
    )
    .await
    .unwrap();
    let [kustomize, chart] = ["kustomize", "helm"].map(|folder| copy.path().join(folder));

    let ns = Namespace::on(server.cluster(), "command").await;
    let plain = fs::read_to_string(kustomize.join("inventory.yaml")).unwrap();
    send(&ns, CLIENT_SIDE, &plain).await;
    let without = ns.get("Deployment", "inventory").await["spec"].take();
    sidecar(&ns, &["deployment/inventory"], CLIENT_SIDE).await;
    let printed = inventory(&ns).await;
    for folder in [
        kustomize.join("unstarve-proxy"),
        chart.join("files/unstarve-proxy"),
    ] {
        let write = ["sidecar", "--write-config", folder.to_str().unwrap()];
        ns.unstarve(&write).await.unwrap();
    }

    let ns = Namespace::on(server.cluster(), "kustomize").await;
    ns.kubectl(&["apply", "-k", kustomize.to_str().unwrap()])
        .await
        .unwrap();
    assert_eq!(inventory(&ns).await, printed);

    let ns = Namespace::on(server.cluster(), "helm").await;
    helm(&ns, &["install", "inventory"], &chart).await;
    assert_eq!(inventory(&ns).await, printed);
    let remove = [
        "sidecar",
        "deployment/inventory",
        "-n",
        ns.name(),
        "--remove",
    ];
    let refusal = ns.unstarve(&remove).await.unwrap_err();
    assert!(refusal.contains("a tool such as Helm"), "{refusal}");
    helm(
        &ns,
        &["upgrade", "--set=sidecar.enabled=false", "inventory"],
        &chart,
    )
    .await;
    assert_eq!(ns.get("Deployment", "inventory").await["spec"], without);
}

async fn the_operator_is_found_by_the_charts_service_and_the_clusters_domain(server: &ApiServer) {
    let home = Namespace::named(server.cluster(), "operators").await;
    let ns = Namespace::on(server.cluster(), "shop").await;
    send(&ns, CLIENT_SIDE, CROWDED).await;
    for (release, served) in [("first", "other"), ("second", ns.name())] {
        let namespaces = format!("--set=namespaces={{{served}}},providers.traefik.enabled=false");
        let only = "--show-only=templates/service-addresses.yaml";
        let chart = repository().join("charts/unstarve");
        let args = [
            "template",
            release,
            only,
            &namespaces,
            "--kube-version=1.34.0",
        ];
        home.apply(&helm(&home, &args, &chart).await).await;
    }
    let core_dns = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "coredns"},
        "data": {"Corefile": ".:53 {\n  kubernetes in-addr.arpa east.example. {\n  }\n}"},
    });
    let system = Namespace::named(server.cluster(), "kube-system").await;
    system.apply(&core_dns.to_string()).await;
    let printed = ns
        .unstarve(&["sidecar", "deploy/app", "-n", ns.name()])
        .await
        .unwrap();
    assert!(
        printed.contains("second-unstarve-addresses.operators.svc.east.example\n"),
        "{printed}"
    );
}
