//! The operator: one worker per policy, run by whichever process holds the lease.
//!
//! [`reconcile`] is one pass over one policy.

mod budget;
mod config;
mod deleted_policies;
mod event_sender;
mod give_back;
mod lease;
mod operator;
mod publication;
mod reconcile;
mod release;
mod server;
mod stacks;
mod state;
mod supervisor;
mod sweeper;
#[cfg(test)]
mod tests;
mod throttle;
mod worker;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;

use self::{budget::ReplicaBudget, event_sender::EventSender, operator::Operator};
pub use self::{
    config::Config,
    lease::{Election, has_expired},
    release::{Released, Selection, release, release_if_deleted},
};
use crate::{
    act::{LeaseDeadline, Writers},
    cluster::Cluster,
    metrics::Sources,
    publish::Metrics,
};

pub struct Options {
    pub config: Config,
    pub listen: SocketAddr,
    /// The namespaces to serve. Empty for all.
    pub namespaces: Vec<String>,
    pub election: Option<Election>,
}

/// Runs the operator until `shutdown` resolves. Remedies in force then stay, and the next leader
/// takes them over.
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
    let lease = election
        .as_ref()
        .map_or(LeaseDeadline::Never, Election::deadline);
    let source = Sources::new(config.direct, config.sources, Some(client.clone()))
        .context("the configuration is invalid")?;
    let operator = Arc::new(Operator {
        cluster: Cluster::with_enforcement(client.clone(), namespaces, config.enforce),
        providers: config.providers,
        source: Box::new(source),
        writers: Writers::new(&client, &lease),
        events: EventSender::start(client, lease),
        metrics: Metrics::with_policy_labels(config.metric_labels),
        stacks: Default::default(),
        budget: ReplicaBudget::new(config.max_added_replicas),
        throttle: Default::default(),
        deleted_policies: Default::default(),
        is_leader: false.into(),
        workers: 0.into(),
    });
    let listener = server::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}"))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %listen, "started");
    if !config.enforce {
        tracing::warn!("enforce is false, so every policy is in Observe mode");
    }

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
