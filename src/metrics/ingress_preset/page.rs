//! Where a kind of proxy serves its metrics, for direct reading.

use serde::Deserialize;

use crate::policy::{Port, Seconds};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProxyPage {
    /// Where the official chart puts its pods. With none, each of the target's pods has a proxy.
    #[serde(default)]
    pub namespaces: Vec<String>,
    pub selector: String,
    pub port: Port,
    pub path: String,
    pub query: Option<String>,
    /// How often its histograms are brought up to date, if not at each request.
    pub histogram_flush: Option<Seconds>,
    pub own_answers: Option<OwnAnswers>,
    /// For a sidecar, the text that only the series of requests into its own pod have.
    pub inbound: Option<String>,
}

/// The answers that the proxy gave itself are all of its answers, less those that it forwarded.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnAnswers {
    pub all: String,
    pub forwarded: String,
    /// The label with the HTTP status.
    pub status: String,
}
