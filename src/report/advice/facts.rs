//! The input and the output of the advice.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::decide::law::{Capacity, Episode};
use crate::policy::{BlockedFrame, Runtime, Verdict};
use crate::report::Point;
use crate::runtimes::{self, RuntimeAdvice, Words};

#[derive(Clone, Copy, Default)]
pub struct Facts<'a> {
    pub runtime: Option<Runtime>,
    /// The latest verdict.
    pub verdict: Verdict,
    pub capacity: Option<Capacity>,
    /// The resting replicas.
    pub replicas: Option<u32>,
    /// The policy has a standing limit.
    pub limit_stands: bool,
    pub episodes: &'a [Episode],
    pub points: &'a [Point],
    /// The latest figures, which are used if `points` is empty.
    pub latest: Option<Point>,
    /// The workload's namespace, for the commands in the advice.
    pub namespace: Option<&'a str>,
    pub eviction: Eviction<'a>,
    /// The policy has `stacks`.
    pub takes_stacks: bool,
}

/// What the policy does about a stuck pod.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Eviction<'a> {
    #[default]
    Off,
    /// The policy allows eviction, but is suspended or only observes.
    NotEnforced,
    On,
    /// The last eviction was refused, with this message.
    Refused(&'a str),
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub topic: Topic,
    pub finding: String,
    /// What to do. Backticks mark code.
    pub action: String,
    /// The numbers behind the finding.
    pub figures: BTreeMap<&'static str, f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Topic {
    StuckPod,
    BlockedIn,
    Route,
    Dependency,
    Cpu,
    Memory,
    Slow,
    BreakingPoint,
    BlockingCost,
    ThreadsHeld,
    OutboundCalls,
    Trend,
}

impl Facts<'_> {
    /// The current verdict if it names a cause, or else the verdict of the last episode.
    pub(super) fn cause(&self) -> Option<Verdict> {
        match self.verdict {
            Verdict::Healthy | Verdict::Shedding | Verdict::Unknown => {
                self.episodes.last().map(|episode| episode.verdict)
            }
            verdict => Some(verdict),
        }
    }

    pub(super) fn lacks_cpu_or_memory(&self) -> bool {
        matches!(
            self.cause(),
            Some(Verdict::CpuBound | Verdict::MemoryBound | Verdict::NodeBound)
        )
    }

    /// Whether the cause allows advice about requests that occupy the pool.
    pub(super) fn is_about_the_pool(&self) -> bool {
        !self.lacks_cpu_or_memory() && self.cause() != Some(Verdict::StuckPod)
    }

    pub(super) fn words(&self) -> &'static Words {
        runtimes::words(self.runtime)
    }

    pub(super) fn runtime_advice(&self) -> &'static RuntimeAdvice {
        runtimes::advice(self.runtime)
    }

    /// The commonest frame of the last episode.
    pub(super) fn blocked_in(&self) -> Option<&BlockedFrame> {
        self.episodes.last()?.blocked_in.first()
    }

    /// A sentence that recommends `stacks`, followed by a space. It is empty if the policy already
    /// has `stacks`, or if the runtime's stacks cannot be read.
    pub(super) fn how_to_see_stacks(&self) -> &'static str {
        match self.runtime.and_then(runtimes::stack_format) {
            Some(_) if !self.takes_stacks => {
                "With `stacks` in the policy, unstarve names the call as the next episode opens. "
            }
            _ => "",
        }
    }
}
