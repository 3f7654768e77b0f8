//! Gives back what no policy accounts for: when a policy has been deleted, and whenever the cluster
//! shows a mark of the operator's that none claims.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, timeout},
};

use super::{give_back::GiveBack, operator::Operator};
use crate::{
    act::{WriteError, remove_stale_ownership},
    cluster::{Cluster, StoredPolicy},
    decide::GiveBackScope,
    observe::{StaleOwnership, Strays},
    policy::PolicyKey,
};

/// A reference to a missing Middleware takes its route down, so the caches are looked at often.
const QUICK_LOOK: Duration = Duration::from_millis(500);
const THOROUGH_LOOK: Duration = Duration::from_secs(10);
/// Asking the API server which other kinds can be scaled.
const DISCOVERY: Duration = Duration::from_secs(600);
const DISCOVERY_DEADLINE: Duration = Duration::from_secs(60);
/// The pause after a write that failed for a reason that will not pass by itself.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 16;

/// A namespace, and a name that is unique in it.
type Key = (String, String);

#[derive(Default)]
struct Sweeper {
    under_way: HashMap<Key, GiveBack>,
    refused: HashMap<Key, Instant>,
}

/// Never returns. `wake` is told of policies that have something to look at.
pub async fn run(operator: Arc<Operator>, wake: UnboundedSender<PolicyKey>) {
    let cluster = &operator.cluster;
    let discover = async {
        loop {
            let watching = cluster
                .workloads
                .watch_raised_kinds(cluster.policies.scopes());
            let has_worked = matches!(timeout(DISCOVERY_DEADLINE, watching).await, Ok(Ok(())));
            tokio::time::sleep(if has_worked {
                DISCOVERY
            } else {
                DISCOVERY_DEADLINE
            })
            .await;
        }
    };
    let sweep = async {
        let (mut sweeper, mut thorough_at) = (Sweeper::default(), Instant::now());
        loop {
            let is_thorough = thorough_at <= Instant::now();
            let strays = Strays::find(cluster, &operator.providers, is_thorough).await;
            if is_thorough {
                thorough_at = Instant::now()
                    + if strays.incomplete.is_some() {
                        2 * QUICK_LOOK
                    } else {
                        THOROUGH_LOOK
                    };
            }
            strays
                .unaware
                .into_iter()
                .for_each(|key| drop(wake.send(key)));
            sweeper.refused.retain(|_, at| at.elapsed() < AFTER_REFUSAL);
            sweeper.give_back(&operator, strays.departed).await;
            sweeper.remove_traces(&operator, strays.traces).await;
            let _ = timeout(QUICK_LOOK, operator.deleted_policies.wait()).await;
        }
    };
    tokio::join!(discover, sweep);
}

impl Sweeper {
    async fn give_back(&mut self, operator: &Operator, found: Vec<StoredPolicy>) {
        let key = |policy: &StoredPolicy| (policy.key.namespace.clone(), policy.own_name.clone());
        for policy in operator.deleted_policies.take() {
            self.under_way
                .insert(key(&policy), GiveBack::new(Arc::new(policy)));
        }
        for policy in found {
            self.under_way
                .entry(key(&policy))
                .or_insert_with(|| GiveBack::new(Arc::new(policy)));
        }
        let (cluster, mut attempts) = (&operator.cluster, Vec::new());
        self.under_way
            .retain(|_, stray| !has_heir(cluster, &stray.policy));
        for (key, stray) in &mut self.under_way {
            if self.refused.contains_key(key) {
                continue;
            }
            attempts.push(async move {
                let result = stray
                    .attempt(
                        cluster,
                        &operator.providers,
                        &operator.writers,
                        GiveBackScope::Everything,
                    )
                    .await;
                for notice in stray.notices.drain(..) {
                    tracing::info!(namespace = key.0, reason = notice.reason, "{}", notice.note);
                }
                (key.clone(), result)
            });
        }
        let results: Vec<_> = stream::iter(attempts)
            .buffer_unordered(AT_ONCE)
            .collect()
            .await;
        for (key, result) in results {
            match result {
                Ok(true) => {
                    tracing::info!(
                        namespace = key.0,
                        holder = key.1,
                        "gave back what no policy holds any more"
                    );
                    self.under_way.remove(&key);
                }
                Ok(false) => {}
                Err(error) => self.note(key, &error),
            }
        }
    }

    async fn remove_traces(&mut self, operator: &Operator, traces: Vec<StaleOwnership>) {
        let key = |trace: &StaleOwnership| {
            (
                trace.namespace.clone(),
                format!("{}/{}", trace.resource.plural, trace.name),
            )
        };
        let due = traces
            .into_iter()
            .filter(|trace| !self.refused.contains_key(&key(trace)));
        // The rest can wait for the next look, as a stray reference cannot.
        for trace in due.take(AT_ONCE).collect::<Vec<_>>() {
            if let Err(error) = remove_stale_ownership(&trace, &operator.writers.routine).await {
                self.note(key(&trace), &error);
            }
        }
    }

    fn note(&mut self, key: Key, error: &WriteError) {
        if let Some(problem) = error.problem().filter(|it| !it.reason.is_transient()) {
            tracing::warn!(namespace = key.0, reason = %problem.reason, "cannot give back: {problem}");
            self.refused.insert(key, Instant::now());
        }
    }
}

/// Whether a policy has appeared that will find and look after what `stray` holds. What it will not
/// look after is found again.
fn has_heir(cluster: &Cluster, stray: &StoredPolicy) -> bool {
    let concerning = |name| {
        cluster
            .policies
            .concerning(&stray.key.namespace, name)
            .unwrap_or_default()
    };
    let raised = stray.status.undo.replicas.iter().map(|undo| &undo.target);
    concerning(&stray.own_name)
        .iter()
        .any(|it| it.own_name == stray.own_name)
        || raised
            .into_iter()
            .any(|target| concerning(&target.name).iter().any(|it| it.claims(target)))
}
