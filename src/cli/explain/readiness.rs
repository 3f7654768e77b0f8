//! Finds the reasons why an observed policy is not ready for `Enforce`.

use std::ops::Range;

use serde_json::Value;

use crate::policy::{ConditionType, PolicyStatus, Seconds, Signal, SourceName, UnixTime, Verdict};
use crate::publish::units::{percent, span, truncated};
use crate::report::history::{Obstacle, PolicyHistory};

/// A younger policy has not seen a day's peaks and batch jobs.
const SHORTEST_TRIAL: Seconds = 86_400.0;
/// A state that lasts for a larger share of the time is the service's normal state, and not an
/// incident.
const MOST_SHARE: f64 = 0.05;
/// A problem's message may hold a whole query.
const LONGEST_PROBLEM: usize = 240;

pub struct Evidence<'a> {
    /// As JSON, because the spec may be invalid.
    pub spec: &'a Value,
    pub status: &'a PolicyStatus,
    pub history: &'a PolicyHistory,
    /// The verdicts that Prometheus has, at even steps through the period.
    pub verdicts: Vec<Verdict>,
    pub created: UnixTime,
    pub period: &'a Range<UnixTime>,
}

impl Evidence<'_> {
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let found = match self.history.missing_after {
            Some(_) => {
                let message = "No operator writes the policy's status. Check that the operator \
                               runs, and that it watches this namespace.";
                vec![("Stale", Some(message.into()))]
            }
            None => vec![
                ("NotReady", self.problem()),
                ("TooNew", self.too_new()),
                ("NoRemedy", self.no_remedy()),
                ("WaitUnmeasured", self.wait_unmeasured()),
                ("OftenUnknown", self.often_unknown()),
                ("OftenSlow", self.often_slow()),
                ("OftenStarved", self.often_starved()),
                ("MaximumTooLow", self.maximum_too_low()),
                ("NodeBound", self.node_bound()),
            ],
        };
        let found = found.into_iter();
        let obstacles = found.filter_map(|(reason, message)| {
            Some(Obstacle {
                reason,
                message: message?,
            })
        });
        obstacles.collect()
    }

    fn problem(&self) -> Option<String> {
        let ready = self.status.condition(ConditionType::Ready)?;
        let message = truncated(&ready.message, LONGEST_PROBLEM);
        (ready.status != "True")
            .then(|| format!("The policy is not ready. {}: {message}", ready.reason))
    }

    fn too_new(&self) -> Option<String> {
        let message = "The policy is less than a day old. Observe the service through its daily \
                       peak and its batch jobs first.";
        (self.period.end - self.created < SHORTEST_TRIAL).then(|| message.into())
    }

    fn no_remedy(&self) -> Option<String> {
        let message = "The policy allows no remedy, so Enforce would change nothing. Add \
                       `scaling`, `rateLimit` or `eviction`.";
        let remedies = ["scaling", "rateLimit", "eviction"];
        (remedies.iter().all(|name| self.spec[name].is_null())).then(|| message.into())
    }

    fn wait_unmeasured(&self) -> Option<String> {
        let message = "Nothing measures the wait for a thread, so starvation would go unnoticed. \
                       `status.sources` says why the queue probe does not reach the pods. Mend \
                       that, or set `runtime`.";
        let sources = self.status.sources.iter();
        let sources = sources.filter(|source| source.source != SourceName::None);
        let mut signals = sources.flat_map(|source| &source.signals);
        let is_measured = signals
            .any(|signal| matches!(signal, Signal::QueueWait | Signal::Queue | Signal::Busy));
        (!is_measured && self.status.is_true(ConditionType::Ready)).then(|| message.into())
    }

    /// Says for how much of the time the service had `verdict`, if that is too much. Without
    /// Prometheus, only the present verdict is known.
    fn how_often(&self, verdict: Verdict) -> Option<String> {
        if self.verdicts.is_empty() {
            let is_now =
                self.status.verdict == verdict && self.status.is_true(ConditionType::Ready);
            return is_now.then(|| format!("The verdict is {verdict} now"));
        }
        let count = self
            .verdicts
            .iter()
            .filter(|seen| **seen == verdict)
            .count();
        let share = count as f64 / self.verdicts.len() as f64;
        (share > MOST_SHARE).then(|| {
            format!(
                "The verdict was {verdict} for {} of the time",
                percent(share)
            )
        })
    }

    fn often_unknown(&self) -> Option<String> {
        Some(format!(
            "{}, so episodes may have gone unnoticed. `unstarve explain NAME` shows which signal is \
             missing.",
            self.how_often(Verdict::Unknown)?
        ))
    }

    fn often_slow(&self) -> Option<String> {
        Some(format!(
            "{}: the service misses its objective with no sign of starvation. Raise the objective \
             until normal traffic meets it.",
            self.how_often(Verdict::Slow)?
        ))
    }

    fn often_starved(&self) -> Option<String> {
        let (from, until) = (self.period.start.max(self.created), self.period.end);
        // In a short period, one incident would be a large share.
        let share = self.history.time_in_episodes(from, until) / (until - from).max(SHORTEST_TRIAL);
        (share > MOST_SHARE).then(|| {
            format!(
                "The service spent {} in episodes, so Enforce would hold remedies for much of each \
                 day. Give the service more replicas or threads first.",
                span(self.history.time_in_episodes(from, until))
            )
        })
    }

    fn maximum_too_low(&self) -> Option<String> {
        let episodes = self.history.episodes.iter();
        let needed = episodes
            .filter_map(|episode| episode.totals.as_ref()?.needed_replicas)
            .max()?;
        let maximum = self.spec["scaling"]["maxReplicas"].as_u64()?;
        (u64::from(needed) > maximum).then(|| {
            format!(
                "An episode needed {needed} replicas, and `scaling.maxReplicas` is {maximum}. \
                 Raise it, or accept that such a peak is not served in full."
            )
        })
    }

    fn node_bound(&self) -> Option<String> {
        let message = "In an episode the pods' nodes were short of CPU, and added pods may land on \
                       those nodes. Set CPU requests that match the pods' use, or add nodes.";
        let mut episodes = self.history.episodes.iter();
        episodes
            .any(|episode| episode.verdict == Verdict::NodeBound)
            .then(|| message.into())
    }
}
