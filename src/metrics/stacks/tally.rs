//! Counts the places where threads wait.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::policy::BlockedFrame;

const FRAMES_KEPT: usize = 5;
const LONGEST_NAME: usize = 120;

/// Where one thread is.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    frame: String,
    under: Option<String>,
}

impl Wait {
    pub fn new(frame: &str, under: Option<&str>) -> Self {
        Self {
            frame: plain(frame),
            under: under.map(plain),
        }
    }
}

/// A pod can send anything, and these names go to terminals and web pages.
fn plain(name: &str) -> String {
    let is_plain = |c: &char| c.is_alphanumeric() || "._$() ".contains(*c);
    name.chars().filter(is_plain).take(LONGEST_NAME).collect()
}

pub fn commonest(waits: Vec<Wait>) -> Vec<BlockedFrame> {
    let mut counts = BTreeMap::<Wait, u32>::new();
    for wait in waits {
        *counts.entry(wait).or_default() += 1;
    }
    let blocked = |(Wait { frame, under }, count)| BlockedFrame {
        frame,
        under,
        count,
    };
    let mut frames: Vec<_> = counts.into_iter().map(blocked).collect();
    frames.sort_by_key(|it| Reverse(it.count));
    frames.truncate(FRAMES_KEPT);
    frames
}
