//! Sends notices to the log and, in the background, to the API server as events.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::{
    api::events::v1::Event, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{
    Api, Client, Resource,
    core::{ApiResource, DynamicObject, GroupVersionKind},
    discovery,
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use crate::{
    act::{Address, LeaseDeadline, Writer},
    cluster::StoredPolicy,
    policy::TargetRef,
    publish::{Audience, Notice, Severity, clipped},
};

/// Events beyond this backlog are only logged, so that no pass waits for an event.
const BACKLOG: usize = 4096;
const SENT_AT_ONCE: usize = 2;
const LOOKUP_DEADLINE: Duration = Duration::from_secs(5);

struct QueuedEvent {
    namespace: String,
    name: String,
    /// The event as JSON text, which takes a tenth of the memory of a `Value`.
    body: String,
    /// Set if the event is about this workload, whose UID has yet to be added.
    workload: Option<TargetRef>,
}

/// Creates a new object for each event, because kube's recorder would merge "scaled to 9" into
/// "scaled to 5".
pub struct EventSender(mpsc::Sender<QueuedEvent>);

impl EventSender {
    pub fn start(client: Client, lease: LeaseDeadline) -> Self {
        let (sender, mut receiver) = mpsc::channel(BACKLOG);
        tokio::spawn(async move {
            let writer = Writer::new(client.clone(), lease);
            futures::stream::poll_fn(|context| receiver.poll_recv(context))
                .for_each_concurrent(SENT_AT_ONCE, async |event| {
                    if let Err(error) = create(&client, &writer, event).await {
                        tracing::debug!(%error, "an event was lost");
                    }
                })
                .await;
        });
        Self(sender)
    }

    pub fn send(&self, stored: &StoredPolicy, notice: Notice) {
        let Notice {
            severity,
            reason,
            note,
            audience,
            workload,
        } = notice;
        let (namespace, policy) = (&stored.key.namespace, &stored.key.name);
        match severity {
            Severity::Normal => tracing::info!(namespace, policy, reason, "{note}"),
            Severity::Warning => tracing::warn!(namespace, policy, reason, "{note}"),
        }
        if audience == Audience::Log {
            return;
        }
        let now = Timestamp::now();
        let mut body = json!({
            "eventTime": MicroTime(now),
            "type": severity,
            "reason": reason,
            "action": "Reconcile",
            "note": clipped(&note),
            "regarding": stored.policy.object_ref(&()),
            "reportingController": "unstarve.io/operator",
            "reportingInstance": "unstarve",
        });
        let prefix = format!("{policy:.200}");
        let name = format!(
            "{}.{:x}",
            prefix.trim_end_matches(['.', '-']),
            now.as_nanosecond()
        );
        let queue = |name, body: &Value, workload| {
            let (namespace, body) = (namespace.clone(), body.to_string());
            let _ = self.0.try_send(QueuedEvent {
                namespace,
                name,
                body,
                workload,
            });
        };
        if audience != Audience::Workload {
            queue(name.clone(), &body, None);
        }
        if audience != Audience::Policy {
            let workload = workload.unwrap_or_else(|| stored.policy.spec.target_ref.clone());
            body["note"] = json!(clipped(&format!("StarvationPolicy {policy}: {note}")));
            body["related"] = body["regarding"].take();
            body["regarding"] = json!(workload);
            body["regarding"]["namespace"] = json!(namespace);
            queue(format!("{name}.workload"), &body, Some(workload));
        }
    }
}

async fn create(client: &Client, writer: &Writer, event: QueuedEvent) -> anyhow::Result<()> {
    let mut body: Value = serde_json::from_str(&event.body)?;
    if let Some(workload) = &event.workload {
        let lookup = uid_of(client, &event.namespace, workload);
        body["regarding"]["uid"] = json!(timeout(LOOKUP_DEADLINE, lookup).await??);
    }
    let address = Address {
        resource: &ApiResource::erase::<Event>(&()),
        namespace: &event.namespace,
        name: &event.name,
        subresource: None,
    };
    writer.create(&address, body).await?;
    Ok(())
}

/// Looks up the workload's UID, without which `kubectl describe` does not show an event. Events are
/// too rare for a cache to be worthwhile.
async fn uid_of(
    client: &Client,
    namespace: &str,
    workload: &TargetRef,
) -> kube::Result<Option<String>> {
    let api_version = &workload.api_version;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = GroupVersionKind::gvk(group, version, &workload.kind);
    let resource = match group {
        "apps" => ApiResource::from_gvk(&kind),
        _ => discovery::pinned_kind(client, &kind).await?.0,
    };
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    Ok(api.get_metadata(&workload.name).await?.metadata.uid)
}
