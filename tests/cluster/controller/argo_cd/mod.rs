//! The operator and its services, all deployed by a real Argo CD as the manual advises.

mod server;

use futures::future::join_all;
use serde_json::{Value, json};

use self::server::ArgoCd;
use super::remedy_watch::RemedyWatch;
use super::scene::*;
use crate::support::*;

/// A service with its route and policy. Each `version` changes every object, and replaces the pods.
/// Only the first states the replicas.
fn manifests(shop: &Namespace, version: &str) -> [Value; 4] {
    let mut spec = both_remedies();
    spec["scaling"] = json!({"minReplicas": 2, "maxReplicas": 3});
    let mut objects = [
        idle_deployment("orders", 2),
        SERVICE.to_owned(),
        ingress(shop),
        policy("orders", spec),
    ]
    .map(|yaml| serde_yaml::from_str::<Value>(&yaml).unwrap());
    for object in &mut objects {
        object["metadata"]["annotations"] = json!({"version": version});
    }
    let workload = &mut objects[0]["spec"];
    if version != "1" {
        workload.as_object_mut().unwrap().remove("replicas");
    }
    workload["template"]["metadata"]["annotations"] = json!({"version": version});
    objects
}

fn chart_values(shops: &[Scene]) -> Value {
    let namespaces: Vec<_> = shops.iter().map(|shop| shop.name()).collect();
    let mut values = Release::lab_values(&namespaces);
    values["resources"] = json!({"requests": {"cpu": "10m"}});
    json!({"source": {"helm": {"valuesObject": values}}})
}

/// The step of "Taking `replicas` out of a manifest".
async fn forget_applied_replicas(shop: &Namespace) {
    let mut kubectl = shop.cluster().command("kubectl");
    kubectl.env("KUBE_EDITOR", "sed -i /replicas:/d");
    kubectl.args(["apply", "edit-last-applied", "deployment/orders"]);
    output(kubectl.args(["-n", shop.name()]), "").await.unwrap();
}

fn has_version(object: &Value, version: &str) -> bool {
    object["metadata"]["annotations"]["version"] == version
}

async fn until_rolled_out(shop: &Scene) {
    shop.until("Deployment", "rolled out", |workload| {
        let (wanted, status) = (&workload["spec"]["replicas"], &workload["status"]);
        status["observedGeneration"] == workload["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .iter()
                .all(|count| status[count] == *wanted)
    })
    .await;
}

/// One test, because Argo CD is costly to start: it reads every object of the cluster.
#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_commit_keeps_both_remedies_and_a_deleted_application_leaves_no_limit() {
    let (chart, shops) = tokio::join!(
        Release::packaged(),
        join_all(["plain", "healing"].map(Scene::empty))
    );
    let [plain, healing] = &shops[..] else {
        unreachable!()
    };
    let ops = Namespace::new("ops").await;
    ops.cluster().install_policy_crd().await;
    let argo = ArgoCd::start().await;
    let deploy = async |version: &str| {
        for shop in &shops {
            argo.write(shop, &manifests(shop, version));
        }
        let revision = argo.commit().await;
        join_all(shops.iter().map(|shop| argo.until_synced(shop, &revision))).await;
    };

    argo.unpack(&ops, chart).await;
    for shop in &shops {
        argo.write(shop, &manifests(shop, "1"));
    }
    let revision = argo.commit().await;
    argo.create_application(&ops, chart_values(&shops)).await;
    argo.create_application(plain, json!({})).await;
    let self_heal = json!({"syncPolicy": {"automated": {"prune": true, "selfHeal": true}}});
    argo.create_application(healing, self_heal).await;

    // The operator would mend a count that fell to 1, so every version of the workload is looked at.
    let mut watches = Vec::new();
    for shop in &shops {
        argo.until_synced(shop, &revision).await;
        watches.push(RemedyWatch::replicas(shop, 2).await);
        forget_applied_replicas(shop).await;
    }
    argo.until_synced(&ops, &revision).await;
    deploy("2").await;
    join_all(watches.into_iter().map(RemedyWatch::assert_kept)).await;

    let watches = join_all(shops.iter().map(async |shop| {
        until_rolled_out(shop).await;
        shop.wait_for_verdict("orders", "Healthy", PATIENCE).await;
        shop.starve();
        shop.until_replicas("Deployment", 3).await;
        shop.until_limited().await;
        RemedyWatch::replicas_and_limit(shop, 3).await
    }))
    .await;
    deploy("3").await;
    // Drift in a field that the manifest states makes self-heal apply the route once more.
    let drift = json!({"metadata": {"annotations": {"version": "drifted"}}});
    healing.patch("Ingress", "orders", drift).await;
    for shop in &shops {
        shop.until("Ingress", "as committed", |route| has_version(route, "3"))
            .await;
        until_rolled_out(shop).await;
    }
    join_all(watches.into_iter().map(RemedyWatch::assert_kept)).await;

    argo.delete_application(healing).await;
    healing.until_gone(POLICY).await;
    healing.until_ingress_is_clean().await;

    // The other service is still starving when the operator's own Application is deleted.
    assert!(is_limited(&plain.get("Ingress", "orders").await));
    argo.delete_application(&ops).await;
    assert_eq!(ops.list("Deployment").await, [] as [Value; 0]);
    assert!(!is_limited(&plain.get("Ingress", "orders").await));
    assert_eq!(plain.list("Middleware").await, [] as [Value; 0]);
    assert_eq!(plain.replicas("orders").await, 3, "replicas stay");
}
