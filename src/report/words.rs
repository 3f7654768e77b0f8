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
