//! Replicas in an episode: one step to the slots that the demand needs, and another when that one
//! has shown.

use super::sizing::Load;
use crate::decide::ScalingSettings;
use crate::decide::law::estimator::Feedback;
use crate::decide::law::parameters::{
    BLIND_STEP, CALLER_TRIES, ESTIMATE_LIFETIME, FEWEST_REQUESTS, LONGEST_WINDOW, MOST_GROWTH,
    NOTABLE_CHANGE, SHORTEST_WINDOW, TOLERANCE, WARM_UP,
};
use crate::decide::law::record::{Overload, Phase, Step};
use crate::decide::law::tick::Tick;
use crate::decide::law::{Record, Sign};
use crate::policy::Verdict;

/// The replicas to ask for now, whatever the maximum, and those that the whole demand needs.
pub fn needed(
    tick: &Tick,
    record: &mut Record,
    settings: &ScalingSettings,
    feedback: Option<Feedback>,
) -> Option<(u32, u32)> {
    let (evidence, fleet) = (tick.evidence, &tick.input.fleet);
    let Phase::Rescue { mut step_from } = record.phase else {
        return None;
    };
    let overload = record.overload.as_mut()?;
    follow_step(tick, overload, step_from);
    let overload = *overload;
    if let Some(bound) = overload.bottleneck {
        let may_change = bound.replicas > fleet.wanted || tick.may_give_back();
        return may_change.then_some((bound.replicas, bound.replicas));
    }
    if overload.is_in_doubt || !(evidence.is_overloaded() || evidence.is_shedding()) {
        return None;
    }

    let load = |demand| load(tick, record, &overload, settings, demand);
    let arrived_at = overload.step.and_then(|step| step.arrived_at);
    let loads = [
        tick.demand().and_then(load),
        load_behind_queue(tick, settings).filter(|_| arrived_at.is_none() && record.relapses == 0),
    ];
    let calculated = loads.into_iter().flatten().map(Load::pods).max();
    let shown_for = arrived_at.map(|at| evidence.from - at);
    let has_shown = shown_for.is_some_and(|span| span >= 0.0);
    let is_warm = shown_for.is_some_and(|span| span >= WARM_UP);
    let is_full = feedback.is_some_and(|feedback| feedback.is_full);
    let least = match overload.step {
        None => (record.enough_replicas.filter(|enough| *enough > step_from))
            .unwrap_or(blind_step(step_from).max(last_episodes_need(tick, record, step_from))),
        Some(_) if has_shown && (is_full || is_warm || evidence.is_overloaded()) => {
            step_from = fleet.wanted;
            let is_short = is_warm
                || (is_full && loads[0].is_none())
                || (shown_for >= Some(SHORTEST_WINDOW) && hides_demand(tick));
            match calculated {
                Some(_) if is_full && evidence.is_shedding() && !evidence.is_harmed() => step_from,
                _ if is_short && !(evidence.is_harmed() && evidence.is_easing) => {
                    blind_step(step_from)
                }
                _ => step_from,
            }
        }
        Some(_) => fleet.wanted,
    };

    // Pods that come one by one are drowned one by one, so the new ones must carry it all.
    let has_surged = (record.episodes.last().and_then(|it| it.peak_offered))
        .zip(evidence.usual_rate)
        .is_some_and(|(peak, usual)| peak > NOTABLE_CHANGE * usual);
    let is_down =
        fleet.ready() == 0 && (has_surged || evidence.pools.showing(Sign::Restarting) > 0);
    let most = f64::from(step_from) * MOST_GROWTH;
    let least = if is_down && calculated.is_none() {
        least.max(most as u32)
    } else {
        least
    };

    // Callers who are turned away try again, so a far larger demand is believed only in part.
    let tries = if overload.is_elastic {
        1.0
    } else {
        CALLER_TRIES
    };
    // While old pods work off their backlog, the figures are too rough for a small correction.
    let is_rough = arrived_at.is_some() && !is_full && !is_warm;
    let notable = calculated
        .filter(|pods| !is_rough || f64::from(*pods) > NOTABLE_CHANGE * f64::from(fleet.wanted));
    let believed = notable.map_or(0, |pods| {
        let without_retries = (f64::from(pods) / tries).min(2.0 * most);
        let seen = first_tries(tick).and_then(load).map_or(0, Load::pods);
        let seen = f64::from(seen).min(2.0 * most);
        pods.min(most.max(without_retries).max(seen) as u32)
    });
    // No more can get in than the policy's own ceiling allows.
    let limiting = tick.input.limiter.and(tick.settings.limiting.as_ref());
    let ceiling = limiting.and_then(|it| it.max_rate).and_then(load);
    let useful = ceiling.map_or(u32::MAX, Load::pods);
    let step = believed.max(least).min(useful).max(fleet.wanted);
    record.phase = Phase::Rescue { step_from };
    let whole = calculated.unwrap_or(blind_step(step_from));
    Some((step, step.max(whole.min(useful))))
}

/// Pods that fail their probes and come back have not arrived anew.
fn follow_step(tick: &Tick, overload: &mut Overload, step_from: u32) {
    let wanted = tick.input.fleet.wanted;
    if wanted > overload.step.map_or(step_from, |step| step.replicas) {
        overload.step = Some(Step {
            replicas: wanted,
            arrived_at: None,
        });
    }
    if let Some(step) = &mut overload.step {
        step.replicas = wanted;
        if step.arrived_at.is_none() && tick.pods_on_their_way() == 0 {
            step.arrived_at = Some(tick.now.floor());
        }
    }
}

fn load(
    tick: &Tick,
    record: &Record,
    overload: &Overload,
    settings: &ScalingSettings,
    demand: f64,
) -> Option<Load> {
    let model = tick.model(record);
    let shown = model.slots_per_pod?;
    // Threads far beyond what throughput has shown may be waiting for something else.
    let threads = overload.threads.filter(|threads| *threads <= 2.0 * shown);
    let threads = threads.filter(|_| !overload.is_elastic);
    let mut per_pod = threads.unwrap_or(shown).max(shown) / model.marks.hold;
    // Cold pods serve less. Believing that would ask for more cold pods, and so on.
    if let Some(before) = overload.before_step.filter(|_| tick.has_cold_pods()) {
        let weight = tick.evidence.traffic.map_or(1.0, |traffic| traffic.weight);
        per_pod = per_pod.max(before.served / weight / f64::from(before.pods));
    }
    let is_measured = model.is_measured || threads.is_some();
    Some(Load::new(demand / per_pod, is_measured, settings))
}

/// What is queued is not counted until it ends, but it shows in the wait: that grows by
/// `1 - capacity / demand` seconds each second.
fn load_behind_queue(tick: &Tick, settings: &ScalingSettings) -> Option<Load> {
    let traffic = tick.evidence.traffic;
    let traffic = traffic.filter(|it| !it.is_shedding() && it.admitted.is_some())?;
    // Requests that have become slower raise latency as steeply for a moment, but no more of them end.
    let has_risen = (traffic.admitted.zip(tick.evidence.usual_rate))
        .is_some_and(|(rate, usual)| rate > usual * TOLERANCE);
    let span = if has_risen { 0.0 } else { SHORTEST_WINDOW };
    let mut stretches = tick.window.stretches(span, FEWEST_REQUESTS);
    let (new, old) = (stretches.next()?, stretches.next()?);
    let rise = new.latency? / new.margin() - old.latency?;
    let slope = rise / new.span().midpoint(old.span());
    let overload = (1.0 - slope).max(1.0 / MOST_GROWTH).recip();
    (slope > 0.0).then(|| Load::new(overload * f64::from(new.ready_pods), false, settings))
}

/// Requests a second that were sent before any had failed or been turned away, and were then given
/// up on. No retry can be among them.
fn first_tries(tick: &Tick) -> Option<f64> {
    let lately = || (tick.window.newest_first()).take_while(|it| tick.now - it.at < LONGEST_WINDOW);
    let troubled = lately().filter(|it| !it.is_answered() || it.is_shedding());
    let first_trouble = troubled.last()?.from;
    let early = lately().filter(|it| it.latency.is_some_and(|took| it.at - took <= first_trouble));
    let failed = early.filter_map(|it| Some((it.admitted? - it.served?) / it.margin()));
    failed.reduce(f64::max)
}

fn blind_step(from: u32) -> u32 {
    from + ((f64::from(from) * BLIND_STEP) as u32).max(2).min(from)
}

/// What is queued is not counted until it ends. While every pod is exhausted, more may be arriving
/// than any figure shows.
fn hides_demand(tick: &Tick) -> bool {
    let (evidence, pools) = (tick.evidence, &tick.evidence.pools);
    let is_counted = tick.demand().is_some()
        && (evidence.traffic).is_some_and(|it| it.is_shedding() || !it.is_answered());
    !is_counted && pools.exhausted.len() as u32 == pools.running
}

/// The first reading of an overload hides its demand. The replicas that ended the last episode are
/// then a better start than a blind step.
fn last_episodes_need(tick: &Tick, record: &Record, step_from: u32) -> u32 {
    let [.., last, open] = &record.episodes[..] else {
        return 0;
    };
    let is_alike = last.verdict != Verdict::DependencyBound
        && open.start - last.start < ESTIMATE_LIFETIME
        && (tick.evidence.traffic).is_some_and(|it| it.is_answered() && !it.is_shedding());
    let most = (f64::from(step_from) * MOST_GROWTH) as u32;
    if is_alike {
        last.peak_replicas.min(most)
    } else {
        0
    }
}
