//! The probes of one container: the open ones, and the answers to those that have ended.

use std::collections::VecDeque;
use std::sync::Weak;
use std::time::Duration;

use tokio::time::Instant;

use super::clock::Timestamp;
use super::request::{Address, Failure};
use crate::policy::{HttpVersion, PodEndpoint, PodProbes, ProbeAnswer};

/// The time between two probes of one pod, unless an open probe is old.
pub const SPACING: Duration = Duration::from_secs(1);
/// The spacing grows to the age of the oldest open probe divided by this, so that at most about 30
/// probes of one pod are open.
const AGE_PER_SPACING: u32 = 8;
/// A wait under this is the ordinary scatter of round trips.
pub const NOTABLE_WAIT: Duration = Duration::from_millis(20);
/// The waits of an open probe at which the policy is woken. After the last, it is woken each second.
const MILESTONES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(250),
    Duration::from_millis(500),
];

/// A container that may be probed.
#[derive(Clone)]
pub struct Target {
    pub pod: String,
    /// A number that changes when the pod is replaced or restarted.
    pub incarnation: u32,
    pub address: Address,
    /// Probing stops when the pod leaves the cache, because another pod may then get its address.
    pub endpoint: Weak<PodEndpoint>,
}

/// A handle to a running probe. Dropping the handle closes the probe's connection.
pub type Connection = Box<dyn Send>;

struct OpenProbe {
    id: u64,
    sent: Instant,
    /// `None` while connecting to a pod that shows no queue. A lost packet or a new NetworkPolicy
    /// delays a connection too, so only a pod with a queue is taken to have a full backlog.
    timed_from: Option<Timestamp>,
    /// The wait at which this probe next wakes the policy.
    milestone: Duration,
    _connection: Connection,
}

pub struct ProbedPod {
    pub target: Target,
    /// The pods with the lowest ranks form the stable sample.
    pub rank: u64,
    pub last_sent: Option<Instant>,
    /// Why the latest probe that ended had no answer.
    pub failure: Option<Failure>,
    /// Whether the policy has been woken to replace an endpoint that has left the cache.
    pub is_refresh_requested: bool,
    version: HttpVersion,
    has_answered: bool,
    /// The factor by which the next spacing is stretched.
    jitter: f64,
    open: Vec<OpenProbe>,
    /// The recent answers, each with the time of its arrival.
    answers: VecDeque<(Instant, ProbeAnswer)>,
    /// Since when the pod has owed an answer without giving one.
    silent_since: Option<Timestamp>,
}

impl ProbedPod {
    pub fn new(target: Target) -> Self {
        Self {
            version: target.address.version,
            target,
            rank: fastrand::u64(..),
            last_sent: None,
            failure: None,
            is_refresh_requested: false,
            has_answered: false,
            jitter: 1.0,
            open: Vec::new(),
            answers: VecDeque::new(),
            silent_since: None,
        }
    }

    pub fn address(&self) -> Address {
        Address {
            version: self.version,
            ..self.target.address.clone()
        }
    }

    pub fn has_open_probe(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether a probe has reached the pod, and an answer is still owed.
    pub fn is_awaited(&self) -> bool {
        self.silent_since.is_some()
    }

    pub fn shows_a_queue(&self, now: Timestamp) -> bool {
        let silence = self.silent_since.map(|since| now.running_since(since));
        let latest = self.answers.back().filter(|_| self.failure.is_none());
        silence.is_some_and(|silence| silence > MILESTONES[0])
            || latest.is_some_and(|(_, answer)| answer.wait > MILESTONES[0].as_secs_f64())
    }

    /// When the spacing allows another probe.
    pub fn next_allowed(&self, now: Instant) -> Instant {
        let Some(last_sent) = self.last_sent else {
            return now;
        };
        let age = (self.open.first()).map_or(Duration::ZERO, |oldest| last_sent - oldest.sent);
        last_sent + SPACING.max(age / AGE_PER_SPACING).mul_f64(self.jitter)
    }

    /// Lets the next probe follow the last one closely.
    pub fn shorten_next_spacing(&mut self) {
        self.jitter = 0.1;
    }

    pub fn sent(&mut self, id: u64, connection: Connection, now: Timestamp) {
        (self.last_sent, self.jitter) = (Some(now.at), jitter());
        self.open.push(OpenProbe {
            id,
            sent: now.at,
            timed_from: None,
            milestone: MILESTONES[0],
            _connection: connection,
        });
    }

    pub fn start_timing(&mut self, id: u64, now: Timestamp) {
        if let Some(probe) = self.open.iter_mut().find(|probe| probe.id == id) {
            probe.timed_from.get_or_insert(now);
            self.silent_since.get_or_insert(now);
        }
    }

    pub fn timed_from(&self, id: u64) -> Option<Timestamp> {
        self.open.iter().find(|probe| probe.id == id)?.timed_from
    }

    /// Returns the answer, unless its timing is discarded. The probe stays open until [`Self::closed`].
    pub fn answered(&mut self, id: u64, shortest: Duration, now: Timestamp) -> Option<ProbeAnswer> {
        let probe = self.open.iter_mut().find(|probe| probe.id == id)?;
        let from = probe.timed_from.take()?;
        (self.has_answered, self.failure) = (true, None);
        self.silent_since = self.oldest_timed().map(|_| now);
        // The answer may have come during a stall of the operator, so stalls do not count as waiting.
        // If little else is left, the probe shows neither a queue nor a free thread.
        let wait = now.running_since(from).saturating_sub(shortest);
        if wait <= NOTABLE_WAIT && now.stalled_since(from) > NOTABLE_WAIT {
            return None;
        }
        self.answers.retain(|(arrival, _)| is_recent(*arrival, now));
        let answer = ProbeAnswer {
            sent: from.wall,
            at: now.wall,
            wait: wait.as_secs_f64(),
        };
        self.answers.push_back((now.at, answer));
        Some(answer)
    }

    pub fn closed(&mut self, id: u64, result: Result<(), Failure>) {
        self.open.retain(|probe| probe.id != id);
        let Err(failure) = result else {
            return;
        };
        self.failure = Some(match failure {
            Failure::Refused | Failure::Broken if self.has_answered => Failure::TurnedAway,
            _ => failure,
        });
        if failure != Failure::TimedOut && self.oldest_timed().is_none() {
            self.silent_since = None;
        }
        // A port's name does not always tell which version of HTTP the port speaks.
        if failure == Failure::Broken && !self.has_answered {
            self.version = match self.version {
                HttpVersion::Http1 => HttpVersion::Http2,
                HttpVersion::Http2 => HttpVersion::Http1,
            };
        }
    }

    /// Returns whether the oldest open probe has passed a milestone, and when it reaches the next.
    pub fn pass_milestones(
        &mut self,
        shortest: Duration,
        now: Timestamp,
    ) -> Option<(bool, Instant)> {
        let mut open = self.open.iter_mut();
        let (from, probe) = open.find_map(|probe| Some((probe.timed_from?, probe)))?;
        let wait = now.running_since(from).saturating_sub(shortest);
        let has_passed = wait >= probe.milestone;
        if has_passed {
            let next = MILESTONES.into_iter().find(|milestone| *milestone > wait);
            probe.milestone = next.unwrap_or(Duration::from_secs(wait.as_secs() + 1));
        }
        Some((has_passed, now.at + (probe.milestone - wait)))
    }

    /// `None` if no answer is owed, and the latest one is older than `answer_lifetime`.
    pub fn reading(
        &self,
        shortest: Duration,
        answer_lifetime: Duration,
        now: Timestamp,
    ) -> Option<PodProbes> {
        let latest = self.answers.back();
        if !self.is_awaited()
            && latest.is_none_or(|(arrival, _)| now.at - *arrival > answer_lifetime)
        {
            return None;
        }
        let older = self
            .answers
            .iter()
            .take(self.answers.len().saturating_sub(1));
        let recent = older.filter(|(arrival, _)| is_recent(*arrival, now));
        let date = |since| {
            let waited = now.running_since(since).saturating_sub(shortest);
            now.wall - waited.as_secs_f64()
        };
        Some(PodProbes {
            answers: recent.chain(latest).map(|(_, answer)| *answer).collect(),
            open_since: self.oldest_timed().map(date),
            silent_since: self.silent_since.map(date),
        })
    }

    fn oldest_timed(&self) -> Option<Timestamp> {
        self.open.iter().find_map(|probe| probe.timed_from)
    }
}

fn is_recent(arrival: Instant, now: Timestamp) -> bool {
    (now.at - arrival).as_secs_f64() <= PodProbes::ANSWERS_KEPT_FOR
}

/// A factor near 1, which keeps probes out of step with anything periodic in the application.
pub fn jitter() -> f64 {
    0.9 + 0.2 * fastrand::f64()
}
