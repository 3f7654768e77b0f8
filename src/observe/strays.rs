//! Finds what the operator has left on objects that no policy accounts for.

use std::{collections::BTreeMap, sync::Arc};

use kube::{ResourceExt, core::ApiResource};

use crate::{
    cluster::{
        AutoscalerObject, Cluster, Kind, MarkedWorkload, Object, Objects, StoredPolicy, index,
    },
    ingress::{LimitMark, Providers},
    policy::{
        AutoscalerRef, LimitUndo, PolicyKey, Problem, ReplicasUndo, TargetRef, Undo, UnixTime,
        limit_undo::Stage, marks::Raised,
    },
};

#[derive(Default)]
pub struct Strays {
    /// Each stands in for a policy that is gone, with an undo record made from what was found.
    pub deleted_policies: Vec<StoredPolicy>,
    /// Policies with an object at the ingress that their status does not list.
    pub with_unlisted_objects: Vec<PolicyKey>,
    pub stale_ownerships: Vec<StaleOwnership>,
    /// Why a kind could not be scanned, if the cause is transient.
    pub incomplete: Option<Problem>,
}

/// An object that has no remedy on it any more, but whose `managedFields` still name the operator.
pub struct StaleOwnership {
    pub resource: ApiResource,
    pub namespace: String,
    pub name: String,
    pub version: String,
}

impl Strays {
    /// Scans the caches. Without `is_thorough`, the operator's own limit objects are left out:
    /// there is one for each policy, and they are harmless until a route refers to them.
    pub async fn find(cluster: &Cluster, providers: &Providers, is_thorough: bool) -> Self {
        let mut strays = Self::default();
        for scope in cluster.policies.scopes() {
            strays.find_limits(cluster, providers, scope, is_thorough);
            strays.find_minimums(cluster, scope);
            strays.find_replicas(cluster, scope).await;
        }
        strays
    }

    /// Returns `stored` with an undo record made from a label, if its status has no undo record for
    /// replicas. A worker does not need this, because it observes the label itself.
    pub fn with_labelled_count(cluster: &Cluster, stored: &StoredPolicy) -> StoredPolicy {
        let (namespace, mut stored) = (&stored.key.namespace, stored.clone());
        let autoscalers = AutoscalerObject::marked(&cluster.caches, namespace)
            .into_iter()
            .flatten()
            .flatten();
        let minimums = autoscalers.filter_map(|autoscaler| {
            let label = autoscaler.raised()?;
            Some(record_of(
                autoscaler.target(),
                Some(autoscaler.reference()),
                label,
            ))
        });
        let workloads = cluster
            .workloads
            .marked(namespace)
            .into_iter()
            .flatten()
            .flatten();
        let replicas = workloads
            .filter_map(|workload| Some(record_of(workload.target, None, workload.raised?)));
        let found = minimums
            .chain(replicas)
            .find(|undo| stored.claims(&undo.target));
        stored.status.undo.replicas = stored.status.undo.replicas.or(found);
        stored
    }

    fn find_limits(
        &mut self,
        cluster: &Cluster,
        providers: &Providers,
        scope: &str,
        is_thorough: bool,
    ) {
        let keys = [index::MARKED, index::TRACED, index::OWN];
        let keys = &keys[..if is_thorough { 3 } else { 2 }];
        let mut stray_limits = BTreeMap::<(String, String), LimitUndo>::new();
        for kind in providers.enabled_kinds() {
            for object in self.listed(cluster.caches.peek(&kind, scope, Some(keys))) {
                let limit_marks = providers.limit_marks(&kind, &object);
                if limit_marks.is_empty() {
                    self.stale_ownerships
                        .extend(StaleOwnership::of(&kind, &object));
                }
                let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
                for LimitMark { holder, role } in limit_marks {
                    let key = (kind.kind, name.as_str(), role);
                    let lists_object =
                        |policy: &Arc<StoredPolicy>| policy.status.undo.limit().find(key).is_some();
                    let policies = match &holder {
                        Some(holder) => policies_named(cluster, &namespace, holder),
                        None => cluster
                            .policies
                            .cache
                            .select(&namespace, |_| true)
                            .map(|all| all.into_iter().filter(lists_object).collect()),
                    };
                    match policies.as_deref() {
                        Ok([]) => {
                            let owner = (namespace.clone(), holder.unwrap_or_else(|| name.clone()));
                            stray_limits.entry(owner).or_default().set_stage(
                                key,
                                Stage::InPlace,
                                UnixTime::now(),
                            );
                        }
                        Ok([policy, ..]) => self
                            .with_unlisted_objects
                            .extend((!lists_object(policy)).then(|| policy.key.clone())),
                        Err(problem) => self.note_failure(problem),
                    }
                }
            }
        }
        for ((namespace, own_name), limit) in stray_limits {
            let mut undo = Undo::default();
            undo.set_limit(&limit);
            self.deleted_policies
                .push(StoredPolicy::departed(&namespace, &own_name, undo));
        }
    }

    fn find_minimums(&mut self, cluster: &Cluster, scope: &str) {
        for listing in AutoscalerObject::marked(&cluster.caches, scope) {
            for autoscaler in self.listed(listing) {
                let (kind, object) = autoscaler.object();
                let namespace = object.namespace().unwrap_or_default();
                match autoscaler.raised() {
                    Some(label) => self.add_count(
                        cluster,
                        &namespace,
                        autoscaler.target(),
                        Some(autoscaler.reference()),
                        label,
                    ),
                    None => self
                        .stale_ownerships
                        .extend(StaleOwnership::of(kind, object)),
                }
            }
        }
    }

    async fn find_replicas(&mut self, cluster: &Cluster, scope: &str) {
        let has_undo_record = |policy: &StoredPolicy| policy.status.undo.replicas.is_some();
        for listing in cluster.workloads.marked(scope) {
            for MarkedWorkload {
                namespace,
                target,
                raised,
            } in self.listed(listing)
            {
                if let Some(label) = raised {
                    self.add_count(cluster, &namespace, target, None, label);
                    continue;
                }
                // The operator may lack the right to label a workload. So an entry in
                // `managedFields` is stale only if no policy has an undo record for the workload.
                let mut last_scale = Default::default();
                if self.is_unclaimed(cluster, &namespace, &target, has_undo_record)
                    && let Ok(workload) = cluster
                        .workloads
                        .get(&namespace, &target, &mut last_scale)
                        .await
                {
                    self.stale_ownerships.push(StaleOwnership {
                        resource: workload.resource().clone(),
                        version: workload.summary.version.to_string(),
                        namespace,
                        name: target.name,
                    });
                }
            }
        }
    }

    /// Adds a stand-in policy for a labelled count, unless a policy targets that workload.
    fn add_count(
        &mut self,
        cluster: &Cluster,
        namespace: &str,
        target: TargetRef,
        autoscaler: Option<AutoscalerRef>,
        label: Raised,
    ) {
        // An autoscaler's record covers its workload too.
        let name = format!("{} {}", target.kind, target.name);
        let is_known = self
            .deleted_policies
            .iter()
            .any(|policy| policy.key.namespace == namespace && policy.own_name == name);
        if !is_known && self.is_unclaimed(cluster, namespace, &target, |_| true) {
            let replicas = Some(record_of(target, autoscaler, label));
            let undo = Undo {
                replicas,
                ..Undo::default()
            };
            self.deleted_policies
                .push(StoredPolicy::departed(namespace, &name, undo));
        }
    }

    /// Whether it is certain that no relevant policy targets the workload.
    fn is_unclaimed(
        &mut self,
        cluster: &Cluster,
        namespace: &str,
        target: &TargetRef,
        is_relevant: impl Fn(&StoredPolicy) -> bool,
    ) -> bool {
        let policies = cluster.policies.concerning(namespace, &target.name);
        policies
            .inspect_err(|problem| self.note_failure(problem))
            .is_ok_and(|policies| {
                !policies
                    .iter()
                    .any(|policy| policy.claims(target) && is_relevant(policy))
            })
    }

    /// The listed objects, or none if the listing failed. A kind that is missing or forbidden has
    /// no remedy on it.
    fn listed<T>(&mut self, listing: Result<Vec<T>, Problem>) -> Vec<T> {
        listing
            .inspect_err(|problem| self.note_failure(problem))
            .unwrap_or_default()
    }

    fn note_failure(&mut self, problem: &Problem) {
        if problem.reason.is_transient() {
            self.incomplete = Some(problem.clone());
        }
    }
}

/// The policies whose own limit object is named `own_name`.
fn policies_named(
    cluster: &Cluster,
    namespace: &str,
    own_name: &str,
) -> Result<Vec<Arc<StoredPolicy>>, Problem> {
    let mut policies = cluster.policies.concerning(namespace, own_name)?;
    policies.retain(|policy| policy.own_name == own_name);
    Ok(policies)
}

fn record_of(target: TargetRef, autoscaler: Option<AutoscalerRef>, label: Raised) -> ReplicasUndo {
    ReplicasUndo {
        target,
        autoscaler,
        original: label.original,
        floor: label.floor,
        written: label.written,
        replacing: Some(label.previous),
    }
}

impl StaleOwnership {
    fn of(kind: &Kind, object: &Object) -> Option<Self> {
        Kind::index_keys(object)
            .contains(&index::TRACED)
            .then(|| Self {
                resource: kind.resource(),
                namespace: object.namespace().unwrap_or_default(),
                name: object.name_any(),
                version: object.resource_version().unwrap_or_default(),
            })
    }
}
