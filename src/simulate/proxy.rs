//! The proxies, which enforce the limit, wait for answers, and count each request when it ends.

use std::collections::VecDeque;

use super::callers::Requests;
use super::scenario::{START, Scenario};
use crate::policy::{Limit, LimitKind, Seconds, UnixTime};

/// Identifies a batch of admitted requests for as long as their callers wait.
pub type RequestId = usize;

/// One proxy's counters for one path.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestCounts {
    pub admitted: f64,
    pub served: f64,
    pub rejected: f64,
    /// The admitted requests that took longer than the objective.
    pub late: f64,
    /// The time that the admitted requests took.
    pub seconds: Seconds,
}

/// One of the counters that enforce a limit, each by itself.
#[derive(Clone, Copy)]
struct LimitCounter {
    in_flight: u32,
    tokens: f64,
    filled_at: UnixTime,
}

const FRESH_COUNTER: LimitCounter = LimitCounter {
    in_flight: 0,
    tokens: f64::INFINITY,
    filled_at: START,
};

/// Requests that the limiter has let through.
#[derive(Clone, Copy)]
pub struct Admitted {
    pub requests: Requests,
    id: RequestId,
    proxy: usize,
    counter: usize,
}

pub struct SimulatedProxies<'a> {
    scenario: &'a Scenario,
    /// The metrics' counts, by proxy and then by path.
    pub counts: Vec<Vec<RequestCounts>>,
    pub limit: Option<Limit>,
    /// For each path, its own limit if it has one.
    pub route_limits: Vec<Option<u32>>,
    counters: Vec<LimitCounter>,
    /// The admitted batches, oldest first. The first has the id `oldest`, and has callers that
    /// still wait.
    unanswered: VecDeque<Admitted>,
    oldest: RequestId,
    /// The limiter knows only of requests admitted since its last reload.
    first_since_reload: RequestId,
}

impl<'a> SimulatedProxies<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let paths = vec![RequestCounts::default(); 1 + scenario.other_paths.len()];
        Self {
            scenario,
            route_limits: vec![None; paths.len()],
            counts: vec![paths; scenario.proxies as usize],
            limit: None,
            counters: vec![FRESH_COUNTER; scenario.counters() as usize],
            unanswered: VecDeque::new(),
            oldest: 0,
            first_since_reload: 0,
        }
    }

    /// Any change of limit or endpoints rebuilds the limiter.
    pub fn reload(&mut self) {
        self.counters.fill(FRESH_COUNTER);
        self.first_since_reload = self.oldest + self.unanswered.len();
    }

    /// How many ways a request can come: by any route of any proxy.
    pub fn entrances(&self) -> u32 {
        self.scenario.proxies * self.scenario.routes
    }

    /// Applies the limit. Returns how many of the requests are admitted, and the id of their batch.
    pub fn admit(&mut self, requests: Requests, entrance: u32) -> (u32, RequestId) {
        let proxy = (entrance % self.scenario.proxies) as usize;
        let path = requests.path * usize::from(self.scenario.limit_by_path);
        let index = path * self.entrances() as usize + entrance as usize;
        let counter = &mut self.counters[index];
        let own = self.route_limits[requests.path];
        let room = match (self.limit).map(|limit| (limit.kind, own.unwrap_or(limit.per_counter))) {
            None => u32::MAX,
            Some((LimitKind::Concurrency, cap)) => cap.saturating_sub(counter.in_flight),
            Some((LimitKind::Rate, rate)) => {
                let earned = f64::from(rate) * (requests.sent - counter.filled_at);
                counter.tokens = (counter.tokens + earned).min(rate.div_ceil(2).into());
                counter.filled_at = requests.sent;
                counter.tokens as u32
            }
        };
        let count = requests.count.min(room);
        counter.tokens -= f64::from(count);
        counter.in_flight += count;
        self.counts[proxy][requests.path].rejected += f64::from(requests.count - count);
        let id = self.oldest + self.unanswered.len();
        if count > 0 {
            self.unanswered.push_back(Admitted {
                id,
                requests: Requests { count, ..requests },
                proxy,
                counter: index,
            });
        }
        (count, id)
    }

    /// For the batch that has waited longest: when its callers give up, its id and its size.
    pub fn next_timeout(&self) -> Option<(UnixTime, RequestId, u32)> {
        let Requests { sent, count, .. } = self.unanswered.front()?.requests;
        Some((sent + self.scenario.caller_timeout, self.oldest, count))
    }

    /// Removes `count` requests from the batch `id`, so that they cannot time out any more. `None`
    /// if their callers have given up already.
    pub fn take(&mut self, id: RequestId, count: u32) -> Option<Admitted> {
        let entry = &mut self.unanswered[id.checked_sub(self.oldest)?];
        entry.requests.count -= count;
        let requests = Requests {
            count,
            ..entry.requests
        };
        let taken = Admitted { requests, ..*entry };
        while (self
            .unanswered
            .pop_front_if(|batch| batch.requests.count == 0))
        .is_some()
        {
            self.oldest += 1;
        }
        Some(taken)
    }

    /// Frees the requests' places under a cap and, if `is_counted`, adds them to the metrics. A
    /// stream that was served is not counted.
    pub fn end(&mut self, admitted: &Admitted, is_served: bool, is_counted: bool, now: UnixTime) {
        let Requests {
            count, path, sent, ..
        } = admitted.requests;
        if admitted.id >= self.first_since_reload {
            self.counters[admitted.counter].in_flight -= count;
        }
        if is_counted {
            let counts = &mut self.counts[admitted.proxy][path];
            counts.admitted += f64::from(count);
            counts.served += f64::from(count * u32::from(is_served));
            counts.late += f64::from(count * u32::from(now - sent > self.scenario.objective));
            counts.seconds += f64::from(count) * (now - sent);
        }
    }

    /// Requests that have ended at any proxy, in any way.
    pub fn offered(&self) -> f64 {
        let counts = self.counts.iter().flatten();
        counts.map(|counts| counts.admitted + counts.rejected).sum()
    }
}
