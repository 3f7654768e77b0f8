//! What all readers share.

use std::time::Duration;

use super::client::Client;
use crate::metrics::updates::Updates;

pub struct Context {
    pub client: Client,
    pub updates: Updates,
    /// The configured one. A costly page is read less often.
    pub interval: Duration,
    /// Between two reads of a pod whose service is calm.
    pub calm_period: Duration,
}

impl Context {
    pub fn new(interval: Duration) -> Self {
        Self {
            client: Client::default(),
            updates: Updates::default(),
            interval,
            calm_period: interval.max(Duration::from_secs(15)),
        }
    }
}
