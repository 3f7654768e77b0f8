//! Gives back what policies hold, with no operator running.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};

use super::give_back::{Attempt, GiveBack};
use crate::{
    act::{LeaseDeadline, WriteError, Writers, remove_stale_ownership},
    cluster::{Cluster, StoredPolicy},
    decide::GiveBackScope,
    ingress::Providers,
    observe::Strays,
    policy::{LimitWhen, PolicyKey, Problem, Reason, limit_undo::Role},
};

/// The time allowed for each policy. Detaching a limit safely takes several seconds.
const DEADLINE: Duration = Duration::from_secs(45);
/// How long a rollout may delay the release of an autoscaler's minimum. An operator that is being
/// deleted has 30 s in all.
const ROLLOUT_DEADLINE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(200);
/// The time allowed for reading the operator's own Deployment, which delays every stop of the
/// operator.
const LOOK_UP_DEADLINE: Duration = Duration::from_secs(5);
const POLICIES_AT_ONCE: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Selection<'a> {
    /// The policy of that name, or what it has left behind.
    Named(&'a str),
    All,
    /// The limits that only a running operator would ever lift.
    EmergencyLimits,
}

struct Releaser {
    cluster: Cluster,
    providers: Providers,
    writers: Writers,
    scope: GiveBackScope,
}

/// What became of one policy.
#[derive(Serialize)]
pub struct Released {
    pub namespace: String,
    pub name: String,
    /// The policy is gone, and `name` is that of what it left behind.
    pub stray: bool,
    /// What was given back, and what was left.
    pub notes: Vec<String>,
    /// Why the policy still holds something.
    pub error: Option<String>,
}

/// Gives back what the selected policies hold, in `namespaces` or, if that is empty, in all
/// namespaces.
pub async fn release(
    client: kube::Client,
    namespaces: Vec<String>,
    selection: Selection<'_>,
) -> Result<Vec<Released>, Problem> {
    let releaser = Releaser {
        writers: Writers::new(&client, &LeaseDeadline::Never),
        cluster: Cluster::new(client, namespaces),
        providers: Providers::default(),
        scope: match selection {
            Selection::EmergencyLimits => GiveBackScope::Limit,
            _ => GiveBackScope::AllButPods,
        },
    };
    let cluster = &releaser.cluster;
    let (mut policies, unlisted) = list_policies(cluster, selection).await?;
    let scopes = cluster.policies.scopes();
    let _ = timeout(DEADLINE, cluster.workloads.watch_raised_kinds(scopes)).await;
    let strays = releaser.strays().await;
    policies.extend(strays.deleted_policies.into_iter().map(Arc::new));
    policies.retain(|stored| match selection {
        Selection::Named(name) => {
            let named = PolicyKey {
                name: name.into(),
                ..stored.key.clone()
            };
            named.own_name() == stored.own_name
        }
        Selection::All => true,
        Selection::EmergencyLimits => has_emergency_limit(stored, &strays.with_unlisted_objects),
    });
    policies.sort_by(|a, b| a.key.cmp(&b.key));
    let releases = futures::stream::iter(policies).map(|stored| releaser.release_one(stored));
    let mut released: Vec<_> = releases.buffered(POLICIES_AT_ONCE).collect().await;
    released.extend(unlisted);
    if selection == Selection::All {
        // A failure is ignored, because it only leaves an entry in `managedFields` or has been
        // reported already.
        for stale in releaser.strays().await.stale_ownerships {
            let _ = remove_stale_ownership(&stale, &releaser.writers.routine).await;
        }
    }
    Ok(released)
}

/// Releases everything if the Deployment of this operator, which has just stopped, is being
/// deleted. No operator will follow, and a tool that skips Helm's hooks has given nothing back.
pub async fn release_if_deleted(
    client: kube::Client,
    namespaces: Vec<String>,
    (namespace, name): (&str, &str),
) {
    let deployments = Api::<Deployment>::namespaced(client.clone(), namespace);
    match timeout(LOOK_UP_DEADLINE, deployments.get_metadata_opt(name)).await {
        Ok(Ok(Some(own))) if own.metadata.deletion_timestamp.is_none() => return,
        Ok(Ok(_)) => {
            tracing::info!("the operator's Deployment is deleted, so everything is released")
        }
        Ok(Err(error)) => return tracing::warn!("cannot read the operator's Deployment: {error}"),
        Err(_) => return tracing::warn!("cannot read the operator's Deployment in time"),
    }
    match release(client, namespaces, Selection::All).await {
        Ok(released) => {
            for policy in released {
                if let Some(error) = policy.error {
                    let (namespace, name) = (policy.namespace, policy.name);
                    tracing::warn!(namespace, policy = name, "not released: {error}");
                }
            }
        }
        Err(problem) => tracing::warn!("nothing was released: {problem}"),
    }
}

/// Whether the watchdog should lift the policy's limit. It leaves the limit of a suspended policy,
/// and a standing limit outside an episode.
fn has_emergency_limit(stored: &StoredPolicy, with_unlisted_objects: &[PolicyKey]) -> bool {
    let (spec, status) = (&stored.policy.spec, &stored.status);
    let is_always = spec
        .rate_limit
        .as_ref()
        .is_some_and(|limit| limit.when == LimitWhen::Always);
    let is_wanted = spec.suspend || (is_always && !status.is_in_episode());
    let held = status.undo.limit().objects;
    let is_limited = status.limit.is_some()
        || with_unlisted_objects.contains(&stored.key)
        || held
            .iter()
            .any(|held| held.role != Role::Created || status.is_in_episode() || !stored.exists);
    stored.is_deleted() || (is_limited && !is_wanted)
}

/// Returns the policies, and a failure for each namespace whose policies cannot be listed.
async fn list_policies(
    cluster: &Cluster,
    selection: Selection<'_>,
) -> Result<(Vec<Arc<StoredPolicy>>, Vec<Released>), Problem> {
    let (mut policies, mut unlisted) = (Vec::new(), Vec::new());
    let scopes = cluster.policies.scopes();
    for (namespace, listing) in scopes.iter().zip(synced_listings(cluster).await) {
        match listing {
            Ok(listed) => policies.extend(listed),
            Err(problem) if problem.reason == Reason::CrdMissing => {}
            Err(problem) if scopes.len() == 1 => return Err(problem),
            // A namespace that is out of reach must not keep the others' limits on.
            Err(problem) => unlisted.push(Released {
                namespace: namespace.clone(),
                name: match selection {
                    Selection::Named(name) => name.into(),
                    _ => "*".into(),
                },
                stray: false,
                notes: Vec::new(),
                error: Some(problem.message),
            }),
        }
    }
    Ok((policies, unlisted))
}

/// Lists the policies of each namespace, once the cache has synced.
async fn synced_listings(cluster: &Cluster) -> Vec<Result<Vec<Arc<StoredPolicy>>, Problem>> {
    loop {
        let listings: Vec<_> = cluster.policies.listings().collect();
        let mut problems = listings.iter().filter_map(|listing| listing.as_ref().err());
        if !problems.any(|problem| problem.reason == Reason::CacheNotSynced) {
            return listings;
        }
        sleep(PAUSE).await;
    }
}

impl Releaser {
    /// Finds the strays, waiting up to the deadline for every kind to be listed.
    async fn strays(&self) -> Strays {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let strays = Strays::find(&self.cluster, &self.providers, true).await;
            if strays.incomplete.is_none() || Instant::now() > deadline {
                return strays;
            }
            sleep(PAUSE).await;
        }
    }

    async fn release_one(&self, stored: Arc<StoredPolicy>) -> Released {
        let stored = Arc::new(Strays::with_labelled_count(&self.cluster, &stored));
        let mut progress = GiveBack::new(stored.clone());
        let result = self.give_back(&mut progress).await;
        let mut notes: Vec<_> = progress
            .notices
            .into_iter()
            .map(|notice| notice.note)
            .collect();
        let held = &stored.status;
        if let Some(limit) = held.limit.as_ref().filter(|_| result.is_ok()) {
            notes.push(format!("Lifted the limit of {}", limit.summary));
        } else if !stored.exists && result.is_ok() {
            let objects = held.undo.limit().objects.into_iter();
            notes.extend(
                objects
                    .map(|object| format!("Undid the change of {} {}", object.kind, object.name)),
            );
        }
        let raised = held.undo.replicas.as_ref().filter(|_| result.is_ok());
        if let Some(raised) = raised.filter(|undo| undo.autoscaler.is_none()) {
            let (target, original) = (&raised.target, raised.original.unwrap_or_default());
            notes.push(format!(
                "Left the replicas of {} {} as they are; it had {original} before",
                target.kind, target.name
            ));
        }
        Released {
            namespace: stored.key.namespace.clone(),
            name: stored.key.name.clone(),
            stray: !stored.exists,
            notes,
            error: match result {
                Ok(Attempt::WaitsForRollout(why)) | Err(why) => Some(why),
                Ok(_) => None,
            },
        }
    }

    /// Makes attempts until one is the last. It waits only briefly for a rollout, which may never finish.
    async fn give_back(&self, progress: &mut GiveBack) -> Result<Attempt, String> {
        let started = Instant::now();
        loop {
            let attempt = progress
                .attempt(&self.cluster, &self.providers, &self.writers, self.scope)
                .await;
            let is_late = started.elapsed() > DEADLINE;
            match attempt {
                Ok(Attempt::WaitsForRollout(_)) if started.elapsed() < ROLLOUT_DEADLINE => {
                    sleep(PAUSE).await
                }
                Ok(last @ (Attempt::Done | Attempt::WaitsForRollout(_))) => return Ok(last),
                Err(WriteError::Failed(problem)) if is_late || !problem.reason.is_transient() => {
                    return Err(problem.message);
                }
                _ if is_late => {
                    return Err("it keeps changing: is an operator still running?".into());
                }
                Ok(Attempt::Unfinished) => sleep(PAUSE).await,
                Err(_) => {
                    sleep(PAUSE).await;
                    self.refresh(progress);
                }
            }
        }
    }

    /// Reads the policy again after a failed attempt, since it may have been edited or deleted.
    fn refresh(&self, progress: &mut GiveBack) {
        let known = &progress.policy;
        progress.policy = Arc::new(match self.cluster.policies.get(&known.key) {
            _ if !known.exists => return,
            Ok(Some(stored)) => Strays::with_labelled_count(&self.cluster, &stored),
            Ok(None) => StoredPolicy {
                exists: false,
                ..(**known).clone()
            },
            Err(_) => return,
        });
    }
}
