//! The verdict and its explanation, which are derived last.

use super::detector::{Harm, Health};
use super::limiter::{Ceiling, LimitPlan, bulkheads};
use super::record::Phase;
use super::tick::Tick;
use super::{Explanation, Finding, Hold, Record, RouteVitals};
use crate::policy::{Reading, Verdict};

pub fn verdict(tick: &Tick, record: &Record) -> Verdict {
    let evidence = tick.evidence;
    let cause = record
        .episodes
        .last()
        .filter(|_| record.phase.is_rescue())
        .map(|episode| match episode.verdict {
            // A cause that only a later release knows, or pods that have since been replaced.
            Verdict::Unknown | Verdict::StuckPod => Verdict::Starving,
            cause => cause,
        });
    match (evidence.health, cause) {
        _ if evidence.stuck.is_the_trouble() => Verdict::StuckPod,
        (_, None) if evidence.stuck.is_any() => Verdict::StuckPod,
        (Health::Blind(_), _) => Verdict::Unknown,
        (Health::Over(_), Some(Verdict::Starving))
            if evidence.is_slow_with_room() && !evidence.is_shedding() =>
        {
            Verdict::Slow
        }
        (Health::Over(_), Some(cause)) => cause,
        (Health::Over(harm), None) if evidence.is_lasting || harm == Harm::NoReadyPod => {
            Verdict::Slow
        }
        (_, Some(Verdict::DependencyBound)) if evidence.is_shedding() => Verdict::DependencyBound,
        (_, Some(cause @ (Verdict::CpuBound | Verdict::MemoryBound))) if evidence.is_shedding() => {
            cause
        }
        _ if evidence.is_shedding() => Verdict::Shedding,
        _ => Verdict::Healthy,
    }
}

pub fn explain(tick: &Tick, record: &Record, ceiling: Option<Ceiling>) -> Explanation {
    let (settings, evidence, fleet) = (tick.settings, tick.evidence, &tick.input.fleet);
    let judgement = &evidence.judgement;
    Explanation {
        finding: finding(tick),
        latency_objective: judgement.objective.or(settings.latency_objective),
        percentile: (settings.latency_share.map(|it| (it * 1e4).round() / 1e2))
            .zip(judgement.late_share),
        late_route: judgement.route.clone(),
        queue_objective: settings.queue_objective,
        shedding: evidence.is_shedding(),
        demand: (evidence.traffic.and_then(|it| it.demand())).or(evidence.vitals.offered),
        rejected: (evidence.traffic.and_then(|it| it.rejected)).or(evidence.vitals.rejected),
        outrun: evidence.is_outrun,
        pools: evidence.pools.clone(),
        has_cold_pods: tick.has_cold_pods(),
        bound: record.bottleneck(),
        doubts_pods: record.overload.is_some_and(|it| it.is_in_doubt),
        ceiling: ceiling.map(|ceiling| ceiling.rate),
        enforcing: tick.input.enforcing,
        current_replicas: fleet.wanted,
        has_autoscaler: fleet.autoscaler.is_some(),
        has_extra_replicas: fleet.wanted > fleet.resting && settings.scaling.is_some(),
        has_limit: tick.input.limit_in_force().is_some(),
        calm: record.phase == Phase::Calm,
        hold: hold(tick),
        clock_skew: tick.input.readings.clock_skew,
    }
}

pub fn routes(tick: &Tick, record: &Record, limit: Option<&LimitPlan>) -> Vec<RouteVitals> {
    let vitals = tick.evidence.routes.iter().map(|load| {
        let route = tick.input.routes.iter().find(|it| it.name == load.name);
        let limit = route.zip(limit).and_then(|(route, limit)| {
            let own = limit.routes.get(route.group.as_ref()?);
            let number = own.unwrap_or(&limit.whole.written.per_counter);
            Some(f64::from(*number) * bulkheads::counters(route, record))
        });
        RouteVitals {
            name: load.name.clone(),
            latency: load.latency,
            offered: Some(load.admitted + load.rejected),
            rejected: Some(load.rejected),
            limit,
        }
    });
    vitals.filter(|_| tick.evidence.traffic.is_some()).collect()
}

fn hold(tick: &Tick) -> Option<Hold> {
    if !tick.has_added_replicas() {
        return None;
    }
    if let Some(left) = tick.deadlines.replicas_left(tick.now) {
        let is_outage = tick.now - tick.deadlines.blind_since? > tick.input.readings.max_age();
        return is_outage.then_some(Hold::NoData { left });
    }
    let is_waiting =
        tick.evidence.is_fine() && !tick.evidence.is_shedding() && !tick.may_give_back();
    let left = tick.deadlines.doubt_left(tick.now).filter(|_| is_waiting)?;
    Some(match tick.input.readings.partial {
        true => Hold::PartialAnswers { left },
        false => Hold::MixedRevisions { left },
    })
}

fn finding(tick: &Tick) -> Finding {
    let readings = &tick.input.readings;
    match tick.evidence.health {
        Health::Within => Finding::Within,
        Health::Idle => Finding::Idle,
        Health::Over(harm) => Finding::Over(harm),
        Health::Blind(_) if tick.input.fleet.wanted == 0 => Finding::ScaledToZero,
        Health::Blind(signal) => match readings.signals.get(&signal) {
            Some(Reading::Failed) => Finding::Unreadable(signal),
            Some(Reading::Whole(sample)) if (tick.now - sample.at).abs() > readings.max_age() => {
                Finding::Stale {
                    signal,
                    age: tick.now - sample.at,
                }
            }
            Some(Reading::Whole(sample)) => Finding::Inconclusive {
                signal,
                value: sample.value,
            },
            _ => Finding::NoData(signal),
        },
    }
}
