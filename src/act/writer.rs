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
/// Writes beyond this many wait, so that a burst does not open many connections.
const CONCURRENT_WRITES: usize = 12;
const SHORT_QUEUE: usize = 4 * CONCURRENT_WRITES;
/// A write that has waited this long is dropped, because the decision behind it is outdated.
const QUEUE_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WriteError {
    /// The object changed, appeared or went since it was read. Look again, and decide again.
    #[error("the object has changed since it was read")]
    Outdated,
    /// The write was never sent. Decide again later.
    #[error("too many writes are waiting")]
    Crowded,
    #[error("this process is not the leader")]
    NotLeader,
    #[error(transparent)]
    Failed(#[from] Problem),
}

impl WriteError {
    /// The problem to report in the status. The other errors clear by themselves.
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
    /// One permit for each write that is being sent or is waiting.
    queue: Arc<Semaphore>,
}

impl Writer {
    pub fn new(client: Client, lease: LeaseDeadline) -> Self {
        Self {
            client,
            lease,
            sending: Arc::new(Semaphore::new(CONCURRENT_WRITES)),
            queue: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)),
        }
    }

    /// Makes the writer refuse a write while many are waiting. A waiting write keeps its whole pass
    /// in memory, and a routine write can be decided again later.
    pub fn with_short_queue(self) -> Self {
        let queue = Arc::new(Semaphore::new(SHORT_QUEUE));
        Self { queue, ..self }
    }

    pub async fn create(
        &self,
        address: &Address<'_>,
        mut body: Value,
    ) -> Result<RawObject, WriteError> {
        body["apiVersion"] = json!(address.resource.api_version);
        body["kind"] = json!(address.resource.kind);
        body["metadata"]["name"] = json!(address.name);
        body["metadata"]["namespace"] = json!(address.namespace);
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        let call = async {
            let request = address.request().create(&params, body.to_string().into());
            let request = request.map_err(kube::Error::BuildRequest)?;
            self.client.request(request).await
        };
        self.send("create", address, call).await
    }

    pub async fn patch(
        &self,
        address: &Address<'_>,
        patch: &Patch<Value>,
    ) -> Result<RawObject, WriteError> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let api = self.api(address);
        match address.subresource {
            Some(part) => {
                let call = api.patch_subresource(part, address.name, &params, patch);
                self.send("patch", address, call).await
            }
            None => {
                let call = api.patch(address.name, &params, patch);
                self.send("patch", address, call).await
            }
        }
    }

    /// Server-side apply, which takes any conflicting field over.
    pub async fn apply(
        &self,
        address: &Address<'_>,
        manifest: Value,
        manager: &str,
    ) -> Result<RawObject, WriteError> {
        let (api, params, patch) = (
            self.api(address),
            PatchParams::apply(manager).force(),
            Patch::Apply(manifest),
        );
        self.send("patch", address, api.patch(address.name, &params, &patch))
            .await
    }

    pub async fn delete(
        &self,
        address: &Address<'_>,
        version: Option<String>,
    ) -> Result<(), WriteError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version: version,
            uid: None,
        });
        let call = async {
            let request = address.request().delete(address.name, &params);
            let request = request.map_err(kube::Error::BuildRequest)?;
            match self.client.request_text(request).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                answer => answer.map(drop),
            }
        };
        self.send("delete", address, call).await
    }

    /// Evicts a pod, and returns the API server's refusal, if any. A pod with the same name and
    /// another `uid` is not evicted.
    pub async fn evict(
        &self,
        address: &Address<'_>,
        uid: &str,
    ) -> Result<Option<Box<Status>>, WriteError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": address.name, "namespace": address.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let call = async {
            let (params, body) = (PostParams::default(), eviction.to_string().into());
            let request =
                (address.request()).create_subresource("eviction", address.name, &params, body);
            let request = request.map_err(kube::Error::BuildRequest)?;
            match self.client.request_text(request).await {
                Err(kube::Error::Api(refusal)) => Ok(Some(refusal)),
                answer => answer.map(|_| None),
            }
        };
        self.send("evict", address, call).await
    }

    fn api(&self, address: &Address<'_>) -> Api<RawObject> {
        Api::namespaced_with(self.client.clone(), address.namespace, address.resource)
    }

    /// Makes `call` with a deadline. The call is abandoned when leadership ends, so that none is
    /// still being sent under a new leader.
    async fn send<T>(
        &self,
        verb: &str,
        address: &Address<'_>,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        let _queued = (self.queue.try_acquire()).map_err(|_| WriteError::Crowded)?;
        let Ok(_permit) = timeout(QUEUE_DEADLINE, self.sending.acquire()).await else {
            let (kind, namespace, name) = (&address.resource.kind, address.namespace, address.name);
            tracing::warn!(
                kind,
                namespace,
                name,
                "a write waited too long behind others, and was dropped"
            );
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
            Err(_) => (
                Reason::ApiServerUnavailable,
                "the API server did not answer in time".to_owned(),
            ),
        };
        let message = format!(
            "cannot {verb} {} {}: {cause:.500}",
            address.resource.kind, address.name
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
