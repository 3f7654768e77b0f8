//! The policies whose readings have changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::policy::PolicyKey;

#[derive(Default)]
pub struct Updates {
    policies: Mutex<BTreeSet<Arc<PolicyKey>>>,
    arrived: Notify,
}

impl Updates {
    pub fn announce(&self, policy: &Arc<PolicyKey>) {
        self.policies.lock().insert(policy.clone());
        self.arrived.notify_one();
    }

    /// Waits until some policy has been announced, and returns all announced policies.
    pub async fn take(&self) -> Vec<PolicyKey> {
        loop {
            let policies = std::mem::take(&mut *self.policies.lock());
            if !policies.is_empty() {
                return policies.into_iter().map(Arc::unwrap_or_clone).collect();
            }
            self.arrived.notified().await;
        }
    }
}
