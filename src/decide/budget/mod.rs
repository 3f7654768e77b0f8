//! Shares out the replicas that all policies together may add: the worst hit first.

use super::{
    Settings,
    law::{Proposal, Record},
};
use crate::policy::{AutoscalerKind, ReplicasUndo, Seconds, UnixTime};

/// A service must be hit this many times harder than another to take its replicas.
const MARGIN: f64 = 1.5;
/// Replicas cure the harm that earned them, so the worst harm counts for as long as any are held.
/// Otherwise it fades at this pace.
const HALF_LIFE: Seconds = 300.0;
/// Services that one cause hits show their harm some seconds apart. So long, new replicas are safe.
const SETTLING: Seconds = 20.0;
/// The law does not ask in every pass. A wish that went unmet keeps its place this long.
const PATIENCE: Seconds = 30.0;
/// Beyond this nothing is served, and the figures are noise.
const WORST: f64 = 100.0;

/// One policy's part, in replicas above its resting count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BudgetRequest {
    /// With those that are being written.
    pub held: u32,
    pub wanted: u32,
    /// How many times over its objective or its capacity the service is. Under 1 it is not harmed.
    pub harm: f64,
    /// What it holds cannot be taken now.
    pub is_fixed: bool,
}

impl BudgetRequest {
    /// Of a holder that takes no part, as when it is suspended or gone.
    pub fn fixed(held: u32) -> Self {
        Self {
            held,
            wanted: held,
            harm: 0.0,
            is_fixed: true,
        }
    }
}

/// The operator's `maxAddedReplicas`, as one policy meets it.
pub trait Budget {
    fn size(&self) -> u32;
    /// Enters the claim, and gives the replicas that the policy may hold now.
    fn grant(&mut self, claim: BudgetRequest) -> u32;
}

/// What `claims[own]` may hold now. Replicas that are due to it come only once their holder has let
/// them go, so the total never exceeds `size`. Of equals, the earlier claim is served first.
pub fn allowance(size: u32, claims: &[BudgetRequest], own: usize) -> u32 {
    let kept = |claim: &BudgetRequest| claim.held.min(claim.wanted);
    let holdings = claims.iter().map(|claim| match claim.is_fixed {
        true => (f64::INFINITY, kept(claim)),
        false => ((claim.harm * MARGIN).max(1.0), kept(claim)),
    });
    let wishes = claims.iter().map(|it| (it.harm, it.wanted - kept(it)));
    let mut lots: Vec<_> = holdings.enumerate().chain(wishes.enumerate()).collect();
    lots.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    let (mut left, mut due) = (size, 0);
    for (owner, (_, replicas)) in lots {
        let given = replicas.min(left);
        left -= given;
        due += if owner == own { given } else { 0 };
    }
    let free = (claims.iter()).fold(size, |free, claim| free.saturating_sub(claim.held));
    due.min(claims[own].held + free)
}

/// The replicas that `undo` holds above the resting count, or above the policy's own minimum.
pub fn added_replicas(undo: &ReplicasUndo, min_replicas: Option<u32>) -> u32 {
    let kind = undo.autoscaler.as_ref().map(|it| it.kind);
    let unset = u32::from(kind != Some(AutoscalerKind::ScaledObject));
    let resting = undo.original.unwrap_or(unset);
    let raised = undo.written.max(undo.replacing.unwrap_or(0));
    raised.saturating_sub(resting.max(min_replicas.unwrap_or(0)))
}

/// What one policy remembers, so that its claim is steady.
#[derive(Clone, Debug, Default)]
pub struct BudgetMemory {
    harm: Option<(f64, UnixTime)>,
    unmet: Option<(u32, UnixTime)>,
    held: u32,
    grown_at: UnixTime,
}

impl BudgetMemory {
    /// Gives the replicas to hold, and whether the budget is why they are not more.
    pub(super) fn ask(
        &mut self,
        budget: &mut dyn Budget,
        (held, wanted): (u32, u32),
        (settings, proposal, record): (&Settings, &Proposal, &Record),
        now: UnixTime,
    ) -> (u32, bool) {
        if let Some((_, at)) = self.harm.as_mut().filter(|_| held > 0) {
            *at = now;
        }
        let remembered = self.harm.or_else(|| recorded_harm(settings, record, now));
        let faded = remembered.map_or(0.0, |(harm, at)| harm * 0.5f64.powf((now - at) / HALF_LIFE));
        let harm = harm(proposal).max(faded);
        self.harm = Some((harm, now));
        if std::mem::replace(&mut self.held, held) < held {
            self.grown_at = now;
        }
        let is_over = wanted < held || !proposal.verdict.is_starved();
        (self.unmet).take_if(|(_, at)| is_over || now - *at > PATIENCE);
        let claim = BudgetRequest {
            held,
            wanted: self.unmet.map_or(wanted, |(unmet, _)| unmet.max(wanted)),
            harm,
            is_fixed: now - self.grown_at < SETTLING,
        };
        let allowed = budget.grant(claim);
        if allowed < wanted && wanted == claim.wanted {
            self.unmet = Some((wanted, now));
        }
        (wanted.min(allowed), allowed < claim.wanted)
    }
}

/// A limit turns lateness into rejections, so both count.
fn harm(proposal: &Proposal) -> f64 {
    let (vitals, objectives) = (&proposal.vitals, &proposal.explanation);
    let ratios = [
        vitals.latency.zip(objectives.latency_objective),
        vitals.queue_wait.zip(objectives.queue_objective),
        vitals.offered.zip(vitals.served),
    ];
    let ratios = ratios.into_iter().flatten().map(|(is, ought)| is / ought);
    let worst = ratios.fold(0.0, f64::max);
    match proposal.verdict.is_starved() {
        true if vitals.ready_pods == 0 => WORST,
        true => worst.clamp(1.0, WORST),
        false => worst.min(1.0) / MARGIN,
    }
}

/// What a successor can know of the harm that earned the replicas.
fn recorded_harm(settings: &Settings, record: &Record, now: UnixTime) -> Option<(f64, UnixTime)> {
    let episode = record.episodes.last()?;
    let peak = episode.peak_latency.zip(settings.latency_objective);
    let harm = peak.map_or(1.0, |(peak, objective)| peak / objective);
    Some((harm.clamp(1.0, WORST), episode.end.unwrap_or(now)))
}

#[cfg(test)]
mod tests;
