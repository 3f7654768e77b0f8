//! `unstarve run`

use std::{io::IsTerminal, net::SocketAddr, process::ExitCode};

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::flags::{ClusterArgs, PrometheusArgs};
use super::release;
use crate::controller::{self, Election, Options};

/// Silences kube's own errors, because the operator logs each failed call once, with its cause.
const DEFAULT_LOG_FILTER: &str = "info,kube_client=off,kube_runtime=error";

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /healthz, /readyz and /metrics; [::] means IPv4 and IPv6
    #[arg(long, value_name = "ADDR", default_value = "[::]:8080")]
    listen: SocketAddr,
    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespaces: Vec<String>,
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    /// The Lease's namespace [default: the pod's, or the context's]
    #[arg(long, value_name = "NAME")]
    lease_namespace: Option<String>,
    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = "unstarve")]
    lease_name: String,
    /// The operator's own Deployment. If that has been deleted when the operator stops, it does what `release --all` does
    #[arg(long, value_name = "NAMESPACE/DEPLOYMENT", value_parser = release::namespaced_name)]
    release_if_deleted: Option<(String, String)>,
    /// How to write the log; RUST_LOG sets its level [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    #[command(flatten)]
    prometheus: PrometheusArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    start_log(args.log_format);
    let config = args.prometheus.load_if_given()?;
    anyhow::ensure!(
        config.direct.enabled || !config.sources.is_empty(),
        "nothing would be read: set sources.default.url, or direct.enabled"
    );
    let client = args.cluster.client().await?;
    let election = args.leader_elect.then(|| {
        let namespace = args
            .lease_namespace
            .as_deref()
            .unwrap_or(client.default_namespace());
        let host = std::env::var("POD_NAME").or_else(|_| std::env::var("HOSTNAME"));
        let host = host.as_deref().unwrap_or("unstarve");
        Election::new(client.clone(), namespace, &args.lease_name, host)
    });
    let options = Options {
        config,
        listen: args.listen,
        namespaces: args.namespaces.clone(),
        election,
    };
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    controller::run(client.clone(), options, shutdown).await?;
    if let Some((namespace, name)) = &args.release_if_deleted {
        controller::release_if_deleted(client, args.namespaces, (namespace, name)).await;
    }
    Ok(ExitCode::SUCCESS)
}

fn start_log(format: Option<LogFormat>) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_LOG_FILTER.into());
    let is_terminal = std::io::stderr().is_terminal();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(is_terminal);
    match (format, is_terminal) {
        (Some(LogFormat::Text), _) | (None, true) => log.init(),
        (Some(LogFormat::Json), _) | (None, false) => log.json().flatten_event(true).init(),
    }
}
