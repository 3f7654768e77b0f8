//! The time from the onset to the remedies, as a watch on the API server sees them.

use std::{collections::HashMap, fmt::Debug, time::Instant};

use futures::{Stream, StreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use serde::de::DeserializeOwned;

use crate::support::*;

/// In seconds, at the 99th percentile.
pub struct Reaction {
    /// Until the limit is attached or the replicas are raised, whichever is first.
    pub first: f64,
    pub both: f64,
}

/// `Route` is the kind that the limit is attached to. `starve` gives the moment to count from.
pub async fn measure<Route>(
    cluster: &Cluster,
    starving: usize,
    starve: impl Future<Output = Instant>,
) -> Reaction
where
    Route: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let client = cluster.client().await;
    let limited = tokio::spawn(first_changes(changes::<Route>(&client).await, starving));
    let scaled = tokio::spawn(first_changes(
        changes::<Deployment>(&client).await,
        starving,
    ));

    let onset = starve.await;

    let (limited, scaled) = (limited.await.unwrap(), scaled.await.unwrap());
    let percentile = |pick: fn(Instant, Instant) -> Instant| {
        let mut moments: Vec<_> = limited
            .iter()
            .map(|(name, at)| pick(*at, scaled[name]))
            .collect();
        moments.sort();
        (moments[(moments.len() * 99).div_ceil(100) - 1] - onset).as_secs_f64()
    };
    Reaction {
        first: percentile(Instant::min),
        both: percentile(Instant::max),
    }
}

/// The names of the objects that are modified from now on. Only the operator modifies any.
async fn changes<K>(client: &Client) -> impl Stream<Item = String> + use<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let api = Api::<K>::all(client.clone());
    let list = api
        .list_metadata(&ListParams::default().limit(1))
        .await
        .unwrap();
    let version = list.metadata.resource_version.unwrap();
    let events = api
        .watch_metadata(&WatchParams::default(), &version)
        .await
        .unwrap();
    events.filter_map(async |event| match event.unwrap() {
        WatchEvent::Modified(object) => Some(object.name_any()),
        _ => None,
    })
}

async fn first_changes(
    names: impl Stream<Item = String>,
    count: usize,
) -> HashMap<String, Instant> {
    let (mut names, mut seen) = (Box::pin(names), HashMap::new());
    while seen.len() < count {
        let name = tokio::time::timeout(secs(180), names.next())
            .await
            .ok()
            .flatten();
        let name = name.unwrap_or_else(|| panic!("only {} of {count} were remedied", seen.len()));
        seen.entry(name).or_insert_with(Instant::now);
    }
    seen
}
