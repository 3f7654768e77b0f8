//! The limit while there is no overload, which healthy traffic must never notice.

use super::counters;
use crate::decide::law::Record;
use crate::decide::law::math::with_bursts;
use crate::decide::law::model::Model;
use crate::decide::law::parameters::{
    BURST, LONGEST_WINDOW, MOST_GROWTH, NOTABLE_CHANGE, RATE_MARGIN, SHORTEST_WINDOW,
    STANDING_HEADROOM, TOLERANCE, USUAL_SPAN,
};
use crate::decide::law::tick::Tick;
use crate::policy::LimitKind;

/// The size that follows from the model. Less than a request a second for each pod is probes and
/// crawlers, which say nothing of capacity.
pub fn size(tick: &Tick, record: &Record, model: &Model, kind: LimitKind) -> Option<f64> {
    let capacity = (model.capacity()).filter(|rate| model.is_measured || *rate >= model.pods)?;
    let marks = model.marks;
    let size = match (kind, model.is_measured) {
        (LimitKind::Concurrency, true) => capacity * marks.too_slow(),
        // Even if the most that was seen is all that it can do, what is admitted is in time.
        (LimitKind::Concurrency, false) => {
            with_bursts(capacity * marks.objective.max(STANDING_HEADROOM * marks.hold))
        }
        (LimitKind::Rate, true) => capacity * RATE_MARGIN,
        (LimitKind::Rate, false) => with_bursts(capacity * STANDING_HEADROOM),
    };
    // The threads that exist can work at once, whether or not they have been seen to.
    let threads = tick.evidence.vitals.threads.filter(|_| !model.is_measured);
    let threads = threads.filter(|_| tick.evidence.pools.free_at.is_some());
    let threads = threads.map_or(0.0, |threads| match kind {
        LimitKind::Concurrency => threads,
        LimitKind::Rate => threads / marks.hold,
    });
    Some(size.max(threads).max(room_for_present(tick, record, kind)))
}

/// What the present traffic uses, with room for each counter's bursts. The lesser of two windows
/// counts, so that the onset of an overload does not lift the limit.
pub fn room_for_present(tick: &Tick, record: &Record, kind: LimitKind) -> f64 {
    let counters = counters::count(tick.input, record);
    let spans = [SHORTEST_WINDOW, LONGEST_WINDOW / 2.0].into_iter();
    let in_use = spans.filter_map(|span| {
        let stretches = tick.window.stretches(span, 0.0).take(2);
        stretches.filter_map(|it| it.use_of(kind)).reduce(f64::min)
    });
    // One route may have nearly all of a proxy's traffic.
    let routes = tick.input.limiter.map_or(1, |it| it.counters_per_proxy);
    let in_use = in_use.filter(|_| tick.evidence.traffic.is_some());
    let each = in_use.fold(0.0, f64::max) / (counters / f64::from(routes)).max(1.0);
    counters
        * match kind {
            LimitKind::Concurrency => with_bursts(with_bursts(each)) + BURST / 2.0,
            LimitKind::Rate => with_bursts(each) + BURST,
        }
}

/// Traffic that is still taking off would outgrow the size that it has taught so far.
pub fn may_arm(tick: &Tick) -> bool {
    let traffic = tick.evidence.traffic.zip(tick.evidence.usual_rate);
    traffic.is_none_or(|(traffic, usual)| {
        (traffic.demand()).is_none_or(|demand| demand <= NOTABLE_CHANGE * usual * traffic.margin())
    })
}

/// Moves `total` towards `size`, and out of the way of traffic that the service copes with.
pub fn follow(tick: &Tick, model: &Model, kind: LimitKind, total: f64, size: f64) -> f64 {
    let evidence = tick.evidence;
    let latest = tick.window.newest_first().next().filter(|latest| {
        latest.is_shedding() && latest.at - latest.span() / 2.0 > tick.changes.limit_shows_at(None)
    });
    if let Some(traffic) = latest.and(evidence.traffic).filter(|it| it.is_shedding()) {
        // Rejections begin at once, and latency shows an overload only as requests end. So the
        // first window counts only if the limit was full for most of it, and all was well.
        let before = tick.window.stretches(SHORTEST_WINDOW, 0.0).nth(1);
        let was_full = (traffic.use_of(kind)).is_some_and(|used| used * NOTABLE_CHANGE >= total);
        let is_well = was_full && !traffic.is_slower_than(model.marks.hold * TOLERANCE);
        let is_onset = before.is_none_or(|before| !before.is_shedding()) && !is_well;
        if is_onset || !evidence.is_fresh {
            return total;
        }
        let needed = traffic.demand().unwrap_or(0.0)
            * match kind {
                LimitKind::Concurrency => {
                    model.marks.too_slow().max(traffic.latency.unwrap_or(0.0))
                }
                LimitKind::Rate => NOTABLE_CHANGE,
            };
        return with_bursts(needed).clamp(NOTABLE_CHANGE * total, MOST_GROWTH * total);
    }
    let age = tick.now - tick.changes.limit_at;
    let is_too_loose = (age >= LONGEST_WINDOW && 2.0 * size < total)
        || (age >= USUAL_SPAN && NOTABLE_CHANGE * size < total);
    if size > total || is_too_loose {
        size * TOLERANCE
    } else {
        total
    }
}
