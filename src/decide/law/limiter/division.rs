//! The limit of a service whose routes have counters of their own.

use super::bulkheads::{Budget, Bulkheads};
use super::headroom::{Aim, Headroom, Position};
use crate::decide::law::Record;
use crate::decide::law::model::Model;
use crate::decide::law::parameters::{STANDING_HEADROOM, TOLERANCE};
use crate::decide::law::record::{DividedLimit, Overload};
use crate::decide::law::tick::Tick;
use crate::policy::{LimitKind, Seconds};

pub struct Division<'a> {
    pub tick: &'a Tick<'a>,
    pub bulkheads: &'a Bulkheads<'a>,
    pub model: Model,
    pub kind: LimitKind,
    pub overload: Option<Overload>,
    /// The most threads that pools which have deadlocked may have in use.
    pub safe_threads: Option<f64>,
}

impl Division<'_> {
    /// What a total comes to, and whether that is news. A quick route may overrule the total.
    pub fn budget(
        &self,
        total: f64,
        headroom: &mut Headroom,
        record: &mut Record,
    ) -> (Budget, bool) {
        let last = record.divided;
        let has_quick = self.kind == LimitKind::Concurrency && self.bulkheads.show_the_queue();
        match self.overload {
            Some(_) => headroom.note(self.tick, self.bulkheads),
            None => *headroom = Headroom::default(),
        }
        let is_seen =
            self.tick.deadlines.blind_since.is_none() && !headroom.is_misled(self.tick.now);
        let steered = self.overload.filter(|_| has_quick && is_seen);
        let aim = self.aim(has_quick);
        let divided = match steered {
            Some(overload) => self.steer(total, last, aim, &overload, headroom),
            None => (last.filter(|it| it.total == total)).unwrap_or(DividedLimit {
                total,
                threads: self.threads_behind(total, has_quick),
                steered_per_pod: None,
            }),
        };
        record.divided = Some(divided);

        let threads = self.short_of_deadlock(divided.threads);
        let is_draining = steered.is_some() && headroom.is_draining();
        let is_standing = has_quick && self.overload.is_none() && !self.model.is_measured;
        let may_queue = self.safe_threads.is_none() && !is_standing && !is_draining;
        let budget = Budget {
            kind: self.kind,
            total: divided.total,
            threads: if is_draining { threads / 2.0 } else { threads },
            wait: if may_queue { aim.wait } else { 0.0 },
            pool_threads: (self.overload.as_ref())
                .and_then(|it| Some(self.tick.pool_threads(it)? * self.model.pods * TOLERANCE)),
            trusts_holds: is_seen
                && (has_quick || self.tick.evidence.traffic.is_none_or(|it| it.is_answered())),
        };
        (budget, last != Some(divided))
    }

    fn aim(&self, has_quick: bool) -> Aim {
        let marks = self.model.marks;
        if !has_quick {
            return Aim {
                wait: marks.aim() - self.hold(),
                needs_free_threads: false,
            };
        }
        let wait = marks.aim() - marks.hold;
        let slots = (self.overload.and_then(|it| it.threads)).or(self.model.slots_per_pod);
        let slots = slots.unwrap_or(1.0);
        // A request that finds a pod full waits for its next free thread. Where that alone takes
        // too long, pods must seldom be full, and the mean wait must be less.
        let until_free = self.bulkheads.slow_hold() / slots.max(1.0);
        Aim {
            wait: (wait * (wait / until_free).min(1.0))
                .min(self.bulkheads.bearable_wait(slots * self.model.pods)),
            needs_free_threads: until_free > wait,
        }
    }

    /// By how long the quick routes wait.
    fn steer(
        &self,
        total: f64,
        last: Option<DividedLimit>,
        aim: Aim,
        overload: &Overload,
        headroom: &mut Headroom,
    ) -> DividedLimit {
        let (pods, known) = (self.model.pods, last.and_then(|it| it.steered_per_pod));
        let position = Position {
            threads_per_pod: known.unwrap_or_else(|| self.first_threads(total) / pods),
            pods,
            hold: self.bulkheads.slow_hold(),
            aim,
        };
        let per_pod = headroom.next(self.tick, overload, position);
        let threads = self.short_of_deadlock(per_pod * pods);
        let kept = last.filter(|it| it.threads == threads && known.is_some());
        kept.unwrap_or(DividedLimit {
            total: self.bulkheads.in_flight(threads, aim.wait),
            threads,
            // A rise that could not be made is not built on.
            steered_per_pod: known.filter(|_| threads < per_pod * pods).or(Some(per_pod)),
        })
    }

    fn short_of_deadlock(&self, threads: f64) -> f64 {
        self.safe_threads.map_or(threads, |most| most.min(threads))
    }

    fn first_threads(&self, total: f64) -> f64 {
        let known = self.overload.and_then(|it| it.threads);
        let threads = known.map_or(self.threads_behind(total, true), |it| it * self.model.pods);
        threads.min(total).max(self.model.pods)
    }

    /// By the routes' own figures, so that their numbers add up to the total.
    fn hold(&self) -> Seconds {
        let marks = self.model.marks;
        (self.bulkheads.mean_hold()).map_or(marks.hold, |hold| hold.min(marks.aim()))
    }

    /// The threads that a total keeps busy. The rest of what is in flight waits.
    fn threads_behind(&self, total: f64, has_quick: bool) -> f64 {
        let marks = self.model.marks;
        let threads = match self.kind {
            LimitKind::Concurrency => total * self.hold() / marks.aim(),
            LimitKind::Rate => return total * self.hold(),
        };
        match self.overload {
            // At an onset the hold time is still that of calm times.
            Some(overload) => threads.max(
                overload
                    .threads
                    .map_or(0.0, |it| total.min(it * self.model.pods) / 2.0),
            ),
            // A standing total allows a queue as long as the objective, which quick routes would join.
            None if has_quick && !self.model.is_measured => {
                (STANDING_HEADROOM * total * marks.hold / marks.objective).min(total)
            }
            None => threads,
        }
    }
}
