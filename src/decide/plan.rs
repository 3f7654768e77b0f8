//! What is to be done about a policy.

use super::{
    ChangeRecords, Observation, effectiveness::IneffectiveLimit, law::Proposal,
    replicas::CountWrite,
};
use crate::policy::{Limit, Problem, RouteLimits, sidecar::Orders};

#[derive(Clone, Debug)]
pub struct Plan {
    pub assessment: Assessment,
    /// These are stored in the status before anything is changed.
    pub records: ChangeRecords,
    /// `None` leaves the ingress as it is.
    pub limit: Option<DesiredLimit>,
    /// The limits of the routes whose limit differs from the one in `limit`.
    pub route_limits: RouteLimits,
    /// A pod to evict. It is planned in each pass until the pod goes or recovers.
    pub eviction: Option<String>,
    /// The writes of replica counts, in the order in which they must be made.
    pub counts: Vec<CountWrite>,
    pub ineffective: Option<IneffectiveLimit>,
    /// The operator's `maxAddedReplicas`, if that is why there are fewer replicas than are needed.
    pub spent_budget: Option<u32>,
}

/// Whether the control law has judged the service in this pass.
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
    /// No limit, and none of the operator's objects or references at the ingress.
    Released,
}

/// A change that was made.
#[derive(Debug)]
pub enum Action {
    /// Has the count as it was read, and the value that was written.
    CountSet(Box<super::ReplicaCount>, u32),
    LimitWritten,
    /// Somebody had deleted the operator's own object.
    Recreated {
        kind: &'static str,
        name: String,
    },
    /// The limit was withdrawn, for the cause given.
    LimitTakenBack(String),
    Evicted(String),
    /// The cause is in the API server's words, or names the chart's value.
    EvictionRefused {
        pod: String,
        cause: String,
    },
}

impl Plan {
    /// A plan that changes nothing.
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

    /// The orders for the operator's own sidecars. `None` if the service has no such sidecars, or if
    /// the policy leaves them alone.
    pub fn sidecar_orders(&self, observation: &Observation) -> Option<Orders> {
        let limiter = observation.service.as_ref().ok()?.limiter()?;
        let limit = match self.limit? {
            DesiredLimit::InForce(limit) => Some(limit.per_counter),
            DesiredLimit::Standby => None,
            DesiredLimit::Released => return None,
        };
        let (present, planned) = (
            limiter.queue_ms?,
            self.proposal().and_then(|proposal| proposal.queue_ms),
        );
        Some(Orders {
            limit,
            queue_ms: planned.unwrap_or(present),
            spared: self.route_limits.keys().cloned().collect(),
        })
    }

    pub fn proposal(&self) -> Option<&Proposal> {
        match &self.assessment {
            Assessment::Made(proposal) => Some(proposal),
            _ => None,
        }
    }
}
