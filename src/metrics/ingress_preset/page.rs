//! Where a kind of proxy serves its metrics, for direct reading.

use serde::Deserialize;

use crate::policy::{Port, Seconds};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProxyPage {
    /// The namespaces in which the proxy is usually installed. If there are none, the proxy is a
    /// sidecar of each of the workload's pods.
    #[serde(default)]
    pub namespaces: Vec<String>,
    pub selector: String,
    pub port: Port,
    pub path: String,
    pub query: Option<String>,
    /// How often the proxy updates its histograms, if not at each request.
    pub histogram_flush: Option<Seconds>,
    pub own_answers: Option<OwnAnswers>,
    /// For a sidecar, the text that only the series of requests into its own pod have.
    pub inbound: Option<String>,
}

/// The metrics that show the answers which the proxy gave itself: `all` minus `forwarded`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnAnswers {
    pub all: String,
    pub forwarded: String,
    /// The label with the HTTP status.
    pub status: String,
}
