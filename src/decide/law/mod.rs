//! The control law: a pure function with no I/O and no clock. `docs/how-it-decides.md` has its model.

mod bottleneck;
mod cause;
mod changes;
mod deadlines;
mod detector;
mod episode;
mod estimator;
mod eviction;
mod explanation;
mod filter;
mod input;
mod limiter;
mod math;
mod memory;
mod migration;
mod model;
mod parameters;
mod proposal;
mod record;
mod scaler;
#[cfg(test)]
mod tests;
mod tick;
mod traffic;
mod verdict;
mod vitals;
mod window;

pub use detector::{Harm, Pools, Sign};
pub use explanation::{Explanation, Finding, Hold};
pub use input::Input;
pub use memory::Memory;
pub use proposal::{PlannedLimit, Proposal, RouteVitals, Shortfall, StuckPods, StuckRemedy};
pub use record::{Capacity, DependencyBound, Episode, Record};
pub use vitals::Vitals;

use crate::decide::Settings;
use crate::policy::UnixTime;
use detector::Health;
use limiter::{Ceiling, bulkheads::Bulkheads, counters};
use tick::Tick;

/// Decides what should be true of a workload. It may be called at any rate: it goes by the times
/// of the samples, not by calls.
///
/// The order matters: each part reads what those before it have put in the record.
pub fn propose(
    settings: &Settings,
    input: &Input,
    mut memory: Memory,
    now: UnixTime,
) -> (Proposal, Memory) {
    let Memory {
        record,
        detector,
        changes,
        proxies,
        relief,
        calm,
        limiter,
        scaler,
    } = &mut memory;
    changes.note(input, now);
    estimator::forget(input, record, now);
    proxies.note(input, record, now);
    let in_force = counters::in_force(input, record);
    let evidence = detector.examine((settings, input), record, in_force, calm.usual_rate, now);
    let flaws = evidence.flaws(input, record.phase);
    record.deadlines.note(flaws, now);
    let bulkheads = Bulkheads::of(input, &evidence.routes, record);
    let tick = &Tick {
        settings: &detector.steered_by(settings, input, record, now),
        input,
        evidence: &evidence,
        window: &detector.window,
        changes,
        deadlines: record.deadlines,
        now,
    };

    let ceiling = Ceiling::reached(tick, record);
    let has_opened = episode::advance(tick, record, relief, ceiling);
    calm.learn(tick, record);
    let feedback = estimator::learn_in_overload(tick, record, has_opened);
    cause::note(tick, record, calm, feedback);
    bottleneck::check(tick, record, feedback);
    let scaling = scaler.plan(tick, record, feedback, ceiling);
    if scaling.replicas.is_none() {
        episode::finish_recovery(tick, record, ceiling);
    }
    let limit = limiter.plan(tick, record, has_opened, feedback, bulkheads.as_ref());

    let proposal = Proposal {
        verdict: verdict::verdict(tick, record),
        explanation: verdict::explain(tick, record, ceiling),
        replicas: scaling.replicas,
        routes: verdict::routes(tick, record, limit.as_ref()),
        limit: limit.as_ref().map(|it| it.whole),
        route_limits: limit.map(|it| it.routes).unwrap_or_default(),
        stuck: eviction::plan(tick, record),
        shortfall: scaling.shortfall,
        blind_to: match evidence.health {
            Health::Blind(signal) => Some(signal),
            _ => None,
        },
        vitals: Vitals {
            latency: (evidence.vitals.latency).map(|all| evidence.judgement.latency.unwrap_or(all)),
            ..evidence.vitals
        },
    };
    (proposal, memory)
}
