//! How far a source's clock is from the operator's, as the times in its replies show.

use std::collections::VecDeque;

use crate::policy::{Seconds, UnixTime};

/// Some back ends round to whole seconds.
const TOLERANCE: Seconds = 2.0;
const REPLIES_KEPT: usize = 64;

#[derive(Default)]
pub struct ClockSkew {
    /// In whole seconds. It changes only when a reply contradicts it, so that a sample that is read
    /// twice gets the same time.
    ahead: Seconds,
    recent: VecDeque<UnixTime>,
}

impl ClockSkew {
    /// Negative if the source is behind, and `None` if the clocks agree.
    pub fn ahead(&self) -> Option<Seconds> {
        (self.ahead != 0.0).then_some(self.ahead)
    }

    /// The source's clock read `theirs` at some moment in the `took` seconds before `received`.
    pub fn note(&mut self, theirs: UnixTime, received: UnixTime, took: Seconds) {
        // Skip a reply that a cache repeats. If its old time were taken for a slow clock, its
        // samples would always look fresh.
        if self.recent.contains(&theirs) {
            return;
        }
        self.recent.truncate(REPLIES_KEPT - 1);
        self.recent.push_front(theirs);
        let least = theirs - received;
        let fits = |ahead| (least - TOLERANCE..=least + took + TOLERANCE).contains(&ahead);
        if !fits(self.ahead) {
            self.ahead = if fits(0.0) {
                0.0
            } else {
                (least + took / 2.0).round()
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_followed_and_neither_slow_nor_repeated_replies_move_it() {
        let mut skew = ClockSkew::default();
        for (theirs, received, took, ahead) in [
            (1000.0, 1000.1, 0.1, None),
            (1001.0, 1010.0, 9.0, None),
            (1001.0, 1500.0, 0.1, None),
            (2200.0, 1600.1, 0.1, Some(600.0)),
            (2202.0, 1610.0, 9.0, Some(600.0)),
            (1620.5, 1620.0, 0.1, None),
            (1030.0, 1630.0, 0.1, Some(-600.0)),
        ] {
            let [theirs, received] = [theirs, received].map(UnixTime::from_secs);
            skew.note(theirs, received, took);
            assert_eq!(skew.ahead(), ahead, "{received:?}");
        }
    }
}
