//! Bounds how many thread dumps are held in memory, so that no namespace can take the others' share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The permits of all namespaces together. Each namespace has at most one.
const AT_ONCE: usize = 4;

pub struct Permits {
    all: Arc<Semaphore>,
    by_namespace: Mutex<HashMap<Arc<str>, Arc<Semaphore>>>,
}

impl Default for Permits {
    fn default() -> Self {
        Self {
            all: Arc::new(Semaphore::new(AT_ONCE)),
            by_namespace: Mutex::default(),
        }
    }
}

impl Permits {
    /// Waits for the namespace's own permit, and then for a shared one. Dropping them frees both.
    pub async fn take(&self, namespace: &Arc<str>) -> [OwnedSemaphorePermit; 2] {
        let own = {
            let mut by_namespace = self.by_namespace.lock();
            by_namespace.retain(|_, permit| Arc::strong_count(permit) > 1);
            let own = by_namespace.entry(namespace.clone());
            own.or_insert_with(|| Arc::new(Semaphore::new(1))).clone()
        };
        let own = own.acquire_owned().await;
        let shared = self.all.clone().acquire_owned().await;
        [own, shared].map(|permit| permit.expect("the semaphores are never closed"))
    }
}
