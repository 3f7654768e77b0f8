//! Hands the last state of a deleted policy from its worker to the sweeper.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cluster::StoredPolicy;

#[derive(Default)]
pub struct DeletedPolicies {
    policies: Mutex<Vec<StoredPolicy>>,
    arrived: Notify,
}

impl DeletedPolicies {
    pub fn push(&self, last_seen: &StoredPolicy) {
        self.policies.lock().push(StoredPolicy {
            exists: false,
            ..last_seen.clone()
        });
        self.arrived.notify_one();
    }

    pub fn take(&self) -> Vec<StoredPolicy> {
        std::mem::take(&mut self.policies.lock())
    }

    pub async fn wait(&self) {
        self.arrived.notified().await;
    }
}
