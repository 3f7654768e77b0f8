//! Flags that several commands share: which cluster, and which Prometheus.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;

use crate::{
    cluster::connect::{self, connect},
    controller::Config,
    io::yaml::Yaml,
    metrics::{DEFAULT_SOURCE, Server},
    policy::{Problem, Reason, StarvationPolicy},
};

/// How long a command waits for the API server to answer.
const API_DEADLINE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl ClusterArgs {
    /// Makes a client for watches. The client has no read deadline, so each call needs its own.
    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        connect(self.options()).await
    }

    /// Makes a client for single calls, whose default namespace is `namespace` or else the
    /// context's.
    pub async fn client_in(&self, namespace: Option<&str>) -> anyhow::Result<kube::Client> {
        connect(connect::Options {
            namespace,
            read_deadline: Some(API_DEADLINE),
            ..self.options()
        })
        .await
    }

    fn options(&self) -> connect::Options<'_> {
        connect::Options {
            kubeconfig: self.kubeconfig.as_deref(),
            context: self.context.as_deref(),
            ..connect::Options::default()
        }
    }
}

#[derive(clap::Args)]
pub struct KubeArgs {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl KubeArgs {
    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        self.cluster.client_in(self.namespace.as_deref()).await
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub struct PrometheusArgs {
    /// The address of the source named "default"
    #[arg(long, value_name = "URL")]
    pub prometheus_url: Option<String>,
    /// The operator's configuration file: direct reading, providers, and named sources with their credentials
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl PrometheusArgs {
    pub fn is_given(&self) -> bool {
        self.prometheus_url.is_some() || self.config.is_some()
    }

    /// The Prometheus that `policy` reads. If the fault lies only with that source, the error is a
    /// [`Problem`].
    pub fn source_for(&self, policy: &StarvationPolicy) -> anyhow::Result<Server> {
        // Without `--config`, the address is used for every policy, whichever source the policy
        // names.
        let named = self
            .config
            .as_ref()
            .and(policy.spec.metrics.source.as_deref());
        let name = named.unwrap_or(DEFAULT_SOURCE);
        let config = self.load()?.sources.remove(name).ok_or_else(|| {
            Problem::new(
                Reason::SourceNotFound,
                format!("the configuration has no source named {name}"),
            )
        })?;
        Ok(Server::new(name, config)?)
    }

    /// The source of policies that name none, if there is one.
    pub fn default_source(&self) -> anyhow::Result<Option<Server>> {
        let config = self.load_if_given()?.sources.remove(DEFAULT_SOURCE);
        Ok((config.map(|config| Server::new(DEFAULT_SOURCE, config))).transpose()?)
    }

    pub fn load_if_given(&self) -> anyhow::Result<Config> {
        match self.is_given() {
            true => self.load(),
            false => Ok(Config::default()),
        }
    }

    /// Reads the configuration file, and sets `sources.default.url` from `--prometheus-url`.
    pub fn load(&self) -> anyhow::Result<Config> {
        anyhow::ensure!(
            self.is_given(),
            "no Prometheus is named: pass --prometheus-url URL or --config FILE"
        );
        let mut config = Config::default();
        if let Some(path) = &self.config {
            let read = Yaml::open(path).and_then(|yaml| yaml.document());
            let context = || format!("the configuration {}", path.display());
            config = read.with_context(context)?.unwrap_or_default();
        }
        if let Some(url) = &self.prometheus_url {
            let source = config.sources.entry(DEFAULT_SOURCE.into()).or_default();
            source.url.clone_from(url);
        }
        for (name, source) in &config.sources {
            anyhow::ensure!(
                !source.url.is_empty(),
                "the configuration is invalid: sources.{name}: missing field `url`"
            );
        }
        Ok(config)
    }
}
