//! Bounds the probes that are open, so that the operator keeps sockets for everything else.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// Half of the 1,024 files that a process may usually open.
const MOST_OPEN: usize = 512;

#[derive(Default)]
pub struct Permits(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    total: usize,
    by_namespace: HashMap<Arc<str>, usize>,
}

pub struct Permit {
    counts: Arc<Mutex<Counts>>,
    namespace: Arc<str>,
}

impl Permits {
    /// A namespace gets half of what the others leave. For pods with no open probe it gets three
    /// quarters, so that one hung service does not hide the other services of its namespace.
    pub fn take(&self, namespace: &Arc<str>, is_pods_only_probe: bool) -> Option<Permit> {
        let mut counts = self.0.lock();
        let free = MOST_OPEN - counts.total;
        let held = counts.by_namespace.get(namespace).copied().unwrap_or(0);
        if held >= if is_pods_only_probe { 3 * free } else { free } {
            return None;
        }
        counts.total += 1;
        counts.by_namespace.insert(namespace.clone(), held + 1);
        Some(Permit {
            counts: self.0.clone(),
            namespace: namespace.clone(),
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        counts.total -= 1;
        if let Some(held @ 2..) = counts.by_namespace.remove(&self.namespace) {
            counts.by_namespace.insert(self.namespace.clone(), held - 1);
        }
    }
}
