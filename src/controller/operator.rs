//! What the workers share.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize},
};

use super::{
    budget::ReplicaBudget, deleted_policies::DeletedPolicies, event_sender::EventSender,
    throttle::Throttle,
};
use crate::{
    act::Writers,
    cluster::Cluster,
    ingress::Providers,
    metrics::{Source, StackReader},
    publish::Metrics,
};

pub struct Operator {
    pub cluster: Cluster,
    pub providers: Providers,
    pub source: Box<dyn Source>,
    pub stacks: Arc<StackReader>,
    pub budget: ReplicaBudget,
    pub writers: Writers,
    pub events: EventSender,
    pub metrics: Metrics,
    pub throttle: Throttle,
    pub deleted_policies: DeletedPolicies,
    pub is_leader: AtomicBool,
    /// How many policies have a worker.
    pub workers: AtomicUsize,
}
