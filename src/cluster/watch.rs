//! A copy of one kind of object in memory, kept current by a watch.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::{
    Api, Client,
    core::ApiResource,
    runtime::watcher::{self, Event},
};
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    raw::RawObject,
    store::{RefersTo, Store},
};
use crate::policy::{Problem, Reason};

/// The objects in one answer to a list request. They are in memory unpruned, so this sets the peak
/// of memory.
const PAGE_SIZE: u32 = 200;
const PAGE_DEADLINE: Duration = Duration::from_secs(20);
/// A resumed watch sends nothing until something changes. It counts as working again if no error
/// comes within this time.
const RESUME_DEADLINE: Duration = Duration::from_secs(2);
/// How long to wait before asking again for a kind that is missing or forbidden. Any lookup except
/// [`Cache::peek`] ends the wait early.
const IDLE_RETRY: Duration = Duration::from_secs(300);
const BACK_OFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(300))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

/// The client for the API server, and whether it may watch the whole cluster.
#[derive(Clone)]
pub struct Access {
    pub client: Client,
    /// If true, each namespace has its own watch, which needs only Roles and no ClusterRole.
    pub confined: bool,
}

/// The objects of one kind, each reduced to a `T`. The first lookup starts the watch. Lookups never
/// wait: they return a problem until the first listing is complete, and while the watch fails.
pub struct Cache<T> {
    access: Access,
    shared: Arc<Shared<T>>,
    /// The contents of each namespace's watch. Unless confined, there is one watch, under the empty
    /// name.
    stores: Mutex<HashMap<String, Arc<SharedContents<T>>>>,
}

type Reduce<T> = Box<dyn Fn(&RawObject) -> serde_json::Result<T> + Send + Sync>;

struct Shared<T> {
    resource: ApiResource,
    reduce: Reduce<T>,
    refers_to: RefersTo<T>,
    /// A label selector, or empty.
    selector: String,
    changed: Notify,
    /// Notified when a lookup other than a peek has failed, so that the watch retries at once.
    missed: Notify,
}

type SharedContents<T> = RwLock<Contents<T>>;

struct Contents<T> {
    current: Store<T>,
    /// A listing under way, which will replace `current`.
    next: Option<Store<T>>,
    /// Why `current` cannot be trusted.
    failure: Option<Problem>,
}

impl<T> Contents<T> {
    /// The current store and any listing under way. A write must reach both, because the listing
    /// may have begun before the write.
    fn stores(&mut self) -> impl Iterator<Item = &mut Store<T>> {
        [&mut self.current].into_iter().chain(&mut self.next)
    }
}

impl<T: Send + Sync + 'static> Cache<T> {
    pub fn new(
        access: &Access,
        resource: ApiResource,
        reduce: impl Fn(&RawObject) -> serde_json::Result<T> + Send + Sync + 'static,
        refers_to: RefersTo<T>,
    ) -> Self {
        Self::selecting("", access, resource, reduce, refers_to)
    }

    /// Like [`Self::new`], but holds only the objects whose labels match `selector`.
    pub fn selecting(
        selector: &str,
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
                selector: selector.to_owned(),
                changed: Notify::new(),
                missed: Notify::new(),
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

    /// The objects that refer to any of `names`, in order of name.
    pub fn referring_to(&self, namespace: &str, names: &[&str]) -> Result<Vec<Arc<T>>, Problem> {
        self.read(namespace, |objects| objects.referring_to(namespace, names))
    }

    /// The objects that refer to any of `names`, or all objects if `names` is `None`. The empty
    /// namespace stands for all namespaces. This is for a caller that can do without the objects: a
    /// failed peek does not make the watch retry a missing or forbidden kind.
    pub fn peek(&self, namespace: &str, names: Option<&[&str]>) -> Result<Vec<Arc<T>>, Problem> {
        self.read_passively(namespace, |objects| match (namespace, names) {
            ("", Some(names)) => objects.all_referring_to(names),
            (_, Some(names)) => objects.referring_to(namespace, names),
            ("", None) => objects.all().cloned().collect(),
            (_, None) => objects.items(namespace).cloned().collect(),
        })
    }

    /// Everything that the watch for `namespace` holds: all namespaces, unless confined.
    pub fn all(&self, namespace: &str) -> Result<Vec<Arc<T>>, Problem> {
        self.read(namespace, |objects| objects.all().cloned().collect())
    }

    /// The `wanted` namespaces in which the watch of the whole cluster last saw objects.
    pub fn namespaces(&self, wanted: &dyn Fn(&str) -> bool) -> Vec<String> {
        let store = self.store("");
        let contents = store.read();
        let all = contents.current.namespaces();
        all.filter(|namespace| wanted(namespace))
            .map(String::from)
            .collect()
    }

    /// How many objects a namespace has, and how many its watch holds in all.
    pub fn count(&self, namespace: &str) -> Result<(usize, usize), Problem> {
        self.read(namespace, |objects| objects.count(namespace))
    }

    /// Resolves once something has changed since the last call. Only one task may wait on this.
    pub async fn changed(&self) {
        self.shared.changed.notified().await;
    }

    /// Stores the API server's answer to a write, so that the next lookup cannot show the state
    /// before the write.
    pub fn absorb(&self, object: &RawObject) {
        for store in self.store(object.namespace()).write().stores() {
            store.absorb(object, self.shared.item(object));
        }
    }

    /// Hides an object that was just deleted, until the watch reports a later version.
    pub fn absorb_deletion(&self, namespace: &str, name: &str) {
        for store in self.store(namespace).write().stores() {
            store.hide(namespace, name);
        }
    }

    fn read<R>(&self, namespace: &str, look: impl FnOnce(&Store<T>) -> R) -> Result<R, Problem> {
        let found = self.read_passively(namespace, look);
        found.inspect_err(|_| self.shared.missed.notify_waiters())
    }

    fn read_passively<R>(
        &self,
        namespace: &str,
        look: impl FnOnce(&Store<T>) -> R,
    ) -> Result<R, Problem> {
        let store = self.store(namespace);
        let contents = store.read();
        match &contents.failure {
            Some(problem) => Err(problem.clone()),
            None => Ok(look(&contents.current)),
        }
    }

    fn store(&self, namespace: &str) -> Arc<SharedContents<T>> {
        let scope = if self.access.confined { namespace } else { "" };
        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(scope) {
            return store.clone();
        }
        let resource = self.resource();
        let message = format!("{} have not been listed yet", full_name(resource));
        let store = Arc::new(RwLock::new(Contents {
            current: Store::new(self.shared.refers_to),
            next: None,
            failure: Some(Problem::new(Reason::CacheNotSynced, message)),
        }));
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
    async fn keep_current(self: Arc<Self>, api: Api<RawObject>, store: Arc<SharedContents<T>>) {
        loop {
            self.follow(&api, &store).await;
            self.set_failure(&store, Some(self.unavailable("no answer in time")));
        }
    }

    /// Applies the watcher's events to `store`. The watcher itself resumes after any error, so this
    /// returns only if a listing stalls.
    async fn follow(&self, api: &Api<RawObject>, store: &SharedContents<T>) {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let config = match self.selector.as_str() {
            "" => config,
            selector => config.labels(selector),
        };
        let mut events = pin!(watcher::watcher(api.clone(), config));
        let (mut pauses, mut is_resuming) = (BACK_OFF.build(), false);
        loop {
            let is_listing = store.read().next.is_some();
            let deadline = match (is_listing, is_resuming) {
                (true, _) => PAGE_DEADLINE,
                (false, true) => RESUME_DEADLINE,
                (false, false) => Duration::MAX,
            };
            match timeout(deadline, events.next()).await {
                Ok(Some(Ok(Event::Init))) => store.write().next = Some(Store::new(self.refers_to)),
                Ok(Some(Ok(event))) => {
                    self.apply(event, store);
                    (pauses, is_resuming) = (BACK_OFF.build(), false);
                }
                Ok(Some(Err(error))) => {
                    let problem = self.explain(&error, api.namespace());
                    let missed = self.missed.notified();
                    let is_lasting = problem
                        .as_ref()
                        .is_some_and(|problem| !problem.reason.is_transient());
                    if problem.is_some() {
                        self.set_failure(store, problem);
                    }
                    is_resuming = true;
                    sleep(pauses.next().unwrap_or_default()).await;
                    if is_lasting {
                        let _ = timeout(IDLE_RETRY, missed).await;
                    }
                }
                Err(_) if !is_listing => {
                    self.set_failure(store, None);
                    (pauses, is_resuming) = (BACK_OFF.build(), false);
                }
                Ok(None) | Err(_) => return,
            }
        }
    }

    fn apply(&self, event: Event<RawObject>, store: &SharedContents<T>) {
        match event {
            Event::Init => return,
            Event::InitApply(object) => {
                let item = self.item(&object);
                if let Some(next) = &mut store.write().next {
                    next.apply(&object, item);
                }
                return;
            }
            Event::InitDone => {
                let mut contents = store.write();
                if let Some(listed) = contents.next.take() {
                    contents.current = listed;
                }
            }
            Event::Apply(object) => {
                let item = self.item(&object);
                store.write().current.apply(&object, item);
            }
            Event::Delete(object) => store.write().current.apply_deletion(&object),
        }
        self.set_failure(store, None);
    }

    fn set_failure(&self, store: &SharedContents<T>, failure: Option<Problem>) {
        let before = std::mem::replace(&mut store.write().failure, failure.clone());
        if let Some(problem) = failure.filter(|problem| before.as_ref() != Some(problem)) {
            tracing::info!(reason = %problem.reason, "{problem}");
        }
        self.changed.notify_one();
    }

    fn item(&self, object: &RawObject) -> Option<T> {
        let item = (self.reduce)(object).inspect_err(|error| {
            let (kind, namespace, name) = (&self.resource.kind, object.namespace(), object.name());
            tracing::warn!(kind, namespace, name, %error, "skipping an unreadable object");
        });
        item.ok()
    }

    /// The problem to report for an error. Returns `None` if a running watch broke off, because it
    /// may well be resumed.
    fn explain(&self, error: &watcher::Error, namespace: Option<&str>) -> Option<Problem> {
        let (watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) =
            error
        else {
            return None;
        };
        let name = full_name(&self.resource);
        Some(match error {
            kube::Error::Api(status) if status.code == 404 => Problem::new(
                Reason::CrdMissing,
                format!(
                    "the cluster has no CRD for {name} {}",
                    self.resource.version
                ),
            ),
            kube::Error::Api(status) if status.code == 403 => Problem::new(
                Reason::Forbidden,
                format!(
                    "the operator may not list and watch {name}{}: grant its ServiceAccount that",
                    namespace
                        .map(|name| format!(" in namespace {name}"))
                        .unwrap_or_default()
                ),
            ),
            kube::Error::Api(status) => self.unavailable(&status.message),
            other => self.unavailable(&other.to_string()),
        })
    }

    fn unavailable(&self, cause: &str) -> Problem {
        let message = format!("cannot list {}: {cause:.200}", full_name(&self.resource));
        Problem::new(Reason::ApiServerUnavailable, message)
    }
}

/// The name that RBAC rules and kubectl use, such as `middlewares.traefik.io`.
fn full_name(resource: &ApiResource) -> String {
    match resource.group.as_str() {
        "" => resource.plural.clone(),
        group => format!("{}.{group}", resource.plural),
    }
}
