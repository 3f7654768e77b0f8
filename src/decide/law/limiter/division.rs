//! The limit of a service whose routes have counters of their own.

use super::bulkheads::{Budget, Bulkheads};
use super::headroom::{Headroom, Position};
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
        let (marks, pods, last) = (self.model.marks, self.model.pods, record.divided);
        let has_quick = self.kind == LimitKind::Concurrency && self.bulkheads.show_the_queue();
        match self.overload {
            Some(_) => headroom.note(self.tick, self.bulkheads),
            None => *headroom = Headroom::default(),
        }
        let is_seen =
            self.tick.deadlines.blind_since.is_none() && !headroom.is_misled(self.tick.now);
        let steered = self.overload.filter(|_| has_quick && is_seen);
        let mut wait = marks.aim() - if has_quick { marks.hold } else { self.hold() };
        let mut is_lumpy = false;
        if has_quick {
            let slots = self
                .overload
                .and_then(|it| it.threads)
                .or(self.model.slots_per_pod);
            // A request that finds a pod full waits for its next free thread. Where that alone takes
            // too long, pods must seldom be full, and the mean wait must be less.
            let until_free = self.bulkheads.slow_hold() / slots.unwrap_or(1.0).max(1.0);
            is_lumpy = until_free > wait;
            wait *= (wait / until_free).min(1.0);
            wait = wait.min(self.bulkheads.bearable_wait(slots.unwrap_or(1.0) * pods));
        }

        let divided = match steered {
            Some(overload) => {
                let known = last.and_then(|it| it.steered_per_pod);
                let position = Position {
                    threads_per_pod: known.unwrap_or_else(|| self.first_threads(total) / pods),
                    pods,
                    wait,
                    is_lumpy,
                };
                let per_pod =
                    headroom.next(self.tick, &overload, self.bulkheads.slow_hold(), position);
                let threads = self
                    .safe_threads
                    .map_or(per_pod * pods, |it| it.min(per_pod * pods));
                let kept = last.filter(|it| it.threads == threads && known.is_some());
                kept.unwrap_or(DividedLimit {
                    total: self.bulkheads.in_flight(threads, wait),
                    threads,
                    steered_per_pod: Some(match self.safe_threads {
                        Some(_) if threads < per_pod * pods => known.unwrap_or(per_pod),
                        _ => per_pod,
                    }),
                })
            }
            None => (last.filter(|it| it.total == total)).unwrap_or(DividedLimit {
                total,
                threads: self.threads_behind(total, has_quick),
                steered_per_pod: None,
            }),
        };
        record.divided = Some(divided);
        let threads = (self.safe_threads).map_or(divided.threads, |it| it.min(divided.threads));
        let is_standing = has_quick && self.overload.is_none() && !self.model.is_measured;
        let share = if steered.is_some() && headroom.is_draining() {
            0.5
        } else {
            1.0
        };
        let budget = Budget {
            kind: self.kind,
            total: divided.total,
            threads: threads * share,
            wait: if self.safe_threads.is_some() || is_standing || share < 1.0 {
                0.0
            } else {
                wait
            },
            pool_threads: (self.overload.as_ref())
                .and_then(|it| Some(self.tick.pool_threads(it)? * pods * TOLERANCE)),
            trusts_holds: is_seen
                && (has_quick || self.tick.evidence.traffic.is_none_or(|it| it.is_answered())),
        };
        (budget, last != Some(divided))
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
