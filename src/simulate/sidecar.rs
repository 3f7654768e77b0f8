//! The operator's own sidecar in one pod: a cap, a queue with priorities and a time-out, and counters.

use std::collections::VecDeque;

use super::pool::Work;
use super::scenario::START;
use crate::metrics::RouteCounts;
use crate::policy::{Priority, Seconds, UnixTime};

#[derive(Default)]
pub struct SimulatedSidecar {
    /// The requests in the application that count against the cap.
    in_flight: u32,
    /// The highest priority first, and then the oldest.
    queue: VecDeque<(Priority, Work)>,
    /// By path.
    pub counts: Vec<RouteCounts>,
}

impl SimulatedSidecar {
    fn counts_of(&mut self, work: &Work) -> &mut RouteCounts {
        let path = usize::from(work.path);
        (self.counts).resize(self.counts.len().max(path + 1), RouteCounts::default());
        &mut self.counts[path]
    }

    /// Counts the work, and queues it unless its route is spared, which `None` stands for.
    pub fn receive(&mut self, work: Work, priority: Option<Priority>) {
        self.counts_of(&work).arrived += f64::from(work.count);
        if let Some(priority) = priority {
            let place = self.queue.partition_point(|queued| queued.0 >= priority);
            self.queue.insert(place, (priority, work));
        }
    }

    /// Takes out some work that has queued for longer than `timeout`.
    pub fn reject_next(&mut self, timeout: Seconds, now: UnixTime) -> Option<Work> {
        let is_overdue = |queued: &(Priority, Work)| now - START - queued.1.arrived > timeout;
        let (_, work) = self.queue.remove(self.queue.iter().position(is_overdue)?)?;
        self.counts_of(&work).rejected += f64::from(work.count);
        Some(work)
    }

    /// Takes out the next work that `limit` has room for.
    pub fn admit_next(&mut self, limit: Option<u32>, now: UnixTime) -> Option<Work> {
        let room = limit.unwrap_or(u32::MAX).saturating_sub(self.in_flight);
        let (_, next) = self.queue.front_mut().filter(|_| room > 0)?;
        let admitted = Work {
            count: next.count.min(room),
            sidecar_wait: Some(now - START - next.arrived),
            ..*next
        };
        next.count -= admitted.count;
        self.queue.pop_front_if(|(_, work)| work.count == 0);
        self.in_flight += admitted.count;
        Some(admitted)
    }

    /// Counts work that the application has answered, even if its callers have left.
    pub fn finish(&mut self, work: &Work, objective: Seconds, now: UnixTime) {
        self.in_flight -= work.sidecar_wait.map_or(0, |_| work.count);
        let (count, latency) = (f64::from(work.count), now - START - work.arrived);
        let counts = self.counts_of(work);
        counts.ended += count;
        counts.served += count;
        counts.late += count * f64::from(latency > objective);
        counts.total_ms += 1e3 * count * latency;
        counts.queued_ms += 1e3 * count * work.sidecar_wait.unwrap_or(0.0);
    }
}
