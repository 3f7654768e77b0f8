//! The configuration of one Prometheus.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;

use crate::metrics::promql;

/// The source of a policy that names none.
pub const DEFAULT_SOURCE: &str = "default";

/// One entry of `sources`. Files are read again whenever they change.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SourceConfig {
    /// The configuration file may omit this, if `--prometheus-url` gives it.
    #[serde(default)]
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are credentials, each in a file.
    #[serde(default)]
    pub header_files: BTreeMap<String, PathBuf>,
    /// Sent with every query. An empty value withdraws one of the default parameters.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    pub bearer_token_file: Option<PathBuf>,
    pub basic_auth: Option<BasicAuth>,
    #[serde(default)]
    pub tls: Tls,
    pub timeout: Option<kube::core::Duration>,
    /// Added to every selector, but for the custom queries of `unconfined_namespaces`.
    #[serde(default)]
    pub matchers: BTreeMap<String, String>,
    #[serde(default)]
    pub labels: LabelNames,
    /// The namespaces whose policies may use the source. An empty list allows all.
    #[serde(default)]
    pub allowed_namespaces: Vec<String>,
    pub allow_custom_queries: Option<bool>,
    /// The namespaces whose custom queries are sent as written, and so can read all that the source
    /// holds.
    #[serde(default)]
    pub unconfined_namespaces: Vec<String>,
}

impl SourceConfig {
    /// Checks the settings, and returns the parsed URL. No error quotes a value.
    pub(super) fn check(&self) -> Result<Url, String> {
        let url = Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("url must be an address that starts with http:// or https://")?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err("url must end with its path; put parameters under params".into());
        }
        if url.path().trim_end_matches('/').ends_with("/api/v1/query") {
            return Err("url must stop before /api/v1/query".into());
        }
        for (name, value) in &self.headers {
            if name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err() {
                return Err(format!("headers: {name:?} is not a valid HTTP header"));
            }
        }
        let mut from_files = self.header_files.keys();
        if let Some(name) = from_files.find(|name| name.parse::<HeaderName>().is_err()) {
            return Err(format!("headerFiles: {name:?} is not a valid HTTP header"));
        }
        let labels = &self.labels;
        let mut names = [&labels.namespace, &labels.pod, &labels.container]
            .into_iter()
            .chain(self.matchers.keys());
        if let Some(name) = names.find(|name| !promql::is_label_name(name)) {
            return Err(format!(
                "{name:?} is not a label name of letters, digits, underscores and dots"
            ));
        }
        if let Some(basic) = &self.basic_auth {
            if self.bearer_token_file.is_some() {
                return Err("set bearerTokenFile or basicAuth, not both".into());
            }
            if basic.username.is_some() == basic.username_file.is_some() {
                return Err("basicAuth needs one of username and usernameFile".into());
            }
        }
        if self.tls.cert_file.is_some() != self.tls.key_file.is_some() {
            return Err("tls.certFile and tls.keyFile go together".into());
        }
        if (self.timeout).is_some_and(|t| t.is_negative() || Duration::from(t).is_zero()) {
            return Err("timeout must be longer than zero".into());
        }
        Ok(url)
    }
}

/// Shows nothing, since the address and the headers may hold credentials.
impl fmt::Debug for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceConfig").finish_non_exhaustive()
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BasicAuth {
    pub username: Option<String>,
    pub username_file: Option<PathBuf>,
    pub password_file: PathBuf,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// What this source calls the labels that identify a container.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LabelNames {
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

impl Default for LabelNames {
    fn default() -> Self {
        Self {
            namespace: "namespace".into(),
            pod: "pod".into(),
            container: "container".into(),
        }
    }
}
