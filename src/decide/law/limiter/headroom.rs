//! The threads that slow routes may hold, where a quick route shows the queue.
//!
//! A quick route's latency is the wait for a thread and nothing else. So it is steered directly:
//! the slow routes get more while the quick ones hardly wait, and less when those suffer.

use super::bulkheads::Bulkheads;
use crate::decide::law::parameters::{
    FEWEST_REQUESTS, LONGEST_WINDOW, MOST_GROWTH, NOTABLE_CHANGE, NOTABLE_REJECTION,
    OVERSHOOT_LIFETIME, RELIEF, SHORTEST_WINDOW, TOLERANCE,
};
use crate::decide::law::record::Overload;
use crate::decide::law::tick::Tick;
use crate::policy::{Seconds, Signal, UnixTime};

#[derive(Clone, Copy, Debug, Default)]
pub struct Headroom {
    /// Traffic since the last change took effect.
    quick: Tally,
    slow: Tally,
    span: Seconds,
    ceiling: Option<Overshoot>,
    /// Threads a pod before the last rise, and the slow routes' hold time then.
    raised_from: Option<(f64, Seconds)>,
    /// Since when the quick routes have been over the objective.
    late_since: Option<UnixTime>,
    /// If they still are then, it is no longer the backlog from before the limit.
    cut_at: Option<UnixTime>,
    has_freed_threads: bool,
}

/// More than this has hurt the quick routes, at that hold time and with so many pods.
#[derive(Clone, Copy, Debug)]
struct Overshoot {
    threads_per_pod: f64,
    until: UnixTime,
    hold: Seconds,
    pods: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    admitted: f64,
    rejected: f64,
    /// Seconds beyond the hold time, of all admitted requests.
    waited: Seconds,
}

impl Tally {
    fn add(&mut self, other: Self, fading: f64) {
        self.admitted = self.admitted * fading + other.admitted;
        self.rejected = self.rejected * fading + other.rejected;
        self.waited = self.waited * fading + other.waited;
    }

    fn wait(self) -> Option<Seconds> {
        (self.admitted > 0.0).then(|| self.waited / self.admitted)
    }

    fn rejected_share(self) -> f64 {
        self.rejected / (self.admitted + self.rejected).max(1.0)
    }
}

/// What the quick routes should meet.
#[derive(Clone, Copy)]
pub struct Aim {
    pub wait: Seconds,
    /// Even one slow request ahead is too long a wait, so pods must seldom be full.
    pub needs_free_threads: bool,
}

/// What the steering starts from.
#[derive(Clone, Copy)]
pub struct Position {
    pub threads_per_pod: f64,
    pub pods: f64,
    /// Of the slow routes.
    pub hold: Seconds,
    pub aim: Aim,
}

impl Headroom {
    /// The quick routes are late, so a backlog has to be worked off first.
    pub fn is_draining(&self) -> bool {
        self.late_since.is_some()
    }

    /// Quick routes that stay late however little the slow ones get are not quick any more.
    pub fn is_misled(&self, now: UnixTime) -> bool {
        (self.late_since).is_some_and(|since| now - since > LONGEST_WINDOW)
    }

    pub fn note(&mut self, tick: &Tick, bulkheads: &Bulkheads) {
        let latest = tick.window.newest_first().next();
        let Some(latest) = latest.filter(|_| tick.evidence.is_fresh) else {
            return;
        };
        let [quick, slow] = [true, false].map(|is_quick| {
            let mut tally = Tally::default();
            for route in bulkheads.loads(is_quick) {
                let value = |signal| tick.input.readings.of_route(&route.name, signal, tick.now);
                let count = |signal| value(signal).unwrap_or(0.0) * latest.span();
                let wait = value(Signal::Latency).map_or(0.0, |it| it - route.hold);
                let more = Tally {
                    admitted: count(Signal::Admitted),
                    rejected: count(Signal::Rejected),
                    waited: count(Signal::Admitted) * wait.max(0.0),
                };
                tally.add(more, 1.0);
            }
            tally
        });
        let objective = tick.marks(0.0).objective;
        if let Some(wait) = quick.wait() {
            // One pod's queue ends in bursts, between which the others answer at once.
            let lately = bulkheads.loads(true).filter_map(|it| it.latency);
            let is_late = wait > objective
                || (self.is_draining() && lately.fold(0.0, f64::max) > objective / 2.0);
            if is_late && !self.is_draining() {
                let was_holding = self.span > 0.0 || self.raised_from.is_some();
                self.cut_at = Some(tick.now + if was_holding { 0.0 } else { RELIEF });
            }
            self.cut_at.take_if(|_| !is_late);
            self.late_since = is_late.then(|| self.late_since.unwrap_or(tick.now));
        }
        // The slow requests that the last limit let in must have ended.
        let slow_latency = bulkheads.loads(false).filter_map(|it| it.latency);
        let settled_at = tick.changes.settled_at(slow_latency.reduce(f64::max));
        if latest.from + latest.span() / 10.0 < settled_at || self.is_draining() {
            (self.quick, self.slow, self.span) = Default::default();
            return;
        }
        let fading = (-latest.span() / (LONGEST_WINDOW / 2.0)).exp();
        self.quick.add(quick, fading);
        self.slow.add(slow, fading);
        self.span = self.span * fading + latest.span();
    }

    /// Threads a pod.
    pub fn next(&mut self, tick: &Tick, overload: &Overload, at: Position) -> f64 {
        let (threads, hold, now) = (at.threads_per_pod, at.hold, tick.now);
        let least = (overload.threads.map_or(1.0, |it| it / MOST_GROWTH)).min(threads);
        self.ceiling.take_if(|it| {
            now > it.until || hold * NOTABLE_CHANGE < it.hold || at.pods > it.pods * TOLERANCE
        });
        if self.cut_at.is_some_and(|at| now >= at) {
            self.cut_at = Some(now + RELIEF.max(2.0 * hold));
            let from = self.raised_from.take().map(|it| it.0);
            let next = from.unwrap_or(threads / NOTABLE_CHANGE).max(least);
            self.stay_under(next, now + OVERSHOOT_LIFETIME, at);
            return next;
        }
        if at.aim.needs_free_threads && !std::mem::replace(&mut self.has_freed_threads, true) {
            return (overload.threads).map_or(threads, |all| threads.min(all / 2.0));
        }
        let is_enough = self.span * TOLERANCE >= SHORTEST_WINDOW.max(hold)
            && self.quick.admitted >= FEWEST_REQUESTS;
        let Some(wait) = self.quick.wait().filter(|_| is_enough) else {
            return threads;
        };
        // With no queue, a sibling is turned away because the cap that they share is too low.
        let is_short = wait < at.aim.wait / 2.0;
        let is_rejected = !is_short
            && self.quick.rejected >= FEWEST_REQUESTS
            && self.quick.rejected_share() > NOTABLE_REJECTION;
        let slowed_from = (self.raised_from).filter(|(_, then)| hold > then * NOTABLE_CHANGE);
        let next = if is_rejected || wait > 2.0 * at.aim.wait {
            self.lowered(tick, wait, at).max(least)
        } else if let Some((from, _)) = slowed_from {
            // The threads wait for something that there is no more of.
            self.stay_under(from, now + OVERSHOOT_LIFETIME, at);
            from
        } else if self.is_pressed(tick) && is_short {
            self.raised(tick.pool_threads(overload), wait, at)
        } else {
            threads
        };
        if next != threads {
            self.raised_from = (next > threads).then_some((threads, hold));
            (self.quick, self.slow, self.span) = Default::default();
        }
        next
    }

    /// The slow routes want more than they get.
    fn is_pressed(&self, tick: &Tick) -> bool {
        // Some proxies count rejections for no route.
        let is_uncounted = self.slow.rejected + self.quick.rejected == 0.0;
        self.slow.rejected_share() > NOTABLE_REJECTION
            || (is_uncounted && tick.evidence.is_shedding())
    }

    fn lowered(&mut self, tick: &Tick, wait: Seconds, at: Position) -> f64 {
        let is_grave = self.quick.rejected_share() > MOST_GROWTH * NOTABLE_REJECTION
            || wait > MOST_GROWTH * at.aim.wait;
        let (factor, lifetime) = match is_grave {
            true => (NOTABLE_CHANGE, OVERSHOOT_LIFETIME),
            false => (half_step(), LONGEST_WINDOW / 2.0),
        };
        self.stay_under(at.threads_per_pod / half_step(), tick.now + lifetime, at);
        // A limit that is not reached is not what holds the threads.
        let served = self.slow.admitted / self.span / at.pods;
        let held = match self.is_pressed(tick) {
            true => at.threads_per_pod,
            false => at.threads_per_pod.min(served * at.hold * half_step()),
        };
        held / factor
    }

    fn raised(&self, pool_threads: Option<f64>, wait: Seconds, at: Position) -> f64 {
        let threads = at.threads_per_pod;
        let has_room = pool_threads.is_none_or(|all| threads * NOTABLE_CHANGE < all);
        let factor = match has_room && wait < at.aim.wait / (2.0 * MOST_GROWTH) {
            true => NOTABLE_CHANGE * half_step(),
            false => half_step(),
        };
        let most = self.ceiling.map_or(f64::INFINITY, |it| it.threads_per_pod);
        (threads * factor).min(most).max(threads)
    }

    fn stay_under(&mut self, threads_per_pod: f64, until: UnixTime, at: Position) {
        self.ceiling = Some(Overshoot {
            threads_per_pod,
            until,
            hold: at.hold,
            pods: at.pods,
        });
    }
}

/// A factor. Two of them make a notable change.
fn half_step() -> f64 {
    NOTABLE_CHANGE.sqrt()
}
