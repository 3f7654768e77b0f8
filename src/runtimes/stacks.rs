//! What the readers of all thread dumps share.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::policy::{BlockedFrame, PodEndpoint};

const FRAMES_KEPT: usize = 5;
const LONGEST_NAME: usize = 120;

/// Where a runtime's tool serves a thread dump, and how to read the dump.
#[derive(Clone, Copy)]
pub struct StackFormat {
    pub tool: &'static str,
    /// Gives the dump's path on a port of a pod. A policy cannot choose the path, because the same
    /// tools also serve heap dumps and environment variables.
    pub path: fn(&PodEndpoint, u16) -> String,
    /// Tells the user what to check if the tool does not answer.
    pub needs: &'static str,
    /// Gives the threads of the pool that are working on a request.
    pub parse: fn(&[u8]) -> serde_json::Result<Vec<BlockedThread>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockedThread {
    /// The innermost method that belongs to the application.
    frame: String,
    /// The call that this method is waiting for.
    under: Option<String>,
}

impl BlockedThread {
    pub(super) fn new(frame: &str, under: Option<&str>) -> Self {
        Self {
            frame: sanitize(frame),
            under: under.map(sanitize),
        }
    }
}

/// Shortens a name and drops unusual characters, because a pod can send any text, and the name is
/// shown in terminals and web pages.
fn sanitize(name: &str) -> String {
    let is_plain = |c: &char| c.is_alphanumeric() || "._$() ".contains(*c);
    name.chars().filter(is_plain).take(LONGEST_NAME).collect()
}

/// The few frames in which most threads are blocked, the commonest first.
pub fn commonest_frames(threads: Vec<BlockedThread>) -> Vec<BlockedFrame> {
    let mut counts = BTreeMap::<BlockedThread, u32>::new();
    for thread in threads {
        *counts.entry(thread).or_default() += 1;
    }
    let counted = |(BlockedThread { frame, under }, count)| BlockedFrame {
        frame,
        under,
        count,
    };
    let mut frames: Vec<_> = counts.into_iter().map(counted).collect();
    frames.sort_by_key(|frame| Reverse(frame.count));
    frames.truncate(FRAMES_KEPT);
    frames
}

#[cfg(test)]
impl StackFormat {
    /// The commonest frames of a dump, each as one line of text.
    pub(super) fn summarize(self, dump: &str) -> Vec<String> {
        let line = |blocked: BlockedFrame| {
            let under = blocked.under.as_deref().unwrap_or("nothing");
            format!("{} {} under {under}", blocked.count, blocked.frame)
        };
        let frames = commonest_frames((self.parse)(dump.as_bytes()).unwrap());
        frames.into_iter().map(line).collect()
    }
}
