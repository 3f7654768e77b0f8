//! Fetches pages. These clients hold no credentials, follow no redirect and use no forward proxy.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use reqwest::{Response, StatusCode, header, redirect};
use tokio::time::{Instant, sleep_until, timeout};
use url::Url;

use super::page::{Page, PageError, PageLimits, PageReader, Wanted};
use super::quota::{Quota, Share};
use crate::io::tls::{self, Trust};
use crate::policy::UnixTime;

/// The time allowed for a whole read. Prometheus has the same default.
pub const DEADLINE: Duration = Duration::from_secs(10);
/// The shortest time between the starts of two reads of one namespace's pods.
const NAMESPACE_GAP: Duration = Duration::from_millis(2);
/// The oldest format, in which no exporter sends names with dots.
const TEXT_FORMAT: &str = "text/plain;version=0.0.4";
const USER_AGENT: &str = concat!("unstarve/", env!("CARGO_PKG_VERSION"));
/// The read buffer of a connection to a pod. The head of a response must fit in it.
const CONNECTION_BUFFER: usize = 16 << 10;
/// The most bytes of an answer to a PUT.
const LONGEST_ANSWER: usize = 48 << 10;
/// What one open read is assumed to take, apart from the lines that it keeps.
const CONNECTION_MEMORY: usize = 2 * CONNECTION_BUFFER;
/// For all namespaces together. With the allocator's overhead, the process grows by about twice this.
pub const READ_MEMORY: usize = 16 << 20;
/// For all namespaces together. It is large because a busy sidecar's series take 100 KiB or more.
const PAGE_MEMORY: usize = 128 << 20;

/// No message quotes the response, which may hold secrets.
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
    #[error(
        "is not read for now, because the metrics pages of this namespace's pods use all the memory that the operator allows them"
    )]
    OverQuota,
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

impl From<legacy::Error> for FetchError {
    fn from(error: legacy::Error) -> Self {
        match error.is_connect() {
            true => Self::Unreachable,
            false => Self::Broken,
        }
    }
}

impl FetchError {
    /// Whether the server had a thread for the request, although it gave no metrics.
    pub fn is_an_answer(self) -> bool {
        match self {
            Self::Status(_) | Self::Page(_) => true,
            Self::TimedOut | Self::Unreachable | Self::Broken | Self::OverQuota => false,
        }
    }
}

pub struct Fetched {
    pub page: Page,
    /// When the response began, which is when the server gathered its values.
    pub at: UnixTime,
}

/// Who controls a page.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Admin,
    Tenant { namespace: Arc<str> },
}

pub struct Client {
    /// This is hyper's client, because reqwest cannot limit the buffer of a connection.
    for_tenants: legacy::Client<HttpConnector, String>,
    for_admin: OnceLock<Option<reqwest::Client>>,
    /// When each namespace may next be read.
    turns: Mutex<HashMap<Arc<str>, Instant>>,
    /// The bytes of tenants' reads that are in progress.
    pub(super) read_memory: Quota,
    /// The bytes of tenants' pages that have been read and are still kept. Only sidecars' pages are
    /// kept for long.
    page_memory: Quota,
}

impl Default for Client {
    fn default() -> Self {
        Self {
            // Thousands of idle connections would take more memory than everything else.
            for_tenants: legacy::Client::builder(TokioExecutor::new())
                .pool_max_idle_per_host(0)
                .http1_max_buf_size(CONNECTION_BUFFER)
                .build_http(),
            for_admin: OnceLock::new(),
            turns: Mutex::default(),
            read_memory: Quota::new(READ_MEMORY),
            page_memory: Quota::new(PAGE_MEMORY),
        }
    }
}

impl Client {
    /// Waits until a page of `owner` may be read. Namespaces do not wait for each other.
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
        let fetch = self.fetch_without_deadline(url, owner, wanted);
        (timeout(DEADLINE, fetch).await).unwrap_or(Err(FetchError::TimedOut))
    }

    async fn fetch_without_deadline(
        &self,
        url: &Url,
        owner: &Owner,
        wanted: &Wanted,
    ) -> Result<Fetched, FetchError> {
        let (limits, namespace) = match owner {
            Owner::Admin => (PageLimits::PROXY, None),
            Owner::Tenant { namespace } => (PageLimits::POD, Some(namespace)),
        };
        let mut memory = namespace.map(|namespace| self.read_memory.open(namespace, Share::Half));
        let mut account_for = |reader: &PageReader| {
            let bytes = CONNECTION_MEMORY + reader.allocated_bytes();
            let fits = memory.as_mut().is_none_or(|memory| memory.resize(bytes));
            fits.then_some(()).ok_or(FetchError::OverQuota)
        };
        let mut reader = PageReader::new(wanted, limits);
        account_for(&reader)?;
        let mut response = self.open(url, owner, TEXT_FORMAT).await?;
        let at = UnixTime::now();
        while let Some(chunk) = response.chunk().await? {
            reader.push(&chunk)?;
            account_for(&reader)?;
        }
        let mut page = reader.finish()?;
        if let Some(namespace) = namespace {
            let memory = (self.page_memory).reserve(namespace, Share::Half, page.text().len());
            page.hold(memory.ok_or(FetchError::OverQuota)?);
        }
        Ok(Fetched { page, at })
    }

    /// Sends a pod a PUT with `body`, or else a GET, and gives the answer. The caller bounds the time.
    pub async fn exchange(&self, url: &Url, body: Option<&str>) -> Result<Vec<u8>, FetchError> {
        let request = match body {
            Some(_) => http::Request::put(url.as_str()),
            None => http::Request::get(url.as_str()),
        };
        let request = (request.header(header::USER_AGENT, USER_AGENT))
            .body(body.unwrap_or_default().to_owned())
            .map_err(|_| FetchError::Unreachable)?;
        let response = self.for_tenants.request(request).await?;
        let mut response: Response = response.map(reqwest::Body::wrap).into();
        if response.status() != StatusCode::OK {
            return Err(FetchError::Status(response.status()));
        }
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            answer.extend_from_slice(&chunk);
            if answer.len() > LONGEST_ANSWER {
                return Err(FetchError::Broken);
            }
        }
        Ok(answer)
    }

    /// Gives a 200 response whose body is still to be read. The caller bounds its time and size.
    /// No compression is asked for, so a bound on the body is a bound on the bytes that are parsed.
    pub async fn open(
        &self,
        url: &Url,
        owner: &Owner,
        format: &str,
    ) -> Result<Response, FetchError> {
        let mut request = http::Request::get(url.as_str())
            .header(header::ACCEPT, format)
            .header(header::USER_AGENT, USER_AGENT);
        if format == TEXT_FORMAT {
            // Without this, Istio's agent waits for a hung application for ever.
            request = request.header("x-prometheus-scrape-timeout-seconds", DEADLINE.as_secs());
        }
        let request = (request.body(String::new())).map_err(|_| FetchError::Unreachable)?;
        let response = match owner {
            Owner::Admin => {
                let client = self.for_admin.get_or_init(admin_client).as_ref();
                let client = client.ok_or(FetchError::Unreachable)?;
                client.execute(request.try_into()?).await?
            }
            Owner::Tenant { .. } => {
                let response = self.for_tenants.request(request).await?;
                response.map(reqwest::Body::wrap).into()
            }
        };
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(FetchError::Status(status)),
        }
    }
}

fn admin_client() -> Option<reqwest::Client> {
    // Only a `metricsUrls` entry can be HTTPS, and the system may have no authorities at all.
    let trusts = [Trust::System, Trust::Only(Vec::new())];
    let tls = (trusts.iter()).find_map(|trust| tls::client_config(trust, None).ok())?;
    let builder = reqwest::Client::builder()
        .redirect(redirect::Policy::none())
        .no_proxy()
        .pool_max_idle_per_host(1);
    builder.tls_backend_preconfigured(tls).build().ok()
}
