//! The callers. They send requests at Poisson times, however the service fares, and retry after a
//! failure.

use std::collections::VecDeque;

use fastrand::Rng;

use super::chance::{self, Stream};
use super::scenario::{Path, SLOW_CALL_FACTOR, Scenario};
use crate::policy::UnixTime;

/// Heavy traffic is sent in batches, so that the cost of simulating it does not grow with its rate.
/// This many batches in one service time keep the number of requests in flight even.
const BATCHES_PER_CALL: f64 = 8.0;
const FEWEST_BATCHES: f64 = 100.0;
const MOST_BATCHES: f64 = 1000.0;

/// Requests that are alike, and are sent at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Requests {
    pub count: u32,
    /// A position in the scenario's paths.
    pub path: usize,
    /// Their service time, as a multiple of the path's `call`.
    pub relative_length: f64,
    pub sent: UnixTime,
    pub first_sent: UnixTime,
    pub retries: u32,
}

pub struct Callers<'a> {
    scenario: &'a Scenario,
    arrival_random: Rng,
    retry_random: Rng,
    /// The retries that have yet to be sent, in the order in which they are due.
    retries: VecDeque<Requests>,
}

impl<'a> Callers<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            arrival_random: Stream::Arrivals.seeded(scenario.seed),
            retry_random: Stream::Retries.seeded(scenario.seed),
            retries: VecDeque::new(),
        }
    }

    /// The new requests of the second that begins at `start`, in order.
    pub fn arrivals(&mut self, paths: &[Path], start: UnixTime) -> Vec<Requests> {
        let mut all = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            let rate = path.load.at(start + 0.5);
            let batches = BATCHES_PER_CALL / path.call.at(start);
            let batches = batches.clamp(FEWEST_BATCHES, MOST_BATCHES).round();
            if rate > 2.0 * batches {
                for batch in 0..batches as u32 {
                    let count = chance::poisson(rate / batches, &mut self.arrival_random);
                    self.draw(count, index, start + f64::from(batch) / batches, &mut all);
                }
                continue;
            }
            let mut offset = chance::exponential(&mut self.arrival_random) / rate;
            while offset < 1.0 {
                self.draw(1, index, start + offset, &mut all);
                offset += chance::exponential(&mut self.arrival_random) / rate;
            }
        }
        if paths.len() > 1 {
            all.sort_by(|a, b| a.sent.total_cmp(&b.sent));
        }
        all
    }

    fn draw(&mut self, count: u32, path: usize, sent: UnixTime, all: &mut Vec<Requests>) {
        let slow = chance::share_of(count, self.scenario.slow_share, &mut self.arrival_random);
        for (count, factor) in [(count - slow, 1.0), (slow, SLOW_CALL_FACTOR)] {
            if count > 0 {
                let spread =
                    chance::log_normal(self.scenario.call_spread, &mut self.arrival_random);
                all.push(Requests {
                    count,
                    path,
                    relative_length: factor * spread,
                    sent,
                    first_sent: sent,
                    retries: 0,
                });
            }
        }
    }

    /// Schedules the retries of requests that have failed or were rejected.
    pub fn note_failure(&mut self, failed: Requests, now: UnixTime) {
        let count = match failed.retries < self.scenario.retries {
            true => failed.count,
            false => chance::share_of(
                failed.count,
                self.scenario.retry_share,
                &mut self.retry_random,
            ),
        };
        if count > 0 {
            self.retries.push_back(Requests {
                count,
                sent: now + self.scenario.retry_after,
                retries: failed.retries + 1,
                ..failed
            });
        }
    }

    pub fn next_retry(&self) -> Option<UnixTime> {
        self.retries.front().map(|retry| retry.sent)
    }

    pub fn take_retry(&mut self) -> Option<Requests> {
        self.retries.pop_front()
    }
}
