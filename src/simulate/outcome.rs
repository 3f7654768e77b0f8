//! What really happened in a simulation, whether or not the operator could see it.

use std::sync::Arc;

use super::callers::Requests;
use crate::decide::law::{Proposal, Record};
use crate::policy::{Limit, Seconds, UnixTime};

#[derive(Clone, Debug)]
pub struct Simulation {
    pub frames: Vec<Frame>,
    pub totals: Totals,
    /// The totals of each path, the main path first. `cost` is set only in `totals`.
    pub paths: Vec<Totals>,
    pub record: Record,
}

/// What happened in one second, and the state at its end.
#[derive(Clone, Debug)]
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "the tests judge the law by all of it")
)]
pub struct Frame {
    pub at: UnixTime,
    /// Requests count when they are sent, and outcomes when they are known.
    pub traffic: Totals,
    pub wanted: u32,
    /// The count that the operator writes: the HPA's minimum if there is one, else `wanted`.
    pub minimum: u32,
    /// The limit as the operator wrote it. The proxies load it a second later.
    pub limit: Option<Limit>,
    pub pools: PoolTotals,
    /// Containers restarted so far.
    pub restarts: u32,
    /// Pods evicted so far.
    pub evictions: u32,
    pub is_rolling_out: bool,
    /// The control law's latest proposal, which stays while no operator runs.
    pub proposal: Arc<Proposal>,
    /// The status gives a reason why there are no more replicas.
    pub is_scaling_limited: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// Requests, not counting their retries. The four outcomes count every attempt.
    pub requests: f64,
    /// The requests that would be good if they did not have to wait.
    pub attainable: f64,
    /// Answered within the objective, which runs from the first attempt.
    pub good: f64,
    pub slow: f64,
    pub rejected: f64,
    pub failed: f64,
    /// The time that all attempts took.
    pub latency_sum: Seconds,
    /// Wanted replicas times seconds.
    pub cost: f64,
}

impl Totals {
    pub(super) fn add_answer(&mut self, requests: &Requests, now: UnixTime, objective: Seconds) {
        let count = f64::from(requests.count);
        self.latency_sum += count * (now - requests.sent);
        match now - requests.first_sent <= objective {
            true => self.good += count,
            false => self.slow += count,
        }
    }

    pub fn good_share(&self) -> Option<f64> {
        (self.requests > 0.0).then(|| self.good / self.requests)
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            requests: sum.requests + part.requests,
            attainable: sum.attainable + part.attainable,
            good: sum.good + part.good,
            slow: sum.slow + part.slow,
            rejected: sum.rejected + part.rejected,
            failed: sum.failed + part.failed,
            latency_sum: sum.latency_sum + part.latency_sum,
            cost: sum.cost + part.cost,
        })
    }
}

/// Sums over the ready pods.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolTotals {
    pub ready: u32,
    /// The most threads that the pools would use now.
    pub slots: u32,
    /// The threads that exist. A runtime's metrics show only this, and not `slots`.
    pub threads: u32,
    pub busy: u32,
    /// The pods that are deadlocked, whether they are ready or not.
    pub deadlocked: u32,
    /// The requests that wait at the broker, or in any pod whether it is ready or not.
    pub queued: u64,
}
