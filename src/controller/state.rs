//! What a worker remembers between passes. All of it may be lost.

use std::sync::Arc;

use parking_lot::Mutex;

use super::stacks::StackCapture;
use crate::{
    act::{Evictor, ReplicaWriter},
    cluster::StoredPolicy,
    decide::{PlannerMemory, law::Record},
    policy::{self, Problem, TargetRef},
    publish::PolicySeries,
};

#[derive(Default)]
pub struct WorkerState {
    pub memory: PlannerMemory,
    pub replicas: ReplicaWriter,
    pub evictor: Evictor,
    pub stacks: StackCapture,
    pub series: Arc<Mutex<PolicySeries>>,
    /// The policy as it was when events were last sent. Events are derived from the difference to
    /// this, so a write whose answer was lost still gets its event later.
    pub announced: Option<Arc<StoredPolicy>>,
    /// A factor from 1 to 1.5 on the time between status writes. It keeps policies that were
    /// created together from writing together.
    pub jitter: f64,
    /// The policy's UID and target, which `memory` is about.
    subject: Option<(Option<String>, TargetRef)>,
    /// The last generation that was validated, and the result.
    validity: Option<(i64, Result<(), Problem>)>,
}

impl WorkerState {
    pub fn new(series: Arc<Mutex<PolicySeries>>) -> Self {
        Self {
            series,
            jitter: 1.0 + fastrand::f64() / 2.0,
            ..Self::default()
        }
    }

    /// Adapts the state to the policy as it is now, and returns whether its spec is valid.
    ///
    /// The memory starts from the stored record if the policy is new to this process, and is
    /// emptied if the policy has been pointed at another workload.
    pub fn track(&mut self, stored: &Arc<StoredPolicy>) -> Result<(), Problem> {
        let (uid, target) = (&stored.policy.metadata.uid, &stored.policy.spec.target_ref);
        self.announced.get_or_insert_with(|| stored.clone());
        match self.subject.replace((uid.clone(), target.clone())) {
            // An unreadable spec names no target.
            Some((known, before)) if known == *uid && !before.name.is_empty() => {
                if before != *target {
                    self.memory = PlannerMemory::default();
                }
            }
            _ => {
                let record = Record::read(&stored.status.record);
                let stored_at = stored.status.updated_at.as_ref().map(Into::into);
                (self.memory, self.validity) = (PlannerMemory::resume(record, stored_at), None);
            }
        }
        stored.unreadable.clone().map_or(Ok(()), Err)?;
        // Validation is costly, so each generation is validated once.
        self.validity
            .take_if(|(checked, _)| *checked != stored.generation());
        let validate = || (stored.generation(), policy::validate(&stored.policy.spec));
        self.validity.get_or_insert_with(validate).1.clone()
    }
}
