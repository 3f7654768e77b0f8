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

/// How long a deleted policy's entry is kept. By then the sweeper has given its replicas back, or
/// the workload's label accounts for them.
const AFTER_DELETION: Duration = Duration::from_secs(15);

pub struct ReplicaBudget {
    size: Option<u32>,
    /// An entry for each policy that has had a pass since this process became the leader.
    entries: Mutex<BTreeMap<PolicyKey, Entry>>,
}

struct Entry {
    request: BudgetRequest,
    /// The workload whose count the policy has raised, if any.
    target: Option<TargetRef>,
    updated_at: Instant,
}

/// One pass's access to the budget.
struct PassBudget<'a> {
    size: u32,
    entries: &'a Mutex<BTreeMap<PolicyKey, Entry>>,
    cluster: &'a Cluster,
    stored: &'a StoredPolicy,
    request: Option<BudgetRequest>,
}

impl ReplicaBudget {
    pub fn new(size: Option<u32>) -> Self {
        let entries = Mutex::default();
        Self { size, entries }
    }

    /// Forgets all entries, because another leader may have changed anything.
    pub fn clear(&self) {
        self.entries.lock().clear();
    }

    /// Plans a pass within the budget. The replicas that the plan adds are entered before they are
    /// written.
    pub fn decide(
        &self,
        cluster: &Cluster,
        stored: &StoredPolicy,
        observation: &Observation,
        memory: &mut PlannerMemory,
    ) -> Plan {
        let settings = Settings::from(&stored.policy.spec);
        let Some(size) = self.size else {
            return decide::decide(&settings, observation, memory);
        };
        let mut access = PassBudget {
            size,
            entries: &self.entries,
            cluster,
            stored,
            request: None,
        };
        let plan = decide::decide_within(Some(&mut access), &settings, observation, memory);
        let undo = plan.records.replicas.as_ref();
        let held = undo.map_or(0, |undo| decide::added_replicas(undo, min_replicas(stored)));
        let entry = Entry {
            request: (access.request).map_or(BudgetRequest::fixed(held), |request| BudgetRequest {
                held: held.min(request.held),
                ..request
            }),
            target: undo.map(|undo| undo.target.clone()),
            updated_at: Instant::now(),
        };
        self.entries.lock().insert(stored.key.clone(), entry);
        plan
    }
}

impl Budget for PassBudget<'_> {
    fn size(&self) -> u32 {
        self.size
    }

    /// Runs under one lock, so that two workers cannot both take the last replicas.
    fn grant(&mut self, request: BudgetRequest) -> u32 {
        self.request = Some(request);
        if request.wanted == 0 {
            return 0;
        }
        let (key, mut entries) = (&self.stored.key, self.entries.lock());
        entries.retain(|key, entry| {
            entry.updated_at.elapsed() < AFTER_DELETION
                || !matches!(self.cluster.policies.get(key), Ok(None))
        });
        let entry = Entry {
            request,
            target: Some(self.stored.policy.spec.target_ref.clone()),
            updated_at: Instant::now(),
        };
        entries.insert(key.clone(), entry);
        let Some(elsewhere) = held_elsewhere(self.cluster, &entries) else {
            return request.held.min(request.wanted);
        };
        let competing = || {
            (entries.iter()).filter(|(_, entry)| entry.request.held > 0 || entry.request.wanted > 0)
        };
        let own = competing().take_while(|(other, _)| *other < key).count();
        let requests = competing().map(|(_, entry)| entry.request);
        let requests: Vec<_> = requests.chain([BudgetRequest::fixed(elsewhere)]).collect();
        let allowed = decide::allowance(self.size, &requests, own);
        if let Some(entry) = entries.get_mut(key) {
            entry.request.held = request.held.max(allowed);
        }
        self.request = entries.get(key).map(|entry| entry.request);
        allowed
    }
}

/// The added replicas that no entry accounts for. They are found in the status of a policy that has
/// had no pass yet, as after a failover, or else in a workload's label. `None` while the policies
/// or workloads cannot all be listed.
fn held_elsewhere(cluster: &Cluster, entries: &BTreeMap<PolicyKey, Entry>) -> Option<u32> {
    let identity = |namespace: &str, target: &TargetRef| {
        (
            namespace.to_owned(),
            target.kind.clone(),
            target.name.clone(),
        )
    };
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

/// `None` if the listing may succeed later. A kind that is missing or forbidden has no added
/// replicas, and so gives an empty list.
fn listed<T>(listing: Result<Vec<T>, Problem>) -> Option<Vec<T>> {
    match listing {
        Err(problem) if problem.reason.is_transient() => None,
        listing => Some(listing.unwrap_or_default()),
    }
}

fn min_replicas(stored: &StoredPolicy) -> Option<u32> {
    stored.policy.spec.scaling.as_ref()?.min_replicas
}
