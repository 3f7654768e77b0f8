//! Ties every write to leadership.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// Until when this process may write.
#[derive(Clone)]
pub enum LeaseDeadline {
    /// There is no leader election.
    Never,
    /// The end of the lease, which each renewal moves forward.
    Until(Arc<Mutex<Instant>>),
}

impl LeaseDeadline {
    pub fn remaining(&self) -> Duration {
        match self {
            Self::Never => Duration::MAX,
            Self::Until(end) => {
                let end = end.lock();
                end.saturating_duration_since(Instant::now())
            }
        }
    }
}
