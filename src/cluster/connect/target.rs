//! Which cluster is meant, and as whom: a kubeconfig's context, or else the pod's service account.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use url::Url;

use super::kubeconfig::{Cluster, Kubeconfig, User};
use crate::io::{proxy, tls::Trust};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Target {
    pub server: Url,
    pub proxy: Option<Url>,
    pub namespace: String,
    pub cluster: Cluster,
    pub user: User,
}

impl Target {
    pub fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let files = match kubeconfig {
            Some(file) => vec![file.to_owned()],
            None => default_files(),
        };
        let mut config = Kubeconfig::read(&files)?;
        let named = context.filter(|name| !name.is_empty()).map(String::from);
        let Some(name) = named.or(config.current_context) else {
            return match Self::of_this_pod() {
                Some(target) => target,
                None if config.contexts.is_empty() => {
                    bail!("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
                }
                None => bail!("the kubeconfig has no current-context: pass --context"),
            };
        };
        let context = (config.contexts.remove(&name))
            .with_context(|| format!("the kubeconfig has no context named {name:?}"))?;
        let cluster = config.clusters.remove(&context.cluster.unwrap_or_default());
        let user = config.users.remove(&context.user.unwrap_or_default());
        match cluster.filter(|cluster| cluster.server.is_some()) {
            Some(cluster) => Self::new(cluster, user.unwrap_or_default(), context.namespace),
            // `kubectl config set-context` in a pod leaves a context that holds only a namespace.
            None => {
                let mut target = Self::of_this_pod().with_context(|| {
                    format!("the kubeconfig's context {name:?} names no cluster with a server")
                })??;
                target.namespace = context.namespace.unwrap_or(target.namespace);
                Ok(target)
            }
        }
    }

    fn of_this_pod() -> Option<anyhow::Result<Self>> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let port = variable("KUBERNETES_SERVICE_PORT")?;
        let folder = Path::new(SERVICE_ACCOUNT);
        let cluster = Cluster {
            server: Some(match host.contains(':') {
                true => format!("https://[{host}]:{port}"),
                false => format!("https://{host}:{port}"),
            }),
            certificate_authority: Some(folder.join("ca.crt")).filter(|file| file.exists()),
            ..Cluster::default()
        };
        let user = User {
            token_file: Some(folder.join("token")),
            ..User::default()
        };
        let namespace = variable("POD_NAMESPACE").or_else(|| {
            let text = fs::read_to_string(folder.join("namespace")).ok()?;
            Some(text.trim().to_owned()).filter(|name| !name.is_empty())
        });
        Some(Self::new(cluster, user, namespace))
    }

    fn new(cluster: Cluster, user: User, namespace: Option<String>) -> anyhow::Result<Self> {
        let address = cluster.server.as_deref().unwrap_or_default();
        let server = match address.contains("://") {
            true => Url::parse(address),
            false => Url::parse(&format!("http://{address}")),
        };
        let server = (server.ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .context("the kubeconfig's server is not an address such as https://host:6443")?;
        let proxy = match &cluster.proxy_url {
            Some(address) => (proxy::parse(address).map(Some))
                .map_err(|cause| format!("the kubeconfig's proxy-url {cause}")),
            None => proxy::from_environment(&server),
        };
        Ok(Self {
            // Like kubectl, send no credentials in the clear.
            user: match server.scheme() {
                "https" => user,
                _ => User {
                    as_user: user.as_user,
                    as_uid: user.as_uid,
                    as_groups: user.as_groups,
                    as_user_extra: user.as_user_extra,
                    ..User::default()
                },
            },
            server,
            proxy: proxy.map_err(anyhow::Error::msg)?,
            namespace: namespace.unwrap_or_else(|| "default".into()),
            cluster,
        })
    }

    /// Reads the authority's file each time, since it may rotate.
    pub fn trust(&self) -> anyhow::Result<Trust> {
        if self.cluster.insecure_skip_tls_verify == Some(true) {
            return Ok(Trust::Anyone);
        }
        let is_https = |url: &Url| url.scheme() == "https";
        if !is_https(&self.server) && !self.proxy.as_ref().is_some_and(is_https) {
            // The system's authorities are not needed, and may not exist.
            return Ok(Trust::Only(Vec::new()));
        }
        match self.cluster.authority()? {
            Some(pem) => {
                Trust::from_pem(&pem).context("certificate-authority holds no PEM certificate")
            }
            None => Ok(Trust::System),
        }
    }
}

/// Those of `$KUBECONFIG` that exist, or else `~/.kube/config` if it does.
fn default_files() -> Vec<PathBuf> {
    let mut files = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| file.exists());
    files
}
