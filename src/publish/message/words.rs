//! Each runtime's terms, and how figures and names are written.

use crate::decide::law::{Explanation, WaitSource};
use crate::policy::{Runtime, Seconds};

const MOST_LISTED: usize = 3;
const LONGEST_NAME: usize = 63;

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

pub fn figure(value: f64) -> String {
    let scale = if value < 10.0 { 10.0 } else { 1.0 };
    ((value * scale).round() / scale + 0.0).to_string()
}

/// As [`duration`] shows it.
pub fn rounded(seconds: Seconds) -> Seconds {
    let scale = match seconds {
        ..1.0 => 1000.0,
        ..10.0 => 10.0,
        _ => 1.0,
    };
    (seconds * scale).round() / scale
}

pub fn duration(seconds: Seconds) -> String {
    exact_duration(rounded(seconds))
}

/// For what the user has written.
pub fn exact_duration(seconds: Seconds) -> String {
    let millis = (seconds * 1000.0).round();
    match millis < 1000.0 {
        true => format!("{millis} ms"),
        false => format!("{} s", millis / 1000.0),
    }
}

pub fn minutes(seconds: Seconds) -> String {
    format!("{} min", (seconds / 60.0).ceil())
}

/// Of a share from 0 to 1. Some is never shown as none.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.05 => "under 0.1%".into(),
        percent => format!("{}%", figure(percent)),
    }
}

pub fn short(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.into(),
    }
}

/// `a, b and c`, or `a, b, c and 4 more`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    if items.len() > MOST_LISTED {
        let rest = items.drain(MOST_LISTED..).count();
        items.push(format!("{rest} more"));
    }
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}
