//! A client for the cluster that kubectl would reach, with the credentials that it would use.
//!
//! kube's own loader and transport refuse or misread set-ups that kubectl takes, and have no place
//! for another certificate verifier. So kube gets a ready transport, and does everything above it.

mod credentials;
mod kubeconfig;
mod oidc;
mod plugin;
mod session;
mod target;
mod transport;

use std::{path::Path, time::Duration};

use self::{session::Sessions, target::Target};

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// In place of `$KUBECONFIG`, `~/.kube/config` and the pod's service account.
    pub kubeconfig: Option<&'a Path>,
    /// In place of the current context.
    pub context: Option<&'a str>,
    /// In place of the context's namespace.
    pub namespace: Option<&'a str>,
    /// How long the server may stay silent. Watches need none, and then each call needs its own.
    pub read_deadline: Option<Duration>,
}

/// Fetches the first credentials, so a login prompt comes now and not within a call's deadline.
pub async fn connect(options: Options<'_>) -> anyhow::Result<kube::Client> {
    let target = Target::find(options.kubeconfig, options.context)?;
    let namespace = options.namespace.unwrap_or(&target.namespace).to_owned();
    let sessions = Sessions::start(target, options.read_deadline).await?;
    let service = tower::service_fn(move |request| sessions.clone().send(request));
    Ok(kube::Client::new(service, namespace))
}
