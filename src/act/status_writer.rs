//! A policy's status while it is being worked on.

use std::sync::Arc;

use kube::{ResourceExt, api::Patch};
use serde_json::{Value, json};

use super::{
    lease_deadline::LeaseDeadline,
    writer::{Address, WriteError, Writer},
};
use crate::{
    cluster::{Cluster, FINALIZER, StoredPolicy},
    policy::{PolicyStatus, Problem, Reason, UnixTime},
};

pub struct Writers {
    /// The writer for services in an episode, whose writes must not wait behind the routine writes
    /// of all other policies.
    pub urgent: Writer,
    pub routine: Writer,
}

impl Writers {
    pub fn new(client: &kube::Client, lease: &LeaseDeadline) -> Self {
        let writer = || Writer::new(client.clone(), lease.clone());
        Self {
            urgent: writer(),
            routine: writer().with_short_queue(),
        }
    }
}

/// Stores a policy's status. Every write names the version that was read, so a process with an
/// outdated policy fails to store its undo record, and therefore never acts.
pub struct StatusWriter<'a> {
    pub cluster: &'a Cluster,
    pub stored: Arc<StoredPolicy>,
    pub draft: PolicyStatus,
    pub is_urgent: bool,
    writers: &'a Writers,
}

impl<'a> StatusWriter<'a> {
    pub fn open(cluster: &'a Cluster, writers: &'a Writers, stored: Arc<StoredPolicy>) -> Self {
        let draft = stored.status.clone();
        Self {
            cluster,
            writers,
            stored,
            is_urgent: draft.verdict.is_starved(),
            draft,
        }
    }

    pub fn writer(&self) -> &'a Writer {
        if self.is_urgent {
            &self.writers.urgent
        } else {
            &self.writers.routine
        }
    }

    /// Stores the draft. Once this has succeeded, what its undo record names may be changed.
    pub async fn save(&mut self) -> Result<(), WriteError> {
        if self.draft == self.stored.status || !self.stored.exists {
            return Ok(());
        }
        self.draft.updated_at = Some(UnixTime::now().into());
        let status = json!(self.draft);
        self.replace(Some("status"), "/status", status).await
    }

    /// Removes the finalizer that an earlier release has set.
    pub async fn close(&mut self) -> Result<(), WriteError> {
        if !self.stored.has_finalizer() || !self.stored.exists {
            return Ok(());
        }
        let finalizers = self.stored.policy.finalizers().iter();
        let others: Vec<_> = finalizers.filter(|name| *name != FINALIZER).collect();
        self.replace(None, "/metadata/finalizers", json!(others))
            .await
    }

    async fn replace(
        &mut self,
        subresource: Option<&str>,
        path: &str,
        value: Value,
    ) -> Result<(), WriteError> {
        let cache = &self.cluster.policies.cache;
        let address = Address {
            resource: cache.resource(),
            namespace: &self.stored.key.namespace,
            name: &self.stored.key.name,
            subresource,
        };
        let version = self.stored.policy.resource_version();
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": path, "value": value},
        ]);
        let patch = Patch::Json(serde_json::from_value(operations).expect("a JSON patch"));
        let answer = self.writer().patch(&address, &patch).await?;
        cache.absorb(&answer);
        let stored = (self.cluster.policies.reduce)(&answer).map_err(|error| {
            Problem::new(
                Reason::ApiServerUnavailable,
                format!("the API server's answer is not a StarvationPolicy: {error}"),
            )
        })?;
        self.stored = Arc::new(stored);
        Ok(())
    }
}
