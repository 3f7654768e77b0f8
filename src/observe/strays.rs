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
    pub departed: Vec<StoredPolicy>,
    /// Policies with an object at the ingress that their status does not list.
    pub unaware: Vec<PolicyKey>,
    pub traces: Vec<StaleOwnership>,
    /// Why a kind could not be looked through, if that will pass.
    pub incomplete: Option<Problem>,
}

/// An object that holds nothing any more, but whose `managedFields` still show the operator.
pub struct StaleOwnership {
    pub resource: ApiResource,
    pub namespace: String,
    pub name: String,
    pub version: String,
}

impl Strays {
    /// The operator's own objects are as many as the policies, and harmless until a route refers to
    /// them. So a quick look, without `is_thorough`, leaves them out.
    pub async fn find(cluster: &Cluster, providers: &Providers, is_thorough: bool) -> Self {
        let mut strays = Self::default();
        for scope in cluster.policies.scopes() {
            strays.find_limits(cluster, providers, scope, is_thorough);
            strays.find_counts(cluster, scope).await;
        }
        strays
    }

    /// `stored`, with a record of its replicas made from a label if its status has lost the record.
    /// A worker needs none of this, because it sees the label itself.
    pub fn with_labelled_count(cluster: &Cluster, stored: &StoredPolicy) -> StoredPolicy {
        let (namespace, mut stored) = (&stored.key.namespace, stored.clone());
        let autoscalers = AutoscalerObject::marked(&cluster.caches, namespace)
            .into_iter()
            .flatten()
            .flatten();
        let minimums = autoscalers
            .filter_map(|it| Some(record_of(it.target(), Some(it.reference()), it.raised()?)));
        let workloads = cluster
            .workloads
            .marked(namespace)
            .into_iter()
            .flatten()
            .flatten();
        let replicas = workloads.filter_map(|it| Some(record_of(it.target, None, it.raised?)));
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
        let mut departed = BTreeMap::<(String, String), LimitUndo>::new();
        for kind in providers.enabled_kinds() {
            for object in self.listed(cluster.caches.peek(&kind, scope, Some(keys))) {
                let limit_marks = providers.limit_marks(&kind, &object);
                if limit_marks.is_empty() {
                    self.traces.extend(StaleOwnership::of(&kind, &object));
                }
                let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
                for LimitMark { holder, role } in limit_marks {
                    let key = (kind.kind, name.as_str(), role);
                    let lists_it =
                        |policy: &Arc<StoredPolicy>| policy.status.undo.limit().find(key).is_some();
                    let policies =
                        match &holder {
                            Some(holder) => {
                                cluster
                                    .policies
                                    .concerning(&namespace, holder)
                                    .map(|mut all| {
                                        all.retain(|policy| policy.own_name == *holder);
                                        all
                                    })
                            }
                            None => cluster.policies.cache.select(&namespace, |_| true).map(
                                |mut all| {
                                    all.retain(lists_it);
                                    all
                                },
                            ),
                        };
                    match policies.as_deref() {
                        Ok([]) => {
                            let owner = (namespace.clone(), holder.unwrap_or_else(|| name.clone()));
                            departed.entry(owner).or_default().mark(
                                key,
                                Stage::InPlace,
                                UnixTime::now(),
                            );
                        }
                        Ok([policy, ..]) => self
                            .unaware
                            .extend((!lists_it(policy)).then(|| policy.key.clone())),
                        Err(problem) => self.note(problem),
                    }
                }
            }
        }
        for ((namespace, own_name), limit) in departed {
            let mut undo = Undo::default();
            undo.set_limit(&limit);
            self.departed
                .push(StoredPolicy::departed(&namespace, &own_name, undo));
        }
    }

    async fn find_counts(&mut self, cluster: &Cluster, scope: &str) {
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
                    None => self.traces.extend(StaleOwnership::of(kind, object)),
                }
            }
        }
        for listing in cluster.workloads.marked(scope) {
            for MarkedWorkload {
                namespace,
                target,
                raised,
            } in self.listed(listing)
            {
                if let Some(label) = raised {
                    self.add_count(cluster, &namespace, target, None, label);
                // Where it may not label a workload, the operator has only its trace to go by.
                } else if self.is_unclaimed(cluster, &namespace, &target, |it| {
                    it.status.undo.replicas.is_some()
                }) && let Ok(workload) = cluster
                    .workloads
                    .get(&namespace, &target, &mut Default::default())
                    .await
                {
                    let (resource, version) = (
                        workload.resource().clone(),
                        workload.summary.version.to_string(),
                    );
                    self.traces.push(StaleOwnership {
                        resource,
                        namespace,
                        name: target.name,
                        version,
                    });
                }
            }
        }
    }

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
            .departed
            .iter()
            .any(|it| it.key.namespace == namespace && it.own_name == name);
        if !is_known && self.is_unclaimed(cluster, namespace, &target, |_| true) {
            let replicas = Some(record_of(target, autoscaler, label));
            let undo = Undo {
                replicas,
                ..Undo::default()
            };
            self.departed
                .push(StoredPolicy::departed(namespace, &name, undo));
        }
    }

    fn is_unclaimed(
        &mut self,
        cluster: &Cluster,
        namespace: &str,
        target: &TargetRef,
        counts: impl Fn(&StoredPolicy) -> bool,
    ) -> bool {
        let near = cluster.policies.concerning(namespace, &target.name);
        near.inspect_err(|problem| self.note(problem))
            .is_ok_and(|near| !near.iter().any(|it| it.claims(target) && counts(it)))
    }

    /// A kind that is missing or forbidden holds nothing of the operator's.
    fn listed<T>(&mut self, listing: Result<Vec<T>, Problem>) -> Vec<T> {
        listing
            .inspect_err(|problem| self.note(problem))
            .unwrap_or_default()
    }

    fn note(&mut self, problem: &Problem) {
        if problem.reason.is_transient() {
            self.incomplete = Some(problem.clone());
        }
    }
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
