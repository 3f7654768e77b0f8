//! What the cluster holds, from one list of each kind.

use std::collections::BTreeMap;

use anyhow::bail;
use kube::core::params::ListParams;
use serde_json::{Value, json};

use crate::cli::listing::{self, Fields, ListError, Listed};
use crate::cli::manifest_routes::custom_kinds;

/// Without these, a suggestion would be wrong rather than incomplete.
const REQUIRED: [Listed; 3] = [listing::DEPLOYMENTS, listing::SERVICES, listing::POLICIES];
const OPTIONAL: [Listed; 8] = [
    listing::STATEFUL_SETS,
    listing::ROLLOUTS,
    listing::HPAS,
    listing::SCALED_OBJECTS,
    listing::INGRESSES,
    listing::HTTP_ROUTES,
    listing::GRPC_ROUTES,
    listing::VOLUME_CLAIMS,
];
/// These matter to a namespace from outside it.
const EVERYWHERE: [Listed; 4] = [
    listing::INGRESS_CLASSES,
    listing::GATEWAYS,
    listing::GATEWAY_CLASSES,
    listing::NAMESPACES,
];

#[derive(Default)]
pub struct Inventory {
    /// By kind, then by namespace. A kind that the cluster does not serve has no entry.
    objects: BTreeMap<String, BTreeMap<String, Vec<Value>>>,
    /// What could not be listed.
    pub notes: Vec<String>,
}

impl Inventory {
    pub async fn read(client: &kube::Client, namespace: Option<&str>) -> anyhow::Result<Self> {
        let local = REQUIRED
            .into_iter()
            .chain(OPTIONAL)
            .chain(custom_kinds())
            .map(|it| (it, namespace));
        let kinds: Vec<_> = local
            .chain(EVERYWHERE.into_iter().map(|it| (it, None)))
            .collect();
        let lists = kinds
            .iter()
            .map(|(kind, within)| kind.list(client, *within));
        let running = ListParams::default().fields("status.phase=Running");
        let pods = listing::PODS.list_with(client, namespace, running, summarise_pod);
        let (lists, pods) = futures::join!(futures::future::join_all(lists), pods);

        let mut inventory = Self::default();
        let kinds = kinds.iter().map(|(kind, _)| kind.kind);
        for (kind, list) in kinds.zip(lists).chain([(listing::PODS.kind, pods)]) {
            match list {
                Ok(objects) => {
                    inventory.objects.entry(kind.into()).or_default();
                    inventory.extend(objects);
                }
                Err(ListError::NotServed(_)) => {}
                Err(error @ ListError::Forbidden(..))
                    if REQUIRED.iter().all(|it| it.kind != kind) =>
                {
                    (inventory.notes).push(format!("{error}, so they are not taken into account"));
                }
                Err(error) => bail!(error),
            }
        }
        Ok(inventory)
    }

    pub fn extend(&mut self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            let of_kind = self
                .objects
                .entry(object["kind"].text().into())
                .or_default();
            let namespace = object.namespace().into();
            of_kind.entry(namespace).or_default().push(object);
        }
    }

    pub fn serves(&self, kind: Listed) -> bool {
        self.objects.contains_key(kind.kind)
    }

    pub fn all(&self, kind: Listed) -> impl Iterator<Item = &Value> {
        let of_kind = self.objects.get(kind.kind).into_iter();
        of_kind.flat_map(BTreeMap::values).flatten()
    }

    pub fn within(&self, kind: Listed, namespace: &str) -> &[Value] {
        let found = self.objects.get(kind.kind).and_then(|it| it.get(namespace));
        found.map_or(&[], Vec::as_slice)
    }

    /// The namespace of a kind that has none is empty.
    pub fn get(&self, kind: Listed, namespace: &str, name: &str) -> Option<&Value> {
        let mut all = self.within(kind, namespace).iter();
        all.find(|it| it.name() == name)
    }
}

/// A large cluster's pods would otherwise take gigabytes.
pub fn summarise_pod(mut pod: Value) -> Value {
    let containers = ["containers", "initContainers"].map(|it| pod["spec"][it].items());
    let containers = containers.into_iter().flatten();
    let containers = containers.map(|it| json!({"name": it["name"], "ports": it["ports"]}));
    let spec = json!({
        "containers": containers.collect::<Vec<_>>(),
        "hostNetwork": pod["spec"]["hostNetwork"],
    });
    if let Some(Value::Object(annotations)) = pod["metadata"].get_mut("annotations") {
        annotations.retain(|key, _| key.starts_with("prometheus.io/"));
    }
    json!({"kind": "Pod", "metadata": pod["metadata"].take(), "spec": spec})
}
