//! An episode that the first release began is carried on, and given back whole.
//!
//! What that release left in the cluster is replayed from `tests/data/stored`. With
//! `EARLIER_UNSTARVE` set to its binary, it begins the episode itself; `UPDATE=1` then stores that.

use std::path::{Path, PathBuf};
use std::{env, fs};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::{Account, assert_nothing_was_refused};
use super::comparison::Tolerance;
use super::manifests::{Autoscaler, Manifests};
use super::player::PATIENCE;
use super::policy::{POLICY, Policy, RAISED_REPLICAS};
use super::prober::Prober;
use super::readings::Readings;
use super::tools::{Tool, identity};
use super::twins::Twins;
use crate::support::*;

#[derive(Deserialize, Serialize)]
struct Snapshot {
    taken: String,
    objects: Vec<Value>,
}

const MANIFESTS: Manifests = Manifests {
    replicas: Some(2),
    autoscaler: None,
    revision: 0,
    has_auth: true,
    has_second_route: false,
    has_second_middleware: false,
};

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn raised_replicas_and_a_limit_on_a_service() {
    take_over("Service", MANIFESTS).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn a_raised_minimum_and_a_limit_on_an_ingress_route() {
    let autoscaler = Autoscaler {
        kind: "HorizontalPodAutoscaler",
        minimum: 2,
    };
    let manifests = Manifests {
        replicas: None,
        autoscaler: Some(autoscaler),
        ..MANIFESTS
    };
    take_over("IngressRoute", manifests).await;
}

async fn take_over(route_kind: &'static str, mut manifests: Manifests) {
    // The namespace's name is in the hash that ends the Middleware's.
    let name = route_kind.to_lowercase();
    let stored = repository().join(format!("tests/data/stored/0.1.0-episode-{name}.json"));
    let account = Account::install().await;
    let mut twins = Twins::install(&name, Tool::Helm4, &manifests).await;
    let ns = &twins.operated;
    let (readings, prober) = tokio::join!(Readings::starving(ns), Prober::start(ns, true));
    match env::var_os("EARLIER_UNSTARVE").map(PathBuf::from) {
        Some(binary) => begin_episode(&twins, &binary, route_kind, &stored).await,
        None => replay(ns, &stored).await,
    }

    let operator = account.start_operator(ns, true).await;
    consistently("the episode goes on", secs(15), async || {
        is_held(&twins).await
    })
    .await;
    readings.recover();
    // Who owned a field before the earlier release took it is recorded nowhere.
    let mut tolerance = Tolerance {
        replicas: manifests.autoscaler.is_some(),
        ownership: true,
        ..Tolerance::default()
    };
    eventually("everything is given back", PATIENCE, async || {
        twins.are_equal(tolerance).await?;
        for object in users_objects(&twins).await {
            let owners = object["metadata"]["managedFields"].to_string();
            ensure(
                !owners.contains("unstarve") && !owners.contains("#held"),
                owners,
            )?;
        }
        let finalizers = ns.policy("orders").await["metadata"]["finalizers"].take();
        ensure(finalizers[0].is_null(), finalizers)
    })
    .await;

    manifests.has_second_middleware = true;
    manifests.has_second_route = true;
    *manifests.count().unwrap() = 3;
    twins.deploy(&manifests).await;
    tolerance.ownership = false;
    twins.are_equal(tolerance).await.unwrap();

    twins.operated.delete(POLICY, "orders").await;
    eventually("the Middleware is gone", PATIENCE, async || {
        ensure(twins.limits().await.is_empty(), "it is there")
    })
    .await;
    assert!(prober.failures().is_empty(), "{:?}", prober.failures());
    assert_nothing_was_refused(&operator);
}

async fn is_held(twins: &Twins) -> Result<(), String> {
    let seen = (
        twins.is_limited().await,
        twins.fewest_replicas("orders").await,
    );
    ensure(seen == (true, RAISED_REPLICAS), format!("{seen:?}"))
}

async fn users_objects(twins: &Twins) -> Vec<Value> {
    let mut objects = Vec::new();
    for (kind, name) in twins.manifests.objects("any").iter().map(identity) {
        objects.push(twins.operated.get(&kind, &name).await);
    }
    objects
}

async fn begin_episode(twins: &Twins, binary: &Path, route_kind: &'static str, stored: &Path) {
    let ns = &twins.operated;
    ns.apply(&Policy::on(route_kind).object().to_string()).await;
    let arguments = ["--prometheus-url", &prometheus_url()];
    let mut earlier = Operator::start_binary(binary, &[ns], &arguments).await;
    eventually("both remedies are applied", PATIENCE, async || {
        is_held(twins).await?;
        let policy = ns.policy("orders").await;
        let limited = condition(&policy, "RateLimited");
        ensure(limited["reason"] == "LimitInForce", limited)
    })
    .await;
    earlier.terminate().await;
    if env::var_os("UPDATE").is_none() {
        return;
    }
    let mut objects = vec![ns.get("Middleware", &twins.limits().await[0]).await];
    objects.extend(users_objects(twins).await);
    objects.retain(|object| {
        object["metadata"]["managedFields"]
            .to_string()
            .contains(r#""unstarve""#)
    });
    objects.push(ns.policy("orders").await);
    let taken = Timestamp::now().to_string();
    let text = serde_json::to_string_pretty(&Snapshot { taken, objects }).unwrap();
    fs::write(stored, text + "\n").unwrap();
}

/// Lays each stored object over the one that Helm has installed, as if it had been written just now.
async fn replay(ns: &Namespace, stored: &Path) {
    let snapshot: Snapshot = serde_json::from_slice(&fs::read(stored).unwrap()).unwrap();
    let taken: Timestamp = snapshot.taken.parse().unwrap();
    let params = PatchParams::default();
    for mut object in snapshot.objects {
        move_times(&mut object, taken, Timestamp::now().duration_since(taken));
        let (kind, name) = identity(&object);
        let (api, metadata) = (ns.api(&kind).await, &object["metadata"]);
        let mut content = json!({
            "apiVersion": object["apiVersion"],
            "kind": kind,
            "metadata": {"name": name},
            "spec": object["spec"],
        });
        for field in ["labels", "annotations", "finalizers"] {
            content["metadata"][field] = metadata[field].clone();
        }
        if kind == "Service" {
            content["spec"] = json!({});
        }
        if ns.get(&kind, &name).await.is_null() {
            let content = serde_json::from_value(content).unwrap();
            api.create(&Default::default(), &content).await.unwrap();
        } else {
            ns.patch(&kind, &name, content).await;
        }
        if kind == "Middleware" {
            wait_until_loaded(ns, &name).await;
        }
        if kind == POLICY {
            let status = Patch::Merge(json!({"status": object["status"]}));
            api.patch_status(&name, &params, &status).await.unwrap();
        }
        // Apart from the values, or whoever writes those would own them.
        let owners = json!({"metadata": {"managedFields": metadata["managedFields"]}});
        ns.patch(&kind, &name, owners).await;
    }
}

/// That release, too, let Traefik load a Middleware before any route referred to it.
async fn wait_until_loaded(ns: &Namespace, middleware: &str) {
    let host = format!("loaded.{ns}.lab");
    let route = json!({
        "apiVersion": "traefik.io/v1alpha1",
        "kind": "IngressRoute",
        "metadata": {"name": "loaded"},
        "spec": {"routes": [{
            "match": format!("Host(`{host}`)"),
            "middlewares": [{"name": middleware}],
            "services": [{"name": "orders", "port": 80}],
        }]},
    });
    ns.apply(&route.to_string()).await;
    eventually("Traefik has the Middleware", PATIENCE, async || {
        let status = Traefik::shared().get(&host, "/").await?;
        ensure(status == 200, status)
    })
    .await;
    ns.delete("IngressRoute", "loaded").await;
}

/// Moves every time, written as a date or as seconds since 1970, that lies within a day of `near`.
fn move_times(value: &mut Value, near: Timestamp, by: SignedDuration) {
    let by = SignedDuration::from_secs(by.as_secs());
    let is_near = |seconds: f64| (seconds - near.as_second() as f64).abs() < 86_400.0;
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|v| move_times(v, near, by)),
        Value::Array(items) => items.iter_mut().for_each(|v| move_times(v, near, by)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                *text = (time + by).to_string();
            }
        }
        Value::Number(number) if number.as_f64().is_some_and(is_near) => {
            *value = match number.as_i64() {
                Some(whole) => json!(whole + by.as_secs()),
                None => json!(number.as_f64().unwrap() + by.as_secs_f64()),
            };
        }
        _ => {}
    }
}
