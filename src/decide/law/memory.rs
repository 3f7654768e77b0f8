//! What the control law carries from one tick to the next.

use super::Record;
use super::changes::Changes;
use super::detector::Detector;
use super::episode::Relief;
use super::estimator::CalmEstimator;
use super::limiter::{Limiter, counters::ProxyCount};
use super::record::Phase;
use super::scaler::Scaler;
use crate::policy::Verdict;

/// A stored record, and windows whose loss only delays the next decision.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub record: Record,
    pub(super) detector: Detector,
    pub(super) changes: Changes,
    pub(super) proxies: ProxyCount,
    pub(super) relief: Relief,
    pub(super) calm: CalmEstimator,
    pub(super) limiter: Limiter,
    pub(super) scaler: Scaler,
}

impl Memory {
    /// The memory of a new process that carries on from a stored record.
    pub fn resume(mut record: Record) -> Self {
        // A later release's phase reads as calm, in which its episode would never be closed.
        let open = record.episodes.last().filter(|last| last.end.is_none());
        // A stuck pod's is open with no overload.
        let open = open.filter(|last| last.verdict != Verdict::StuckPod);
        if let (Phase::Calm, Some(episode)) = (record.phase, open) {
            record.phase = Phase::Rescue {
                step_from: episode.peak_replicas.max(1),
            };
        }
        record.overload = (record.phase.is_rescue()).then(|| record.overload.unwrap_or_default());
        Self {
            record,
            ..Self::default()
        }
    }
}
