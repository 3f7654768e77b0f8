//! Divides the budget of added replicas among the policies, starting with the most harmed service.

use super::{
    Settings,
    law::{Proposal, Record},
};
use crate::policy::{AutoscalerKind, ReplicasUndo, Seconds, UnixTime, Verdict};

/// A service must be harmed this many times as much as another to take that service's replicas.
const PREEMPTION_MARGIN: f64 = 1.5;
/// Added replicas lower the harm, so a service is ranked by its peak harm for as long as it holds
/// any. Once it holds none, that peak decays with this half-life.
const HARM_HALF_LIFE: Seconds = 300.0;
/// New replicas cannot be reassigned for this long, because services with a common cause of
/// overload show their harm some seconds apart.
const PROTECTED_FOR: Seconds = 20.0;
/// A request that was not met in full is repeated for this long, because the control law does not
/// propose replicas in every pass.
const UNMET_REQUEST_LIFETIME: Seconds = 30.0;
/// The upper bound of harm. Beyond it nearly nothing is served, and the ratios are noise.
const MAX_HARM: f64 = 100.0;

/// What one policy holds and wants of the budget, in replicas above its resting replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BudgetRequest {
    /// Includes the replicas that are being written.
    pub held: u32,
    pub wanted: u32,
    /// The factor by which the service exceeds its objective or its capacity. Under 1 it is not
    /// harmed.
    pub harm: f64,
    /// The held replicas cannot be reassigned now.
    pub is_fixed: bool,
}

impl BudgetRequest {
    /// The request of a policy that keeps its replicas and asks for none, as when it is suspended
    /// or deleted.
    pub fn fixed(held: u32) -> Self {
        Self {
            held,
            wanted: held,
            harm: 0.0,
            is_fixed: true,
        }
    }
}

/// One policy's access to the operator's `maxAddedReplicas`.
pub trait Budget {
    fn size(&self) -> u32;
    /// Registers the request, and returns the added replicas that the policy may hold now.
    fn grant(&mut self, request: BudgetRequest) -> u32;
}

/// The added replicas that the policy of `requests[own]` may hold now.
///
/// Replicas that are reassigned to it become available only once their present holder has given
/// them back, so the total never exceeds `size`. Among equal requests, the earlier is served first.
pub fn allowance(size: u32, requests: &[BudgetRequest], own: usize) -> u32 {
    let kept = |request: &BudgetRequest| request.held.min(request.wanted);
    let held = requests.iter().map(|request| match request.is_fixed {
        true => (f64::INFINITY, kept(request)),
        false => ((request.harm * PREEMPTION_MARGIN).max(1.0), kept(request)),
    });
    let further = requests
        .iter()
        .map(|request| (request.harm, request.wanted - kept(request)));
    let mut ranked: Vec<_> = held.enumerate().chain(further.enumerate()).collect();
    ranked.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    let (mut left, mut due) = (size, 0);
    for (owner, (_, replicas)) in ranked {
        let given = replicas.min(left);
        left -= given;
        due += if owner == own { given } else { 0 };
    }
    let free = (requests.iter()).fold(size, |free, request| free.saturating_sub(request.held));
    due.min(requests[own].held + free)
}

/// The replicas that `undo` holds above the resting count, or above the policy's own minimum.
pub fn added_replicas(undo: &ReplicasUndo, min_replicas: Option<u32>) -> u32 {
    let kind = undo.autoscaler.as_ref().map(|autoscaler| autoscaler.kind);
    let unset = u32::from(kind != Some(AutoscalerKind::ScaledObject));
    let resting = undo.original.unwrap_or(unset);
    let raised = undo.written.max(undo.replacing.unwrap_or(0));
    raised.saturating_sub(resting.max(min_replicas.unwrap_or(0)))
}

/// What one policy remembers, so that its request does not change with every reading.
#[derive(Clone, Debug, Default)]
pub struct BudgetMemory {
    /// The peak harm, and the time from which it decays.
    harm: Option<(f64, UnixTime)>,
    /// The replicas that were wanted and not granted, and when.
    unmet: Option<(u32, UnixTime)>,
    held: u32,
    grown_at: UnixTime,
}

/// The budget's answer to a request.
pub(super) struct Grant {
    pub replicas: u32,
    /// The policy would hold more replicas if the budget allowed it.
    pub is_short: bool,
}

impl BudgetMemory {
    /// Returns the harm by which the service is ranked: its present harm, or its decayed peak.
    pub(super) fn update_harm(
        &mut self,
        held: u32,
        settings: &Settings,
        proposal: &Proposal,
        record: &Record,
        now: UnixTime,
    ) -> f64 {
        if let Some((_, at)) = self.harm.as_mut().filter(|_| held > 0) {
            *at = now;
        }
        let remembered = self.harm.or_else(|| recorded_harm(settings, record, now));
        let faded = remembered.map_or(0.0, |(harm, at)| {
            harm * 0.5f64.powf((now - at) / HARM_HALF_LIFE)
        });
        let harm = harm(proposal).max(faded);
        self.harm = Some((harm, now));
        harm
    }

    /// Asks `budget` for `wanted` added replicas, of which the policy holds `held` already.
    pub(super) fn request(
        &mut self,
        budget: &mut dyn Budget,
        held: u32,
        wanted: u32,
        harm: f64,
        verdict: Verdict,
        now: UnixTime,
    ) -> Grant {
        if std::mem::replace(&mut self.held, held) < held {
            self.grown_at = now;
        }
        let is_over = wanted < held || !verdict.is_starved();
        (self.unmet).take_if(|(_, at)| is_over || now - *at > UNMET_REQUEST_LIFETIME);
        let request = BudgetRequest {
            held,
            wanted: self.unmet.map_or(wanted, |(unmet, _)| unmet.max(wanted)),
            harm,
            is_fixed: now - self.grown_at < PROTECTED_FOR,
        };
        let allowed = budget.grant(request);
        if allowed < wanted && wanted == request.wanted {
            self.unmet = Some((wanted, now));
        }
        Grant {
            replicas: wanted.min(allowed),
            is_short: allowed < request.wanted,
        }
    }
}

/// The largest of latency ÷ objective, wait ÷ objective and demand ÷ throughput. The last ratio is
/// needed because a limit turns late requests into rejected ones.
fn harm(proposal: &Proposal) -> f64 {
    let (vitals, objectives) = (&proposal.vitals, &proposal.explanation);
    let ratios = [
        vitals.latency.zip(objectives.latency_objective),
        vitals.queue_wait.zip(objectives.queue_objective),
        vitals.offered.zip(vitals.served),
    ];
    let ratios = ratios
        .into_iter()
        .flatten()
        .map(|(measured, bound)| measured / bound);
    let worst = ratios.fold(0.0, f64::max);
    match proposal.verdict.is_starved() {
        true if vitals.ready_pods == 0 => MAX_HARM,
        true => worst.clamp(1.0, MAX_HARM),
        false => worst.min(1.0) / PREEMPTION_MARGIN,
    }
}

/// The peak harm of the last episode and its end, for a process that has only the stored record.
fn recorded_harm(settings: &Settings, record: &Record, now: UnixTime) -> Option<(f64, UnixTime)> {
    let episode = record.episodes.last()?;
    let peak = episode.peak_latency.zip(settings.latency_objective);
    let harm = peak.map_or(1.0, |(peak, objective)| peak / objective);
    Some((harm.clamp(1.0, MAX_HARM), episode.end.unwrap_or(now)))
}

#[cfg(test)]
mod tests;
