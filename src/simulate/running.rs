//! Work in progress, in the order in which it ends.

use std::cmp::Ordering;

use super::pool::Work;
use super::proxy::Admitted;
use crate::policy::UnixTime;

/// Work that ends at a known moment.
pub struct RunningWork {
    pub until: UnixTime,
    /// The pod's number, and how often it had been restarted.
    pub container: (u32, u32),
    pub work: Work,
    /// Set for work that waits without a thread.
    pub waiting: Option<Admitted>,
}

impl Ord for RunningWork {
    /// The work that ends first is the greatest, and so is at the top of the heap.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.until.total_cmp(&self.until)).then(other.container.0.cmp(&self.container.0))
    }
}

impl PartialOrd for RunningWork {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RunningWork {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RunningWork {}
