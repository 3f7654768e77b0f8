//! Keeps account of the replicas that all policies have added, against `maxAddedReplicas`.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    cluster::{Cluster, StoredPolicy},
    decide::{self, Budget, BudgetRequest, Observation, Plan, PlannerMemory, Settings},
    policy::{PolicyKey, Problem, TargetRef},
};

/// By then the sweeper has given back a deleted policy's replicas, or their label shows them.
const AFTER_DELETION: Duration = Duration::from_secs(15);

pub struct ReplicaBudget {
    size: Option<u32>,
    /// Of each policy that has had a pass under this leadership.
    entries: Mutex<BTreeMap<PolicyKey, Entry>>,
}

struct Entry {
    claim: BudgetRequest,
    /// The workload that it has raised, if any.
    target: Option<TargetRef>,
    at: Instant,
}

/// One pass's access to the budget.
struct Account<'a> {
    size: u32,
    entries: &'a Mutex<BTreeMap<PolicyKey, Entry>>,
    cluster: &'a Cluster,
    stored: &'a StoredPolicy,
    claim: Option<BudgetRequest>,
}

impl ReplicaBudget {
    pub fn new(size: Option<u32>) -> Self {
        let entries = Mutex::default();
        Self { size, entries }
    }

    /// Another leader may have changed anything.
    pub fn clear(&self) {
        self.entries.lock().clear();
    }

    /// Decides within the budget. What the plan adds is entered before it is written.
    pub fn decide(
        &self,
        (cluster, stored): (&Cluster, &StoredPolicy),
        seen: &Observation,
        memory: &mut PlannerMemory,
    ) -> Plan {
        let settings = Settings::from(&stored.policy.spec);
        let Some(size) = self.size else {
            return decide::decide(&settings, seen, memory);
        };
        let mut account = Account {
            size,
            entries: &self.entries,
            cluster,
            stored,
            claim: None,
        };
        let plan = decide::decide_within(Some(&mut account), &settings, seen, memory);
        let undo = plan.records.replicas.as_ref();
        let held = undo.map_or(0, |it| decide::added_replicas(it, min_replicas(stored)));
        let entry = Entry {
            claim: (account.claim).map_or(BudgetRequest::fixed(held), |claim| BudgetRequest {
                held: held.min(claim.held),
                ..claim
            }),
            target: undo.map(|undo| undo.target.clone()),
            at: Instant::now(),
        };
        self.entries.lock().insert(stored.key.clone(), entry);
        plan
    }
}

impl Budget for Account<'_> {
    fn size(&self) -> u32 {
        self.size
    }

    /// Under one lock, so that two workers cannot both take the last replicas.
    fn grant(&mut self, claim: BudgetRequest) -> u32 {
        self.claim = Some(claim);
        if claim.wanted == 0 {
            return 0;
        }
        let (key, mut entries) = (&self.stored.key, self.entries.lock());
        entries.retain(|key, entry| {
            entry.at.elapsed() < AFTER_DELETION
                || !matches!(self.cluster.policies.get(key), Ok(None))
        });
        let entry = Entry {
            claim,
            target: Some(self.stored.policy.spec.target_ref.clone()),
            at: Instant::now(),
        };
        entries.insert(key.clone(), entry);
        let Some(elsewhere) = held_elsewhere(self.cluster, &entries) else {
            return claim.held.min(claim.wanted);
        };
        let parties =
            || (entries.iter()).filter(|(_, it)| it.claim.held > 0 || it.claim.wanted > 0);
        let own = parties().take_while(|(party, _)| *party < key).count();
        let claims = parties().map(|(_, entry)| entry.claim);
        let claims: Vec<_> = claims.chain([BudgetRequest::fixed(elsewhere)]).collect();
        let allowed = decide::allowance(self.size, &claims, own);
        if let Some(entry) = entries.get_mut(key) {
            entry.claim.held = claim.held.max(allowed);
        }
        self.claim = entries.get(key).map(|entry| entry.claim);
        allowed
    }
}

/// The added replicas that no entry covers: by the status of a policy that has had no pass yet, as
/// after a failover, or else by a workload's label. `None` while they cannot all be listed.
fn held_elsewhere(cluster: &Cluster, entries: &BTreeMap<PolicyKey, Entry>) -> Option<u32> {
    let identity =
        |namespace: &str, it: &TargetRef| (namespace.to_owned(), it.kind.clone(), it.name.clone());
    let raised =
        |(key, entry): (&PolicyKey, &Entry)| Some(identity(&key.namespace, entry.target.as_ref()?));
    let mut counted: HashSet<_> = entries.iter().filter_map(raised).collect();
    let mut total = 0u32;
    for listing in cluster.policies.listings() {
        for stored in listed(listing)? {
            if let Some(undo) = &stored.status.undo.replicas
                && !entries.contains_key(&stored.key)
            {
                counted.insert(identity(&stored.key.namespace, &undo.target));
                total = total.saturating_add(decide::added_replicas(undo, min_replicas(&stored)));
            }
        }
    }
    let scopes = cluster.policies.scopes().iter();
    for listing in scopes.flat_map(|scope| cluster.workloads.marked(scope)) {
        for workload in listed(listing)? {
            if let Some(label) = workload.raised
                && counted.insert(identity(&workload.namespace, &workload.target))
            {
                let added = label.written.saturating_sub(label.original.unwrap_or(0));
                total = total.saturating_add(added);
            }
        }
    }
    Some(total)
}

/// What is missing or forbidden holds nothing of the operator's.
fn listed<T>(listing: Result<Vec<T>, Problem>) -> Option<Vec<T>> {
    match listing {
        Err(problem) if problem.reason.is_transient() => None,
        listing => Some(listing.unwrap_or_default()),
    }
}

fn min_replicas(stored: &StoredPolicy) -> Option<u32> {
    stored.policy.spec.scaling.as_ref()?.min_replicas
}
