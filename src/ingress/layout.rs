//! How the cluster should look for a limit.

use std::collections::{BTreeMap, BTreeSet};

use kube::{ResourceExt, core::DynamicObject};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    json::{contains, difference, without_nulls},
    overlay,
};
use crate::{
    cluster::Kind,
    decide::LimiterState,
    policy::{
        Limit, Problem,
        limit_undo::{Attachment, HeldKey, Role},
        marks::FIELD_MANAGER,
    },
};

/// The label of the objects that the operator creates.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

#[derive(Default)]
pub struct Layout {
    /// Its `in_force` is left unset. Inspection finds that by comparing `objects` with the cluster.
    pub limiter: LimiterState,
    pub objects: Vec<DesiredObject>,
    /// Why some of the traffic cannot be limited.
    pub problem: Option<Problem>,
    /// Why the proxy's controller has refused one of the objects.
    pub refusal: Option<String>,
    /// The first entry is how the routes refer to the limit. The others are tried if that breaks
    /// the routes.
    pub attachments: Vec<Attachment>,
    /// The routes that can be given a limit of their own, by name.
    pub groups: BTreeMap<String, RouteCounters>,
    /// Whether a group still uses the common limit, because the proxy may not have loaded the group's
    /// own object yet.
    pub is_provisional: bool,
    /// What cannot be done for single routes, and what would change that.
    pub notes: Vec<String>,
}

/// The group that a route belongs to, and how many counters each proxy keeps for the route.
pub struct RouteCounters {
    pub group: String,
    pub counters: u32,
}

/// One object, as it should be.
pub struct DesiredObject {
    pub kind: Kind,
    pub name: String,
    pub role: Role,
    /// The annotations and the spec, in the shape of [`overlay::view`].
    pub wanted: Value,
    /// The resource version of the user's object that `wanted` was made from.
    pub version: Option<String>,
    /// The group of routes whose limit the object holds. `None` for the common limit.
    pub group: Option<String>,
    /// For a route, the names of the operator's objects that it is to refer to.
    pub refers_to: BTreeSet<String>,
}

impl Layout {
    /// Whether the provider can enforce this kind of limit.
    pub fn allows(&self, limit: &Limit) -> bool {
        self.limiter.only.is_none_or(|only| only == limit.kind)
    }
}

impl DesiredObject {
    /// An object that the operator creates. A top-level field of `spec` that is `None` is removed
    /// from the object.
    pub fn created(kind: Kind, name: String, spec: &impl Serialize, limit: Option<Limit>) -> Self {
        let mut spec = json!(spec);
        for field in spec
            .as_object_mut()
            .into_iter()
            .flat_map(|spec| spec.values_mut())
        {
            *field = without_nulls(field);
        }
        let mut wanted = json!({"spec": spec});
        overlay::annotate_limit(&mut wanted, limit);
        Self {
            kind,
            name,
            role: Role::Created,
            version: None,
            wanted,
            group: None,
            refers_to: BTreeSet::new(),
        }
    }

    /// An object of the user's.
    pub fn existing(kind: Kind, object: &DynamicObject, role: Role, wanted: Value) -> Self {
        Self {
            kind,
            name: object.name_any(),
            version: object.resource_version(),
            role,
            wanted,
            group: None,
            refers_to: BTreeSet::new(),
        }
    }

    pub fn key(&self) -> HeldKey<'_> {
        (self.kind.kind, &self.name, self.role)
    }

    /// The merge patch that makes `object` what it should be, unless it already is.
    pub fn patch_for(&self, object: &DynamicObject) -> Option<Value> {
        let current = overlay::view(object);
        if self.role != Role::Created {
            return difference(&current, &self.wanted);
        }
        // Defaults and other people's annotations come back if removed, so they are left alone.
        if contains(&current, &self.wanted) {
            return None;
        }
        let spec = difference(&current["spec"], &self.wanted["spec"]);
        Some(json!({"metadata": self.wanted["metadata"], "spec": spec.unwrap_or(json!({}))}))
    }

    /// The body with which the operator's own object is created.
    pub fn body(&self) -> Value {
        let mut body = difference(&Value::Null, &self.wanted).unwrap_or_default();
        body["metadata"]["labels"] = json!({MANAGED_BY: FIELD_MANAGER});
        body
    }
}
