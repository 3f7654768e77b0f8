//! A copy of one kind of object in memory, kept current by a watch.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, RwLock},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, Client,
    core::ApiResource,
    runtime::watcher::{self, Event},
};
use tokio::sync::Notify;

use super::raw::RawObject;
use crate::policy::Problem;

/// The reason given while a first listing is under way. It passes by itself within moments.
pub const NOT_SYNCED: &str = "CacheNotSynced";
/// The cluster does not serve the kind.
pub const CRD_MISSING: &str = "CrdMissing";
/// The operator lacks a permission.
pub const FORBIDDEN: &str = "Forbidden";
/// The API server is down, slow, or answers nonsense.
pub const UNAVAILABLE: &str = "ApiServerUnavailable";

/// A page is held unpruned, so its size sets the peak of memory.
const PAGE_SIZE: u32 = 200;
const PAGE_DEADLINE: Duration = Duration::from_secs(20);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(8);

/// The API server, and how much of it may be watched.
#[derive(Clone)]
pub struct Access {
    pub client: Client,
    /// Each namespace is watched by itself, which needs only Roles.
    pub confined: bool,
}

/// The objects of one kind, each reduced to a `T`. A watch starts at the first lookup, and lookups
/// never wait: until it has listed, and while it fails, they return the cause.
pub struct Cache<T> {
    access: Access,
    shared: Arc<Shared<T>>,
    /// By namespace when confined; otherwise one, under the empty name.
    stores: Mutex<HashMap<String, Arc<Store<T>>>>,
}

type Reduce<T> = Box<dyn Fn(&RawObject) -> serde_json::Result<T> + Send + Sync>;

struct Shared<T> {
    resource: ApiResource,
    reduce: Reduce<T>,
    changed: Notify,
}

type Store<T> = RwLock<Result<Objects<T>, Problem>>;

struct Objects<T> {
    /// By namespace, then by name.
    entries: HashMap<String, BTreeMap<String, Entry<T>>>,
    /// The newest version that the watch has reported.
    watched_to: u64,
}

struct Entry<T> {
    version: u64,
    /// `None` for an object that cannot be read, or that was deleted ahead of the watch.
    item: Option<Arc<T>>,
}

impl<T: Send + Sync + 'static> Cache<T> {
    pub fn new(
        access: &Access,
        resource: ApiResource,
        reduce: impl Fn(&RawObject) -> serde_json::Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            access: access.clone(),
            shared: Arc::new(Shared {
                resource,
                reduce: Box::new(reduce),
                changed: Notify::new(),
            }),
            stores: Mutex::default(),
        }
    }

    pub fn resource(&self) -> &ApiResource {
        &self.shared.resource
    }

    pub fn get(&self, namespace: &str, name: &str) -> Result<Option<Arc<T>>, Problem> {
        self.read(namespace, |objects| {
            objects.entries.get(namespace)?.get(name)?.item.clone()
        })
    }

    /// The objects of a namespace that pass `wanted`, in order of name.
    pub fn select(
        &self,
        namespace: &str,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<Arc<T>>, Problem> {
        self.read(namespace, |objects| {
            let entries = objects
                .entries
                .get(namespace)
                .into_iter()
                .flat_map(|n| n.values());
            let items = entries.filter_map(|entry| entry.item.as_ref());
            items.filter(|item| wanted(item)).cloned().collect()
        })
    }

    /// Everything that the watch for `namespace` holds: all namespaces, unless confined.
    pub fn all(&self, namespace: &str) -> Result<Vec<Arc<T>>, Problem> {
        self.read(namespace, |objects| {
            let entries = objects.entries.values().flat_map(|named| named.values());
            entries.filter_map(|entry| entry.item.clone()).collect()
        })
    }

    /// How many objects a namespace has, and how many its watch holds in all.
    pub fn count(&self, namespace: &str) -> Result<(usize, usize), Problem> {
        self.read(namespace, |objects| {
            let here = objects.entries.get(namespace).map_or(0, BTreeMap::len);
            (here, objects.entries.values().map(BTreeMap::len).sum())
        })
    }

    /// Resolves once something has changed since the last call. For a single listener.
    pub async fn changed(&self) {
        self.shared.changed.notified().await;
    }

    /// Takes in the answer to a write, so that the next lookup cannot show the state before it.
    pub fn absorb(&self, object: &RawObject) {
        let entry = self.shared.entry(object);
        edit(&self.store(object.namespace()), |objects| {
            // If the watch is ahead, it may already have reported the object's deletion.
            if object.version() > objects.watched_to {
                objects.put(object, entry);
            }
        });
    }

    /// Hides an object that was just deleted, until the watch reports a later version.
    pub fn absorb_deletion(&self, namespace: &str, name: &str) {
        edit(&self.store(namespace), |objects| {
            if let Some(entry) = objects
                .entries
                .get_mut(namespace)
                .and_then(|n| n.get_mut(name))
            {
                entry.item = None;
            }
        });
    }

    fn read<R>(&self, namespace: &str, look: impl FnOnce(&Objects<T>) -> R) -> Result<R, Problem> {
        let store = self.store(namespace);
        let objects = store.read().expect("no panic under the lock");
        objects.as_ref().map(look).map_err(Problem::clone)
    }

    fn store(&self, namespace: &str) -> Arc<Store<T>> {
        let scope = if self.access.confined { namespace } else { "" };
        let mut stores = self.stores.lock().expect("no panic under the lock");
        if let Some(store) = stores.get(scope) {
            return store.clone();
        }
        let resource = self.resource();
        let message = format!("{} have not been listed yet", full_name(resource));
        let store = Arc::new(RwLock::new(Err(Problem::new(NOT_SYNCED, message))));
        let client = self.access.client.clone();
        let api = match scope {
            "" => Api::all_with(client, resource),
            _ => Api::namespaced_with(client, scope, resource),
        };
        tokio::spawn(self.shared.clone().keep_current(api, store.clone()));
        stores.insert(scope.to_owned(), store.clone());
        store
    }
}

impl<T> Shared<T> {
    async fn keep_current(self: Arc<Self>, api: Api<RawObject>, store: Arc<Store<T>>) {
        let mut retry = FIRST_RETRY;
        loop {
            let started = tokio::time::Instant::now();
            if let Err(problem) = self.follow(&api, &store).await {
                let mut objects = store.write().expect("no panic under the lock");
                if objects.as_ref().err() != Some(&problem) {
                    tracing::info!(reason = problem.reason, "{problem}");
                }
                *objects = Err(problem);
                self.changed.notify_one();
            }
            if started.elapsed() > PAGE_DEADLINE {
                retry = FIRST_RETRY;
            }
            tokio::time::sleep(retry.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
            retry = LAST_RETRY.min(retry * 2);
        }
    }

    /// Lists, then watches. A watch that merely breaks is no problem unless the next listing fails.
    async fn follow(&self, api: &Api<RawObject>, store: &Store<T>) -> Result<(), Problem> {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = std::pin::pin!(watcher::watcher(api.clone(), config));
        let mut listed = Objects {
            entries: HashMap::new(),
            watched_to: 0,
        };
        loop {
            match tokio::time::timeout(PAGE_DEADLINE, events.next()).await {
                Ok(Some(Ok(Event::InitDone))) => break,
                Ok(Some(Ok(Event::InitApply(object)))) => {
                    listed.witness(&object, Some(self.entry(&object)))
                }
                Ok(Some(Ok(_))) => {}
                Ok(Some(Err(error))) => return Err(self.explain(&error)),
                Ok(None) | Err(_) => return Err(self.unavailable("no answer in time")),
            }
        }
        *store.write().expect("no panic under the lock") = Ok(listed);
        loop {
            self.changed.notify_one();
            match events.next().await {
                Some(Ok(Event::Apply(object))) => {
                    let entry = self.entry(&object);
                    edit(store, |objects| objects.witness(&object, Some(entry)));
                }
                Some(Ok(Event::Delete(object))) => {
                    edit(store, |objects| objects.witness(&object, None))
                }
                Some(Err(error @ watcher::Error::WatchStartFailed(_))) => {
                    return Err(self.explain(&error));
                }
                _ => return Ok(()),
            }
        }
    }

    fn entry(&self, object: &RawObject) -> Entry<T> {
        let item = (self.reduce)(object).inspect_err(|error| {
            let (kind, namespace, name) = (&self.resource.kind, object.namespace(), object.name());
            tracing::warn!(kind, namespace, name, %error, "skipping an unreadable object");
        });
        Entry {
            version: object.version(),
            item: item.ok().map(Arc::new),
        }
    }

    fn explain(&self, error: &watcher::Error) -> Problem {
        let (watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) =
            error
        else {
            return self.unavailable(&error.to_string());
        };
        let name = full_name(&self.resource);
        match error {
            kube::Error::Api(status) if status.code == 404 => Problem::new(
                CRD_MISSING,
                format!(
                    "the cluster has no CRD for {name} {}",
                    self.resource.version
                ),
            ),
            kube::Error::Api(status) if status.code == 403 => Problem::new(
                FORBIDDEN,
                format!(
                    "the operator may not list and watch {name}: grant its ServiceAccount that"
                ),
            ),
            kube::Error::Api(status) => self.unavailable(&status.message),
            other => self.unavailable(&other.to_string()),
        }
    }

    fn unavailable(&self, cause: &str) -> Problem {
        let message = format!("cannot list {}: {cause:.200}", full_name(&self.resource));
        Problem::new(UNAVAILABLE, message)
    }
}

impl<T> Objects<T> {
    /// Takes in what the watch reports. No entry means a deletion.
    fn witness(&mut self, object: &RawObject, entry: Option<Entry<T>>) {
        self.watched_to = self.watched_to.max(object.version());
        match entry {
            Some(entry) => self.put(object, entry),
            None => self.remove(object),
        }
    }

    fn put(&mut self, object: &RawObject, entry: Entry<T>) {
        let named = self
            .entries
            .entry(object.namespace().to_owned())
            .or_default();
        let is_news = |held: &Entry<T>| held.version < entry.version || held.version == u64::MAX;
        if named.get(object.name()).is_none_or(is_news) {
            named.insert(object.name().to_owned(), entry);
        }
    }

    fn remove(&mut self, object: &RawObject) {
        let Some(named) = self.entries.get_mut(object.namespace()) else {
            return;
        };
        let held = named.get(object.name());
        if held.is_some_and(|held| held.version <= object.version()) {
            named.remove(object.name());
        }
        if named.is_empty() {
            self.entries.remove(object.namespace());
        }
    }
}

fn edit<T>(store: &Store<T>, change: impl FnOnce(&mut Objects<T>)) {
    if let Ok(objects) = &mut *store.write().expect("no panic under the lock") {
        change(objects);
    }
}

/// The name that RBAC rules and kubectl use, such as `middlewares.traefik.io`.
fn full_name(resource: &ApiResource) -> String {
    match resource.group.as_str() {
        "" => resource.plural.clone(),
        group => format!("{}.{group}", resource.plural),
    }
}
