//! Gives back remedies that no policy accounts for: those of a deleted policy, and those whose
//! marks are found on objects in the cluster.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, timeout},
};

use super::{
    give_back::{Attempt, GiveBack},
    operator::Operator,
};
use crate::{
    act::{WriteError, remove_stale_ownership},
    cluster::{Cluster, StoredPolicy},
    decide::GiveBackScope,
    observe::{StaleOwnership, Strays},
    policy::PolicyKey,
};

/// The time between quick scans. It is short because a reference to a missing Middleware takes its
/// route down.
const QUICK_SCAN_PERIOD: Duration = Duration::from_millis(500);
const THOROUGH_SCAN_PERIOD: Duration = Duration::from_secs(10);
/// The time between two requests for the kinds that have a scale subresource.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(600);
const DISCOVERY_DEADLINE: Duration = Duration::from_secs(60);
/// The pause after a write that failed for a reason that will not pass by itself.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 16;

/// A namespace, and a name that is unique in it.
type NamespacedName = (String, String);

#[derive(Default)]
struct Sweeper {
    under_way: HashMap<NamespacedName, GiveBack>,
    /// When the API server last refused a write for good, by what was being given back.
    refused: HashMap<NamespacedName, Instant>,
}

/// Never returns. Sends to `wake` each policy that has an object at the ingress which its status
/// does not list.
pub async fn run(operator: Arc<Operator>, wake: UnboundedSender<PolicyKey>) {
    tokio::join!(
        discover_scaled_kinds(&operator.cluster),
        sweep(&operator, wake)
    );
}

/// Keeps watching every kind of workload that may have a raised count, including new kinds.
async fn discover_scaled_kinds(cluster: &Cluster) {
    loop {
        let watching = cluster
            .workloads
            .watch_raised_kinds(cluster.policies.scopes());
        let pause = match timeout(DISCOVERY_DEADLINE, watching).await {
            Ok(Ok(())) => DISCOVERY_PERIOD,
            _ => DISCOVERY_DEADLINE,
        };
        tokio::time::sleep(pause).await;
    }
}

async fn sweep(operator: &Operator, wake: UnboundedSender<PolicyKey>) {
    let (mut sweeper, mut thorough_at) = (Sweeper::default(), Instant::now());
    loop {
        let is_thorough = thorough_at <= Instant::now();
        let strays = Strays::find(&operator.cluster, &operator.providers, is_thorough).await;
        if is_thorough {
            let pause = match strays.incomplete {
                Some(_) => 2 * QUICK_SCAN_PERIOD,
                None => THOROUGH_SCAN_PERIOD,
            };
            thorough_at = Instant::now() + pause;
        }
        for key in strays.with_unlisted_objects {
            let _ = wake.send(key);
        }
        sweeper.refused.retain(|_, at| at.elapsed() < AFTER_REFUSAL);
        sweeper.give_back(operator, strays.deleted_policies).await;
        sweeper
            .remove_stale_ownerships(operator, strays.stale_ownerships)
            .await;
        let _ = timeout(QUICK_SCAN_PERIOD, operator.deleted_policies.wait()).await;
    }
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
            .retain(|_, stray| !is_taken_over(cluster, &stray.policy));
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
                Ok(Attempt::Done) => {
                    tracing::info!(
                        namespace = key.0,
                        holder = key.1,
                        "gave back what no policy holds any more"
                    );
                    self.under_way.remove(&key);
                }
                Ok(Attempt::Unfinished | Attempt::WaitsForRollout(_)) => {}
                Err(error) => self.note_failure(key, &error),
            }
        }
    }

    async fn remove_stale_ownerships(
        &mut self,
        operator: &Operator,
        stale_ownerships: Vec<StaleOwnership>,
    ) {
        let key = |stale: &StaleOwnership| {
            (
                stale.namespace.clone(),
                format!("{}/{}", stale.resource.plural, stale.name),
            )
        };
        let due = stale_ownerships
            .into_iter()
            .filter(|stale| !self.refused.contains_key(&key(stale)));
        // The others wait for the next scan, so that they do not delay the removal of a stray
        // reference.
        for stale in due.take(AT_ONCE).collect::<Vec<_>>() {
            if let Err(error) = remove_stale_ownership(&stale, &operator.writers.routine).await {
                self.note_failure(key(&stale), &error);
            }
        }
    }

    fn note_failure(&mut self, key: NamespacedName, error: &WriteError) {
        if let Some(problem) = error
            .problem()
            .filter(|problem| !problem.reason.is_transient())
        {
            tracing::warn!(namespace = key.0, reason = %problem.reason, "cannot give back: {problem}");
            self.refused.insert(key, Instant::now());
        }
    }
}

/// Whether a policy now exists that takes over what `stray` holds. The next scan finds again
/// whatever that policy does not take over.
fn is_taken_over(cluster: &Cluster, stray: &StoredPolicy) -> bool {
    let concerning = |name| {
        cluster
            .policies
            .concerning(&stray.key.namespace, name)
            .unwrap_or_default()
    };
    let raised = stray.status.undo.replicas.iter().map(|undo| &undo.target);
    concerning(&stray.own_name)
        .iter()
        .any(|policy| policy.own_name == stray.own_name)
        || raised.into_iter().any(|target| {
            concerning(&target.name)
                .iter()
                .any(|policy| policy.claims(target))
        })
}
