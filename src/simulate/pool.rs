//! A queue in front of a pool of threads. The pool works on a request even if its caller has given
//! up.

use std::collections::VecDeque;

use super::proxy::RequestId;
use super::scenario::{START, Scenario};
use crate::policy::{Seconds, UnixTime};

/// .NET retires a thread that has been idle for this many seconds.
const THREAD_IDLE_TIMEOUT: usize = 20;
/// .NET adds a thread when work waits and none has been started for this long.
const STARVATION_DELAY: Seconds = 0.5;
/// Behind a short queue that keeps moving, as under a tight cap, only .NET's hill climbing adds
/// threads. This share of the full growth rate is fitted to the benchmark.
const SLOW_GROWTH: f64 = 0.5;

/// Requests as a pod knows them.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub id: RequestId,
    pub count: u32,
    pub path: u8,
    pub relative_length: f32,
    /// When the work reached its pod, in seconds from the start.
    pub arrived: Seconds,
    /// Set for work that passed through the queue of a sidecar, and so counts against its cap.
    pub sidecar_wait: Option<Seconds>,
}

/// First in, first out.
#[derive(Default)]
pub struct Queue {
    work: VecDeque<Work>,
    added: u64,
    taken: u64,
}

impl Queue {
    pub fn length(&self) -> u64 {
        self.added - self.taken
    }

    pub fn count_of(&self, path: u8) -> u32 {
        let work = self.work.iter().filter(|work| work.path == path);
        work.map(|work| work.count).sum()
    }

    pub fn add(&mut self, work: Work) {
        self.added += u64::from(work.count);
        self.work.push_back(work);
    }

    /// The oldest work, or as much of it as there is `room` for.
    pub fn take(&mut self, room: u32) -> Option<Work> {
        let oldest = self.work.front_mut().filter(|_| room > 0)?;
        let count = oldest.count.min(room);
        let taken = Work { count, ..*oldest };
        oldest.count -= count;
        self.taken += u64::from(count);
        self.work.pop_front_if(|work| work.count == 0);
        Some(taken)
    }
}

/// The position in a pool's queue of a probe or a scrape, which needs a thread for an instant. It
/// has the number of requests that had been queued before, or `None` if a thread was free.
#[derive(Clone, Copy, Debug)]
pub struct QueuePosition(Option<u64>);

pub struct Pool {
    pub queue: Queue,
    /// The most threads that the pool would use now.
    pub slots: u32,
    pub busy: u32,
    pub completed: f64,
    /// The most threads that were busy in each recent second, the present one last.
    peaks: VecDeque<u32>,
    /// Progress towards an elastic pool's next thread.
    growth: f64,
    last_start: UnixTime,
    /// For how long work has waited without any being started.
    pub stalled_for: Seconds,
    /// Requests to the main path never end once they have a thread.
    pub is_deadlocked: bool,
    /// The queue probes that wait, oldest first, with when each was sent.
    open_probes: VecDeque<(UnixTime, QueuePosition)>,
    /// When each answered queue probe was sent, and when it got its thread.
    pub answered_probes: Vec<(UnixTime, UnixTime)>,
}

impl Pool {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            queue: Queue::default(),
            slots: scenario.threads,
            busy: 0,
            completed: 0.0,
            peaks: [0].into(),
            growth: 0.0,
            last_start: START,
            stalled_for: 0.0,
            is_deadlocked: false,
            open_probes: VecDeque::new(),
            answered_probes: Vec::new(),
        }
    }

    pub fn room(&self) -> u32 {
        self.slots - self.busy
    }

    /// The threads that exist: the recent peak of busy threads, and one more that answers the
    /// scrape.
    pub fn threads(&self) -> u32 {
        (self.peaks.iter().max().map_or(0, |peak| *peak) + 1).min(self.slots)
    }

    /// Gives threads to the oldest work that there is room for.
    pub fn start_next(&mut self, now: UnixTime) -> Option<Work> {
        let work = self.queue.take(self.room())?;
        (self.busy, self.stalled_for) = (self.busy + work.count, 0.0);
        self.last_start = now;
        if let Some(peak) = self.peaks.back_mut() {
            *peak = self.busy.max(*peak);
        }
        Some(work)
    }

    pub fn finish(&mut self, count: u32) {
        self.busy -= count;
        self.completed += f64::from(count);
    }

    pub fn join_queue(&self) -> QueuePosition {
        QueuePosition((self.room() == 0).then_some(self.queue.added))
    }

    /// Whether a probe or a scrape at `position` has got its thread.
    pub fn has_reached(&self, position: QueuePosition) -> bool {
        (position.0).is_none_or(|ahead| self.queue.taken > ahead || self.room() > 0)
    }

    pub fn receive_probe(&mut self, now: UnixTime) {
        self.open_probes.push_back((now, self.join_queue()));
        self.answer_probes(now);
    }

    pub fn answer_probes(&mut self, now: UnixTime) {
        while let Some(&(sent, position)) = self.open_probes.front()
            && self.has_reached(position)
        {
            self.open_probes.pop_front();
            self.answered_probes.push((sent, now));
        }
    }

    /// Adds threads to an elastic pool while work waits, and retires idle ones.
    pub fn end_second(&mut self, now: UnixTime, scenario: &Scenario) {
        // In .NET, a request may need a second work item to finish. With a whole pool's worth of
        // requests queued ahead of those items, no thread is ever freed.
        self.is_deadlocked =
            self.is_deadlocked || (scenario.deadlocks && self.queue.count_of(0) >= self.slots);
        if self.queue.length() > 0 {
            self.stalled_for += 1.0;
            let is_stalled = now - self.last_start >= STARVATION_DELAY
                || self.queue.length() >= self.slots.into();
            self.growth += scenario.thread_growth * if is_stalled { 1.0 } else { SLOW_GROWTH };
            self.slots += self.growth as u32;
            self.growth = self.growth.fract();
        } else if self.slots > scenario.threads {
            self.slots = self.threads().max(scenario.threads);
        }
        if self.peaks.len() == THREAD_IDLE_TIMEOUT {
            self.peaks.pop_front();
        }
        self.peaks.push_back(self.busy);
    }
}
