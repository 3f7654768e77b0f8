//! Pruned watch caches of other people's objects, by kind.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};

use super::{
    raw::RawObject,
    store::RefersTo,
    watch::{Access, Cache},
};
use crate::policy::Problem;

/// A namespaced kind that is cached and written.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// Drops what is never read, `managedFields` above all: every object of the kind is kept in
    /// memory. Define each kind once, because all its readers share one cache.
    pub prune: fn(&mut DynamicObject),
    /// Reads the pruned object.
    pub refers_to: RefersTo<DynamicObject>,
}

impl Kind {
    pub fn resource(&self) -> ApiResource {
        let kind = GroupVersionKind::gvk(self.group, self.version, self.kind);
        ApiResource::from_gvk_with_plural(&kind, self.plural)
    }

    fn key(&self) -> Key {
        (self.group, self.version, self.plural)
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

type Key = (&'static str, &'static str, &'static str);

/// Lookups never wait, and show the operator's own writes at once. They fail with one of the
/// reasons in [`super::watch`], and heal by themselves.
pub struct Caches {
    access: Access,
    kinds: Mutex<HashMap<Key, Arc<Cache<DynamicObject>>>>,
}

impl Caches {
    pub fn new(access: Access) -> Self {
        let kinds = Mutex::default();
        Self { access, kinds }
    }

    pub fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<DynamicObject>>, Problem> {
        self.of(kind).get(namespace, name)
    }

    /// In order of name.
    pub fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Arc<DynamicObject>>, Problem> {
        self.of(kind).select(namespace, |_| true)
    }

    /// Those that refer to any of `names`, in order of name.
    pub fn referring_to(
        &self,
        kind: &Kind,
        namespace: &str,
        names: &[&str],
    ) -> Result<Vec<Arc<DynamicObject>>, Problem> {
        self.of(kind).referring_to(namespace, names)
    }

    pub(super) fn of(&self, kind: &Kind) -> Arc<Cache<DynamicObject>> {
        let mut kinds = self.kinds.lock().expect("no panic under the lock");
        let prune = kind.prune;
        let cache = kinds.entry(kind.key()).or_insert_with(|| {
            let reduce = move |raw: &RawObject| {
                let mut object: DynamicObject = raw.parse()?;
                if let Some(annotations) = &mut object.metadata.annotations {
                    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
                }
                prune(&mut object);
                Ok(object)
            };
            Arc::new(Cache::new(
                &self.access,
                kind.resource(),
                reduce,
                kind.refers_to,
            ))
        });
        cache.clone()
    }
}

/// The field manager that most recently set the field at `path`, such as `["spec", "replicas"]`.
pub fn manager_of<'a>(metadata: &'a ObjectMeta, path: &[&str]) -> Option<&'a str> {
    let entries = metadata.managed_fields.iter().flatten();
    let owners = entries.filter(|entry| {
        let fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
        let step = |fields: Option<&'a serde_json::Value>, key| fields?.get(format!("f:{key}"));
        path.iter().fold(fields, step).is_some()
    });
    owners.max_by_key(|entry| &entry.time)?.manager.as_deref()
}
