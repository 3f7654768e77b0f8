//! How the cluster should look for a limit.

use std::collections::{BTreeMap, BTreeSet};

use kube::{ResourceExt, core::DynamicObject};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    json::{contains, difference, stored},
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
    /// Without `in_force`, which is found by comparing the parts with the cluster.
    pub limiter: LimiterState,
    pub objects: Vec<DesiredObject>,
    /// Why some of the traffic cannot be limited.
    pub problem: Option<Problem>,
    /// Why the proxy's controller has refused one of the parts.
    pub refusal: Option<String>,
    /// How the routes refer to the limit, followed by what to try if that breaks them.
    pub attachments: Vec<Attachment>,
    /// By name, the routes that can be given a number.
    pub groups: BTreeMap<String, RouteCounters>,
    /// A group has yet to be moved to its own object, which is too new.
    pub is_provisional: bool,
    /// What cannot be done for single routes, and what would change that.
    pub notes: Vec<String>,
}

/// How the proxy counts one route.
pub struct RouteCounters {
    pub group: String,
    pub counters: u32,
}

/// One object, as it should be.
pub struct DesiredObject {
    pub kind: Kind,
    pub name: String,
    pub role: Role,
    /// In the shape of [`overlay::view`].
    pub wanted: Value,
    /// Of the user's object that `wanted` was made from.
    pub version: Option<String>,
    /// The group of routes whose number it holds, if not the common one.
    pub group: Option<String>,
    /// For a route, the names of the operator's objects that it is to refer to.
    pub refers_to: BTreeSet<String>,
}

impl Layout {
    pub fn allows(&self, limit: &Limit) -> bool {
        self.limiter.only.is_none_or(|only| only == limit.kind)
    }
}

impl DesiredObject {
    /// The operator's own object. A field of `spec` that is `None` must be absent.
    pub fn created(kind: Kind, name: String, spec: &impl Serialize, limit: Option<Limit>) -> Self {
        let mut spec = json!(spec);
        for field in spec
            .as_object_mut()
            .into_iter()
            .flat_map(|spec| spec.values_mut())
        {
            *field = stored(field);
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
