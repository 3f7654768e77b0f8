//! What a provider is given to work from.

use std::sync::Arc;

use kube::core::DynamicObject;
use serde_json::Value;

use super::{delay::extra_delay, layout::DesiredObject, overlay, protection::is_being_deleted};
use crate::{
    cluster::{Kind, Object, Objects, PodSummary, StoredPolicy},
    policy::{
        Limit, LimitBy, LimitUndo, Problem, Seconds, StarvationPolicy, UnixTime,
        limit_undo::{Role, Stage},
    },
};

/// How long a new limit object must exist before routes refer to it. This outlasts a proxy's usual
/// delay, and any further delay is added.
const BEFORE_ATTACHING: Seconds = 3.0;

/// A policy, and the cluster around it.
pub struct Context<'a> {
    pub objects: &'a dyn Objects,
    pub policy: &'a StarvationPolicy,
    /// The name of the objects that are created for the policy.
    pub own_name: &'a str,
    pub undo: &'a LimitUndo,
    /// The workload's pods. Empty if they have not been read.
    pub pods: &'a [Arc<PodSummary>],
}

impl<'a> Context<'a> {
    pub fn new(objects: &'a dyn Objects, stored: &'a StoredPolicy, undo: &'a LimitUndo) -> Self {
        Self {
            objects,
            policy: &stored.policy,
            own_name: &stored.own_name,
            undo,
            pods: &[],
        }
    }

    pub fn namespace(&self) -> &str {
        let namespace = self.policy.metadata.namespace.as_deref();
        namespace.unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.policy.metadata.generation.unwrap_or_default()
    }

    pub fn get(&self, kind: &Kind, name: &str) -> Result<Option<Object>, Problem> {
        self.objects.get(kind, self.namespace(), name)
    }

    pub fn referring_to(&self, kind: &Kind, names: &[&str]) -> Result<Vec<Object>, Problem> {
        self.objects.referring_to(kind, self.namespace(), names)
    }

    pub fn by(&self) -> LimitBy {
        let settings = self.policy.spec.rate_limit.as_ref();
        settings.map(|settings| settings.by).unwrap_or_default()
    }

    pub fn has_max_rate(&self) -> bool {
        let settings = self.policy.spec.rate_limit.as_ref();
        settings.is_some_and(|settings| settings.max_requests_per_second.is_some())
    }

    pub fn may_patch_existing(&self) -> bool {
        let settings = self.policy.spec.rate_limit.as_ref();
        settings.is_some_and(|settings| settings.patch_existing)
    }

    /// Whether a route can refer to the operator's object `name` without breaking.
    pub fn may_refer_to(
        &self,
        kind: &Kind,
        name: &str,
        is_attached: bool,
        now: UnixTime,
    ) -> Result<bool, Problem> {
        let held = self.undo.find((kind.kind, name, Role::Created));
        let has_stood = |span| held.is_some_and(|entry| entry.has_been(Stage::InPlace, span, now));
        Ok(match self.get(kind, name)? {
            Some(object) if is_being_deleted(&object) => false,
            Some(object) => is_attached || has_stood(BEFORE_ATTACHING + extra_delay(&object)),
            // Somebody has deleted the object. One attempt to recreate it is quicker than
            // detaching.
            None => is_attached && has_stood(0.0),
        })
    }

    /// The object that the operator creates for the policy's common limit.
    pub fn created(
        &self,
        kind: Kind,
        spec: &impl serde::Serialize,
        limit: Option<Limit>,
    ) -> DesiredObject {
        DesiredObject::created(kind, self.own_name.to_owned(), spec, limit)
    }

    /// A user's object, as [`overlay`] has changed it.
    pub fn patched(&self, kind: Kind, object: &DynamicObject, mut wanted: Value) -> DesiredObject {
        overlay::name_holder(&mut wanted, self.own_name);
        DesiredObject::existing(kind, object, Role::Patched, wanted)
    }
}
