//! A copy of one kind of object in memory, kept current by a watch.

use std::{
    collections::HashMap,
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

use super::{
    raw::RawObject,
    store::{RefersTo, Store},
};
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
    stores: Mutex<HashMap<String, Arc<Listing<T>>>>,
}

type Reduce<T> = Box<dyn Fn(&RawObject) -> serde_json::Result<T> + Send + Sync>;

struct Shared<T> {
    resource: ApiResource,
    reduce: Reduce<T>,
    refers_to: RefersTo<T>,
    changed: Notify,
}

type Listing<T> = RwLock<Result<Store<T>, Problem>>;

impl<T: Send + Sync + 'static> Cache<T> {
    pub fn new(
        access: &Access,
        resource: ApiResource,
        reduce: impl Fn(&RawObject) -> serde_json::Result<T> + Send + Sync + 'static,
        refers_to: RefersTo<T>,
    ) -> Self {
        Self {
            access: access.clone(),
            shared: Arc::new(Shared {
                resource,
                reduce: Box::new(reduce),
                refers_to,
                changed: Notify::new(),
            }),
            stores: Mutex::default(),
        }
    }

    pub fn resource(&self) -> &ApiResource {
        &self.shared.resource
    }

    pub fn get(&self, namespace: &str, name: &str) -> Result<Option<Arc<T>>, Problem> {
        self.read(namespace, |objects| objects.get(namespace, name).cloned())
    }

    /// The objects of a namespace that pass `wanted`, in order of name.
    pub fn select(
        &self,
        namespace: &str,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<Arc<T>>, Problem> {
        self.read(namespace, |objects| {
            let items = objects.items(namespace);
            items.filter(|item| wanted(item)).cloned().collect()
        })
    }

    /// Those that refer to any of `names`, in order of name.
    pub fn referring_to(&self, namespace: &str, names: &[&str]) -> Result<Vec<Arc<T>>, Problem> {
        self.read(namespace, |objects| objects.referring_to(namespace, names))
    }

    /// Everything that the watch for `namespace` holds: all namespaces, unless confined.
    pub fn all(&self, namespace: &str) -> Result<Vec<Arc<T>>, Problem> {
        self.read(namespace, |objects| objects.all().cloned().collect())
    }

    /// How many objects a namespace has, and how many its watch holds in all.
    pub fn count(&self, namespace: &str) -> Result<(usize, usize), Problem> {
        self.read(namespace, |objects| objects.count(namespace))
    }

    /// Resolves once something has changed since the last call. For a single listener.
    pub async fn changed(&self) {
        self.shared.changed.notified().await;
    }

    /// Takes in the answer to a write, so that the next lookup cannot show the state before it.
    pub fn absorb(&self, object: &RawObject) {
        let item = self.shared.item(object);
        edit(&self.store(object.namespace()), |objects| {
            objects.absorb(object, item)
        });
    }

    /// Hides an object that was just deleted, until the watch reports a later version.
    pub fn absorb_deletion(&self, namespace: &str, name: &str) {
        edit(&self.store(namespace), |objects| {
            objects.hide(namespace, name)
        });
    }

    fn read<R>(&self, namespace: &str, look: impl FnOnce(&Store<T>) -> R) -> Result<R, Problem> {
        let store = self.store(namespace);
        let objects = store.read().expect("no panic under the lock");
        objects.as_ref().map(look).map_err(Problem::clone)
    }

    fn store(&self, namespace: &str) -> Arc<Listing<T>> {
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
    async fn keep_current(self: Arc<Self>, api: Api<RawObject>, store: Arc<Listing<T>>) {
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
    async fn follow(&self, api: &Api<RawObject>, store: &Listing<T>) -> Result<(), Problem> {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = std::pin::pin!(watcher::watcher(api.clone(), config));
        let mut listed = Store::new(self.refers_to);
        loop {
            match tokio::time::timeout(PAGE_DEADLINE, events.next()).await {
                Ok(Some(Ok(Event::InitDone))) => break,
                Ok(Some(Ok(Event::InitApply(object)))) => {
                    listed.witness(&object, self.item(&object))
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
                    let item = self.item(&object);
                    edit(store, |objects| objects.witness(&object, item));
                }
                Some(Ok(Event::Delete(object))) => {
                    edit(store, |objects| objects.witness_deletion(&object))
                }
                Some(Err(error @ watcher::Error::WatchStartFailed(_))) => {
                    return Err(self.explain(&error));
                }
                _ => return Ok(()),
            }
        }
    }

    fn item(&self, object: &RawObject) -> Option<T> {
        let item = (self.reduce)(object).inspect_err(|error| {
            let (kind, namespace, name) = (&self.resource.kind, object.namespace(), object.name());
            tracing::warn!(kind, namespace, name, %error, "skipping an unreadable object");
        });
        item.ok()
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

fn edit<T>(store: &Listing<T>, change: impl FnOnce(&mut Store<T>)) {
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
