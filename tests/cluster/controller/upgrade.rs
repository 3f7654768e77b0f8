//! A Helm upgrade from the previous release. `make test-upgrade` runs it in a lab of its own, since
//! the release owns the CRD and serves every namespace.
//!
//! The policy is reached only through kubectl: the harness would install today's CRD.

use std::process::Command;

use serde_json::{Value, json};

use super::remedy_watch::RemedyWatch;
use super::scene::*;
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

async fn run(program: &str, args: &[&str]) {
    let mut command = Command::new(program);
    let result = output(command.current_dir(repository()).args(args), "").await;
    result.unwrap_or_else(|error| panic!("{program}: {error}"));
}

async fn helm(ops: &Namespace, args: &[&str]) {
    let mut helm = ops.cluster().command("helm");
    helm.current_dir(repository()).args(args);
    helm.args(["--namespace", ops.name(), "--wait", "--timeout=3m"]);
    let result = output(&mut helm, "").await;
    result.unwrap_or_else(|error| panic!("helm {args:?}: {error}"));
}

async fn status(shop: &Namespace) -> Value {
    let get = ["get", "starve", "orders", "--output=jsonpath={.status}"];
    serde_json::from_str(&shop.kubectl(&get).await.unwrap()).unwrap_or_default()
}

/// What `unstarve --version` prints in the pod that holds the Lease.
async fn leaders_version(ops: &Namespace) -> Result<String, String> {
    let lease = ops.get("Lease", "unstarve").await;
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    let pods = ops.pod_names().await;
    let pod = pods.iter().find(|pod| holder.starts_with(*pod));
    let pod = pod.ok_or(format!("{holder:?} is none of {pods:?}"))?;
    let exec = ["exec", pod, "--", "/usr/local/bin/unstarve", "--version"];
    Ok(ops.kubectl(&exec).await?.trim().to_owned())
}

#[tokio::test]
#[ignore = "needs a cluster of its own: run make test-upgrade"]
async fn an_episode_of_the_previous_release_is_carried_on_and_given_back() {
    let commit = std::env::var("PREVIOUS_RELEASE").expect("run make test-upgrade");
    load_image(&["release", &commit]).await;
    let image = repository().join("tests/lab/operator-image");
    run(image.to_str().unwrap(), &[VERSION]).await;
    let folder = tempfile::tempdir().unwrap();
    let old_chart = folder.path().join("unstarve.tgz");
    let old_chart = old_chart.to_str().unwrap();
    let pack = ["archive", "--output", old_chart, "--prefix=unstarve/"];
    let tree = format!("{commit}:charts/unstarve");
    run("git", &[&pack[..], &[&tree]].concat()).await;

    // No tag is set, so each chart runs the image of its own version.
    let values = format!(
        "--set=image.repository=lab.local/unstarve,sources.default.url={},providers.traefik.safeNaming=false",
        prometheus_url()
    );
    let (ops, shop) = (Namespace::new("ops").await, Scene::empty("shop").await);
    helm(&ops, &["install", "unstarve", old_chart, &values]).await;
    let mut spec = both_remedies();
    spec["scaling"] = json!({"maxReplicas": 3, "scaleInAfter": "3s"});
    for manifest in [idle_deployment("orders", 2), SERVICE.into(), ingress(&shop)] {
        shop.apply(&manifest).await;
    }
    shop.wait_until_ready("orders").await;
    let apply = ["apply", "--namespace", shop.name(), "--filename=-"];
    let policy = policy("orders", spec);
    shop.cluster().kubectl(&apply, &policy).await.unwrap();
    shop.starve();
    shop.until_replicas("Deployment", 3).await;
    shop.until("Ingress", "limited", is_limited).await;
    let new_version = format!("unstarve {VERSION}");
    assert_ne!(leaders_version(&ops).await.unwrap(), new_version);
    let before = status(&shop).await;
    let started = &before["episodes"][0]["start"];
    assert!(started.is_string(), "{before}");

    let watch = RemedyWatch::replicas_and_limit(&shop, 3).await;
    let upgrade = ["upgrade", "unstarve", "charts/unstarve", "--reuse-values"];
    helm(&ops, &upgrade).await;
    eventually("the new operator leads", PATIENCE, async || {
        let version = leaders_version(&ops).await?;
        ensure(version == new_version, version)
    })
    .await;
    consistently("the episode goes on", secs(15), async || {
        let status = status(&shop).await;
        let episodes = &status["episodes"];
        let is_open = episodes[0]["start"] == *started && episodes[0]["end"].is_null();
        ensure(is_open && episodes[1].is_null(), &status)
    })
    .await;
    watch.assert_kept().await;

    shop.recover();
    shop.until_untouched("Ingress").await;
    shop.until_replicas("Deployment", 2).await;
    shop.until_untouched("Deployment").await;
    // The Middleware that the old operator created stands by for as long as the policy exists.
    shop.kubectl(&["delete", "starve", "orders"]).await.unwrap();
    shop.until_ingress_is_clean().await;
}
