//! Reads `metadata.managedFields`: who has set a field, and what the operator has left there.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::policy::marks::{FIELD_MANAGER, Manifest, RAISED_LABEL, Raised, fnv1a};

/// A suffix for a field's key in a manager's entry. It notes that the manager owned the field
/// before the operator changed it. The API server keeps such a key until that manager applies
/// again.
pub const FORMER_OWNER: &str = "#held";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn is_operator(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(FIELD_MANAGER)
}

pub fn is_apply(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() == Some("Apply")
}

/// Whether the entry's manager owns the field at `path`.
pub fn owns(entry: &ManagedFieldsEntry, path: &[impl AsRef<str>]) -> bool {
    has_key(entry, path, "")
}

/// Whether `entry` has the [`FORMER_OWNER`] note for the field at `path`.
pub fn is_former_owner(entry: &ManagedFieldsEntry, path: &[impl AsRef<str>]) -> bool {
    has_key(entry, path, FORMER_OWNER)
}

fn has_key(entry: &ManagedFieldsEntry, path: &[impl AsRef<str>], suffix: &str) -> bool {
    let Some((field, parents)) = path.split_last() else {
        return false;
    };
    let key = |name: &dyn AsRef<str>| format!("f:{}", name.as_ref());
    let fields = entry
        .fields_v1
        .as_ref()
        .map_or(&Value::Null, |fields| &fields.0);
    let parent = parents.iter().fold(fields, |node, name| &node[key(name)]);
    parent.get(key(field) + suffix).is_some()
}

/// Whether the entry's manager wrote the field's present value. A manager that uses server-side
/// apply stays listed as an owner of a field that the operator has changed, so owning is not
/// enough.
pub fn wrote_value(entry: &ManagedFieldsEntry, path: &[impl AsRef<str>]) -> bool {
    owns(entry, path) && !(is_former_owner(entry, path) && is_apply(entry))
}

/// Whether the operator owns a field, or has a note in another manager's entry.
pub fn has_traces(metadata: &ObjectMeta) -> bool {
    fn has_note(fields: &Value) -> bool {
        let mut fields = fields.as_object().into_iter().flatten();
        fields.any(|(key, inner)| key.ends_with(FORMER_OWNER) || has_note(inner))
    }
    let mut entries = metadata.managed_fields.iter().flatten();
    entries
        .any(|entry| is_operator(entry) || entry.fields_v1.iter().any(|fields| has_note(&fields.0)))
}

pub fn raised(metadata: &ObjectMeta) -> Option<Raised> {
    metadata.labels.as_ref()?.get(RAISED_LABEL)?.parse().ok()
}

/// The last manifest of client-side apply, if it declares the count in `spec.FIELD`. A manifest that
/// was saved during an episode has the operator's label, and only repeats the operator's count.
pub fn manifest(metadata: &ObjectMeta, field: &str) -> Option<Manifest> {
    let text = metadata.annotations.as_ref()?.get(LAST_APPLIED)?;
    let manifest: Value = serde_json::from_str(text).ok()?;
    let count = u32::deserialize(&manifest["spec"][field]).ok()?;
    let is_users = manifest["metadata"]["labels"][RAISED_LABEL].is_null();
    is_users.then(|| Manifest {
        count,
        fingerprint: fnv1a(text),
    })
}

/// The manager that set the count in `spec.FIELD` to its present `value`.
pub fn count_setter<'a>(
    metadata: &'a ObjectMeta,
    field: &str,
    value: Option<u32>,
) -> Option<&'a str> {
    let entries = || metadata.managed_fields.iter().flatten();
    let setters = entries().filter(|entry| wrote_value(entry, &["spec", field]));
    let setter = setters.max_by_key(|entry| &entry.time);
    // A manager that also wrote the operator's label has restored a backup, or applied a manifest
    // that was saved during an episode. It only repeated the operator's value.
    if raised(metadata).is_some_and(|label| Some(label.written) == value)
        && setter.is_some_and(|entry| owns(entry, &["metadata", "labels", RAISED_LABEL]))
    {
        return Some(FIELD_MANAGER);
    }
    let (setter, manager) = (setter?, setter?.manager.as_deref()?);
    // By the manager's name alone, this deploy would look like `kubectl scale`.
    if manager == "kubectl" && is_apply(setter) {
        return Some("kubectl apply --server-side");
    }
    Some(manager)
}
