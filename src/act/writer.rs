//! The one place that sends changes to the API server.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, Client, Resource,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::{ApiResource, Request, Status},
};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::timeout};

use super::lease_deadline::LeaseDeadline;
use crate::{
    cluster::RawObject,
    policy::{Problem, Reason, marks::FIELD_MANAGER},
};

const DEADLINE: Duration = Duration::from_secs(10);
/// Writes beyond this many wait their turn, so a burst opens no flood of connections.
const CONCURRENT_WRITES: usize = 12;
const SHORT_QUEUE: usize = 4 * CONCURRENT_WRITES;
/// A write that has waited this long for its turn rests on an old decision.
const QUEUE_DEADLINE: Duration = Duration::from_secs(15);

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

impl WriteError {
    /// What a person should hear of. The other errors pass by themselves.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Failed(problem) if problem.reason != Reason::CacheNotSynced => Some(problem),
            _ => None,
        }
    }
}

/// An object, or a subresource of it.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub resource: &'a ApiResource,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: Option<&'a str>,
}

#[derive(Clone)]
pub struct Writer {
    client: Client,
    lease: LeaseDeadline,
    sending: Arc<Semaphore>,
    /// For the writes that are being sent or waiting.
    places: Arc<Semaphore>,
}

impl Writer {
    pub fn new(client: Client, lease: LeaseDeadline) -> Self {
        Self {
            client,
            lease,
            sending: Arc::new(Semaphore::new(CONCURRENT_WRITES)),
            places: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)),
        }
    }

    /// A waiting write holds its whole pass in memory, so one that can be put off is turned away
    /// from a long queue, to be decided again.
    pub fn with_short_queue(self) -> Self {
        let places = Arc::new(Semaphore::new(SHORT_QUEUE));
        Self { places, ..self }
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

    /// Server-side apply, which takes any conflicting field over.
    pub async fn apply(
        &self,
        at: &Address<'_>,
        manifest: Value,
        manager: &str,
    ) -> Result<RawObject, WriteError> {
        let (api, params, patch) = (
            self.api(at),
            PatchParams::apply(manager).force(),
            Patch::Apply(manifest),
        );
        self.send("patch", at, api.patch(at.name, &params, &patch))
            .await
    }

    pub async fn delete(
        &self,
        at: &Address<'_>,
        version: Option<String>,
    ) -> Result<(), WriteError> {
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

    /// Gives the API server's refusal, if any. A namesake with another `uid` is safe.
    pub async fn evict(
        &self,
        at: &Address<'_>,
        uid: &str,
    ) -> Result<Option<Box<Status>>, WriteError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": at.name, "namespace": at.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let call = async {
            let (params, body) = (PostParams::default(), eviction.to_string().into());
            let request = (at.request()).create_subresource("eviction", at.name, &params, body);
            let request = request.map_err(kube::Error::BuildRequest)?;
            match self.client.request_text(request).await {
                Err(kube::Error::Api(refusal)) => Ok(Some(refusal)),
                answer => answer.map(|_| None),
            }
        };
        self.send("evict", at, call).await
    }

    fn api(&self, at: &Address<'_>) -> Api<RawObject> {
        Api::namespaced_with(self.client.clone(), at.namespace, at.resource)
    }

    /// A call is abandoned when leadership ends, so none is still being sent under a new leader.
    async fn send<T>(
        &self,
        verb: &str,
        at: &Address<'_>,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        let _place = (self.places.try_acquire()).map_err(|_| WriteError::Crowded)?;
        let Ok(_permit) = timeout(QUEUE_DEADLINE, self.sending.acquire()).await else {
            let (kind, namespace, name) = (&at.resource.kind, at.namespace, at.name);
            tracing::warn!(kind, namespace, name, "a write got no turn in time");
            return Err(WriteError::Crowded);
        };
        let deadline = self.lease.remaining().min(DEADLINE);
        if deadline.is_zero() {
            return Err(WriteError::NotLeader);
        }
        let (reason, cause) = match timeout(deadline, Box::pin(call)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => match status.code {
                404 | 409 => return Err(WriteError::Outdated),
                403 => (Reason::Forbidden, status.message),
                400 | 422 => (Reason::WriteRefused, status.message),
                _ => (Reason::ApiServerUnavailable, status.message),
            },
            Ok(Err(error)) => (Reason::ApiServerUnavailable, error.to_string()),
            Err(_) => (Reason::ApiServerUnavailable, "no answer in time".to_owned()),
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

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use k8s_openapi::api::core::v1::Service;

    use super::*;

    #[tokio::test]
    async fn a_short_queue_turns_writes_away_until_there_is_room() {
        let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap());
        let client = kube::Config::new(url.parse().unwrap()).try_into().unwrap();
        let writer = Writer::new(client, LeaseDeadline::Never).with_short_queue();
        let address = Address {
            resource: &ApiResource::erase::<Service>(&()),
            namespace: "shop",
            name: "orders",
            subresource: None,
        };
        let write = || Box::pin(writer.create(&address, json!({})));

        let mut writes: Vec<_> = (0..1000).map(|_| write()).collect();
        writes.retain_mut(|write| match write.now_or_never() {
            Some(answer) => {
                assert_eq!(answer.err(), Some(WriteError::Crowded));
                false
            }
            None => true,
        });
        assert!((1..100).contains(&writes.len()), "{}", writes.len());
        writes.pop();
        assert!(write().now_or_never().is_none());
    }
}
