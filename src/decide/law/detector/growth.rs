//! A queue as the ingress sees it: latency that rises with the load in flight, while throughput
//! does not.

use crate::decide::law::math::differs;
use crate::decide::law::model::Marks;
use crate::decide::law::parameters::{
    BURST, FEWEST_REQUESTS, LONGEST_WINDOW, NOTABLE_CHANGE, SHORTEST_WINDOW, TOLERANCE,
};
use crate::decide::law::traffic::Traffic;
use crate::decide::law::window::Window;
use crate::policy::Seconds;

/// More arrives than did in calm times.
pub fn is_surge(traffic: &Traffic, usual_rate: Option<f64>) -> bool {
    (traffic.demand().zip(usual_rate)).is_some_and(|(demand, usual)| {
        demand * traffic.offered_weight > usual * TOLERANCE * traffic.margin()
    })
}

/// Requests that become slower raise a mean in two steps at most, with one window between the old
/// level and the new. A queue goes on raising it, until callers give up.
pub fn is_climbing(window: &Window) -> bool {
    let spans = [SHORTEST_WINDOW, LONGEST_WINDOW / 4.0, LONGEST_WINDOW];
    spans.into_iter().any(|span| {
        let stretches = window.stretches(span, 2.0 * FEWEST_REQUESTS);
        let stretches: Vec<Traffic> = stretches.take(4).collect();
        let rises = |count: usize| {
            let latencies: Vec<Seconds> = (stretches.iter().take(count + 1))
                .filter_map(|stretch| stretch.latency)
                .collect();
            latencies.len() > count
                && latencies.windows(2).all(|it| it[0] > TOLERANCE * it[1])
                && stretches[0].is_slower_than(NOTABLE_CHANGE * TOLERANCE * latencies[count])
        };
        let success = stretches.first().and_then(Traffic::success);
        rises(3) || (success.is_some_and(|share| share < 1.0 / 3.0) && rises(2))
    })
}

/// The last few samples, however short, show a queue that has grown past the one that is aimed for.
/// After a pause latency jumps once, and after a burst it stops short.
pub fn has_shot_up(window: &Window, marks: Marks) -> bool {
    let mut samples = window.stretches(0.0, FEWEST_REQUESTS);
    let Some((new, old)) = samples.next().zip(samples.next()) else {
        return false;
    };
    let (Some(latency), Some(before)) = (new.latency, old.latency) else {
        return false;
    };
    let waiting = new.admitted.map(|rate| rate * (latency - marks.hold));
    before > marks.hold * TOLERANCE
        && latency > before * TOLERANCE
        && new.is_slower_than(marks.aim())
        && waiting.is_some_and(|waiting| waiting >= BURST)
}

/// Over the last half minute.
pub fn least_latency(window: &Window) -> Option<Seconds> {
    let now = window.newest_first().next()?.at;
    let stretches = window.stretches(SHORTEST_WINDOW, FEWEST_REQUESTS);
    let lately = stretches.take_while(|it| now - it.at <= LONGEST_WINDOW / 2.0);
    lately.filter_map(|it| it.latency).reduce(f64::min)
}

/// Everyone is let in and answered, and latency stays where it is: no backlog is building.
pub fn is_level(window: &Window) -> bool {
    let mut halves = window.stretches(LONGEST_WINDOW / 2.0, FEWEST_REQUESTS);
    (halves.next().zip(halves.next())).is_some_and(|(new, old)| {
        let is_open = |it: &Traffic| it.is_answered() && !it.is_shedding();
        let latencies = new.latency.zip(old.latency);
        is_open(&new)
            && is_open(&old)
            && latencies.is_some_and(|(new, old)| !differs(new, old, TOLERANCE))
    })
}

/// What latency will be by the time that a remedy could work, if it goes on rising as it does.
pub fn projected_latency(window: &Window) -> Option<Seconds> {
    let mut stretches = window.stretches(SHORTEST_WINDOW, FEWEST_REQUESTS);
    let (new, old) = (stretches.next()?, stretches.next()?);
    let rise = new.latency? - old.latency?;
    let windows_ahead = (LONGEST_WINDOW / 4.0 / new.span()).max(1.0);
    (rise > 0.0).then_some(new.latency? + rise * windows_ahead)
}
