//! Chooses which of a service's pods to probe, and when to wake its policy. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::clock::Timestamp;
use super::pod::{Connection, NOTABLE_WAIT, ProbedPod, SPACING, Target, jitter};
use super::request::{Address, CONNECT_DEADLINE, Failure};
use super::round_trip::RoundTrips;
use crate::policy::{PodProbes, ProbeAnswer};

/// While urgent, each pod of a service with no more pods than this is probed every second.
const WHOLE_SAMPLE: usize = 8;
/// In a larger service, this many pods are probed every second, and the other pods take turns.
const STABLE_SAMPLE: usize = 6;
/// The time between two such turns.
const URGENT_TURN: Duration = Duration::from_millis(500);
/// The turns slow down to this while every probe fails.
const SLOWEST_RETRY: Duration = Duration::from_secs(15);
/// The shortest time between two wakes of the policy.
const BETWEEN_WAKES: Duration = Duration::from_millis(250);
/// A pod's latest answer is reported for this long, or for three turns if those take longer.
const ANSWER_LIFETIME: Duration = Duration::from_secs(60);
/// After this many failures, both versions of HTTP have been tried.
const FIRST_TRIES: u32 = 2;
/// A path that does no work is answered sooner than this.
const SLOW_ROUND_TRIP: Duration = Duration::from_millis(100);

/// A probe that is to be sent.
pub struct DueProbe {
    pub pod: String,
    pub id: u64,
    pub address: Address,
    pub is_pods_only_probe: bool,
    /// Whether the pod shows a queue, so that the time to connect is part of the wait.
    pub is_connect_timed: bool,
}

/// Starts a probe, or returns `None` if too many probes are open.
pub type Sender<'a> = &'a mut dyn FnMut(DueProbe) -> Option<Connection>;

#[derive(Default)]
pub struct Schedule {
    /// The time between two probes of the service while it is calm.
    pub calm_period: Duration,
    is_urgent: bool,
    /// In the order of their ranks.
    pods: Vec<ProbedPod>,
    round_trips: RoundTrips,
    has_restored_round_trip: bool,
    last_id: u64,
    first_sent: Option<Instant>,
    /// When a pod last had its turn, and the jitter of the pause after that turn.
    last_turn: Option<(Instant, f64)>,
    failures_in_a_row: u32,
    has_answered: bool,
    lacks_socket: bool,
    is_wake_wanted: bool,
    last_wake: Option<Instant>,
}

impl Schedule {
    /// Replaces the targets. A container keeps its probes while it runs at the same address.
    pub fn set_targets(&mut self, targets: Vec<Target>) {
        let named = |pod: ProbedPod| (pod.target.pod.clone(), pod);
        let mut known: BTreeMap<_, _> = self.pods.drain(..).map(named).collect();
        for target in targets {
            let same = known.remove(&target.pod).filter(|pod| {
                pod.target.incarnation == target.incarnation && pod.target.address == target.address
            });
            self.pods.push(match same {
                Some(mut pod) => {
                    (pod.target, pod.is_refresh_requested) = (target, false);
                    pod
                }
                None => ProbedPod::new(target),
            });
        }
        self.pods.sort_by_key(|pod| pod.rank);
    }

    pub fn set_urgent(&mut self, is_urgent: bool) {
        if is_urgent && !self.is_urgent {
            self.pods
                .iter_mut()
                .for_each(ProbedPod::shorten_next_spacing);
        }
        self.is_urgent = is_urgent;
    }

    pub fn period(&self) -> Duration {
        match self.is_urgent {
            true => SPACING,
            false => self.calm_period,
        }
    }

    /// Sends the probes that are due, and returns when the next one is.
    pub fn send_due(&mut self, now: Timestamp, send: Sender) -> Option<Instant> {
        let stable = match (self.is_urgent, self.pods.len()) {
            (false, _) => 0,
            (true, count @ ..=WHOLE_SAMPLE) => count,
            (true, _) => STABLE_SAMPLE,
        };
        let (mut due_times, mut others, mut awaited_others) = (Vec::new(), Vec::new(), 0);
        for index in 0..self.pods.len() {
            let pod = &mut self.pods[index];
            if pod.target.endpoint.strong_count() == 0 {
                self.is_wake_wanted |= !std::mem::replace(&mut pod.is_refresh_requested, true);
                continue;
            }
            // Until some pod has answered, a second probe would show no more than the first.
            if pod.has_open_probe() && self.round_trips.shortest(&pod.target.address).is_none() {
                continue;
            }
            if index >= stable && !pod.is_awaited() {
                others.extend((!pod.has_open_probe()).then_some(index));
                continue;
            }
            awaited_others += u32::from(index >= stable);
            let is_due = pod.next_allowed(now.at) <= now.at;
            due_times.push(match is_due && !self.send(index, now, send) {
                true => now.at + SPACING,
                false => self.pods[index].next_allowed(now.at),
            });
        }
        let longest_unprobed = others.into_iter().min_by_key(|at| self.pods[*at].last_sent);
        if let Some(index) = longest_unprobed {
            let pause = self.pause_between_turns(awaited_others);
            due_times.push(self.take_turn(index, pause, now, send));
        }
        due_times.into_iter().min()
    }

    /// A pod that owes an answer stays in the sample, so each such pod slows the turns down.
    fn pause_between_turns(&self, awaited: u32) -> Duration {
        let retry = SPACING * self.failures_in_a_row.saturating_sub(1);
        let usual = match self.is_urgent {
            true => URGENT_TURN,
            false => self.calm_period,
        };
        let slowed = URGENT_TURN * (1 + awaited);
        usual.max(slowed).max(retry.min(SLOWEST_RETRY))
    }

    /// Probes the pod if a turn is due, and returns the time of the next turn.
    fn take_turn(
        &mut self,
        index: usize,
        pause: Duration,
        now: Timestamp,
        send: Sender,
    ) -> Instant {
        let due = (self.last_turn).map_or(now.at, |(at, jitter)| at + pause.mul_f64(jitter));
        if due > now.at {
            return due;
        }
        if !self.send(index, now, send) {
            return now.at + SPACING;
        }
        let jitter = jitter();
        self.last_turn = Some((now.at, jitter));
        now.at + pause.mul_f64(jitter)
    }

    fn send(&mut self, index: usize, now: Timestamp, send: Sender) -> bool {
        self.last_id += 1;
        let (pod, id) = (&mut self.pods[index], self.last_id);
        let is_connect_timed = pod.shows_a_queue(now);
        let connection = send(DueProbe {
            pod: pod.target.pod.clone(),
            id,
            address: pod.address(),
            is_pods_only_probe: !pod.has_open_probe(),
            is_connect_timed,
        });
        self.first_sent.get_or_insert(now.at);
        self.lacks_socket = connection.is_none();
        if let Some(connection) = connection {
            pod.sent(id, connection, now);
            if is_connect_timed {
                pod.start_timing(id, now);
            }
        }
        !self.lacks_socket
    }

    pub fn connected(&mut self, pod: &str, id: u64, now: Timestamp) {
        if let Some(pod) = find(&mut self.pods, pod) {
            pod.start_timing(id, now);
        }
    }

    /// Returns the answer, unless its timing is discarded.
    pub fn answered(&mut self, pod: &str, id: u64, now: Timestamp) -> Option<ProbeAnswer> {
        let pod = find(&mut self.pods, pod)?;
        let from = pod.timed_from(id)?;
        let (address, took) = (&pod.target.address, now.at - from.at);
        let earlier = self.round_trips.shortest(address);
        (self.round_trips).record(address, took, now.at, self.is_urgent);
        let shortest = self.round_trips.shortest(address).unwrap_or(took);
        let answer = pod.answered(id, shortest, now);
        let is_first = !std::mem::replace(&mut self.has_answered, true) || earlier.is_none();
        let is_notable = |answer: ProbeAnswer| answer.wait > NOTABLE_WAIT.as_secs_f64();
        self.is_wake_wanted |= is_first || answer.is_some_and(is_notable);
        self.failures_in_a_row = 0;
        answer
    }

    pub fn closed(&mut self, pod: &str, id: u64, result: Result<(), Failure>) {
        if let Some(pod) = find(&mut self.pods, pod) {
            pod.closed(id, result);
            if result.is_err() {
                self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
                self.is_wake_wanted |= self.failures_in_a_row == FIRST_TRIES;
            }
        }
    }

    /// Returns whether to wake the policy now, and when to ask again.
    pub fn wake_due(&mut self, now: Timestamp) -> (bool, Option<Instant>) {
        let mut due_times = Vec::new();
        for pod in &mut self.pods {
            let shortest = self.round_trips.shortest(&pod.target.address);
            if let Some((has_passed, next)) = shortest.and_then(|s| pod.pass_milestones(s, now)) {
                self.is_wake_wanted |= has_passed;
                due_times.push(next);
            }
        }
        let last_wake = self.last_wake;
        let after = |pause| last_wake.map_or(now.at, |last| last + pause);
        let due = match (self.is_wake_wanted, self.is_urgent) {
            (true, _) => Some(after(BETWEEN_WAKES)),
            (false, true) => Some(after(SPACING)),
            (false, false) => None,
        };
        let is_due = due.is_some_and(|due| due <= now.at);
        if is_due {
            (self.is_wake_wanted, self.last_wake) = (false, Some(now.at));
            due_times.extend(self.is_urgent.then_some(now.at + SPACING));
        } else {
            due_times.extend(due);
        }
        (is_due, due_times.into_iter().min())
    }

    /// Empty until some pod has answered, so that a NetworkPolicy or a mesh is never taken for a queue.
    pub fn readings(&self, now: Timestamp) -> BTreeMap<String, PodProbes> {
        let answer_lifetime = ANSWER_LIFETIME.max(3 * self.calm_period);
        let reading = |pod: &ProbedPod| {
            let shortest = self.round_trips.shortest(&pod.target.address)?;
            Some((
                pod.target.pod.clone(),
                pod.reading(shortest, answer_lifetime, now)?,
            ))
        };
        self.pods.iter().filter_map(reading).collect()
    }

    /// Adopts, once, the round trip that the status stores. An earlier process may have measured it
    /// before the present overload began.
    pub fn restore_round_trip(&mut self, stored: Option<Duration>, now: Instant) {
        if let Some(stored) = stored.filter(|_| !self.has_restored_round_trip) {
            for pod in &self.pods {
                (self.round_trips).record(&pod.target.address, stored, now, true);
            }
        }
        self.has_restored_round_trip |= !self.pods.is_empty();
    }

    /// The longest of the shortest round trips, where the pods differ in port or path.
    pub fn shortest_round_trip(&self) -> Option<Duration> {
        let pods = self.pods.iter();
        pods.filter_map(|pod| self.round_trips.shortest(&pod.target.address))
            .max()
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    /// Whether it is still too early to say if the pods answer.
    pub fn is_starting(&self, now: Timestamp) -> bool {
        !self.pods.is_empty()
            && !self.has_answered()
            && self.failures_in_a_row < FIRST_TRIES
            && (self.first_sent).is_none_or(|sent| now.at - sent < CONNECT_DEADLINE)
    }

    /// Why the probes show less than they could.
    pub fn obstacle(&self, now: Timestamp) -> Option<String> {
        if self.is_starting(now) {
            return None;
        }
        let place = |pod: &ProbedPod| {
            let Address { socket, path, .. } = &pod.target.address;
            format!("{path} on port {} of {}", socket.port(), pod.target.pod)
        };
        let failure = |pod: &ProbedPod| Some(format!("{} {}", place(pod), pod.failure?));
        if let Some(failure) = self.pods.iter().find_map(failure) {
            return Some(failure);
        }
        if self.lacks_socket {
            return Some("too many probes are open, so this service is probed less often".into());
        }
        let pod = self.pods.iter().find(|pod| pod.last_sent.is_some())?;
        match self.round_trips.shortest(&pod.target.address) {
            None => Some(format!(
                "{} has not answered yet: check that port, and any NetworkPolicy or mesh in the way",
                place(pod)
            )),
            Some(shortest) if shortest > SLOW_ROUND_TRIP => Some(format!(
                "the quickest probe took {} ms, and only the time beyond that counts as a wait: if \
                 {} does work, name a path that does no work in the annotation unstarve.io/probe-path",
                shortest.as_millis(),
                pod.target.address.path
            )),
            Some(_) => None,
        }
    }
}

fn find<'a>(pods: &'a mut [ProbedPod], name: &str) -> Option<&'a mut ProbedPod> {
    pods.iter_mut().find(|pod| pod.target.pod == name)
}
