//! Builds kube's client for the cluster that a kubeconfig or the pod's service account names.

mod config;
mod errors;
mod token_file;

use std::{path::Path, time::Duration};

use anyhow::{Context, anyhow};
use http::{HeaderValue, header::USER_AGENT};
use kube::{Client, Config, client::ClientBuilder};
use tokio::{task::spawn_blocking, time::timeout};
use tower::{
    BoxError,
    util::{MapFutureLayer, MapRequestLayer},
};

use self::token_file::TokenFile;
use crate::io;

/// How long the API server may take to accept a connection, or the bytes of a request.
const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
/// How long it may take to get credentials. A person may have to log in with a browser.
const LOGIN_DEADLINE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Replaces `$KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<&'a Path>,
    /// Replaces the current context.
    pub context: Option<&'a str>,
    /// Replaces the context's namespace.
    pub namespace: Option<&'a str>,
    /// How long the server may stay silent. A client for watches has no such deadline, so each of
    /// its other calls must set one.
    pub read_deadline: Option<Duration>,
}

/// Runs any credential plugin, so that a login prompt comes now and not within a call's deadline.
pub async fn connect(options: Options<'_>) -> anyhow::Result<Client> {
    let mut config = config::load(options.kubeconfig, options.context)?;
    if let Some(namespace) = options.namespace {
        config.default_namespace = namespace.into();
    }
    config.connect_timeout = Some(CONNECT_DEADLINE);
    config.write_timeout = Some(CONNECT_DEADLINE);
    config.read_timeout = options.read_deadline;
    // kube would repeat a request that is answered with 429, 503 or 504. The callers need those
    // answers: 429 is how a PodDisruptionBudget refuses an eviction.
    config.default_retry = false;
    let agent = HeaderValue::from_static(io::USER_AGENT);
    config.headers.push((USER_AGENT, agent));
    // kube blocks the thread while a credential plugin runs.
    let built = timeout(LOGIN_DEADLINE, spawn_blocking(|| build(config))).await;
    let seconds = LOGIN_DEADLINE.as_secs();
    built.with_context(|| format!("the credential plugin did not finish within {seconds} s"))??
}

fn build(mut config: Config) -> anyhow::Result<Client> {
    let mut token_file = TokenFile::take_from(&mut config.auth_info)?;
    let add_token = MapRequestLayer::new(move |mut request: http::Request<_>| {
        if let Some(file) = &mut token_file {
            file.authorize(request.headers_mut());
        }
        request
    });
    let explainer = errors::Explainer::new(&config);
    let builder =
        ClientBuilder::try_from(config).map_err(|error| anyhow!(explainer.of_setup(&error)))?;
    // kube renews credentials within a request, and sets no deadline for that.
    let bound_and_explain = MapFutureLayer::new(move |response| {
        let explainer = explainer.clone();
        async move {
            let response: Result<_, BoxError> = timeout(LOGIN_DEADLINE, response)
                .await
                .unwrap_or_else(|elapsed| Err(elapsed.into()));
            response.map_err(|error| BoxError::from(explainer.of_request(&*error)))
        }
    });
    let builder = builder.with_layer(&add_token);
    Ok(builder.with_layer(&bound_and_explain).build())
}
