//! Runs the control law over the samples that Prometheus has stored.

use std::ops::Range;

use indicatif::ProgressBar;

use super::pods::PastPods;
use crate::cli::reporting::ingress_preset;
use crate::decide::law::{Episode, Record};
use crate::decide::{ChangeRecords, LimiterState, Observation, PlannerMemory, Settings, decide};
use crate::metrics::{Backend, History, Moment, Server};
use crate::policy::{Mode, Runtime, Seconds, StarvationPolicy, UnixTime, Verdict};
use crate::publish::{Message, units};
use crate::report::{Point, Timeline};

pub const DISCLAIMER: &str = "A replay cannot know what the remedies would have changed. The data is \
    what really happened, so episodes last as long as they did, and proposed replicas and limits \
    are first steps that nothing ever answered.";

#[derive(Default)]
pub struct Replay {
    pub timeline: Timeline,
    /// All episodes of the range. The record keeps only the last few.
    pub episodes: Vec<Episode>,
    pub record: Record,
    runtime: Option<Runtime>,
    pods: PastPods,
    /// For how long the verdict was `Unknown`.
    pub unknown_for: Seconds,
    unknown_because: String,
    partial: bool,
}

impl Replay {
    /// Replays the policy over `range`, and advances `progress` by the seconds that have been
    /// replayed.
    pub async fn run(
        source: &Server,
        policy: &StarvationPolicy,
        backends: &[Backend],
        range: Range<UnixTime>,
        progress: &ProgressBar,
    ) -> anyhow::Result<Self> {
        let (from, to) = (range.start, range.end);
        let settings = Settings::from(&policy.spec);
        let mut history = History::new(source, policy, ingress_preset(policy), backends, from, to);
        let (mut replay, mut memory) = (Self::default(), PlannerMemory::default());
        replay.runtime = policy.spec.runtime;
        let mut reached = from.floor();
        while let Some(page) = history.next_page().await? {
            for moment in page {
                progress.inc((moment.at - std::mem::replace(&mut reached, moment.at)) as u64);
                replay.step(&settings, moment, &mut memory);
            }
        }
        replay.record = memory.law.record;
        Ok(replay)
    }

    fn step(&mut self, settings: &Settings, moment: Moment, memory: &mut PlannerMemory) {
        let in_episode = self
            .episodes
            .last()
            .is_some_and(|episode| episode.end.is_none());
        let (fleet, readings) = (
            self.pods.fleet(&moment, in_episode),
            moment.measurements.readings,
        );
        self.partial |= readings.partial;
        let (wanted, records, limiter) = (
            fleet.wanted,
            ChangeRecords::default(),
            LimiterState::default(),
        );
        let observation = Observation::without_cluster(
            moment.at,
            Mode::Observe,
            records,
            readings,
            fleet,
            limiter,
        );
        let plan = decide(settings, &observation, memory);
        let Some(proposal) = plan.proposal() else {
            return;
        };

        let kept = &memory.law.record.episodes;
        if let Some(oldest) = kept.first() {
            let dropped_from_record = self
                .episodes
                .partition_point(|episode| episode.start < oldest.start);
            self.episodes
                .splice(dropped_from_record.., kept.iter().cloned());
        }
        let message = Message::for_runtime(proposal, self.runtime);
        if proposal.verdict == Verdict::Unknown {
            let previous = self.timeline.points.last();
            self.unknown_for += previous.map_or(0.0, |point| moment.at - point.at);
            let problem = moment.measurements.problem;
            self.unknown_because = problem.map_or(message.to_string(), |problem| problem.message);
        }
        let point = Point {
            replicas: (!moment.pods.is_empty()).then_some(wanted),
            proposed_replicas: proposal.replicas,
            proposed_limit: proposal.limit.map(Into::into),
            ..Point::new(moment.at, proposal)
        };
        self.timeline.push(point, message, false);
    }

    /// If the verdict was `Unknown` throughout, gives the last reason.
    pub fn why_no_verdict(&self) -> Option<&str> {
        let mut verdicts = self.timeline.points.iter().map(|point| point.verdict);
        (verdicts.all(|verdict| verdict == Verdict::Unknown)).then_some(&self.unknown_because)
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        // A short time without a verdict is normal, because a rate needs two scrapes.
        if self.unknown_for > 120.0 {
            let (span, cause) = (units::span(self.unknown_for), &self.unknown_because);
            notes.push(format!("For {span} there was no verdict: {cause}"));
        }
        if !self.pods.any_seen() {
            notes.push("No pod of the workload has metrics, so one replica is assumed.".into());
        }
        if self.partial {
            notes.push("Prometheus warned that some of its answers may be incomplete.".into());
        }
        notes
    }
}
