//! Whether an overloaded dependency holds up this service's requests. That shows before the
//! service's own threads run out, so a limit can still keep them free for its other routes.

use crate::decide::law::measure::{Facts, Load, Scope, route_scope};

/// Requests are held up when none has ended in the time in which this many usually end.
const MISSING_REQUESTS: f64 = 10.0;

/// `is_late` says whether a latency objective is missed.
pub fn by_dependency(facts: &Facts, is_late: bool) -> bool {
    if !facts.input.chain.has_overloaded_dependency() {
        return false;
    }
    let is_held_up = |scope: Scope, load: &Load| {
        (is_late && is_slower(facts, scope, load) == Some(true))
            || has_stopped(facts, scope, load) == Some(true)
    };
    let mut routes = facts.estimates.routes.iter();
    (facts.estimates.whole).is_some_and(|whole| is_held_up(None, &whole))
        || routes.any(|(name, load)| {
            let route = route_scope(name);
            let latency = (facts.traffic.recent(Some(&route), 0.0)).and_then(|own| own.latency());
            // The mean of the whole service may hide one late route among many quick ones.
            let is_route_late = latency > Some(facts.targets.objective)
                && is_slower(facts, Some(&route), load) == Some(true);
            !load.holds_no_thread && (is_route_late || is_held_up(Some(&route), load))
        })
}

/// Whether the requests take longer than usual by as much as a starved request waits.
fn is_slower(facts: &Facts, scope: Scope, load: &Load) -> Option<bool> {
    let traffic = facts.traffic.recent(scope, 0.0)?;
    let usual = load.usual_service_time? * traffic.margin();
    Some(traffic.latency()? > usual + facts.targets.starved)
}

/// A proxy counts a request when it ends, so requests that hang show only by their absence.
fn has_stopped(facts: &Facts, scope: Scope, load: &Load) -> Option<bool> {
    let span = MISSING_REQUESTS / load.usual_rate? + load.usual_service_time?;
    let interval = facts.input.readings.interval;
    let traffic = (facts.traffic).since(scope, facts.recent?.at - span - interval)?;
    Some(traffic.span >= span && traffic.admitted()? == 0.0)
}
