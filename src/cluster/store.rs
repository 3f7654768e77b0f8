//! The objects that one watch holds, by name and by what they refer to.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::raw::RawObject;

/// Returns the names that an item refers to, such as a pod's workload. They are indexed, so that a
/// policy finds its objects without going through its whole namespace.
pub type RefersTo<T> = fn(&T) -> Vec<&str>;

pub struct Store<T> {
    namespaces: HashMap<String, Namespace<T>>,
    refers_to: RefersTo<T>,
    /// The newest version that the watch has reported.
    watched_to: u64,
}

struct Namespace<T> {
    entries: BTreeMap<String, Entry<T>>,
    /// Pairs of a name that is referred to, and the name of the object that refers to it.
    references: BTreeSet<(Box<str>, Box<str>)>,
}

struct Entry<T> {
    version: u64,
    /// `None` if the object cannot be read, or if the operator has deleted it and the watch has not
    /// yet reported that.
    item: Option<Arc<T>>,
}

impl<T> Store<T> {
    pub fn new(refers_to: RefersTo<T>) -> Self {
        Self {
            namespaces: HashMap::new(),
            refers_to,
            watched_to: 0,
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        let entries = &self.namespaces.get(namespace)?.entries;
        entries.get(name)?.item.as_ref()
    }

    /// The items of a namespace, in order of name.
    pub fn items(&self, namespace: &str) -> impl Iterator<Item = &Arc<T>> {
        let namespace = self.namespaces.get(namespace);
        namespace.into_iter().flat_map(Namespace::items)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.keys().map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.namespaces.values().flat_map(Namespace::items)
    }

    /// The items that refer to any of `names`, each once and in order of name.
    pub fn referring_to(&self, namespace: &str, names: &[&str]) -> Vec<Arc<T>> {
        let Some(Namespace { references, .. }) = self.namespaces.get(namespace) else {
            return Vec::new();
        };
        let mut found = BTreeSet::new();
        for &name in names {
            let onward = references.range((name.into(), Box::default())..);
            let matching = onward.take_while(|(to, _)| **to == *name);
            found.extend(matching.map(|(_, from)| from));
        }
        let items = found.iter().filter_map(|name| self.get(namespace, name));
        items.cloned().collect()
    }

    /// The items of all namespaces that refer to any of `names`.
    pub fn all_referring_to(&self, names: &[&str]) -> Vec<Arc<T>> {
        let namespaces = self.namespaces.keys();
        namespaces
            .flat_map(|namespace| self.referring_to(namespace, names))
            .collect()
    }

    /// How many objects a namespace has, and how many there are in all.
    pub fn count(&self, namespace: &str) -> (usize, usize) {
        let size = |namespace: &Namespace<T>| namespace.entries.len();
        let here = self.namespaces.get(namespace).map_or(0, size);
        (here, self.namespaces.values().map(size).sum())
    }

    /// Stores an object that the watch has reported. `item` is `None` if the object cannot be read.
    pub fn apply(&mut self, object: &RawObject, item: Option<T>) {
        self.watched_to = self.watched_to.max(object.version());
        self.put(object, item);
    }

    pub fn apply_deletion(&mut self, object: &RawObject) {
        self.watched_to = self.watched_to.max(object.version());
        let Some(namespace) = self.namespaces.get_mut(object.namespace()) else {
            return;
        };
        let held = namespace.entries.get(object.name());
        if held.is_some_and(|held| held.version <= object.version()) {
            namespace.hide(object.name(), self.refers_to);
            namespace.entries.remove(object.name());
        }
        if namespace.entries.is_empty() {
            self.namespaces.remove(object.namespace());
        }
    }

    /// Stores the API server's answer to a write.
    pub fn absorb(&mut self, object: &RawObject, item: Option<T>) {
        // If the watch is ahead, it may already have reported the object's deletion.
        if object.version() > self.watched_to {
            self.put(object, item);
        }
    }

    /// Hides an object until a later version of it arrives.
    pub fn hide(&mut self, namespace: &str, name: &str) {
        if let Some(namespace) = self.namespaces.get_mut(namespace) {
            namespace.hide(name, self.refers_to);
        }
    }

    fn put(&mut self, object: &RawObject, item: Option<T>) {
        let (name, version) = (object.name(), object.version());
        let namespace = self.namespaces.entry(object.namespace().to_owned());
        let namespace = namespace.or_insert_with(|| Namespace {
            entries: BTreeMap::new(),
            references: BTreeSet::new(),
        });
        let is_news = |held: &Entry<T>| held.version < version || held.version == u64::MAX;
        if namespace.entries.get(name).is_none_or(is_news) {
            namespace.hide(name, self.refers_to);
            let referred = item.iter().flat_map(self.refers_to);
            (namespace.references).extend(referred.map(|to| (to.into(), name.into())));
            let item = item.map(Arc::new);
            (namespace.entries).insert(name.to_owned(), Entry { version, item });
        }
    }
}

impl<T> Namespace<T> {
    fn items(&self) -> impl Iterator<Item = &Arc<T>> {
        self.entries
            .values()
            .filter_map(|entry| entry.item.as_ref())
    }

    fn hide(&mut self, name: &str, refers_to: RefersTo<T>) {
        let item = self
            .entries
            .get_mut(name)
            .and_then(|entry| entry.item.take());
        for to in item.as_deref().into_iter().flat_map(refers_to) {
            self.references.remove(&(to.into(), name.into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NAMESPACES: [&str; 2] = ["one", "two"];
    const NAMES: [&str; 4] = ["a", "a-b", "ab", "b"];

    fn object(namespace: &str, name: &str, version: u64) -> RawObject {
        let version = version.to_string();
        let metadata = json!({"namespace": namespace, "name": name, "resourceVersion": version});
        serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap()
    }

    #[test]
    fn looking_up_by_reference_agrees_with_going_through_the_namespace() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut store = Store::<(u64, Vec<&'static str>)>::new(|(_, names)| names.clone());
        for step in 0..2000 {
            let namespace = random.choice(NAMESPACES).unwrap();
            let name = random.choice(NAMES).unwrap();
            let mut some = || NAMES.into_iter().filter(|_| random.bool()).collect();
            let (referred, wanted): (Vec<_>, Vec<_>) = (some(), some());
            // Versions arrive out of order.
            let object = object(namespace, name, step + random.u64(..8));
            match random.u8(..6) {
                0 => store.apply_deletion(&object),
                1 => store.hide(namespace, name),
                2 => store.apply(&object, None),
                3 => store.absorb(&object, Some((step, referred))),
                _ => store.apply(&object, Some((step, referred))),
            }
            let items = store.items(namespace).cloned();
            let expected = items.filter(|item| item.1.iter().any(|to| wanted.contains(to)));
            let expected: Vec<_> = expected.collect();
            assert_eq!(store.referring_to(namespace, &wanted), expected);
        }
    }
}
