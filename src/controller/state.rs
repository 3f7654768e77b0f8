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
    /// The policy when events were last sent. A write whose answer was lost is announced later.
    pub announced: Option<Arc<StoredPolicy>>,
    /// From 1 to 1.5. It keeps policies that were created together from writing together.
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

    /// Starts from the stored record for a policy that is new to this process, and from nothing
    /// when a policy is pointed at another workload. Gives the spec's validity.
    pub fn follow(&mut self, stored: &Arc<StoredPolicy>) -> Result<(), Problem> {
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
        // The rules are costly, so each generation is checked once.
        self.validity
            .take_if(|(checked, _)| *checked != stored.generation());
        let validate = || (stored.generation(), policy::validate(&stored.policy.spec));
        self.validity.get_or_insert_with(validate).1.clone()
    }
}
