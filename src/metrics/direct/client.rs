//! Fetches pages. These clients hold no credentials, follow no redirect and use no forward proxy.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Response, StatusCode, header, redirect};
use tokio::time::{Instant, sleep_until, timeout};
use url::Url;

use super::page::{Page, PageError, PageLimits, PageReader, Wanted};
use crate::io::tls::{self, Trust};
use crate::policy::UnixTime;

/// For a whole read. It is Prometheus's default too.
pub const DEADLINE: Duration = Duration::from_secs(10);
/// Between the starts of two reads of one namespace's pods.
const NAMESPACE_GAP: Duration = Duration::from_millis(2);
/// The oldest format, in which no exporter sends names with dots.
const TEXT_FORMAT: &str = "text/plain;version=0.0.4";

/// None of these quotes the reply.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum FetchError {
    #[error("gives no answer within {} s", DEADLINE.as_secs())]
    TimedOut,
    #[error("cannot be connected to")]
    Unreachable,
    #[error("breaks off, or does not speak HTTP")]
    Broken,
    #[error("answers with HTTP {0}")]
    Status(StatusCode),
    #[error(transparent)]
    Page(#[from] PageError),
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        match error.is_connect() {
            true => Self::Unreachable,
            false => Self::Broken,
        }
    }
}

impl FetchError {
    /// The server had a thread for the request, though it gave no metrics.
    pub fn is_an_answer(self) -> bool {
        match self {
            Self::Status(_) | Self::Page(_) => true,
            Self::TimedOut | Self::Unreachable | Self::Broken => false,
        }
    }
}

pub struct Fetched {
    pub page: Page,
    /// When the reply began, which is when its figures were gathered.
    pub at: UnixTime,
}

/// Who controls a page.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Admin,
    Tenant { namespace: Arc<str> },
}

#[derive(Default)]
pub struct Client {
    /// It keeps no connection: thousands of idle ones would cost more memory than all else.
    for_tenants: OnceLock<Option<reqwest::Client>>,
    for_admin: OnceLock<Option<reqwest::Client>>,
    /// When each namespace may next be read.
    turns: Mutex<HashMap<Arc<str>, Instant>>,
}

impl Client {
    /// Waits until a page of `owner` may be read. One namespace's turns take none from another's.
    pub async fn turn(&self, owner: &Owner) {
        let Owner::Tenant { namespace } = owner else {
            return;
        };
        let turn = {
            let (mut turns, now) = (self.turns.lock(), Instant::now());
            turns.retain(|_, next| *next > now);
            let next = turns.entry(namespace.clone()).or_insert(now);
            std::mem::replace(next, *next + NAMESPACE_GAP)
        };
        sleep_until(turn).await;
    }

    pub async fn fetch(
        &self,
        url: &Url,
        owner: &Owner,
        wanted: &Wanted,
    ) -> Result<Fetched, FetchError> {
        let limits = match owner {
            Owner::Admin => PageLimits::PROXY,
            Owner::Tenant { .. } => PageLimits::POD,
        };
        let read = async {
            let mut response = self.open(url, owner, TEXT_FORMAT).await?;
            let at = UnixTime::now();
            let mut reader = PageReader::new(wanted, limits);
            while let Some(chunk) = response.chunk().await? {
                reader.push(&chunk)?;
            }
            let page = reader.finish()?;
            Ok(Fetched { page, at })
        };
        (timeout(DEADLINE, read).await).unwrap_or(Err(FetchError::TimedOut))
    }

    /// Gives a 200 answer whose body is still to be read. The caller bounds its time and size.
    pub async fn open(
        &self,
        url: &Url,
        owner: &Owner,
        format: &str,
    ) -> Result<Response, FetchError> {
        let client = match owner {
            Owner::Admin => self.for_admin.get_or_init(|| build(1)),
            Owner::Tenant { .. } => self.for_tenants.get_or_init(|| build(0)),
        };
        let client = client.as_ref().ok_or(FetchError::Unreachable)?;
        let mut request = client.get(url.clone()).header(header::ACCEPT, format);
        if format == TEXT_FORMAT {
            // Without this, Istio's agent waits for a hung application for ever.
            request = request.header("x-prometheus-scrape-timeout-seconds", DEADLINE.as_secs());
        }
        let response = request.send().await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(FetchError::Status(status)),
        }
    }
}

/// No compression is asked for, so the limits count the very bytes that are parsed.
fn build(idle_connections: usize) -> Option<reqwest::Client> {
    // Only a `metricsUrls` entry can be HTTPS, and the system may have no authorities at all.
    let trusts = [Trust::System, Trust::Only(Vec::new())];
    let tls = (trusts.iter()).find_map(|trust| tls::client_config(trust, None).ok())?;
    let builder = reqwest::Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .pool_max_idle_per_host(idle_connections)
        .user_agent(concat!("unstarve/", env!("CARGO_PKG_VERSION")));
    builder.tls_backend_preconfigured(tls).build().ok()
}
