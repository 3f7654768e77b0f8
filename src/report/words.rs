//! What each runtime calls the parts of its pool.

use crate::{policy::Runtime, publish::slot_names};

#[derive(Clone, Copy)]
pub struct Words {
    /// What serves one request.
    pub thread: &'static str,
    pub threads: &'static str,
}

impl Words {
    pub fn of(runtime: Option<Runtime>) -> Self {
        let (thread, threads) = slot_names(runtime);
        Self { thread, threads }
    }

    /// Respells the product's own text. A user's must be added afterwards.
    pub fn spell(self, text: &str) -> String {
        let text = text
            .replace("threads", self.threads)
            .replace("thread", self.thread);
        text.replace("a event loop", "the event loop")
    }
}

/// `a, b and c`, or `a, b, c and 4 more`.
pub fn listed(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [first @ .., last] if first.len() < 4 => format!("{} and {last}", first.join(", ")),
        _ => format!("{} and {} more", items[..3].join(", "), items.len() - 3),
    }
}
