//! Writes the manifest that makes `kubectl apply` turn a live object into a wanted one.
//!
//! `kubectl apply` deletes each field that its last manifest had and the new one lacks, and a
//! server-side apply takes a share in each field that it is given. So the manifest has the fields
//! that change and those that kubectl has applied before, and no others. `replicas`, for example,
//! is there only if leaving it out would reset it, and then with its live value.

use serde_json::{Map, Value, json};

use crate::{cli::listing::Fields, cluster::managed_fields::LAST_APPLIED};

/// The maps whose fields are chosen one by one. Any other value is written whole or not at all.
const MERGED_MAPS: [&str; 13] = [
    "annotations",
    "httpGet",
    "labels",
    "lifecycle",
    "livenessProbe",
    "metadata",
    "postStart",
    "preStop",
    "readinessProbe",
    "spec",
    "startupProbe",
    "tcpSocket",
    "template",
];

/// The manifest that a client-side apply has last sent, or `null`.
pub fn last_applied(object: &Value) -> Value {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].text()).unwrap_or_default()
}

/// The fields that a server-side apply by kubectl owns, in the format of `managedFields`, or `null`.
fn applied_on_server(object: &Value) -> &Value {
    let mut entries = object["metadata"]["managedFields"].items();
    let entry = entries.find(|entry| {
        entry["manager"] == "kubectl"
            && entry["operation"] == "Apply"
            && entry["subresource"].is_null()
    });
    entry.map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

pub fn write(live: &Value, wanted: &Value) -> Value {
    let essentials = |object: &Value| {
        let mut annotations = object["metadata"]["annotations"].clone();
        if let Some(annotations) = annotations.as_object_mut() {
            annotations.remove(LAST_APPLIED);
        }
        let metadata = json!({"labels": object["metadata"]["labels"], "annotations": annotations});
        json!({"metadata": metadata, "spec": object["spec"]})
    };
    let last_applied = last_applied(live);
    let writer = Writer {
        // kubectl replaces the lists of a custom resource whole.
        merges_lists: !live["apiVersion"].text().contains('.'),
    };
    let applied = [&last_applied, applied_on_server(live)];
    let mut manifest = writer.map(&essentials(live), &essentials(wanted), &applied);
    manifest["apiVersion"] = live["apiVersion"].clone();
    manifest["kind"] = live["kind"].clone();
    manifest["metadata"]["name"] = live.name().into();
    manifest["metadata"]["namespace"] = live.namespace().into();
    manifest
}

/// In each method, `applied` holds what kubectl has applied at that place, as a part of a manifest
/// or of `managedFields`.
struct Writer {
    merges_lists: bool,
}

impl Writer {
    fn map(&self, live: &Value, wanted: &Value, applied: &[&Value]) -> Value {
        let mut chosen = Map::new();
        for (key, value) in wanted.as_object().into_iter().flatten() {
            let applied = (applied.iter())
                .filter_map(|parent| parent.get(key).or(parent.get(format!("f:{key}"))));
            let (applied, live) = (Vec::from_iter(applied), &live[key]);
            if value.is_null() || (value == live && applied.is_empty()) {
                continue;
            }
            let value = match key.as_str() {
                "containers" | "initContainers" | "volumes" | "ports" if self.merges_lists => {
                    self.list(live, value, &applied)
                }
                key if value.is_object() && MERGED_MAPS.contains(&key) => {
                    self.map(live, value, &applied)
                }
                _ => value.clone(),
            };
            chosen.insert(key.clone(), value);
        }
        chosen.into()
    }

    fn list(&self, live: &Value, wanted: &Value, applied: &[&Value]) -> Value {
        let choose = |item: &Value| {
            let mut keys = ["containerPort", "port", "name"].into_iter();
            let key = keys.find(|key| item.get(key).is_some())?;
            let is_same = |other: &Value| other[key] == item[key];
            let live = live.items().find(|other| is_same(other));
            let applied = applied.iter().filter_map(|list| find_item(list, is_same));
            let applied = Vec::from_iter(applied);
            if live == Some(item) && applied.is_empty() {
                return None;
            }
            let mut chosen = self.map(live.unwrap_or(&Value::Null), item, &applied);
            for key in [key, "protocol"] {
                if let Some(value) = item.get(key) {
                    chosen[key] = value.clone();
                }
            }
            Some(chosen)
        };
        wanted.items().filter_map(choose).collect()
    }
}

/// Finds an item in a manifest's list, or in the map that stands for a list in `managedFields`.
fn find_item(list: &Value, is_wanted: impl Fn(&Value) -> bool) -> Option<&Value> {
    let managed = list
        .as_object()
        .into_iter()
        .flatten()
        .find_map(|(key, fields)| {
            let identity = serde_json::from_str(key.strip_prefix("k:")?).ok()?;
            is_wanted(&identity).then_some(fields)
        });
    managed.or_else(|| list.items().find(|item| is_wanted(item)))
}
