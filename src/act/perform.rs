//! Carries out changes to cached objects.

use kube::api::Patch;
use serde_json::json;

use super::{
    change::{Change, Write},
    editor::Editor,
    ownership::FieldOwnership,
    writer::{Address, WriteError, Writer},
};
use crate::{cluster::Caches, observe::StaleOwnership, policy::marks::RAISED_LABEL};

/// Sends `write` to the API server. The result shows in `caches` at once.
pub async fn perform(write: &Write, writer: &Writer, caches: &Caches) -> Result<(), WriteError> {
    let cache = caches.of(&write.kind);
    let address = Address {
        resource: cache.resource(),
        namespace: &write.namespace,
        name: &write.name,
        subresource: None,
    };
    match &write.change {
        Change::Create(body) => cache.absorb(&writer.create(&address, body.clone()).await?),
        Change::Patch {
            resource_version,
            patch,
            ownership: Some(ownership),
        } => {
            let version = resource_version.as_deref().unwrap_or_default();
            cache.absorb(
                &Editor { writer, address }
                    .edit(version, patch, *ownership)
                    .await?,
            );
        }
        Change::Patch {
            resource_version,
            patch,
            ownership: None,
        } => {
            let mut patch = patch.clone();
            patch["metadata"]["resourceVersion"] = json!(resource_version);
            cache.absorb(&writer.patch(&address, &Patch::Merge(patch)).await?);
        }
        Change::Delete { resource_version } => {
            writer.delete(&address, resource_version.clone()).await?;
            cache.absorb_deletion(&write.namespace, &write.name);
        }
    }
    Ok(())
}

/// Returns an object's fields to their owners, and removes the operator's label, which may be
/// unreadable.
pub async fn remove_stale_ownership(
    StaleOwnership {
        resource,
        namespace,
        name,
        version,
    }: &StaleOwnership,
    writer: &Writer,
) -> Result<(), WriteError> {
    let address = Address {
        resource,
        namespace,
        name,
        subresource: None,
    };
    let patch = json!({"metadata": {"labels": {RAISED_LABEL: null}}});
    Editor { writer, address }
        .edit(version, &patch, FieldOwnership::Restored)
        .await
        .map(drop)
}
