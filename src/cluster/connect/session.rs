//! Sends requests with current credentials: renews them when they expire, rotate or are refused.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::anyhow;
use http::{HeaderValue, Request, Response, StatusCode, header::USER_AGENT};
use hyper::body::Incoming;
use kube::client::Body;
use tokio::sync::Mutex;
use tower::ServiceExt;

use super::{
    credentials::{Credentials, Lifetime},
    target::Target,
    transport::{self, Transport, origin},
};
use crate::io::tls::{self, Trust};

const REREAD_AFTER: Duration = Duration::from_secs(60);
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(10);
/// Keeps refused or nearly expired credentials from costing a plugin's run for each request.
const SHORTEST_SESSION: Duration = Duration::from_secs(1);
const AGENT: &str = concat!("unstarve/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub struct Sessions {
    target: Arc<Target>,
    read_deadline: Option<Duration>,
    current: Arc<Mutex<Arc<Session>>>,
}

struct Session {
    credentials: Credentials,
    trust: Trust,
    transport: Transport,
    began: Instant,
    refused: AtomicBool,
}

impl Sessions {
    pub async fn start(target: Target, read_deadline: Option<Duration>) -> anyhow::Result<Self> {
        let credentials = Credentials::fetch(&target).await?;
        let trust = target.trust()?;
        let transport = open(&target, &trust, &credentials, read_deadline)?;
        let first = Session::new(credentials, trust, transport);
        Ok(Self {
            target: Arc::new(target),
            read_deadline,
            current: Arc::new(Mutex::new(first)),
        })
    }

    /// The error is one line with all its causes, as kube shows only the outermost.
    pub async fn send(self, request: Request<Body>) -> Result<Response<Incoming>, String> {
        let response = self.try_send(request).await;
        response.map_err(|error| format!("{error:#}"))
    }

    async fn try_send(&self, mut request: Request<Body>) -> anyhow::Result<Response<Incoming>> {
        let session = self.session().await?;
        let server = &self.target.server;
        let prefix = server.path().trim_end_matches('/');
        *request.uri_mut() = format!("{}{prefix}{}", origin(server), request.uri()).parse()?;
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.extend(session.credentials.headers.clone());
        let response = session.transport.clone().oneshot(request).await;
        let response = response.map_err(|error| {
            let through = (self.target.proxy.as_ref())
                .map(|proxy| format!(" through the proxy {}", origin(proxy)))
                .unwrap_or_default();
            let (server, error) = (origin(server), anyhow::Error::new(error));
            anyhow!("cannot reach {server}{through}: {}", error.root_cause())
        })?;
        if response.status() == StatusCode::UNAUTHORIZED {
            session.refused.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    async fn session(&self) -> anyhow::Result<Arc<Session>> {
        let mut current = self.current.clone().lock_owned().await;
        if !current.is_due() {
            return Ok(current.clone());
        }
        // In a task of its own, so that a slow plugin outlives the deadline of the call that woke it.
        let sessions = self.clone();
        let renewal = tokio::spawn(async move {
            *current = match sessions.renew(&current).await {
                Ok(renewed) => renewed,
                // A file may be missing for a moment while it rotates, or be removed once read.
                Err(error) if !current.needs_new_credentials() => {
                    tracing::warn!("keeping the cluster's last credentials: {error:#}");
                    let (credentials, trust) = (current.credentials.clone(), current.trust.clone());
                    Session::new(credentials, trust, current.transport.clone())
                }
                Err(error) => return Err(error),
            };
            Ok(current.clone())
        });
        renewal.await?
    }

    async fn renew(&self, last: &Session) -> anyhow::Result<Arc<Session>> {
        let is_cheap = matches!(last.credentials.lifetime, Lifetime::Reread);
        let credentials = match is_cheap || last.needs_new_credentials() {
            true => Credentials::fetch(&self.target).await?,
            false => last.credentials.clone(),
        };
        let trust = self.target.trust()?;
        // An open connection keeps the certificate that it began with.
        let transport =
            match trust == last.trust && credentials.identity == last.credentials.identity {
                true => last.transport.clone(),
                false => open(&self.target, &trust, &credentials, self.read_deadline)?,
            };
        Ok(Session::new(credentials, trust, transport))
    }
}

impl Session {
    fn new(credentials: Credentials, trust: Trust, transport: Transport) -> Arc<Self> {
        Arc::new(Self {
            credentials,
            trust,
            transport,
            began: Instant::now(),
            refused: AtomicBool::new(false),
        })
    }

    fn is_due(&self) -> bool {
        let age = self.began.elapsed();
        age >= REREAD_AFTER || (age >= SHORTEST_SESSION && self.needs_new_credentials())
    }

    fn needs_new_credentials(&self) -> bool {
        let soon = SystemTime::now() + RENEW_BEFORE_EXPIRY;
        self.refused.load(Ordering::Relaxed)
            || matches!(self.credentials.lifetime, Lifetime::Until(expiry) if expiry <= soon)
    }
}

fn open(
    target: &Target,
    trust: &Trust,
    credentials: &Credentials,
    read_deadline: Option<Duration>,
) -> anyhow::Result<Transport> {
    let tls = tls::client_config(trust, credentials.identity.as_ref());
    transport::open(target, tls.map_err(anyhow::Error::msg)?, read_deadline)
}
