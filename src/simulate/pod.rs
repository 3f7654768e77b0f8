//! One pod, and the kubelet that probes and restarts it.

use fastrand::Rng;

use super::pool::{Pool, Queue, QueuePosition};
use super::scenario::{HttpProbe, Scenario};
use super::sidecar::SimulatedSidecar;
use crate::policy::{PodState, Seconds, UnixTime};

/// A TCP probe fails once the accept queue is full, which takes about this much waiting work. The
/// pod then alternates between unready and ready, because its accept queue empties long before the
/// pool's queue does.
const TCP_PROBE_FAILS_AT_WAIT: Seconds = 60.0;
const UNREADY_FOR: Seconds = 5.0;
const READY_FOR: Seconds = 25.0;
/// The length of Kestrel's accept queue. It never empties while the pool starts no work.
const ACCEPT_QUEUE: u64 = 512;
/// How long a container that is told to stop goes on with the work that it has.
const TERMINATION_GRACE: Seconds = 10.0;
/// The kubelet's wait before a second restart. It doubles with each restart, and is reset after a
/// long run.
const FIRST_BACK_OFF: Seconds = 10.0;
const LONGEST_BACK_OFF: Seconds = 300.0;
const BACK_OFF_RESET: Seconds = 600.0;

struct KubeletProber {
    probe: HttpProbe,
    next: UnixTime,
    unanswered: Option<(UnixTime, QueuePosition)>,
    failures: u32,
}

impl KubeletProber {
    fn new(probe: HttpProbe, now: UnixTime, random: &mut Rng) -> Self {
        Self {
            probe,
            next: now + f64::from(random.u32(..probe.period_seconds)),
            unanswered: None,
            failures: 0,
        }
    }

    /// Probes if it is time, and says whether too many in a row have failed.
    fn is_failing(&mut self, pool: &Pool, now: UnixTime) -> bool {
        if self.unanswered.is_none() && now >= self.next {
            self.next = now + f64::from(self.probe.period_seconds);
            self.unanswered = Some((now, pool.join_queue()));
        }
        if let Some((sent, position)) = self.unanswered {
            if pool.has_reached(position) {
                (self.unanswered, self.failures) = (None, 0);
            } else if now - sent >= self.probe.timeout_seconds.into() {
                (self.unanswered, self.failures) = (None, self.failures + 1);
            }
        }
        self.failures >= self.probe.failure_threshold
    }
}

pub struct SimulatedPod {
    /// Pods are numbered from 1 as they are made.
    pub number: u32,
    pub name: String,
    pub revision: u32,
    pub created: UnixTime,
    pub state: PodState,
    pub since: UnixTime,
    pub has_been_ready: bool,
    pub is_deleted: bool,
    pub restarts: u32,
    pub pool: Pool,
    pub sidecar: SimulatedSidecar,
    /// CPU time, in seconds of the whole limit.
    pub cpu_seconds: Seconds,
    /// When its container was started, or will be after a back-off.
    started: UnixTime,
    /// When its container, which has been told to stop, will be killed.
    killed_at: Option<UnixTime>,
    back_off: Seconds,
    readiness: Option<KubeletProber>,
    liveness: Option<KubeletProber>,
}

impl SimulatedPod {
    pub fn new(number: u32, revision: u32, now: UnixTime, scenario: &Scenario) -> Self {
        Self {
            number,
            name: format!("pod-{number}"),
            revision,
            created: now,
            state: PodState::Starting,
            since: now,
            has_been_ready: false,
            is_deleted: false,
            restarts: 0,
            pool: Pool::new(scenario),
            sidecar: SimulatedSidecar::default(),
            cpu_seconds: 0.0,
            started: now,
            killed_at: None,
            back_off: 0.0,
            readiness: None,
            liveness: None,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.state == PodState::Ready
    }

    pub fn is_running(&self, now: UnixTime) -> bool {
        now >= self.started
    }

    /// The application opens its port half way through its start, and closes it when told to stop.
    pub fn is_listening(&self, now: UnixTime, scenario: &Scenario) -> bool {
        now - self.started >= scenario.start_up / 2.0 && self.killed_at.is_none()
    }

    pub fn become_ready(&mut self, now: UnixTime, scenario: &Scenario, random: &mut Rng) {
        (self.state, self.since, self.has_been_ready) = (PodState::Ready, now, true);
        let mut prober = |probe| KubeletProber::new(probe, now, random);
        self.readiness = scenario.readiness_probe.map(&mut prober);
        self.liveness = scenario.liveness_probe.map(&mut prober);
    }

    pub fn delete(&mut self, now: UnixTime) {
        self.is_deleted = true;
        self.killed_at.get_or_insert(now + TERMINATION_GRACE);
        self.enter(PodState::Gone, now);
    }

    /// Kills the container if its grace period has run out, and returns the work that was waiting
    /// in it.
    pub fn kill_if_due(&mut self, now: UnixTime, scenario: &Scenario) -> Option<Queue> {
        self.killed_at.take_if(|at| now >= *at)?;
        if now - self.started >= BACK_OFF_RESET {
            self.back_off = 0.0;
        }
        self.started = now + self.back_off.max(1.0);
        self.back_off = (2.0 * self.back_off).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
        self.restarts += 1;
        self.sidecar = SimulatedSidecar::default();
        self.enter(PodState::Gone, now);
        Some(std::mem::replace(&mut self.pool, Pool::new(scenario)).queue)
    }

    /// Does the kubelet's work of one second. `call` is the mean service time.
    pub fn probe(&mut self, now: UnixTime, call: Seconds, scenario: &Scenario, random: &mut Rng) {
        match self.state {
            _ if self.is_deleted => {}
            PodState::Gone | PodState::Pending | PodState::Restarting if now < self.started => {}
            PodState::Gone | PodState::Pending | PodState::Restarting => {
                self.enter(PodState::Starting, now)
            }
            PodState::Starting if now - self.since < scenario.start_up => {}
            PodState::Starting => self.become_ready(now, scenario, random),
            // Its port is closed, so it does not become ready again.
            PodState::Unready if self.killed_at.is_some() => {}
            PodState::Ready | PodState::Unready => {
                let fails = |prober: &mut KubeletProber| prober.is_failing(&self.pool, now);
                if self.liveness.as_mut().is_some_and(fails) {
                    self.killed_at.get_or_insert(now + TERMINATION_GRACE);
                }
                let fails_http = self.readiness.as_mut().map(fails);
                match fails_http.unwrap_or_else(|| self.fails_tcp_probe(now, call)) {
                    true => self.enter(PodState::Unready, now),
                    false => self.enter(PodState::Ready, now),
                }
            }
        }
    }

    fn fails_tcp_probe(&self, now: UnixTime, call: Seconds) -> bool {
        let (pool, in_state_for) = (&self.pool, now - self.since);
        if pool.stalled_for > call.max(UNREADY_FOR) {
            return pool.queue.length() > ACCEPT_QUEUE;
        }
        let wait = pool.queue.length() as f64 * call / f64::from(pool.slots);
        match self.state {
            PodState::Unready => in_state_for < UNREADY_FOR,
            _ => in_state_for > READY_FOR && wait > TCP_PROBE_FAILS_AT_WAIT,
        }
    }

    fn enter(&mut self, state: PodState, now: UnixTime) {
        if state != self.state {
            (self.state, self.since) = (state, now);
        }
    }
}
