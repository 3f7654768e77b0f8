//! Each runtime's terms.

use crate::decide::law::{Explanation, WaitSource};
use crate::policy::Runtime;

#[derive(Clone, Copy)]
pub struct Vocabulary {
    /// What waits, in the plural.
    pub work: &'static str,
    /// What serves one of them.
    pub slot: &'static str,
    /// There is no pool: all work shares the one slot.
    pub is_event_loop: bool,
}

impl Vocabulary {
    pub fn of(runtime: Option<Runtime>, facts: &Explanation) -> Self {
        let is_reported = facts.queues.source == Some(WaitSource::Runtime);
        let is_worker = runtime.is_none() && facts.latency_objective.is_none() && is_reported;
        let work = if is_worker { "jobs" } else { "requests" };
        Self {
            work,
            slot: slot_names(runtime).0,
            is_event_loop: runtime == Some(Runtime::Node),
        }
    }

    /// As in "waiting for a thread".
    pub fn a_slot(self) -> String {
        let article = if self.is_event_loop { "the" } else { "a" };
        format!("{article} {}", self.slot)
    }

    /// As in "2 pods have no free thread".
    pub fn exhaustion(self) -> String {
        match self.is_event_loop {
            true => "a blocked event loop".into(),
            false => format!("no free {}", self.slot),
        }
    }
}

/// What serves one request, in the singular and the plural.
pub fn slot_names(runtime: Option<Runtime>) -> (&'static str, &'static str) {
    match runtime {
        Some(Runtime::Gunicorn) => ("worker", "workers"),
        Some(Runtime::PhpFpm) => ("process", "processes"),
        Some(Runtime::Node) => ("event loop", "event loops"),
        _ => ("thread", "threads"),
    }
}
