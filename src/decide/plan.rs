//! What is to be done about a policy.

use super::{ChangeRecords, effectiveness::IneffectiveLimit, law::Proposal, replicas::CountWrite};
use crate::policy::{Limit, Problem, RouteLimits};

#[derive(Clone, Debug)]
pub struct Plan {
    pub assessment: Assessment,
    /// To be stored before anything is changed.
    pub records: ChangeRecords,
    /// `None` leaves the ingress as it is.
    pub limit: Option<DesiredLimit>,
    /// With a limit in force, the routes whose number is another.
    pub route_limits: RouteLimits,
    /// A pod to evict. It is planned in each pass until the pod goes or recovers.
    pub eviction: Option<String>,
    /// In order.
    pub counts: Vec<CountWrite>,
    pub ineffective: Option<IneffectiveLimit>,
    /// The operator's `maxAddedReplicas`, if that is why there are fewer replicas than are needed.
    pub spent_budget: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Assessment {
    /// A cache or the first reading has yet to arrive, or what was read is about to change.
    Pending,
    Impossible(Problem),
    Made(Box<Proposal>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DesiredLimit {
    InForce(Limit),
    /// No limit, but ready to apply one at once.
    Standby,
    /// Nothing of the operator's is left.
    Released,
}

/// A change that was made.
#[derive(Debug)]
pub enum Action {
    /// The count as it was, and what it is now.
    CountSet(super::ReplicaCount, u32),
    LimitWritten,
    /// Somebody had deleted the operator's own object.
    Recreated {
        kind: &'static str,
        name: String,
    },
    /// With the cause.
    LimitTakenBack(String),
    Evicted(String),
    /// The cause is in the API server's words, or names the chart's value.
    EvictionRefused {
        pod: String,
        cause: String,
    },
}

impl Plan {
    /// Changes nothing.
    pub fn unchanged(records: ChangeRecords) -> Self {
        Self {
            assessment: Assessment::Pending,
            records,
            limit: None,
            route_limits: RouteLimits::new(),
            eviction: None,
            counts: Vec::new(),
            ineffective: None,
            spent_budget: None,
        }
    }

    pub fn proposal(&self) -> Option<&Proposal> {
        match &self.assessment {
            Assessment::Made(proposal) => Some(proposal),
            _ => None,
        }
    }
}
