//! The service as pools: each pod has slots, and a request holds one of them for its hold time.

use super::parameters::{QUEUE_SHARE, TOLERANCE};
use crate::decide::Settings;
use crate::policy::Seconds;

/// What is believed of the service at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    /// The ready pods, as far as they add to throughput. Never 0.
    pub pods: f64,
    pub slots_per_pod: Option<f64>,
    /// Otherwise the slots are a lower bound.
    pub is_measured: bool,
    pub marks: Marks,
}

impl Model {
    pub fn slots(&self) -> Option<f64> {
        Some(self.pods * self.slots_per_pod?)
    }

    /// Requests a second.
    pub fn capacity(&self) -> Option<f64> {
        Some(self.slots()? / self.marks.hold)
    }
}

/// The latencies that the law steers between.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    /// Latency with no queue.
    pub hold: Seconds,
    /// How long a request should queue while there is more demand than capacity.
    wait: Seconds,
    pub objective: Seconds,
}

impl Marks {
    pub fn new(settings: &Settings, probe_timeout: Option<Seconds>, hold: Seconds) -> Self {
        let objective =
            (settings.latency_objective).unwrap_or(hold + settings.queue_objective.unwrap_or(hold));
        // A probe waits in the same queue, however patient the callers are.
        let for_probes = probe_timeout.map_or(f64::INFINITY, |timeout| timeout * QUEUE_SHARE);
        let wait = (QUEUE_SHARE * (objective - hold)).min(for_probes);
        Self {
            hold,
            // A shorter one could not be told from none, and would leave slots idle.
            wait: wait.max((TOLERANCE - 1.0) * hold),
            objective,
        }
    }

    /// A hold time for a service that has never been seen calm: one that leaves a usual objective
    /// its room.
    pub fn assumed_hold(settings: &Settings) -> Seconds {
        let objective = settings.latency_objective.or(settings.queue_objective);
        QUEUE_SHARE * objective.unwrap_or(1.0)
    }

    /// Below this, the pools may not be full.
    pub fn queueing(self) -> Seconds {
        self.hold + self.wait / 2.0
    }

    pub fn aim(self) -> Seconds {
        self.hold + self.wait
    }

    pub fn too_slow(self) -> Seconds {
        self.hold + 2.0 * self.wait
    }
}
