//! Changes as data, and the one place that sends them to the API server.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use kube::{
    Api, Client, Resource,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::{ApiResource, DynamicObject, Request},
};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::timeout};

use super::{
    cache::{Caches, Kind},
    raw::RawObject,
    watch::{FORBIDDEN, UNAVAILABLE},
};
use crate::policy::Problem;

pub const FIELD_MANAGER: &str = "unstarve";

const DEADLINE: Duration = Duration::from_secs(10);
/// Writes beyond this many wait their turn, so a burst opens no flood of connections.
const CONCURRENT_WRITES: usize = 12;
const SHORT_QUEUE: usize = 4 * CONCURRENT_WRITES;
/// A write that has waited this long for its turn rests on an old decision.
const QUEUE_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The object's body. Its apiVersion, kind, name and namespace are filled in.
    Create(Value),
    /// A JSON merge patch, refused if the object is no longer at that version.
    Patch {
        resource_version: Option<String>,
        patch: Value,
    },
    /// Succeeds if the object is already gone.
    Delete { resource_version: Option<String> },
}

impl Write {
    pub fn create(kind: &Kind, namespace: &str, name: &str, body: Value) -> Self {
        Self {
            kind: *kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            change: Change::Create(body),
        }
    }

    /// Patches `seen`, provided that nobody has changed it since.
    pub fn patch(kind: &Kind, seen: &DynamicObject, patch: Value) -> Self {
        let resource_version = seen.metadata.resource_version.clone();
        let change = Change::Patch {
            resource_version,
            patch,
        };
        Self::to(kind, seen, change)
    }

    /// Deletes `seen`, provided that nobody has changed it since.
    pub fn delete(kind: &Kind, seen: &DynamicObject) -> Self {
        let resource_version = seen.metadata.resource_version.clone();
        Self::to(kind, seen, Change::Delete { resource_version })
    }

    fn to(kind: &Kind, seen: &DynamicObject, change: Change) -> Self {
        Self {
            kind: *kind,
            namespace: seen.metadata.namespace.clone().unwrap_or_default(),
            name: seen.metadata.name.clone().unwrap_or_default(),
            change,
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WriteError {
    /// The object changed, appeared or went since it was read. Look again, and decide again.
    #[error("the object has changed since it was read")]
    Outdated,
    /// It was never sent. Decide again later.
    #[error("too many writes are waiting")]
    Crowded,
    #[error("this process is not the leader")]
    NotLeader,
    #[error(transparent)]
    Failed(#[from] Problem),
}

/// Until when this process may write.
#[derive(Clone)]
pub enum Mandate {
    /// There is no leader election.
    Standing,
    /// Moved forward at each renewal of the lease.
    Until(Arc<Mutex<Instant>>),
}

impl Mandate {
    pub fn remaining(&self) -> Duration {
        match self {
            Self::Standing => Duration::MAX,
            Self::Until(end) => {
                let end = end.lock().expect("no panic under the lock");
                end.saturating_duration_since(Instant::now())
            }
        }
    }
}

/// An object, or a subresource of it.
pub struct Address<'a> {
    pub resource: &'a ApiResource,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: Option<&'a str>,
}

#[derive(Clone)]
pub struct Writer {
    client: Client,
    mandate: Mandate,
    turns: Arc<Semaphore>,
    /// For the writes that are being sent or waiting.
    places: Arc<Semaphore>,
}

impl Writer {
    pub fn new(client: Client, mandate: Mandate) -> Self {
        Self {
            client,
            mandate,
            turns: Arc::new(Semaphore::new(CONCURRENT_WRITES)),
            places: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)),
        }
    }

    /// A waiting write holds its whole pass in memory, so one that can be put off is turned away
    /// from a long queue, to be decided again.
    pub fn with_short_queue(self) -> Self {
        let places = Arc::new(Semaphore::new(SHORT_QUEUE));
        Self { places, ..self }
    }

    /// Carries out `write`, and shows its result in `caches` at once.
    pub async fn perform(&self, write: &Write, caches: &Caches) -> Result<(), WriteError> {
        let cache = caches.of(&write.kind);
        let address = Address {
            resource: cache.resource(),
            namespace: &write.namespace,
            name: &write.name,
            subresource: None,
        };
        match &write.change {
            Change::Create(body) => cache.absorb(&self.create(&address, body.clone()).await?),
            Change::Patch {
                resource_version,
                patch,
            } => {
                let mut patch = patch.clone();
                if let Some(version) = resource_version {
                    patch["metadata"]["resourceVersion"] = json!(version);
                }
                cache.absorb(&self.patch(&address, &Patch::Merge(patch)).await?);
            }
            Change::Delete { resource_version } => {
                self.delete(&address, resource_version.clone()).await?;
                cache.absorb_deletion(&write.namespace, &write.name);
            }
        }
        Ok(())
    }

    pub async fn create(&self, at: &Address<'_>, mut body: Value) -> Result<RawObject, WriteError> {
        body["apiVersion"] = json!(at.resource.api_version);
        body["kind"] = json!(at.resource.kind);
        body["metadata"]["name"] = json!(at.name);
        body["metadata"]["namespace"] = json!(at.namespace);
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        let call = async {
            let request = at.request().create(&params, body.to_string().into());
            let request = request.map_err(kube::Error::BuildRequest)?;
            self.client.request(request).await
        };
        self.send("create", at, call).await
    }

    pub async fn patch(
        &self,
        at: &Address<'_>,
        patch: &Patch<Value>,
    ) -> Result<RawObject, WriteError> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let api = self.api(at);
        match at.subresource {
            Some(part) => {
                let call = api.patch_subresource(part, at.name, &params, patch);
                self.send("patch", at, call).await
            }
            None => {
                let call = api.patch(at.name, &params, patch);
                self.send("patch", at, call).await
            }
        }
    }

    async fn delete(&self, at: &Address<'_>, version: Option<String>) -> Result<(), WriteError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version: version,
            uid: None,
        });
        let call = async {
            let request = at.request().delete(at.name, &params);
            let request = request.map_err(kube::Error::BuildRequest)?;
            match self.client.request_text(request).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                answer => answer.map(drop),
            }
        };
        self.send("delete", at, call).await
    }

    fn api(&self, at: &Address<'_>) -> Api<RawObject> {
        Api::namespaced_with(self.client.clone(), at.namespace, at.resource)
    }

    /// A call is abandoned when the mandate ends, so none is still being sent under a new leader.
    async fn send<T>(
        &self,
        verb: &str,
        at: &Address<'_>,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        let _place = (self.places.try_acquire()).map_err(|_| WriteError::Crowded)?;
        let Ok(_turn) = timeout(QUEUE_DEADLINE, self.turns.acquire()).await else {
            let (kind, namespace, name) = (&at.resource.kind, at.namespace, at.name);
            tracing::warn!(kind, namespace, name, "a write got no turn in time");
            return Err(WriteError::Crowded);
        };
        let deadline = self.mandate.remaining().min(DEADLINE);
        if deadline.is_zero() {
            return Err(WriteError::NotLeader);
        }
        let (reason, cause) = match timeout(deadline, Box::pin(call)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => match status.code {
                404 | 409 => return Err(WriteError::Outdated),
                403 => (FORBIDDEN, status.message),
                400 | 422 => ("WriteRefused", status.message),
                _ => (UNAVAILABLE, status.message),
            },
            Ok(Err(error)) => (UNAVAILABLE, error.to_string()),
            Err(_) => (UNAVAILABLE, "no answer in time".to_owned()),
        };
        let message = format!(
            "cannot {verb} {} {}: {cause:.500}",
            at.resource.kind, at.name
        );
        Err(Problem::new(reason, message).into())
    }
}

impl Address<'_> {
    fn request(&self) -> Request {
        Request::new(RawObject::url_path(self.resource, Some(self.namespace)))
    }
}
