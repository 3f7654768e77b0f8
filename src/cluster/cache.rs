//! Pruned watch caches of other people's objects, by kind.

use std::{collections::HashMap, sync::Arc};

use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    managed_fields::{LAST_APPLIED, has_traces},
    raw::RawObject,
    schemas::{Schema, Schemas},
    store::RefersTo,
    watch::{Access, Cache},
};
use crate::policy::{
    Problem,
    marks::{KEY_PREFIX, NAME_PREFIX, is_own_name},
};

/// Index keys by which objects can be looked up, besides the names that they refer to. No object
/// can have such a name.
pub mod index {
    /// An object that is named as the operator names its own. It is also indexed under its name.
    pub const OWN: &str = "@own";
    /// A user's object that bears a mark, or that refers to one of the operator's objects.
    pub const MARKED: &str = "@marked";
    /// A user's object whose `managedFields` show the operator.
    pub const TRACED: &str = "@traced";
}

/// A namespaced kind that is cached and written.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// Drops the fields that are never read, above all `managedFields`, because every object of the
    /// kind is kept in memory. Define each kind once, because all its readers share one cache.
    pub prune: fn(&mut DynamicObject),
    /// Returns the names that a pruned object refers to.
    pub refers_to: RefersTo<DynamicObject>,
}

impl Kind {
    pub fn resource(&self) -> ApiResource {
        let kind = GroupVersionKind::gvk(self.group, self.version, self.kind);
        ApiResource::from_gvk_with_plural(&kind, self.plural)
    }

    /// Prunes `object`, and stores its index keys in it.
    pub fn reduce(&self, object: &mut DynamicObject) {
        let name = object.metadata.name.clone().unwrap_or_default();
        let is_traced = has_traces(&object.metadata);
        let labels = object.metadata.labels.iter().flatten();
        let annotations = object.metadata.annotations.iter().flatten();
        let mut notes = labels.chain(annotations.filter(|(key, _)| *key != LAST_APPLIED));
        let is_marked = notes
            .any(|(key, value)| key.starts_with(KEY_PREFIX) || value.contains(NAME_PREFIX))
            || mentions_own_object(&object.data["spec"]);
        (self.prune)(object);
        if let Some(annotations) = &mut object.metadata.annotations {
            annotations.remove(LAST_APPLIED);
        }
        let mut keys = (self.refers_to)(object);
        if is_own_name(&name) {
            keys.extend([index::OWN, &name]);
        } else {
            keys.extend(is_marked.then_some(index::MARKED));
            keys.extend(is_traced.then_some(index::TRACED));
        }
        if !keys.is_empty() {
            object.data["index"] = json!(keys);
        }
    }

    /// The index keys that [`Self::reduce`] has stored in `object`.
    pub fn index_keys(object: &DynamicObject) -> Vec<&str> {
        let keys = object.data["index"].as_array().into_iter().flatten();
        keys.filter_map(Value::as_str).collect()
    }

    fn key(&self) -> Key {
        (self.group, self.version, self.plural)
    }
}

fn mentions_own_object(value: &Value) -> bool {
    match value {
        Value::String(text) => is_own_name(text),
        Value::Array(items) => items.iter().any(mentions_own_object),
        Value::Object(fields) => fields.values().any(mentions_own_object),
        _ => false,
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

type Key = (&'static str, &'static str, &'static str);

pub type Object = Arc<DynamicObject>;

/// Looks objects up, in the caches or in files. Lists are in order of name.
pub trait Objects: Sync {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Object>, Problem>;
    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>, Problem>;
    /// The objects that refer to any of `names`.
    fn referring_to(
        &self,
        kind: &Kind,
        namespace: &str,
        names: &[&str],
    ) -> Result<Vec<Object>, Problem>;
    /// The objects that refer to any of `names`, or all objects if `names` is `None`, for a caller
    /// that can do without them. The empty namespace stands for all namespaces.
    fn peek(
        &self,
        kind: &Kind,
        namespace: &str,
        names: Option<&[&str]>,
    ) -> Result<Vec<Object>, Problem>;
    /// The objects of one namespace whose labels match. This suits a kind with too many objects to
    /// keep them all.
    fn selected(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Object>, Problem>;
    fn schema(&self, kind: &Kind) -> Result<Arc<Schema>, Problem>;
    /// The `wanted` namespaces in which objects of that kind may be found.
    fn namespaces(&self, _: &Kind, _wanted: &dyn Fn(&str) -> bool) -> Vec<String> {
        Vec::new()
    }
    /// Whether the rights to that kind are known to outlast the deletion of a namespace.
    fn has_cluster_rights(&self, _: &Kind) -> bool {
        true
    }
    /// Whether the objects come from files, and not from a cluster.
    fn are_files(&self) -> bool {
        false
    }
}

type KeyAndSelector = (Key, String);

/// One cache for each kind that has been looked up. Lookups never wait, and show the operator's own
/// writes at once. A watch that fails is retried.
pub struct Caches {
    access: Access,
    /// The namespaces that a confined operator serves.
    namespaces: Vec<String>,
    /// By kind and label selector.
    kinds: Mutex<HashMap<KeyAndSelector, Arc<Cache<DynamicObject>>>>,
    schemas: Schemas,
}

impl Caches {
    pub fn new(access: Access, namespaces: Vec<String>) -> Self {
        let schemas = Schemas::new(access.client.clone());
        Self {
            access,
            namespaces,
            kinds: Mutex::default(),
            schemas,
        }
    }

    pub fn of(&self, kind: &Kind) -> Arc<Cache<DynamicObject>> {
        self.selecting(*kind, "")
    }

    fn selecting(&self, kind: Kind, selector: &str) -> Arc<Cache<DynamicObject>> {
        let mut kinds = self.kinds.lock();
        let cache = kinds
            .entry((kind.key(), selector.to_owned()))
            .or_insert_with(|| {
                let reduce = move |raw: &RawObject| {
                    let mut object = raw.parse()?;
                    kind.reduce(&mut object);
                    Ok(object)
                };
                let mut access = self.access.clone();
                access.confined |= !selector.is_empty();
                Arc::new(Cache::selecting(
                    selector,
                    &access,
                    kind.resource(),
                    reduce,
                    Kind::index_keys,
                ))
            });
        cache.clone()
    }
}

impl Objects for Caches {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Object>, Problem> {
        self.of(kind).get(namespace, name)
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>, Problem> {
        self.of(kind).select(namespace, |_| true)
    }

    fn referring_to(
        &self,
        kind: &Kind,
        namespace: &str,
        names: &[&str],
    ) -> Result<Vec<Object>, Problem> {
        self.of(kind).referring_to(namespace, names)
    }

    fn peek(
        &self,
        kind: &Kind,
        namespace: &str,
        names: Option<&[&str]>,
    ) -> Result<Vec<Object>, Problem> {
        self.of(kind).peek(namespace, names)
    }

    fn selected(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Object>, Problem> {
        self.selecting(*kind, selector).peek(namespace, None)
    }

    fn schema(&self, kind: &Kind) -> Result<Arc<Schema>, Problem> {
        let resource = kind.resource();
        self.schemas.get(resource.api_version, resource.kind)
    }

    /// A confined operator may still have a ClusterRole. To find out, this watches the whole
    /// cluster with a selector that matches nothing.
    fn has_cluster_rights(&self, kind: &Kind) -> bool {
        !self.access.confined || self.selected(kind, "", "unstarve.io/nothing").is_ok()
    }

    fn namespaces(&self, kind: &Kind, wanted: &dyn Fn(&str) -> bool) -> Vec<String> {
        if !self.access.confined {
            return self.of(kind).namespaces(wanted);
        }
        let served = self.namespaces.iter();
        served
            .filter(|namespace| wanted(namespace))
            .cloned()
            .collect()
    }
}
