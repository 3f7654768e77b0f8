//! What all readers share.

use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use super::quota::Quota;
use crate::metrics::updates::Updates;

/// The bytes of earlier counter values that may be kept for the pods of all namespaces together.
pub const HISTORY_MEMORY: usize = 12 << 20;

pub struct Context {
    pub client: Client,
    pub history_memory: Quota,
    pub updates: Updates,
    /// The configured time between two reads. A costly page is read less often.
    pub interval: Duration,
    /// The time between two reads of a pod whose service is calm.
    pub calm_period: Duration,
    /// Each of the operator's own sidecars holds a clone, so that they can be counted.
    pub sidecars: Arc<()>,
}

impl Context {
    pub fn new(interval: Duration) -> Self {
        Self {
            client: Client::default(),
            history_memory: Quota::new(HISTORY_MEMORY),
            updates: Updates::default(),
            interval,
            sidecars: Arc::default(),
            calm_period: interval.max(Duration::from_secs(15)),
        }
    }
}
