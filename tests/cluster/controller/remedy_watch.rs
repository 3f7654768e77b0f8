//! Sees every version of a scene's objects. Polling would miss a remedy that is lost for a moment,
//! because the operator puts the remedy back.

use futures::stream::{BoxStream, SelectAll};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::{Value, json};

use super::scene::is_limited;
use crate::support::*;

/// Streams of the changes that lost a remedy.
pub struct RemedyWatch(SelectAll<BoxStream<'static, String>>);

impl RemedyWatch {
    pub async fn replicas(ns: &Namespace, count: u64) -> Self {
        let mut watch = Self(SelectAll::new());
        let has_count = move |workload: &Value| workload["spec"]["replicas"] == count;
        watch.add(ns, "Deployment", has_count).await;
        watch
    }

    pub async fn replicas_and_limit(ns: &Namespace, count: u64) -> Self {
        let mut watch = Self::replicas(ns, count).await;
        watch.add(ns, "Ingress", is_limited).await;
        watch.add(ns, "Middleware", |_| true).await;
        watch
    }

    /// Fails if, since the watch began, an object was deleted or was without its remedy.
    pub async fn assert_kept(mut self) {
        if let Ok(loss) = tokio::time::timeout(secs(2), self.0.next()).await {
            panic!("a remedy was lost: {}", loss.unwrap_or_default());
        }
    }

    async fn add(
        &mut self,
        ns: &Namespace,
        kind: &str,
        holds: impl Fn(&Value) -> bool + Send + 'static,
    ) {
        let api = ns.api(kind).await;
        let list = api.list(&ListParams::default()).await.unwrap();
        let objects: Vec<_> = list.iter().map(|object| json!(object)).collect();
        assert!(
            !objects.is_empty() && objects.iter().all(&holds),
            "{kind}: {objects:?}"
        );
        let version = list.metadata.resource_version.unwrap();
        let params = WatchParams::default().disable_bookmarks();
        let events = api.watch(&params, &version).await.unwrap();
        let losses = events.into_stream().filter_map(move |event| {
            std::future::ready(match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object))
                    if holds(&json!(object)) =>
                {
                    None
                }
                other => Some(format!("{other:?}")),
            })
        });
        self.0.push(losses.boxed());
    }
}
