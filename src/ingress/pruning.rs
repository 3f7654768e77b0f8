//! How much of an object is kept in memory.

use kube::core::DynamicObject;
use serde_json::json;

use crate::{
    cluster::Kind,
    policy::marks::{FIELD_MANAGER, holder_of, is_group_name},
};

/// A kind of which the metadata and the spec are kept.
pub const fn kind(
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    plural: &'static str,
) -> Kind {
    Kind {
        group,
        version,
        kind,
        plural,
        prune: keep_spec,
        refers_to: |_| Vec::new(),
    }
}

/// The index key of a group's object: the name of the policy's common object.
pub fn group_holder(object: &DynamicObject) -> Vec<&str> {
    let name = object.metadata.name.as_deref();
    Vec::from_iter(name.filter(|name| is_group_name(name)).map(holder_of))
}

/// The field manager, other than the operator, that last changed the object. Removing a field is
/// not recorded, so after a removal this is only the likeliest manager.
pub fn last_editor(object: &DynamicObject) -> Option<&str> {
    let entries = object.metadata.managed_fields.as_ref()?;
    entries.first()?.manager.as_deref()
}

pub fn keep_last_editor(object: &mut DynamicObject) {
    let entries = object.metadata.managed_fields.take().into_iter().flatten();
    let last = entries
        .filter(|entry| entry.subresource.is_none())
        .filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER))
        .max_by_key(|entry| entry.time.clone());
    object.metadata.managed_fields = last.map(|mut entry| {
        entry.fields_v1 = None;
        vec![entry]
    });
}

/// Keeps the whole spec, because its lists are written back whole.
fn keep_spec(object: &mut DynamicObject) {
    keep_last_editor(object);
    object.data = json!({"spec": object.data["spec"]});
}
