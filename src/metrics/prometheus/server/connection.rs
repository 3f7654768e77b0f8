//! The HTTP client for a Prometheus. It is rebuilt whenever a file of credentials changes.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Url, redirect};

use super::{SourceConfig, error::root_cause};
use crate::io::tls::{self, Identity, Trust};
use crate::io::{USER_AGENT, is_loopback};

const REREAD_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Connector(Mutex<Option<Cached>>);

struct Cached {
    read_at: Instant,
    files: Files,
    connection: Arc<Connection>,
}

pub struct Connection {
    pub client: prometheus_http_query::Client,
    secrets: Vec<String>,
}

#[derive(PartialEq)]
struct Files {
    /// The name and the value of each header of `headerFiles`.
    headers: Vec<(String, String)>,
    token: Option<String>,
    username: Option<String>,
    password: Option<String>,
    authority: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Connector {
    pub fn current(&self, config: &SourceConfig) -> Result<Arc<Connection>, String> {
        let mut cache = self.0.lock();
        if let Some(cached) = cache
            .as_ref()
            .filter(|c| c.read_at.elapsed() < REREAD_AFTER)
        {
            return Ok(cached.connection.clone());
        }
        let files = Files::read(config)?;
        let connection = match cache.take().filter(|cached| cached.files == files) {
            Some(unchanged) => unchanged.connection,
            None => Arc::new(Connection::open(config, &files)?),
        };
        *cache = Some(Cached {
            read_at: Instant::now(),
            files,
            connection: connection.clone(),
        });
        Ok(connection)
    }
}

impl Files {
    fn read(config: &SourceConfig) -> Result<Self, String> {
        let read = |path: Option<&Path>| path.map(read_trimmed).transpose();
        let basic = config.basic_auth.as_ref();
        let headers = config.header_files.iter();
        let headers = headers.map(|(name, path)| Ok((name.clone(), read_trimmed(path)?)));
        Ok(Self {
            headers: headers.collect::<Result<_, String>>()?,
            token: read(config.bearer_token_file.as_deref())?,
            username: read(basic.and_then(|basic| basic.username_file.as_deref()))?,
            password: read(basic.map(|basic| basic.password_file.as_path()))?,
            authority: read(config.tls.ca_file.as_deref())?,
            certificate: read(config.tls.cert_file.as_deref())?,
            key: read(config.tls.key_file.as_deref())?,
        })
    }
}

/// Reads a file without the byte order mark and the line end that editors add.
fn read_trimmed(path: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{} is empty", path.display())),
        text => Ok(text.into()),
    }
}

impl Connection {
    fn open(config: &SourceConfig, files: &Files) -> Result<Self, String> {
        let headers = headers(config, files)?;
        let url = Url::parse(&config.url).map_err(|error| error.to_string())?;
        let secrets = (headers.values())
            .filter(|value| value.is_sensitive())
            .filter_map(|value| value.to_str().ok()?.split_whitespace().last())
            .chain(files.password.as_deref())
            .chain(url.password())
            .map(String::from)
            .collect();

        // A redirect would carry the headers to a host that the admin never named.
        let mut builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .user_agent(USER_AGENT)
            .default_headers(headers);
        // reqwest would also send the requests for a forwarded local port to the environment's proxy.
        if url.host_str().is_some_and(is_loopback) {
            builder = builder.no_proxy();
        }
        let trust = match &files.authority {
            Some(pem) => {
                Trust::from_pem(pem.as_bytes()).ok_or("tls.caFile holds no PEM certificate")?
            }
            None if url.scheme() == "https" => Trust::System,
            // The system's authorities are not needed, and may not exist.
            None => Trust::Only(Vec::new()),
        };
        let identity =
            (files.certificate.clone().zip(files.key.clone())).map(|(certificate, key)| Identity {
                certificate: certificate.into(),
                key: key.into(),
            });
        let tls = tls::client_config(&trust, identity.as_ref())
            .map_err(|cause| format!("cannot set up TLS: {cause}"))?;
        let http = (builder.tls_backend_preconfigured(tls).build())
            .map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))?;
        let client = prometheus_http_query::Client::from(http, config.url.trim_end_matches('/'))
            .map_err(|error| root_cause(&error))?;
        Ok(Self { client, secrets })
    }

    /// Hides the credentials in `text`, because a server's error message may repeat what it was
    /// sent.
    pub fn redact(&self, text: String) -> String {
        (self.secrets.iter()).fold(text, |text, secret| text.replace(secret, "[hidden]"))
    }
}

fn headers(config: &SourceConfig, files: &Files) -> Result<HeaderMap, String> {
    const SECRET_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];
    let mut headers = HeaderMap::new();
    for (name, value) in &config.headers {
        if let (Ok(name), Ok(mut value)) =
            (HeaderName::try_from(name), HeaderValue::try_from(value))
        {
            value.set_sensitive(SECRET_WORDS.iter().any(|word| name.as_str().contains(word)));
            headers.insert(name, value);
        }
    }
    for (name, value) in &files.headers {
        let invalid = || format!("headerFiles.{name} must hold one line of text");
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    if let Some(token) = &files.token {
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| "bearerTokenFile must hold one line of text")?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    if let Some(basic) = &config.basic_auth {
        let username = files.username.as_deref().or(basic.username.as_deref());
        let (username, password) = (username.unwrap_or_default(), files.password.as_deref());
        let login = BASE64_STANDARD.encode(format!("{username}:{}", password.unwrap_or_default()));
        let mut value =
            HeaderValue::try_from(format!("Basic {login}")).map_err(|error| error.to_string())?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    Ok(headers)
}
