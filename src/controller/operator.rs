//! What the workers share.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize},
};

use super::{
    departures::Departures, event_sender::EventSender, ledger::Ledger, throttle::Throttle,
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
    pub ledger: Ledger,
    pub writers: Writers,
    pub events: EventSender,
    pub metrics: Metrics,
    pub throttle: Throttle,
    pub departures: Departures,
    pub is_leader: AtomicBool,
    /// How many policies have a worker.
    pub workers: AtomicUsize,
}
