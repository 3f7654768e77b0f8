//! The ingress: it limits, waits for answers, and counts each request when it ends.

use std::collections::VecDeque;

use super::callers::Requests;
use super::scenario::{START, Scenario};
use crate::policy::{Limit, LimitKind, Seconds, UnixTime};

/// Names requests that were let through, for as long as their callers wait.
pub type RequestId = usize;

/// One proxy's counters for one path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub admitted: f64,
    pub served: f64,
    pub rejected: f64,
    /// Those of the admitted that took longer than the objective.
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

pub struct Proxies<'a> {
    scenario: &'a Scenario,
    /// By proxy, then by path.
    pub counts: Vec<Vec<Counts>>,
    pub limit: Option<Limit>,
    /// By path, where it has a number of its own.
    pub numbers: Vec<Option<u32>>,
    counters: Vec<LimitCounter>,
    /// Oldest first. The first has `oldest` as its id, and somebody still waits for it.
    unanswered: VecDeque<Admitted>,
    oldest: RequestId,
    /// The limiter knows only of requests admitted since its last reload.
    first_since_reload: RequestId,
}

impl<'a> Proxies<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let paths = vec![Counts::default(); 1 + scenario.other_paths.len()];
        Self {
            scenario,
            numbers: vec![None; paths.len()],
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

    /// Gives how many of the requests go on to the pods, and their id.
    pub fn admit(&mut self, requests: Requests, entrance: u32) -> (u32, RequestId) {
        let proxy = (entrance % self.scenario.proxies) as usize;
        let path = requests.path * usize::from(self.scenario.limit_by_path);
        let index = path * self.entrances() as usize + entrance as usize;
        let counter = &mut self.counters[index];
        let own = self.numbers[requests.path];
        let room = match (self.limit).map(|it| (it.kind, own.unwrap_or(it.per_counter))) {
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

    /// The requests that have waited longest, and when their callers will leave.
    pub fn next_timeout(&self) -> Option<(UnixTime, RequestId, u32)> {
        let Requests { sent, count, .. } = self.unanswered.front()?.requests;
        Some((sent + self.scenario.caller_timeout, self.oldest, count))
    }

    /// Takes `count` of some requests out of those whose callers may give up, unless they have.
    pub fn take(&mut self, id: RequestId, count: u32) -> Option<Admitted> {
        let entry = &mut self.unanswered[id.checked_sub(self.oldest)?];
        entry.requests.count -= count;
        let requests = Requests {
            count,
            ..entry.requests
        };
        let taken = Admitted { requests, ..*entry };
        while (self.unanswered.pop_front_if(|it| it.requests.count == 0)).is_some() {
            self.oldest += 1;
        }
        Some(taken)
    }

    /// A stream that was served `is_counted` in no metric.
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
        counts.map(|it| it.admitted + it.rejected).sum()
    }
}
