//! Chooses the cluster and the user: those of a kubeconfig's context, or else the pod's own.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use http::Uri;
use kube::{
    Config,
    config::{AuthInfo, Kubeconfig, KubeconfigError},
};

use crate::io::{is_loopback, yaml};

pub fn load(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let mut kubeconfig = Kubeconfig::default();
    for file in file.map_or_else(default_files, |file| vec![file.into()]) {
        kubeconfig = kubeconfig.merge(read(&file)?)?;
    }
    if let Some(name) = context.filter(|name| !name.is_empty()) {
        kubeconfig.current_context = Some(name.into());
    }
    let mut config = match &kubeconfig.current_context {
        Some(name) if kubeconfig.contexts.iter().all(|known| known.name != *name) => {
            bail!("the kubeconfig has no context named {name:?}")
        }
        Some(_) => Config::try_from(kubeconfig)
            .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?,
        None if variable("KUBERNETES_SERVICE_HOST").is_some() => return of_this_pod(),
        None if kubeconfig.contexts.is_empty() => {
            bail!("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
        }
        None => bail!("the kubeconfig has no current-context: pass --context"),
    };
    let is_encrypted = match config.cluster_url.scheme_str() {
        Some("https") => true,
        Some("http") => false,
        _ => bail!("the kubeconfig's server is not an address such as https://host:6443"),
    };
    if !is_encrypted {
        config.auth_info = without_credentials(config.auth_info);
    }
    // kube applies HTTPS_PROXY to every server. kubectl reaches these two kinds directly.
    if !is_encrypted || config.cluster_url.host().is_some_and(is_loopback) {
        config.proxy_url.take_if(|proxy| is_https_proxy(proxy));
    }
    Ok(config)
}

/// The files of `$KUBECONFIG` that exist, or else `~/.kube/config` if it exists.
fn default_files() -> Vec<PathBuf> {
    let mut files = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| file.exists());
    files
}

fn read(file: &Path) -> anyhow::Result<Kubeconfig> {
    let mut kubeconfig = Kubeconfig::read_from(file)
        .map_err(|error| match error {
            // kube's own message quotes the lines around the fault, which may hold credentials.
            KubeconfigError::Parse(error) => anyhow!(yaml::Error::from(&*error)),
            KubeconfigError::ReadConfig(error, _) => anyhow!(yaml::Error::Read(error)),
            other => anyhow!(other),
        })
        .with_context(|| format!("the kubeconfig {}", file.display()))?;
    // kubectl writes an empty name when no context is selected.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

fn of_this_pod() -> anyhow::Result<Config> {
    let mut config = Config::incluster()
        .map_err(|error| anyhow!("cannot use the pod's service account: {error}"))?;
    if let Some(namespace) = variable("POD_NAMESPACE") {
        config.default_namespace = namespace;
    }
    Ok(config)
}

/// Keeps only whom to impersonate. kubectl, too, sends no credentials without TLS.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

/// Whether `proxy` is the one that the environment names, as opposed to a cluster's `proxy-url`.
fn is_https_proxy(proxy: &Uri) -> bool {
    let named = variable("HTTPS_PROXY").or_else(|| variable("https_proxy"));
    named.is_some_and(|address| address.parse().is_ok_and(|named: Uri| named == *proxy))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
