//! Keeps a quiet or borderline service from flapping between verdicts. A worse verdict is always
//! given at once, and no remedy waits for the verdict.

use super::chain::ChainFinding;
use super::{Finding, Proposal, Record};
use crate::policy::{Seconds, UnixTime, Verdict};

/// The verdict of an overload gives way to a milder one after this long, or when its episode ends.
const SETTLING_TIME: Seconds = 15.0;
/// A service that turns `Slow` again within this time must then meet its objective for as long.
const RELAPSE_TIME: Seconds = 300.0;
/// A healthy service stays `Healthy` for this long after its last timed request.
const QUIET_TIME: Seconds = 900.0;

#[derive(Clone, Debug, Default)]
pub struct Hysteresis {
    verdict: Verdict,
    /// When the evidence last supported `verdict`.
    confirmed_at: UnixTime,
    /// When the evidence last supported any verdict of an overload.
    starved_at: UnixTime,
    /// When the service was last `Slow`, if it has had no overload since.
    slow_at: Option<UnixTime>,
    has_relapsed: bool,
}

impl Hysteresis {
    /// Replaces the proposal's verdict with the previous one, if the change may not last.
    pub fn apply(
        &mut self,
        proposal: &mut Proposal,
        record: &Record,
        chain: &ChainFinding,
        now: UnixTime,
    ) {
        use Verdict::{DependencyBound, Healthy, Shedding, Slow, StuckPod, Unknown};
        let (new, age) = (proposal.verdict, now - self.confirmed_at);
        if new.is_starved() {
            self.starved_at = now;
        }
        let ended_at = record.episodes.last().and_then(|episode| episode.end);
        let has_episode_ended = ended_at >= Some(self.confirmed_at.floor());
        let is_quiet = matches!(proposal.explanation.finding,
            Finding::Inconclusive { value, .. } if value.is_nan());
        let is_kept = match (self.verdict, new) {
            (old, new) if old == new => false,
            (Healthy, Unknown) => is_quiet && age < QUIET_TIME,
            (Slow, Healthy) => self.has_relapsed && age < RELAPSE_TIME,
            (StuckPod, _) => false,
            // A caller with no overload of its own would pass for the deepest starving service.
            (DependencyBound, _)
                if record.overloaded_since.is_none() && !chain.is_dependency_bound =>
            {
                false
            }
            (old, _) if !old.is_starved() || has_episode_ended => false,
            (_, Shedding) => age < SETTLING_TIME,
            (_, Healthy | Slow) => now - self.starved_at < SETTLING_TIME,
            _ => false,
        };
        if is_kept {
            proposal.verdict = self.verdict;
            proposal.explanation.is_verdict_kept = true;
            proposal.blind_to = None;
            return;
        }
        if new == Slow && self.verdict != Slow {
            self.has_relapsed = self.slow_at.is_some_and(|at| now - at < RELAPSE_TIME);
        }
        if new == Slow {
            self.slow_at = Some(now);
        }
        if record.overloaded_since.is_some() {
            self.slow_at = None;
        }
        (self.verdict, self.confirmed_at) = (new, now);
    }
}
