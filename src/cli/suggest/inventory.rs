//! The cluster's objects that `suggest` needs, read with one list call for each kind.

use std::collections::BTreeMap;

use anyhow::bail;
use kube::core::params::ListParams;
use serde_json::{Value, json};

use crate::cli::listing::{self, Fields, ListError, ListableKind};
use crate::cli::manifest_routes::custom_kinds;

/// The kinds that the user must be allowed to list. Without them, a suggestion would be wrong and
/// not only incomplete.
const REQUIRED: [ListableKind; 3] = [listing::DEPLOYMENTS, listing::SERVICES, listing::POLICIES];
const OPTIONAL: [ListableKind; 8] = [
    listing::STATEFUL_SETS,
    listing::ROLLOUTS,
    listing::HPAS,
    listing::SCALED_OBJECTS,
    listing::INGRESSES,
    listing::HTTP_ROUTES,
    listing::GRPC_ROUTES,
    listing::VOLUME_CLAIMS,
];
/// The kinds that are listed across the cluster, because they affect a namespace from outside it.
const CLUSTER_WIDE: [ListableKind; 4] = [
    listing::INGRESS_CLASSES,
    listing::GATEWAYS,
    listing::GATEWAY_CLASSES,
    listing::NAMESPACES,
];

#[derive(Default)]
pub struct Inventory {
    /// By kind, then by namespace. A kind that the cluster does not serve has no entry.
    objects: BTreeMap<String, BTreeMap<String, Vec<Value>>>,
    /// Notes on the kinds that could not be listed.
    pub notes: Vec<String>,
}

impl Inventory {
    pub async fn read(client: &kube::Client, namespace: Option<&str>) -> anyhow::Result<Self> {
        let local = REQUIRED
            .into_iter()
            .chain(OPTIONAL)
            .chain(custom_kinds())
            .map(|kind| (kind, namespace));
        let kinds: Vec<_> = local
            .chain(CLUSTER_WIDE.into_iter().map(|kind| (kind, None)))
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
                    if REQUIRED.iter().all(|required| required.kind != kind) =>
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

    pub fn serves(&self, kind: ListableKind) -> bool {
        self.objects.contains_key(kind.kind)
    }

    pub fn all(&self, kind: ListableKind) -> impl Iterator<Item = &Value> {
        let of_kind = self.objects.get(kind.kind).into_iter();
        of_kind.flat_map(BTreeMap::values).flatten()
    }

    pub fn within(&self, kind: ListableKind, namespace: &str) -> &[Value] {
        let found = self
            .objects
            .get(kind.kind)
            .and_then(|by_namespace| by_namespace.get(namespace));
        found.map_or(&[], Vec::as_slice)
    }

    /// Finds an object. For a kind that has no namespace, `namespace` is empty.
    pub fn get(&self, kind: ListableKind, namespace: &str, name: &str) -> Option<&Value> {
        let mut all = self.within(kind, namespace).iter();
        all.find(|object| object.name() == name)
    }
}

/// Keeps only a pod's metadata and ports. The whole pods of a large cluster would take gigabytes.
pub fn summarise_pod(mut pod: Value) -> Value {
    let containers = ["containers", "initContainers"].map(|field| pod["spec"][field].items());
    let containers = containers.into_iter().flatten();
    let containers =
        containers.map(|container| json!({"name": container["name"], "ports": container["ports"]}));
    let spec = json!({
        "containers": containers.collect::<Vec<_>>(),
        "hostNetwork": pod["spec"]["hostNetwork"],
    });
    if let Some(Value::Object(annotations)) = pod["metadata"].get_mut("annotations") {
        annotations.retain(|key, _| key.starts_with("prometheus.io/"));
    }
    json!({"kind": "Pod", "metadata": pod["metadata"].take(), "spec": spec})
}
