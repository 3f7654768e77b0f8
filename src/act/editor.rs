//! Changes a user's object, and leaves no field of it owned by the operator.
//!
//! The API server makes the writer the owner of every changed field, so giving up ownership takes a
//! second write. Neither a deploy nor a crash between the two writes may cause a conflict. So a
//! field that somebody applies is changed by applying it in that manager's name. Replicas are
//! changed through the scale subresource, which records no owner where there was none.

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

/// How often to try giving up ownership. An object's controller may write its status between any
/// two calls.
const OWNERSHIP_TRIES: usize = 5;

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
        let suspended = ownership::before_write(&live.entries, &paths);
        let (sets, removals) = (
            without(patch, Value::is_null),
            without(patch, |value| !value.is_null()),
        );
        let (changed, rest) = match self.last_applier(&live, &ownership::paths_of(&sets)) {
            Some(applier) => (self.apply_as(applier, &live, &sets).await?, removals),
            None => (self.patch(&live, patch, &suspended).await?, json!({})),
        };
        let after = changed.entries.clone();
        self.release_ownership(changed, &rest, ownership, |now| {
            ownership::without_own_write(now, &suspended, &after)
        })
        .await
    }

    /// Applies `patch` to the metadata, and suspends the ownership of `field` until
    /// [`Self::finish`].
    pub async fn prepare(
        &self,
        version: &str,
        patch: &Value,
        field: FieldPath,
    ) -> Result<LiveObject, WriteError> {
        let live = self.read(Some(version)).await?;
        let paths = [ownership::paths_of(patch), vec![field]].concat();
        self.patch(
            &live,
            patch,
            &ownership::before_write(&live.entries, &paths),
        )
        .await
    }

    /// Gives up every field that the operator owns. `removals` is a merge patch that only removes
    /// fields.
    pub async fn finish(
        &self,
        removals: &Value,
        ownership: FieldOwnership,
    ) -> Result<RawObject, WriteError> {
        self.release_ownership(
            self.read(None).await?,
            removals,
            ownership,
            <[Entry]>::to_vec,
        )
        .await
    }

    async fn release_ownership(
        &self,
        mut live: LiveObject,
        removals: &Value,
        ownership: FieldOwnership,
        entries_of: impl Fn(&[Entry]) -> Vec<Entry>,
    ) -> Result<RawObject, WriteError> {
        for _ in 0..OWNERSHIP_TRIES {
            let mut object = live.json.clone();
            json_patch::merge(&mut object, removals);
            let entries = ownership::after_write(&entries_of(&live.entries), &object, ownership);
            let is_same = entries.len() == live.entries.len()
                && entries.iter().all(|entry| live.entries.contains(entry));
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

    /// The manager in whose name `paths` can be applied. It must use the operator's API version, so
    /// that the paths mean the same. `kubectl` is left out if the object has the annotation of
    /// client-side apply, which the API server would rewrite.
    fn last_applier<'a>(&self, live: &'a LiveObject, paths: &[FieldPath]) -> Option<&'a Entry> {
        let has_annotation = !live.json["metadata"]["annotations"][LAST_APPLIED].is_null();
        ownership::last_applier(&live.entries, paths).filter(|entry| {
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
        let fields = applier
            .fields_v1
            .as_ref()
            .map_or(&Value::Null, |fields| &fields.0);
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
        self.read_answer(live, answer).await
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
        self.read_answer(live, answer).await
    }

    /// Reports a refused write as outdated if the object has changed since `before`. Admission runs
    /// before the version is checked, so it can mistake an outdated write for one that undoes a
    /// deploy.
    async fn read_answer(
        &self,
        before: &LiveObject,
        answer: Result<RawObject, WriteError>,
    ) -> Result<LiveObject, WriteError> {
        if matches!(&answer, Err(WriteError::Failed(problem)) if problem.reason == Reason::Forbidden)
        {
            self.read(Some(before.version())).await?;
        }
        LiveObject::new(answer?)
    }

    /// Reads the object with a patch that changes nothing. That checks `version`, and needs no
    /// right that the next write does not need.
    async fn read(&self, version: Option<&str>) -> Result<LiveObject, WriteError> {
        let patch = version.map_or(
            json!({}),
            |version| json!({"metadata": {"resourceVersion": version}}),
        );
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
            Some((name.clone(), without(value, is_dropped))).filter(|(_, rest)| *rest != json!({}))
        }
        _ => (!is_dropped(value)).then(|| (name.clone(), value.clone())),
    });
    Value::Object(kept.collect())
}
