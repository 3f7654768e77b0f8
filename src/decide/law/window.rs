//! The recent traffic, cut into windows by seconds and requests, whatever the scrape interval.

use std::collections::VecDeque;
use std::iter;

use super::math::{differs, margin};
use super::parameters::{ENOUGH_REQUESTS, FEWEST_REQUESTS, LONGEST_WINDOW, SHORTEST_WINDOW};
use super::traffic::Traffic;
use crate::policy::{Seconds, UnixTime};

/// It bounds memory. Older samples are joined to make room.
const SAMPLES_KEPT: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Window(VecDeque<Traffic>);

impl Window {
    /// Adds a sample unless it repeats the last one, and says whether it did.
    pub fn push(&mut self, traffic: Traffic, interval: Seconds) -> bool {
        if let Some(last) = self.0.back() {
            if !is_new(traffic.at, last.at, interval) {
                return false;
            }
            // What came before a gap in the data is not recent.
            if traffic.from - last.at > interval.max(LONGEST_WINDOW / 2.0) + interval {
                self.0.clear();
            }
        }
        if self.0.len() == SAMPLES_KEPT {
            self.make_room(traffic.at);
        }
        self.0.reserve_exact(SAMPLES_KEPT - self.0.len());
        self.0.push_back(traffic);
        true
    }

    /// Joins the two neighbours whose span is shortest for their age.
    fn make_room(&mut self, now: UnixTime) {
        if now - self.0[0].at > 4.0 * LONGEST_WINDOW {
            self.0.pop_front();
            return;
        }
        let coarseness = |&index: &usize| {
            let (earlier, later) = (&self.0[index], &self.0[index + 1]);
            (later.at - earlier.from) / (now - later.at)
        };
        let pairs = 0..self.0.len() - 1;
        let finest = pairs.min_by(|a, b| coarseness(a).total_cmp(&coarseness(b)));
        let index = finest.unwrap_or(0);
        self.0[index + 1] = self.0[index + 1].join(&self.0[index]);
        self.0.remove(index);
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Traffic> + Clone {
        self.0.iter().rev()
    }

    /// Ever longer windows that end with the newest sample.
    pub fn growing(&self) -> impl Iterator<Item = Traffic> {
        let joined = self.newest_first().scan(None, |joined, sample| {
            *joined = Some(joined.map_or(*sample, |later: Traffic| later.join(sample)));
            *joined
        });
        joined
            .enumerate()
            .take_while(|(index, window)| *index == 0 || window.span() <= LONGEST_WINDOW)
            .map(|(_, window)| window)
    }

    /// The shortest window that says something, or else all that there is.
    pub fn recent(&self) -> Option<Traffic> {
        let says_something = |window: &Traffic| {
            let rejections = window.rejected.unwrap_or(0.0) * window.span();
            window.span() >= SHORTEST_WINDOW && window.requests() + rejections >= FEWEST_REQUESTS
        };
        (self.growing().find(says_something)).or_else(|| self.growing().last())
    }

    /// Whether latency has been over `mark`, up to now, for enough requests to rule out chance.
    pub fn exceeds(&self, mark: Seconds) -> bool {
        (self.growing().filter(|it| it.requests() >= FEWEST_REQUESTS))
            .take_while(|window| window.latency.is_some_and(|latency| latency > mark))
            .any(|window| window.is_slower_than(mark))
    }

    /// Windows one after the other, newest first, each of at least so many seconds and requests.
    pub fn stretches(&self, span: Seconds, requests: f64) -> impl Iterator<Item = Traffic> {
        let mut samples = self.newest_first();
        iter::from_fn(move || {
            let mut joined = *samples.next()?;
            while joined.span() < span || joined.requests() < requests {
                joined = joined.join(samples.next()?);
            }
            Some(joined)
        })
    }

    /// The newest traffic since `moment`, back to where latency was different, if it is enough to
    /// show a throughput: requests end in waves, so that takes twice their latency.
    pub fn since(&self, moment: UnixTime) -> Option<Traffic> {
        let is_long_enough = |window: &Traffic| {
            window.span() >= SHORTEST_WINDOW.max(2.0 * window.latency.unwrap_or(0.0))
                && window.requests() >= 2.0 * FEWEST_REQUESTS
        };
        // A sliver from before hardly moves a long sample, and waiting for the next costs much.
        let is_since = |sample: &&Traffic| sample.from + sample.span() / 10.0 >= moment;
        let mut samples = self.newest_first().take_while(is_since);
        let mut joined = *samples.next()?;
        for earlier in samples {
            let is_enough = joined.requests() >= ENOUGH_REQUESTS
                || joined.span() >= LONGEST_WINDOW
                || !joined.is_as_quick_as(earlier);
            if is_enough && is_long_enough(&joined) {
                break;
            }
            joined = joined.join(earlier);
        }
        is_long_enough(&joined).then_some(joined)
    }

    /// The newest traffic, back to where demand was different.
    pub fn at_present_demand(&self) -> Option<Traffic> {
        let mut stretches = self.stretches(SHORTEST_WINDOW, 0.0);
        let mut joined = stretches.next().or(self.recent())?;
        for earlier in stretches {
            let is_alike = (joined.demand().zip(earlier.demand())).is_some_and(|(new, old)| {
                !differs(new, old, margin(new.max(old) * earlier.span() / 2.0))
            });
            if !is_alike || joined.span() >= LONGEST_WINDOW / 2.0 {
                break;
            }
            joined = joined.join(&earlier);
        }
        Some(joined)
    }
}

/// Proxies and pods are scraped at different moments, so a sum over them changes more often than
/// once an interval without saying anything new.
pub fn is_new(at: UnixTime, last: UnixTime, interval: Seconds) -> bool {
    at > last && at >= last + 0.8 * interval
}
