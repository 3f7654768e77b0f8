//! The operator: one worker per policy, run by whichever process holds the lease.
//!
//! A worker's pass reads the caches, calls `decide`, stores what it is about to change, changes
//! it, and reports.

mod cluster;
mod config;
mod continuity;
mod events;
mod latitude;
mod lease;
mod ledger;
mod metrics;
mod overrides;
mod pass;
mod policies;
mod release;
mod remedies;
mod server;
mod situation;
mod status;
mod supervisor;
mod turns;
mod worker;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use tokio::net::TcpListener;

use self::{cluster::Cluster, events::Events, metrics::Metrics, turns::Turns};
pub use self::{
    config::Config,
    lease::Election,
    release::{Released, release},
};
use crate::{act::write::Mandate, decide::Seconds, observe::Observer};

pub struct Options {
    pub config: Config,
    pub listen: SocketAddr,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub election: Option<Election>,
}

/// What the workers share.
struct Operator {
    cluster: Cluster,
    observer: Observer,
    events: Events,
    metrics: Metrics,
    turns: Turns,
}

/// Runs until `shutdown` resolves. Whatever is held then stays for the next process to carry on.
pub async fn run(
    client: kube::Client,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let Options {
        config,
        listen,
        namespaces,
        mut election,
    } = options;
    let mandate = election
        .as_ref()
        .map_or(Mandate::Standing, Election::mandate);
    let mut cluster = Cluster::new(
        client.clone(),
        mandate.clone(),
        namespaces,
        config.providers,
    );
    cluster.routine = cluster.routine.with_short_queue();
    let operator = Arc::new(Operator {
        observer: Observer::new(config.sources).context("the configuration is invalid")?,
        events: Events::start(client, mandate),
        cluster,
        metrics: Metrics::default(),
        turns: Turns::default(),
    });
    let listener = TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}"))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %listen, "started");

    let work = async {
        let Some(election) = &mut election else {
            return supervisor::lead(&operator).await;
        };
        loop {
            election.win().await;
            tokio::select! {
                () = supervisor::lead(&operator) => {}
                () = election.hold() => {}
            }
        }
    };
    tokio::select! {
        () = work => {}
        served = server::serve(listener, operator.clone()) => served.context("cannot serve")?,
        () = shutdown => tracing::info!("stopping"),
    }
    if let Some(election) = &mut election {
        election.resign().await;
    }
    Ok(())
}

fn now() -> Seconds {
    Timestamp::now().as_duration().as_secs_f64()
}

#[cfg(test)]
mod tests;
