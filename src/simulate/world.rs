//! Callers, the proxies and the pods, moved forward together from one event to the next.

use std::{collections::BinaryHeap, mem};

use fastrand::Rng;

use super::autoscaler::SimulatedHpa;
use super::callers::{Callers, Requests};
use super::chance::Stream;
use super::dependency::Dependency;
use super::deployment::Deployment;
use super::outcome::{PoolTotals, Totals};
use super::pool::{Queue, Work};
use super::proxy::{RequestId, SimulatedProxies};
use super::running::RunningWork;
use super::scenario::{Path, RequestKind, START, Scenario, WorkSource};
use crate::policy::{Limit, Priority, RouteLimits, Seconds, UnixTime};

const NEVER: UnixTime = UnixTime::from_secs(f64::INFINITY);
/// A batch is divided among pods if it would take more than one in this many of a pod's threads.
const SMALL_BATCH: u32 = 16;
/// In a pool with more threads than this, the end of a request is rounded to one of this many steps
/// of the service time. Threads that are freed together then start work together, so batches do not
/// split without end.
const GRID: u32 = 64;

pub struct World<'a> {
    pub scenario: &'a Scenario,
    pub now: UnixTime,
    pub deployment: Deployment<'a>,
    pub hpa: Option<SimulatedHpa>,
    pub proxies: SimulatedProxies<'a>,
    /// The last limit written, which the proxies take a second to load.
    pub written_limit: Option<Limit>,
    /// The last limits written for single paths, which replace `written_limit` there.
    pub written_route_limits: RouteLimits,
    /// For how long the sidecars let a request wait.
    pub queue_ms: u32,
    /// Each path's priority in the sidecars' queues.
    pub priorities: Vec<Priority>,
    /// Jobs that wait to be pulled.
    pub broker: Queue,
    pub paths: Vec<Path>,
    callers: Callers<'a>,
    dependency: Option<Dependency>,
    running: BinaryHeap<RunningWork>,
    /// The ready pods: each one's position in the deployment, and its number.
    endpoints: Vec<(usize, u32)>,
    next_endpoint: usize,
    balancer: Rng,
    /// Each path's service time in the present second.
    calls: Vec<Seconds>,
    node_cpu: f64,
    /// Each path's totals of the present second.
    traffic: Vec<Totals>,
}

impl<'a> World<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let paths = scenario.paths();
        Self {
            scenario,
            now: START,
            deployment: Deployment::new(scenario),
            hpa: SimulatedHpa::of(scenario),
            proxies: SimulatedProxies::new(scenario),
            written_limit: None,
            written_route_limits: RouteLimits::new(),
            queue_ms: 0,
            priorities: vec![Priority::default(); paths.len()],
            broker: Queue::default(),
            callers: Callers::new(scenario),
            dependency: scenario.dependency_connections.map(Dependency::new),
            running: BinaryHeap::new(),
            endpoints: (0..scenario.replicas as usize).zip(1..).collect(),
            next_endpoint: 0,
            balancer: Stream::Balancing.seeded(scenario.seed),
            calls: vec![0.0; paths.len()],
            node_cpu: 1.0,
            traffic: vec![Totals::default(); paths.len()],
            paths,
        }
    }

    /// With no ready pod, the proxy drops the route.
    pub fn has_route(&self) -> bool {
        !self.endpoints.is_empty()
    }

    pub fn pools(&self) -> PoolTotals {
        let mut sum = PoolTotals {
            queued: self.broker.length(),
            ..PoolTotals::default()
        };
        for pod in self.deployment.staying() {
            sum.queued += pod.pool.queue.length();
            sum.deadlocked += u32::from(pod.pool.is_deadlocked);
            if pod.is_ready() {
                sum.ready += 1;
                sum.slots += pod.pool.slots;
                sum.threads += pod.pool.threads();
                sum.busy += pod.pool.busy;
            }
        }
        sum
    }

    /// Returns the second's traffic, by path.
    pub fn run_one_second(&mut self) -> Vec<Totals> {
        let start = self.now;
        self.calls = self.paths.iter().map(|path| path.call.at(start)).collect();
        self.node_cpu = self.scenario.node_cpu.at(start);
        if self.scenario.shared_node && self.node_cpu < 1.0 {
            let pods = self.endpoints.len().max(1) as f64;
            self.node_cpu *= (f64::from(self.scenario.replicas) / pods).min(1.0);
        }
        for requests in self.callers.arrivals(&self.paths, start) {
            self.advance(requests.sent);
            let (traffic, count) = (&mut self.traffic[requests.path], f64::from(requests.count));
            traffic.requests += count;
            let call = requests.relative_length * self.calls[requests.path];
            if call <= self.scenario.objective
                || self.paths[requests.path].requests != RequestKind::Blocking
            {
                traffic.attainable += count;
            }
            self.send(requests);
        }
        self.advance(start + 1.0);
        self.update_cluster();
        mem::replace(&mut self.traffic, vec![Totals::default(); self.paths.len()])
    }

    /// Stops the load, and returns the outcomes of the requests that were under way.
    pub fn drain(mut self) -> Vec<Totals> {
        self.advance(self.now + self.scenario.caller_timeout);
        while let Some((at, ..)) = self.proxies.next_timeout() {
            self.advance(at);
        }
        self.traffic
    }

    fn update_cluster(&mut self) {
        let now = self.now;
        if let Some(hpa) = &mut self.hpa
            && let Some(wanted) = hpa.sync(&self.deployment, self.proxies.offered(), now)
        {
            self.deployment.wanted = wanted;
        }
        for mut lost in self.deployment.end_second(now, self.mean_call()) {
            while let Some(work) = lost.take(u32::MAX) {
                self.end(work.id, work.count, false);
            }
        }
        self.update_proxies();
        (0..self.deployment.pods.len()).for_each(|pod| self.start_work(pod));
    }

    /// Gives the proxies the ready pods and the written limits, and reloads them on any change.
    fn update_proxies(&mut self) {
        let pods = self.deployment.pods.iter().enumerate();
        let ready = pods.filter(|(_, pod)| pod.is_ready());
        let ready: Vec<_> = ready.map(|(index, pod)| (index, pod.number)).collect();
        let number = |&(_, number): &(usize, u32)| number;
        let has_same_endpoints = ready
            .iter()
            .map(number)
            .eq(self.endpoints.iter().map(number));
        let route_limits = self
            .paths
            .iter()
            .map(|path| self.written_route_limits.get(&path.path).copied());
        let route_limits: Vec<_> = route_limits.collect();
        let has_changed = !has_same_endpoints
            || self.proxies.limit != self.written_limit
            || self.proxies.route_limits != route_limits;
        if has_changed && !self.scenario.has_sidecar() {
            (self.proxies.limit, self.proxies.route_limits) = (self.written_limit, route_limits);
            self.proxies.reload();
        }
        self.endpoints = ready;
    }

    /// The time for which the average request occupies a thread.
    fn mean_call(&self) -> Seconds {
        let loads = || self.paths.iter().map(|path| path.load.at(self.now));
        let work: f64 = loads()
            .zip(self.calls.iter().zip(&self.paths))
            .filter(|(_, (_, path))| path.requests == RequestKind::Blocking)
            .map(|(load, (call, _))| load * call)
            .sum();
        match loads().sum::<f64>() {
            0.0 => self.calls[0],
            load => work / load,
        }
    }

    /// Plays every answer, time-out and retry up to `until`.
    fn advance(&mut self, until: UnixTime) {
        loop {
            let answer = self.running.peek().map_or(NEVER, |running| running.until);
            let timeout = self.proxies.next_timeout();
            let retry = self.callers.next_retry().unwrap_or(NEVER);
            let next = answer.min(retry).min(timeout.map_or(NEVER, |(at, ..)| at));
            if next > until {
                self.now = until;
                return;
            }
            self.now = next;
            if next == answer {
                self.finish_work();
            } else if let Some((_, id, count)) = timeout.filter(|(at, ..)| *at == next) {
                self.end(id, count, false);
            } else if let Some(requests) = self.callers.take_retry() {
                self.send(requests);
            }
        }
    }

    /// Sends requests through random routes of random proxies.
    fn send(&mut self, requests: Requests) {
        if !self.has_route() && self.scenario.work_from != WorkSource::Pull {
            self.traffic[requests.path].failed += f64::from(requests.count);
            return self.callers.note_failure(requests, self.now);
        }
        let entrances = self.proxies.entrances();
        let (first, parts) = (
            self.balancer.u32(..entrances),
            entrances.min(requests.count),
        );
        for part in 0..parts {
            let count = (requests.count + part) / parts;
            let entrance = (first + part) % entrances;
            let (admitted, id) = self.proxies.admit(Requests { count, ..requests }, entrance);
            if admitted < count {
                let count = count - admitted;
                self.traffic[requests.path].rejected += f64::from(count);
                self.callers
                    .note_failure(Requests { count, ..requests }, self.now);
            }
            if admitted > 0 {
                self.distribute(Work {
                    id,
                    count: admitted,
                    path: requests.path as u8,
                    relative_length: requests.relative_length as f32,
                    arrived: self.now - START,
                    sidecar_wait: None,
                });
            }
        }
    }

    /// Hands admitted work to the broker or, by round robin, to the ready pods.
    fn distribute(&mut self, work: Work) {
        let ready = self.endpoints.len();
        if self.scenario.work_from == WorkSource::Pull {
            self.broker.add(work);
            self.next_endpoint += 1;
            for turn in self.next_endpoint..self.next_endpoint + ready {
                self.start_work(self.endpoints[turn % ready].0);
            }
            return;
        }
        let small = (self.scenario.threads / SMALL_BATCH).max(1);
        let parts = work.count.div_ceil(small).min(ready as u32);
        // The larger parts come last. Skipping one pod keeps them from going to the same pods every
        // time.
        self.next_endpoint +=
            usize::from(ready > 1 && parts as usize == ready && work.count > parts);
        for part in 0..parts {
            self.next_endpoint = (self.next_endpoint + 1) % ready;
            let (pod, count) = (
                self.endpoints[self.next_endpoint].0,
                (work.count + part) / parts,
            );
            self.deliver(pod, Work { count, ..work });
            self.start_work(pod);
        }
    }

    /// Puts work in the queue of a pod's sidecar or, if the work goes round that, in the pool's queue.
    fn deliver(&mut self, pod: usize, work: Work) {
        let (pod, path) = (
            &mut self.deployment.pods[pod],
            &self.paths[usize::from(work.path)],
        );
        let is_counted = self.scenario.has_sidecar() && path.requests != RequestKind::Stream;
        let is_limited = is_counted && !self.written_route_limits.contains_key(&path.path);
        if is_counted {
            pod.sidecar.receive(
                work,
                is_limited.then(|| self.priorities[usize::from(work.path)]),
            );
        }
        if !is_limited {
            pod.pool.queue.add(work);
        }
    }

    /// Rejects what has queued too long in a pod's sidecar, and passes on what the limit has room for.
    fn serve_sidecar_queue(&mut self, pod: usize) {
        let (timeout, now) = (f64::from(self.queue_ms) / 1e3, self.now);
        while let Some(work) = self.deployment.pods[pod].sidecar.reject_next(timeout, now) {
            if let Some(admitted) = self.proxies.take(work.id, work.count) {
                self.proxies.end(&admitted, false, true, now);
                self.traffic[admitted.requests.path].rejected += f64::from(work.count);
                self.callers.note_failure(admitted.requests, now);
            }
        }
        let (pod, limit) = (&mut self.deployment.pods[pod], self.written_limit);
        while let Some(work) = pod
            .sidecar
            .admit_next(limit.map(|limit| limit.per_counter), now)
        {
            pod.pool.queue.add(work);
        }
    }

    /// Starts all the work that a pod has threads for.
    fn start_work(&mut self, pod: usize) {
        self.serve_sidecar_queue(pod);
        let (pod, scenario, now) = (&mut self.deployment.pods[pod], self.scenario, self.now);
        loop {
            if pod.is_ready()
                && let Some(job) = self.broker.take(pod.pool.room())
            {
                pod.pool.queue.add(job);
            }
            let Some(work) = pod.pool.start_next(now) else {
                return pod.pool.answer_probes(now);
            };
            let usual = self.calls[usize::from(work.path)];
            let (mut call, slots) = (
                usual * f64::from(work.relative_length),
                f64::from(pod.pool.slots),
            );
            if pod.created > START && now - pod.since < scenario.cold_for {
                call *= scenario.cold_slowdown;
            }
            let container = (pod.number, pod.restarts);
            if self.paths[usize::from(work.path)].requests != RequestKind::Blocking {
                pod.pool.finish(work.count);
                if let Some(admitted) = self.proxies.take(work.id, work.count) {
                    self.traffic[admitted.requests.path].add_answer(
                        &admitted.requests,
                        now,
                        scenario.objective,
                    );
                    self.running.push(RunningWork {
                        until: now + call,
                        container,
                        work,
                        waiting: Some(admitted),
                    });
                } else if work.sidecar_wait.is_some() {
                    pod.sidecar.finish(&work, scenario.objective, now);
                }
                continue;
            }
            pod.cpu_seconds += f64::from(work.count) * call * scenario.cpu_when_full / slots;
            let cpu_wanted = scenario.cpu_when_full * f64::from(pod.pool.busy) / slots;
            call *= (cpu_wanted / self.node_cpu).max(1.0);

            let is_main = work.path == 0;
            let mut until = now + call;
            if let Some(stuck) = scenario.stuck_pod.filter(|stuck| stuck.contains(now))
                && is_main
                && container == (1, 0)
            {
                until = until.max(START + stuck.1);
            } else if pod.pool.is_deadlocked && is_main {
                until = START + 2.0 * scenario.duration + scenario.caller_timeout;
            } else if let Some(dependency) = self.dependency.as_mut().filter(|_| is_main) {
                until += dependency.call(work.count, call, now);
            }
            if pod.pool.slots > GRID {
                let grid = usual / f64::from(GRID);
                until = now.max(START + ((until - START) / grid).round() * grid);
            }
            self.running.push(RunningWork {
                until,
                container,
                work,
                waiting: None,
            });
        }
    }

    fn finish_work(&mut self) {
        let Some(done) = self.running.pop() else {
            return;
        };
        let (pods, (number, restarts)) = (&mut self.deployment.pods, done.container);
        let pod = pods.binary_search_by_key(&number, |pod| pod.number).ok();
        let pod = pod.filter(|pod| pods[*pod].restarts == restarts);
        let is_counted = self.paths[usize::from(done.work.path)].requests != RequestKind::Stream;
        if let Some(pod) = pod.filter(|_| is_counted && self.scenario.has_sidecar()) {
            (pods[pod].sidecar).finish(&done.work, self.scenario.objective, self.now);
        }
        if let Some(admitted) = &done.waiting {
            return self.proxies.end(admitted, true, is_counted, self.now);
        }
        self.end(done.work.id, done.work.count, pod.is_some());
        let Some(pod) = pod else { return };
        self.deployment.pods[pod].pool.finish(done.work.count);
        if (self.running.peek()).is_none_or(|next| *next != done || next.waiting.is_some()) {
            self.start_work(pod);
        }
    }

    /// Ends `count` requests of the batch `id`, unless their callers have given up already.
    fn end(&mut self, id: RequestId, count: u32, is_served: bool) {
        let Some(admitted) = self.proxies.take(id, count) else {
            return;
        };
        self.proxies.end(&admitted, is_served, true, self.now);
        let (requests, traffic) = (admitted.requests, &mut self.traffic[admitted.requests.path]);
        if is_served {
            traffic.add_answer(&requests, self.now, self.scenario.objective);
        } else {
            traffic.latency_sum += f64::from(count) * (self.now - requests.sent);
            traffic.failed += f64::from(count);
            self.callers.note_failure(requests, self.now);
        }
    }
}
