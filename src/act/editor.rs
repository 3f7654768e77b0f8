//! Changes a user's object, and leaves no field of it owned by the operator.
//!
//! The API server gives every changed field to the writer, so that takes a second write. Neither
//! the moment between the two nor a crash in it may cause a conflict. A field that somebody applies
//! is therefore changed by applying it in that manager's name, and replicas are changed through the
//! scale subresource, which records no owner where there was none.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry as Entry;
use kube::api::Patch;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ownership::{self, FieldOwnership, FieldPath},
    writer::{Address, WriteError, Writer},
};
use crate::{
    cluster::{RawObject, managed_fields::LAST_APPLIED},
    policy::{Problem, Reason},
};

/// An object's own controller may write its status between any two calls.
const SETTLING_TRIES: usize = 5;

pub struct Editor<'a> {
    pub writer: &'a Writer,
    pub address: Address<'a>,
}

/// An object as the API server has just sent it, with the `managedFields` that caches drop.
pub struct LiveObject {
    pub raw: RawObject,
    json: Value,
    entries: Vec<Entry>,
}

impl Editor<'_> {
    /// Makes the merge `patch`, provided that the object is still at `version`.
    pub async fn edit(
        &self,
        version: &str,
        patch: &Value,
        ownership: FieldOwnership,
    ) -> Result<RawObject, WriteError> {
        let (live, paths) = (self.read(Some(version)).await?, ownership::paths_of(patch));
        let suspended = ownership::suspended(&live.entries, &paths);
        let (sets, removals) = (
            without(patch, Value::is_null),
            without(patch, |it| !it.is_null()),
        );
        let (changed, rest) = match self.applier(&live, &ownership::paths_of(&sets)) {
            Some(applier) => (self.apply_as(applier, &live, &sets).await?, removals),
            None => (self.patch(&live, patch, &suspended).await?, json!({})),
        };
        let after = changed.entries.clone();
        self.settle(changed, &rest, ownership, |now| {
            ownership::reverted(now, &suspended, &after)
        })
        .await
    }

    /// Makes `patch` to the metadata, and takes `field` from its owners until [`Self::finish`].
    pub async fn prepare(
        &self,
        version: &str,
        patch: &Value,
        field: FieldPath,
    ) -> Result<LiveObject, WriteError> {
        let live = self.read(Some(version)).await?;
        let paths = [ownership::paths_of(patch), vec![field]].concat();
        self.patch(&live, patch, &ownership::suspended(&live.entries, &paths))
            .await
    }

    /// Gives up whatever the operator owns. `removals` is a merge patch that sets nothing.
    pub async fn finish(
        &self,
        removals: &Value,
        ownership: FieldOwnership,
    ) -> Result<RawObject, WriteError> {
        self.settle(
            self.read(None).await?,
            removals,
            ownership,
            <[Entry]>::to_vec,
        )
        .await
    }

    async fn settle(
        &self,
        mut live: LiveObject,
        removals: &Value,
        ownership: FieldOwnership,
        entries_of: impl Fn(&[Entry]) -> Vec<Entry>,
    ) -> Result<RawObject, WriteError> {
        for _ in 0..SETTLING_TRIES {
            let mut object = live.json.clone();
            json_patch::merge(&mut object, removals);
            let entries = ownership::settled(&entries_of(&live.entries), &object, ownership);
            let is_same = entries.len() == live.entries.len()
                && entries.iter().all(|it| live.entries.contains(it));
            if is_same && object == live.json {
                return Ok(live.raw);
            }
            match self.patch(&live, removals, &entries).await {
                Err(WriteError::Outdated) => live = self.read(None).await?,
                done => return Ok(done?.raw),
            }
        }
        Err(WriteError::Outdated)
    }

    /// Only one whose paths mean the same as ours. For `kubectl`, the API server would also rewrite
    /// the annotation that client-side apply keeps.
    fn applier<'a>(&self, live: &'a LiveObject, paths: &[FieldPath]) -> Option<&'a Entry> {
        let has_annotation = !live.json["metadata"]["annotations"][LAST_APPLIED].is_null();
        ownership::applier(&live.entries, paths).filter(|entry| {
            entry.api_version.as_ref() == Some(&self.address.resource.api_version)
                && !(has_annotation && entry.manager.as_deref() == Some("kubectl"))
        })
    }

    async fn apply_as(
        &self,
        applier: &Entry,
        live: &LiveObject,
        sets: &Value,
    ) -> Result<LiveObject, WriteError> {
        let fields = applier.fields_v1.as_ref().map_or(&Value::Null, |it| &it.0);
        let mut manifest = ownership::extract(&live.json, fields);
        json_patch::merge(&mut manifest, sets);
        let Address {
            resource,
            namespace,
            name,
            ..
        } = self.address;
        let identity = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"namespace": namespace, "name": name, "resourceVersion": live.version(), "managedFields": null},
            "status": null,
        });
        json_patch::merge(&mut manifest, &identity);
        let manager = applier.manager.as_deref().unwrap_or_default();
        let answer = self.writer.apply(&self.address, manifest, manager).await;
        self.written(live, answer).await
    }

    async fn patch(
        &self,
        live: &LiveObject,
        patch: &Value,
        entries: &[Entry],
    ) -> Result<LiveObject, WriteError> {
        let mut patch = patch.clone();
        patch["metadata"]["resourceVersion"] = json!(live.version());
        // An empty list would have the API server forget all owners.
        if !entries.is_empty() {
            patch["metadata"]["managedFields"] = json!(entries);
        }
        let answer = self.writer.patch(&self.address, &Patch::Merge(patch)).await;
        self.written(live, answer).await
    }

    /// Admission runs before the version is checked, so it can take a write that a deploy has
    /// overtaken for one that undoes the deploy.
    async fn written(
        &self,
        before: &LiveObject,
        answer: Result<RawObject, WriteError>,
    ) -> Result<LiveObject, WriteError> {
        if matches!(&answer, Err(WriteError::Failed(it)) if it.reason == Reason::Forbidden) {
            self.read(Some(before.version())).await?;
        }
        LiveObject::new(answer?)
    }

    /// A patch that changes nothing checks the version, and needs no right beyond the next write's.
    async fn read(&self, version: Option<&str>) -> Result<LiveObject, WriteError> {
        let patch = version.map_or(json!({}), |it| json!({"metadata": {"resourceVersion": it}}));
        LiveObject::new(
            self.writer
                .patch(&self.address, &Patch::Merge(patch))
                .await?,
        )
    }
}

impl LiveObject {
    fn new(raw: RawObject) -> Result<Self, WriteError> {
        let parts = raw.parse::<Value>().and_then(|json| {
            let entries = Option::<Vec<Entry>>::deserialize(&json["metadata"]["managedFields"])?;
            Ok((json, entries.unwrap_or_default()))
        });
        let (json, entries) = parts.map_err(|error| {
            Problem::new(
                Reason::ApiServerUnavailable,
                format!("the API server's answer cannot be read: {error}"),
            )
        })?;
        Ok(Self { raw, json, entries })
    }

    pub fn version(&self) -> &str {
        self.json["metadata"]["resourceVersion"]
            .as_str()
            .unwrap_or_default()
    }
}

/// A merge patch without the values that `is_dropped`.
fn without(patch: &Value, is_dropped: fn(&Value) -> bool) -> Value {
    let fields = patch.as_object().into_iter().flatten();
    let kept = fields.filter_map(|(name, value)| match value {
        Value::Object(_) => {
            Some((name.clone(), without(value, is_dropped))).filter(|(_, it)| *it != json!({}))
        }
        _ => (!is_dropped(value)).then(|| (name.clone(), value.clone())),
    });
    Value::Object(kept.collect())
}
