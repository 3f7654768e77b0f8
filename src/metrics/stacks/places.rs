//! Bounds how many answers are held in memory, so that no namespace can take the others' share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// For all namespaces together. Each has one place at most.
const AT_ONCE: usize = 4;

pub struct Places {
    all: Arc<Semaphore>,
    by_namespace: Mutex<HashMap<Arc<str>, Arc<Semaphore>>>,
}

impl Default for Places {
    fn default() -> Self {
        Self {
            all: Arc::new(Semaphore::new(AT_ONCE)),
            by_namespace: Mutex::default(),
        }
    }
}

impl Places {
    /// The place is free again once the permits are dropped.
    pub async fn take(&self, namespace: &Arc<str>) -> [OwnedSemaphorePermit; 2] {
        let own = {
            let mut by_namespace = self.by_namespace.lock();
            by_namespace.retain(|_, place| Arc::strong_count(place) > 1);
            let own = by_namespace.entry(namespace.clone());
            own.or_insert_with(|| Arc::new(Semaphore::new(1))).clone()
        };
        let own = own.acquire_owned().await;
        let shared = self.all.clone().acquire_owned().await;
        [own, shared].map(|permit| permit.expect("the semaphores are never closed"))
    }
}
