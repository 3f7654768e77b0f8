//! Adds up what the remedies cost, for each episode and for the operator's counters.
//!
//! Replicas and limits outlast their episode. So an episode's totals grow until its remedies have
//! been given back, or until the next episode takes them over.

use super::{
    DesiredLimit, Observation, Plan, Settings, added_replicas,
    law::{Episode, Finding, Proposal, Shortfall, StuckRemedy},
};
use crate::policy::{EpisodeTotals, LimitWhen, Mode, ProposedLimit, Seconds, UnixTime};

/// If two passes are further apart, the newest reading says nothing about the time between them.
const LONGEST_GAP: Seconds = 30.0;
/// In this first part of an episode the pools are not measured yet, so the replicas that are needed
/// may be far overestimated. Each figure then replaces the one before it.
const FIRST_ESTIMATES: Seconds = 15.0;

/// What one process has counted for a policy, in episodes and between them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub episodes: u32,
    pub rejected_requests: f64,
    /// The time under a limit whose rejections could not be counted.
    pub uncounted_seconds: Seconds,
    pub added_replica_seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub counters: Counters,
    /// The time of this process's last pass, and whether a limit was in force then.
    last_pass: Option<(UnixTime, bool)>,
}

/// What was in force since the last pass.
struct Usage {
    added_replicas: u32,
    was_limited: bool,
    /// Requests a second, if they were counted.
    rejected: Option<f64>,
}

impl Usage {
    /// Adds the cost of `span` to the counted rejections, the uncounted time and the replica-seconds.
    fn add(&self, span: Seconds, [rejected, uncounted, replica_seconds]: [&mut f64; 3]) {
        let span = span.max(0.0);
        *replica_seconds += f64::from(self.added_replicas) * span;
        match self.rejected.filter(|_| span <= LONGEST_GAP) {
            _ if !self.was_limited => {}
            Some(rate) => *rejected += rate * span,
            None => *uncounted += span,
        }
    }
}

impl Tally {
    /// Counts the time since the last pass. `last_start` is the start of the episode that was the
    /// last one before this pass.
    pub(super) fn update(
        &mut self,
        settings: &Settings,
        observation: &Observation,
        plan: &Plan,
        episodes: &mut [Episode],
        last_start: Option<UnixTime>,
    ) {
        let now = observation.now;
        let earlier = (episodes.iter_mut()).rfind(|episode| Some(episode.start) == last_start);
        let totals = earlier.and_then(|episode| episode.totals.as_mut());
        let totals = totals.filter(|totals| totals.counting);
        // A new process continues from the stored totals. It knows from the undo record which
        // replicas were held meanwhile, but not what was rejected.
        let stored =
            (totals.as_ref()).map(|totals| ((&totals.counted_until).into(), totals.limited));
        let (since, was_limited) = self.last_pass.or(stored).unwrap_or((now, false));
        let is_limited = is_limited(observation, plan).unwrap_or(was_limited);
        let usage = Usage {
            added_replicas: held_replicas(observation),
            was_limited: was_limited || is_limited,
            rejected: self
                .last_pass
                .and(plan.proposal())
                .and_then(|proposal| proposal.own_rejections),
        };
        if let Some(totals) = totals {
            let sums = [
                &mut totals.counted_rejections,
                &mut totals.uncounted_seconds,
                &mut totals.added_replica_seconds,
            ];
            usage.add(now - since, sums);
            (totals.counted_until, totals.counting) = (now.into(), false);
            totals.limited = is_limited;
        }
        if self.last_pass.replace((now, is_limited)).is_some() {
            let sums = [
                &mut self.counters.rejected_requests,
                &mut self.counters.uncounted_seconds,
                &mut self.counters.added_replica_seconds,
            ];
            usage.add(now - since, sums);
        }

        let Some(episode) = episodes.last_mut() else {
            return;
        };
        if Some(episode.start) != last_start {
            self.counters.episodes += 1;
            episode.totals = Some(EpisodeTotals::new(observation.policy.mode, now.into()));
        } else if stored.is_none() {
            return;
        }
        let Some(totals) = &mut episode.totals else {
            return;
        };
        // A standing limit is never given back, so it belongs to an episode only while that is open.
        let stands = (settings.limiting.iter()).any(|limit| limit.when == LimitWhen::Always);
        totals.limited = is_limited;
        totals.counting =
            episode.end.is_none() || usage.added_replicas > 0 || (is_limited && !stands);
        if let Some(proposal) = plan.proposal().filter(|_| episode.end.is_none()) {
            note_proposal(totals, observation, proposal, now - episode.start);
        }
    }
}

/// Whether a limit is in force, or `None` if this pass cannot tell.
fn is_limited(observation: &Observation, plan: &Plan) -> Option<bool> {
    let service = observation.service.as_ref().ok();
    match service.and_then(|service| service.limiter()) {
        Some(limiter) => Some(limiter.in_force.is_some()),
        None => (plan.limit == Some(DesiredLimit::Released)).then_some(false),
    }
}

/// The replicas above the resting count, the policy's floor, and what an autoscaler ran by itself.
fn held_replicas(observation: &Observation) -> u32 {
    let service = observation.service.as_ref().ok();
    let autoscaled = service.and_then(|service| service.autoscaled.as_ref()?.label?.original);
    let undo = observation.records.replicas.as_ref();
    undo.map_or(0, |undo| added_replicas(undo, undo.floor.max(autoscaled)))
}

/// Keeps the replicas that the episode lacked and, in `Observe` mode, the remedies that it was denied.
fn note_proposal(
    totals: &mut EpisodeTotals,
    observation: &Observation,
    proposal: &Proposal,
    age: Seconds,
) {
    // An overload that has passed says nothing about the replicas that it needed.
    let is_overloaded =
        matches!(proposal.explanation.finding, Finding::Over(_)) || proposal.explanation.shedding;
    if age <= FIRST_ESTIMATES && is_overloaded {
        totals.needed_replicas = None;
    }
    if let Some(Shortfall::AtMaximum { needed, .. }) = proposal.shortfall {
        totals.needed_replicas = totals.needed_replicas.max(Some(needed));
    }
    if observation.policy.mode == Mode::Enforce {
        totals.mode = Mode::Enforce;
        return;
    }
    let present = (observation.service.as_ref()).map_or(0, |service| service.fleet.wanted);
    let more = proposal.replicas.filter(|replicas| *replicas > present);
    totals.proposed_replicas = totals.proposed_replicas.max(more);
    let limit = proposal.limit.map(|limit| ProposedLimit {
        kind: limit.written.kind,
        total: limit.total.round(),
    });
    totals.proposed_limit = totals.proposed_limit.or(limit);
    let remedy = proposal.stuck.as_ref().map(|stuck| &stuck.remedy);
    totals.proposed_eviction |= matches!(remedy, Some(StuckRemedy::Evict(_)));
}
