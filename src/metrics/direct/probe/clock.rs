//! A clock that measures for how long the operator itself was stalled, for example by its CPU limit.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::metrics::direct::task::OwnedTask;
use crate::policy::UnixTime;

const BEAT: Duration = Duration::from_millis(25);
/// A heartbeat that is later than this shows a stall.
const TOLERANCE: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    pub at: Instant,
    pub wall: UnixTime,
    /// The length of all stalls up to this moment.
    pub stalled: Duration,
}

impl Timestamp {
    pub fn stalled_since(self, earlier: Self) -> Duration {
        self.stalled.saturating_sub(earlier.stalled)
    }

    /// The time since `earlier` in which the operator could have noticed an answer.
    pub fn running_since(self, earlier: Self) -> Duration {
        (self.at - earlier.at).saturating_sub(self.stalled_since(earlier))
    }
}

pub struct Clock {
    last_beat: Arc<Mutex<Timestamp>>,
    _heartbeat: OwnedTask,
}

impl Clock {
    pub fn start() -> Self {
        let last_beat = Arc::new(Mutex::new(Timestamp {
            at: Instant::now(),
            wall: UnixTime::now(),
            stalled: Duration::ZERO,
        }));
        let shared = last_beat.clone();
        let heartbeat = async move {
            loop {
                sleep(BEAT).await;
                let mut last_beat = shared.lock();
                *last_beat = now_after(*last_beat);
            }
        };
        Self {
            last_beat,
            _heartbeat: OwnedTask::spawn(heartbeat),
        }
    }

    pub fn now(&self) -> Timestamp {
        now_after(*self.last_beat.lock())
    }
}

/// An overdue heartbeat counts at once, because an answer may be handled first when a stall ends.
fn now_after(last_beat: Timestamp) -> Timestamp {
    let at = Instant::now();
    let delay = (at - last_beat.at).saturating_sub(BEAT);
    let stall = match delay > TOLERANCE {
        true => delay,
        false => Duration::ZERO,
    };
    Timestamp {
        at,
        wall: UnixTime::now(),
        stalled: last_beat.stalled + stall,
    }
}
