//! Which fields the installed version of a CRD has.
//!
//! It is read from the API server's OpenAPI document, which every account may get.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::policy::{Problem, Reason};

const DEADLINE: Duration = Duration::from_secs(20);
const REFRESH: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Schema {
    pub properties: HashMap<String, Schema>,
    pub required: Vec<String>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<KindName>,
}

#[derive(Debug, Deserialize)]
struct KindName {
    kind: String,
}

impl Schema {
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter()
            .try_fold(self, |schema, name| schema.properties.get(*name))
    }
}

type Latest = Arc<Mutex<Result<Arc<Schema>, Problem>>>;

pub struct Schemas {
    client: kube::Client,
    /// By API version and kind.
    known: Mutex<HashMap<(String, String), Latest>>,
}

impl Schemas {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            known: Mutex::default(),
        }
    }

    /// Returns the schema that was read last, without waiting. The first call starts a task that
    /// reads it periodically.
    pub fn get(&self, api_version: String, kind: String) -> Result<Arc<Schema>, Problem> {
        let mut known = self.known.lock();
        let latest = known.entry((api_version, kind)).or_insert_with_key(|key| {
            let message = format!("the schema of {} has not been read yet", key.1);
            let latest = Arc::new(Mutex::new(Err(Problem::new(
                Reason::CacheNotSynced,
                message,
            ))));
            tokio::spawn(keep_current(
                self.client.clone(),
                key.clone(),
                latest.clone(),
            ));
            latest
        });
        latest.lock().clone()
    }
}

async fn keep_current(client: kube::Client, (api_version, kind): (String, String), latest: Latest) {
    loop {
        let read = timeout(DEADLINE, read(&client, &api_version, &kind)).await;
        let read = read.unwrap_or_else(|_| Err("no answer in time".into()));
        let pause = if read.is_ok() { REFRESH } else { RETRY };
        // A schema rarely changes, so the last one is kept while the API server fails.
        if read.is_ok() || latest.lock().is_err() {
            *latest.lock() = read.map(Arc::new).map_err(|cause| {
                Problem::new(
                    Reason::CrdMissing,
                    format!("cannot read the schema of {kind}: {cause:.200}"),
                )
            });
        }
        sleep(pause).await;
    }
}

async fn read(client: &kube::Client, api_version: &str, kind: &str) -> Result<Schema, String> {
    #[derive(Deserialize)]
    struct Document {
        components: Components,
    }
    #[derive(Deserialize)]
    struct Components {
        schemas: HashMap<String, Schema>,
    }
    let request = http::Request::get(format!("/openapi/v3/apis/{api_version}")).body(Vec::new());
    let document: Document = client
        .request(request.map_err(|error| error.to_string())?)
        .await
        .map_err(|error| error.to_string())?;
    let mut schemas = document.components.schemas.into_values();
    let found = schemas.find(|schema| schema.kinds.iter().any(|named| named.kind == kind));
    found.ok_or_else(|| "the API server does not describe it".into())
}
