//! The control law: a pure function with no I/O and no clock. `docs/how-it-decides.md` has its model.

mod cause;
mod chain;
mod deadlines;
mod dependency;
mod detect;
mod episode;
mod episodes;
mod evict;
mod explanation;
mod hysteresis;
mod input;
mod limit;
mod measure;
mod migration;
mod proposal;
mod record;
mod scale;
mod statistics;
#[cfg(test)]
mod tests;
mod verdict;
mod vitals;

pub use episode::{CauseFigures, Episode};
pub use episodes::EPISODES_KEPT;
pub use explanation::{
    DependencyBound, Explanation, Finding, Harm, Queues, Resources, ScaleInDelay, WaitSource,
};
pub use input::Input;
pub use proposal::{
    Capacity, PlannedLimit, Proposal, RouteVitals, Shortfall, StuckPods, StuckRemedy,
};
pub use record::Record;
pub use vitals::Vitals;

use crate::decide::Settings;
use crate::policy::UnixTime;

/// A stored record, and recent samples whose loss only delays the next decision.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub record: Record,
    history: measure::History,
    detector: detect::Detector,
    chain: chain::Chain,
    limiter: limit::Limiter,
    cause_finder: cause::CauseFinder,
    hysteresis: hysteresis::Hysteresis,
}

impl Memory {
    /// The memory of a new process that carries on from a stored record.
    pub fn resume(record: Record) -> Self {
        Self {
            record,
            ..Self::default()
        }
    }
}

/// Proposes the verdict and the remedies for a workload. The function may be called at any rate,
/// because it uses the times of the samples and does not count its calls.
pub fn propose(settings: &Settings, input: &Input, memory: &mut Memory, now: UnixTime) -> Proposal {
    let Memory {
        record,
        history,
        detector,
        chain,
        limiter,
        cause_finder,
        hysteresis,
    } = memory;
    let is_calm = record.overloaded_since.is_none() && !input.chain.has_overloaded_dependency();
    let facts = &measure::measure(
        settings,
        input,
        history,
        &mut record.estimates,
        is_calm,
        now,
    );

    let keeps_threads_free = record
        .limit
        .total
        .as_ref()
        .is_some_and(|total| total.keeps_threads_free);
    let is_limit_justified = keeps_threads_free
        || record.dependency.bound.is_some()
        || input.chain.has_overloaded_dependency()
        || limit::reached_max_rate(facts).is_some();
    let diagnosis = &detector.detect(
        facts,
        &mut record.overloaded_since,
        &mut record.deadlines,
        &record.episodes,
        is_limit_justified,
    );
    let culprits = &record.limit.update_culprits(facts, diagnosis);
    let scope = Some(culprits).filter(|routes| !routes.is_empty());
    let bound = record.dependency.check(facts, diagnosis, scope);
    let chain = &chain.update(facts, diagnosis);
    let is_dependency_bound = bound.is_some() || chain.is_dependency_bound;
    episodes::update(&mut record.episodes, facts, diagnosis, is_dependency_bound);
    cause_finder.update(facts, diagnosis, culprits, &mut record.episodes);

    let situation = limit::Situation {
        facts,
        diagnosis,
        deadlines: &record.deadlines,
        ended_at: record.episodes.last().and_then(|episode| episode.end),
        full_pools_hang: diagnosis.overloaded_since.is_some()
            && (record.episodes.last()).is_some_and(|episode| episode.stuck_pods.len() > 1),
        culprits,
        dependency: chain::full_dependency(facts, diagnosis, scope).or(record.dependency.full()),
    };
    let limit = limiter.plan(&situation, &mut record.limit);

    let lacks_stacks = record
        .episodes
        .last()
        .is_some_and(|episode| episode.stacks.is_none());
    let is_taking_stacks = input
        .stacks
        .as_ref()
        .is_some_and(|report| report.is_running);
    let awaits_stacks = settings.takes_stacks && (lacks_stacks || is_taking_stacks);
    let stuck = record
        .evictions
        .plan(facts, &diagnosis.stuck_pods, awaits_stacks);
    let scaling = (record.scaling).plan(
        facts,
        diagnosis,
        &record.deadlines,
        &record.dependency,
        chain,
        record.evictions.replicas,
    );

    let mut proposal = Proposal {
        verdict: chain.verdict(verdict::verdict(facts, diagnosis, record), diagnosis),
        blocked_by: None,
        explanation: verdict::explain(facts, diagnosis, chain, record),
        replicas: scaling.replicas,
        routes: verdict::routes(facts, limit.as_ref()),
        limit: limit.as_ref().map(|limit| limit.whole),
        queue_ms: limit::queue_timeout(facts),
        route_limits: limit.map(|limit| limit.routes).unwrap_or_default(),
        stuck,
        shortfall: scaling.shortfall,
        blind_to: diagnosis.finding.missing_signal(),
        vitals: verdict::vitals(facts, diagnosis),
        own_rejections: (facts.traffic.newest(None)).and_then(|traffic| traffic.rejected()),
        is_urgent: diagnosis.is_urgent,
    };
    hysteresis.apply(&mut proposal, record, chain, now);
    proposal.blocked_by = chain.blocked_by(proposal.verdict);
    proposal
}
