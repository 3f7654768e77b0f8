//! Changes to objects, as data.

use kube::core::DynamicObject;
use serde_json::Value;

use super::ownership::FieldOwnership;
use crate::cluster::Kind;

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The object's body. Its apiVersion, kind, name and namespace are filled in.
    Create(Value),
    /// A JSON merge patch, refused if the object is no longer at that version.
    Patch {
        resource_version: Option<String>,
        patch: Value,
        /// `None` for the operator's own object.
        ownership: Option<FieldOwnership>,
    },
    /// Succeeds if the object is already gone.
    Delete { resource_version: Option<String> },
}

impl Write {
    pub fn create(kind: &Kind, namespace: &str, name: &str, body: Value) -> Self {
        Self {
            kind: *kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            change: Change::Create(body),
        }
    }

    /// A patch of `seen` that fails if somebody has changed the object since.
    pub fn patch(
        kind: &Kind,
        seen: &DynamicObject,
        patch: Value,
        ownership: Option<FieldOwnership>,
    ) -> Self {
        let resource_version = seen.metadata.resource_version.clone();
        let change = Change::Patch {
            resource_version,
            patch,
            ownership,
        };
        Self::to(kind, seen, change)
    }

    /// A deletion of `seen` that fails if somebody has changed the object since.
    pub fn delete(kind: &Kind, seen: &DynamicObject) -> Self {
        let resource_version = seen.metadata.resource_version.clone();
        Self::to(kind, seen, Change::Delete { resource_version })
    }

    fn to(kind: &Kind, seen: &DynamicObject, change: Change) -> Self {
        Self {
            kind: *kind,
            namespace: seen.metadata.namespace.clone().unwrap_or_default(),
            name: seen.metadata.name.clone().unwrap_or_default(),
            change,
        }
    }
}
