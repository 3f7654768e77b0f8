//! The nouns of a message, which depend on the runtime and on the kind of work.

use crate::decide::law::{Explanation, WaitSource};
use crate::policy::{Runtime, Seconds};
use crate::publish::units::duration;
use crate::runtimes::{self, Words};

#[derive(Clone, Copy)]
pub struct Vocabulary {
    /// What waits in the queue, in the plural: "requests" or "jobs".
    pub work: &'static str,
    pub pool: &'static Words,
    /// The wait is calculated from the queue's length, so no request has waited that long yet.
    is_wait_predicted: bool,
}

impl Vocabulary {
    pub fn of(runtime: Option<Runtime>, facts: &Explanation) -> Self {
        let is_reported = facts.queues.source == Some(WaitSource::Runtime);
        let is_worker = runtime.is_none() && facts.latency_objective.is_none() && is_reported;
        let work = if is_worker { "jobs" } else { "requests" };
        Self {
            work,
            pool: runtimes::words(runtime),
            is_wait_predicted: is_reported,
        }
    }

    /// Writes a wait, as in "requests wait 2 s for a thread".
    pub fn waiting(self, wait: Seconds) -> String {
        let verb = match self.is_wait_predicted {
            true => "can expect to wait",
            false => "wait",
        };
        let (work, a_thread) = (self.work, &self.pool.a_thread);
        format!("{work} {verb} {} for {a_thread}", duration(wait))
    }
}
