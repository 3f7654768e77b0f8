//! Rewrites `managedFields`, so that the operator owns no field of a user's object and so blocks
//! nobody's deploy.
//!
//! Server-side apply refuses to change a field that another manager owns. So while the operator's
//! value is in force, only the manager that applied the field last goes on owning it, and can
//! change or remove it as before. Each earlier owner gets a [`FORMER_OWNER`] note, from which its ownership
//! is restored.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry as Entry;
use serde_json::{Map, Value, json};

use crate::cluster::managed_fields::{
    FORMER_OWNER, is_apply, is_former_owner, is_operator, owns, wrote_value,
};

/// The names that lead to a field, such as `["spec", "replicas"]`.
pub type FieldPath = Vec<String>;

/// What becomes of the ownership of a changed field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldOwnership {
    /// The operator's value stays in force, and each earlier owner keeps a note of its claim.
    Suspended,
    /// The field goes back to its earlier owners.
    Restored,
}

/// The fields that a merge patch sets or removes.
pub fn paths_of(patch: &Value) -> Vec<FieldPath> {
    let fields = patch.as_object().into_iter().flatten();
    let below = |(name, value): (&String, &Value)| {
        let inner = if value.is_object() {
            paths_of(value)
        } else {
            vec![Vec::new()]
        };
        inner
            .into_iter()
            .map(|path| [vec![name.clone()], path].concat())
            .collect::<Vec<_>>()
    };
    fields.flat_map(below).collect()
}

/// The entries to send with the operator's write. They have a note in place of each owner's claim on `paths`.
pub fn before_write(entries: &[Entry], paths: &[FieldPath]) -> Vec<Entry> {
    let mut entries = without_outdated(entries);
    for entry in &mut entries {
        for path in paths {
            edit(entry, path, |parent, key| {
                if let Some(fields) = parent.remove(key) {
                    parent.insert(format!("{key}{FORMER_OWNER}"), fields);
                }
            });
        }
    }
    entries
}

/// The entries as they are to stay after the operator's write, which has produced `object`.
pub fn after_write(entries: &[Entry], object: &Value, ownership: FieldOwnership) -> Vec<Entry> {
    let mut entries = without_outdated(entries);
    for path in noted_paths(&entries) {
        let exists = !path.iter().fold(object, |node, name| &node[name]).is_null();
        let appliers = entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| is_apply(entry) && is_former_owner(entry, &path));
        let last_applier = appliers
            .max_by_key(|(_, entry)| &entry.time)
            .map(|(index, _)| index);
        for (index, entry) in entries.iter_mut().enumerate() {
            edit(entry, &path, |parent, key| {
                let Some(fields) = parent.remove(&format!("{key}{FORMER_OWNER}")) else {
                    return;
                };
                if exists && (ownership == FieldOwnership::Restored || last_applier == Some(index))
                {
                    parent.insert(key.to_owned(), fields.clone());
                }
                if exists && ownership == FieldOwnership::Suspended {
                    parent.insert(format!("{key}{FORMER_OWNER}"), fields);
                }
            });
        }
    }
    entries.retain(|entry| {
        entry
            .fields_v1
            .as_ref()
            .is_some_and(|fields| fields.0 != json!({}))
    });
    entries
}

/// The entries `now`, with the changes from `before` to `after` undone, which the operator's own
/// write made. An entry that somebody else has changed since is kept.
pub fn without_own_write(now: &[Entry], before: &[Entry], after: &[Entry]) -> Vec<Entry> {
    let is_same = |a: &Entry, b: &Entry| {
        (&a.manager, &a.operation, &a.subresource) == (&b.manager, &b.operation, &b.subresource)
            && (is_apply(a) || a.api_version == b.api_version)
    };
    let mut entries = now.to_vec();
    entries.retain(|entry| !after.contains(entry));
    let untouched = before
        .iter()
        .filter(|old| !entries.iter().any(|new| is_same(old, new)));
    let untouched: Vec<_> = untouched.cloned().collect();
    [untouched, entries].concat()
}

/// The entry of the manager that applied one of `paths` last.
pub fn last_applier<'a>(entries: &'a [Entry], paths: &[FieldPath]) -> Option<&'a Entry> {
    let appliers = entries
        .iter()
        .filter(|entry| is_apply(entry) && entry.subresource.is_none());
    let owners = appliers.filter(|entry| paths.iter().any(|path| owns(entry, path)));
    owners.max_by_key(|entry| &entry.time)
}

/// The part of `object` that `fields` cover, with lists taken whole. Applying the result as the
/// manager of `fields` therefore removes nothing.
pub fn extract(object: &Value, fields: &Value) -> Value {
    let keys = fields.as_object().into_iter().flatten();
    let named: Vec<_> = keys
        .filter_map(|(key, inner)| Some((key.strip_prefix("f:")?, inner)))
        .collect();
    if named.is_empty() || !object.is_object() {
        return object.clone();
    }
    let parts = named
        .into_iter()
        .filter_map(|(name, inner)| Some((name.to_owned(), extract(object.get(name)?, inner))));
    Value::Object(parts.collect())
}

/// `entries` without those of the operator, and without the notes for fields that somebody has set
/// since.
fn without_outdated(entries: &[Entry]) -> Vec<Entry> {
    let mut entries = entries.to_vec();
    entries.retain(|entry| !is_operator(entry));
    for path in noted_paths(&entries) {
        if entries.iter().any(|entry| wrote_value(entry, &path)) {
            for entry in &mut entries {
                edit(entry, &path, |parent, key| {
                    drop(parent.remove(&format!("{key}{FORMER_OWNER}")))
                });
            }
        }
    }
    entries
}

fn noted_paths(entries: &[Entry]) -> BTreeSet<FieldPath> {
    fn collect(fields: &Value, path: &[String], found: &mut BTreeSet<FieldPath>) {
        let keys = fields.as_object().into_iter().flatten();
        for (name, inner) in keys.filter_map(|(key, inner)| Some((key.strip_prefix("f:")?, inner)))
        {
            match name.strip_suffix(FORMER_OWNER) {
                Some(name) => drop(found.insert([path, &[name.to_owned()]].concat())),
                None => collect(inner, &[path, &[name.to_owned()]].concat(), found),
            }
        }
    }
    let mut found = BTreeSet::new();
    for fields in entries.iter().filter_map(|entry| entry.fields_v1.as_ref()) {
        collect(&fields.0, &[], &mut found);
    }
    found
}

/// Calls `change` with the field's parent in `fieldsV1` and with the field's key, if the entry has
/// that parent.
fn edit(entry: &mut Entry, path: &[String], change: impl FnOnce(&mut Map<String, Value>, &str)) {
    fn descend(
        node: &mut Map<String, Value>,
        path: &[String],
        change: impl FnOnce(&mut Map<String, Value>, &str),
    ) {
        let key = format!("f:{}", path[0]);
        if path.len() == 1 {
            return change(node, &key);
        }
        // An empty set means the field itself, so one that has lost its last member must go.
        if let Some(Value::Object(inner)) = node.get_mut(&key)
            && !inner.is_empty()
        {
            descend(inner, &path[1..], change);
            if inner.is_empty() {
                node.remove(&key);
            }
        }
    }
    if let Some(Value::Object(root)) = entry.fields_v1.as_mut().map(|fields| &mut fields.0) {
        descend(root, path, change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, minute: u8, spec: Value) -> Entry {
        let entry = json!({
            "manager": manager,
            "operation": operation,
            "time": format!("2026-01-01T00:{minute:02}:00Z"),
            "fieldsV1": {"f:spec": spec},
        });
        serde_json::from_value(entry).unwrap()
    }

    fn owners(entries: &[Entry]) -> Vec<&str> {
        let owners = entries
            .iter()
            .filter(|entry| owns(entry, &["spec", "replicas"]));
        owners
            .filter_map(|entry| entry.manager.as_deref())
            .collect()
    }

    /// `entries` after the operator has changed the replicas.
    fn changed(entries: &[Entry], ownership: FieldOwnership) -> Vec<Entry> {
        let object = json!({"spec": {"replicas": 8}});
        let mut entries = before_write(entries, &paths_of(&object));
        assert!(owners(&entries).is_empty());
        entries.push(entry("unstarve", "Update", 30, json!({"f:replicas": {}})));
        after_write(&entries, &object, ownership)
    }

    fn shared() -> Vec<Entry> {
        vec![
            entry("old", "Apply", 1, json!({"f:replicas": {}})),
            entry(
                "helm",
                "Apply",
                2,
                json!({"f:replicas": {}, "f:paused": {}}),
            ),
            entry("person", "Update", 3, json!({"f:replicas": {}})),
        ]
    }

    #[test]
    fn only_the_last_applier_owns_a_held_field_and_all_own_it_again_afterwards() {
        let held = changed(&shared(), FieldOwnership::Suspended);
        assert_eq!(owners(&held), ["helm"]);
        assert_eq!(changed(&held, FieldOwnership::Suspended), held);
        assert_eq!(changed(&held, FieldOwnership::Restored), shared());
    }

    #[test]
    fn a_field_that_was_deployed_meanwhile_is_not_returned_to_its_earlier_owners() {
        let mut entries = changed(&shared(), FieldOwnership::Suspended);
        entries[1] = entry("helm", "Apply", 9, json!({"f:replicas": {}}));
        let returned = changed(&entries, FieldOwnership::Restored);
        assert_eq!(returned, [entries[1].clone()]);
    }

    #[test]
    fn a_field_that_nobody_owned_is_left_with_no_owner() {
        let entries = [entry("helm", "Apply", 2, json!({"f:paused": {}}))];
        assert_eq!(changed(&entries, FieldOwnership::Suspended), entries);
    }
}
