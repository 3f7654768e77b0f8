//! The nouns of a message, which depend on the runtime and on the kind of work.

use crate::decide::law::{Explanation, WaitSource};
use crate::policy::Runtime;
use crate::runtimes::{self, Words};

#[derive(Clone, Copy)]
pub struct Vocabulary {
    /// What waits in the queue, in the plural: "requests" or "jobs".
    pub work: &'static str,
    pub pool: &'static Words,
}

impl Vocabulary {
    pub fn of(runtime: Option<Runtime>, facts: &Explanation) -> Self {
        let is_reported = facts.queues.source == Some(WaitSource::Runtime);
        let is_worker = runtime.is_none() && facts.latency_objective.is_none() && is_reported;
        let work = if is_worker { "jobs" } else { "requests" };
        Self {
            work,
            pool: runtimes::words(runtime),
        }
    }
}
