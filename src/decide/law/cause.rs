//! What set an episode off, and which routes held the threads.

use super::Record;
use super::estimator::{CalmEstimator, Feedback};
use super::parameters::{CALLER_TRIES, EXHAUSTED, LONGEST_WINDOW, NOTABLE_CHANGE, TOLERANCE};
use super::tick::Tick;
use super::{Sign, math::differs};
use crate::policy::{Cause, EpisodeRoute, Verdict};

const ROUTES_KEPT: usize = 3;

/// The first readings of an overload mislead, so the finding is revised until pods are added: they
/// and the callers' retries then become causes of their own.
pub fn note(tick: &Tick, record: &mut Record, calm: &CalmEstimator, feedback: Option<Feedback>) {
    let (evidence, Some(overload)) = (tick.evidence, record.overload) else {
        return;
    };
    let Some(episode) = record.episodes.last() else {
        return;
    };
    let is_pressed = evidence.is_fresh && (evidence.is_overloaded() || evidence.is_shedding());
    let is_early =
        tick.now - episode.start <= LONGEST_WINDOW.max(4.0 * tick.input.readings.interval);
    let has_evidence = feedback.is_some() || overload.last_point.is_none();
    if !is_pressed || !has_evidence || (!is_early && episode.cause.is_some()) {
        return;
    }
    let (routes, threads) = routes(tick, record, calm);
    let growth = traffic_growth(tick, record);
    let is_flat = growth.is_some_and(|it| it < NOTABLE_CHANGE);
    let cause = cause(tick, record, calm, &routes, growth);
    let Some(episode) = record.episodes.last_mut() else {
        return;
    };
    let is_first_fleet = overload.step.is_none_or(|step| step.arrived_at.is_none());
    // Pods that go missing later are an effect.
    let cause = cause.filter(|it| *it != Cause::FewerPods || episode.cause.is_none());
    let is_open_to_doubt = match episode.cause {
        None => true,
        Some(Cause::FewerPods) => feedback.is_some(),
        Some(_) => {
            is_first_fleet
                || overload.is_elastic
                || (is_flat && cause == Some(Cause::SlowerRequests))
        }
    };
    if is_open_to_doubt && !overload.is_in_doubt && episode.verdict != Verdict::DependencyBound {
        episode.cause = cause.or(episode.cause);
    }
    let is_news = |(new, old): (&EpisodeRoute, &EpisodeRoute)| {
        new.name != old.name
            || differs(new.threads, old.threads, TOLERANCE)
            || differs(new.hold, old.hold, TOLERANCE)
    };
    if routes.len() > episode.routes.len() || routes.iter().zip(&episode.routes).any(is_news) {
        (episode.routes, episode.threads) = (routes, threads);
    }
}

fn cause(
    tick: &Tick,
    record: &Record,
    calm: &CalmEstimator,
    routes: &[EpisodeRoute],
    traffic_growth: Option<f64>,
) -> Option<Cause> {
    let evidence = tick.evidence;
    let running = evidence.pools.running - evidence.pools.showing(Sign::Restarting);
    let is_short = (calm.usual_pods).is_some_and(|usual| f64::from(running) * TOLERANCE < usual);
    let usual = tick.usual_hold(record, evidence.traffic.as_ref());
    let slower = match routes.first() {
        Some(route) => route.usual_hold.map(|usual| route.hold / usual),
        None => record.overload?.hold.map(|hold| hold / usual),
    };
    let slower = slower.filter(|it| *it > NOTABLE_CHANGE && record.usual.is_some());
    match (traffic_growth, slower) {
        // Callers who fail try again.
        (more, Some(slower)) if slower * CALLER_TRIES.sqrt() > more.unwrap_or(1.0) => {
            Some(Cause::SlowerRequests)
        }
        (Some(more), _) if more > TOLERANCE => Some(Cause::MoreTraffic),
        _ if is_short => Some(Cause::FewerPods),
        // The same traffic no longer fits the same pods. A slow rise is part of the usual rate.
        (Some(_), _) if record.episodes.last()?.cause.is_some() => None,
        (Some(more), _) if more * TOLERANCE < 1.0 => Some(Cause::SlowerRequests),
        _ => Some(Cause::MoreTraffic),
    }
}

/// The work that has been offered since about the onset, over the usual, at the least.
fn traffic_growth(tick: &Tick, record: &Record) -> Option<f64> {
    let evidence = tick.evidence;
    // Abandoned requests end together, so a short window shows a surge where there is none.
    let since = record.episodes.last()?.start - LONGEST_WINDOW / 4.0;
    let windows = tick.window.growing().take_while(|it| it.from >= since);
    let traffic = windows.last().or(evidence.traffic);
    traffic.zip(evidence.usual_rate).and_then(|(it, usual)| {
        Some((it.admitted? + it.rejected.unwrap_or(0.0)) * it.offered_weight / usual / it.margin())
    })
}

/// With the threads of all ready pods, which they cannot have held more than.
fn routes(tick: &Tick, record: &Record, calm: &CalmEstimator) -> (Vec<EpisodeRoute>, Option<f64>) {
    let (loads, model) = (&tick.evidence.routes, tick.model(record));
    let held: f64 = loads.iter().map(|it| it.admitted * it.hold).sum();
    if held <= 0.0 {
        return (Vec::new(), None);
    }
    let per_pod = record.overload.and_then(|it| it.threads);
    let threads = per_pod.map(|it| it * model.pods);
    let scale = threads.map_or(1.0, |threads| (threads / held).min(1.0));
    let rounded = |value: f64| (value * 1e3).round() / 1e3;
    let holders = (loads.iter()).filter(|it| it.admitted * it.hold >= (1.0 - EXHAUSTED) * held);
    let routes = holders.map(|it| EpisodeRoute {
        name: it.name.clone(),
        threads: (it.admitted * it.hold * scale * 10.0).round() / 10.0,
        usual_hold: it.usual_hold.map(rounded),
        hold: rounded(it.hold),
        usual_rate: calm.usual_rates.get(&it.name).copied().map(rounded),
        rate: rounded(it.demand),
    });
    let mut routes: Vec<_> = routes.collect();
    routes.sort_by(|a, b| b.threads.total_cmp(&a.threads));
    routes.truncate(ROUTES_KEPT);
    (routes, threads.map(f64::round))
}
