//! The control law, run over what Prometheus remembers.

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
pub struct Past {
    pub timeline: Timeline,
    /// All of them, where the record keeps only the last few.
    pub episodes: Vec<Episode>,
    pub record: Record,
    runtime: Option<Runtime>,
    pods: PastPods,
    /// For how long the verdict was `Unknown`, and the last reason why.
    pub blind_for: Seconds,
    blind_because: String,
    partial: bool,
}

impl Past {
    /// `progress` moves on by the seconds that have been replayed.
    pub async fn replay(
        source: &Server,
        policy: &StarvationPolicy,
        backends: &[Backend],
        (from, to): (UnixTime, UnixTime),
        progress: &ProgressBar,
    ) -> anyhow::Result<Self> {
        let settings = Settings::from(&policy.spec);
        let mut history = History::new(source, policy, ingress_preset(policy), backends, from, to);
        let (mut past, mut memory) = (Self::default(), PlannerMemory::default());
        past.runtime = policy.spec.runtime;
        let mut reached = from.floor();
        while let Some(page) = history.next_page().await? {
            for moment in page {
                progress.inc((moment.at - std::mem::replace(&mut reached, moment.at)) as u64);
                past.step(&settings, moment, &mut memory);
            }
        }
        past.record = memory.law.record;
        Ok(past)
    }

    fn step(&mut self, settings: &Settings, moment: Moment, memory: &mut PlannerMemory) {
        let in_episode = self.episodes.last().is_some_and(|it| it.end.is_none());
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
        let seen = Observation::without_cluster(
            moment.at,
            Mode::Observe,
            records,
            readings,
            fleet,
            limiter,
        );
        let plan = decide(settings, &seen, memory);
        let Some(proposal) = plan.proposal() else {
            return;
        };

        let kept = &memory.law.record.episodes;
        if let Some(oldest) = kept.first() {
            let forgotten = self.episodes.partition_point(|it| it.start < oldest.start);
            self.episodes.splice(forgotten.., kept.iter().cloned());
        }
        let message = Message::for_runtime(proposal, self.runtime);
        if proposal.verdict == Verdict::Unknown {
            let previous = self.timeline.points.last();
            self.blind_for += previous.map_or(0.0, |point| moment.at - point.at);
            let problem = moment.measurements.problem;
            self.blind_because = problem.map_or(message.to_string(), |it| it.message);
        }
        let point = Point {
            replicas: (!moment.pods.is_empty()).then_some(wanted),
            proposed_replicas: proposal.replicas,
            proposed_limit: proposal.limit.map(Into::into),
            ..Point::new(moment.at, proposal)
        };
        self.timeline.push(point, message, false);
    }

    /// The cause, if no verdict was ever reached.
    pub fn wholly_blind(&self) -> Option<&str> {
        let mut verdicts = self.timeline.points.iter().map(|point| point.verdict);
        (verdicts.all(|verdict| verdict == Verdict::Unknown)).then_some(&self.blind_because)
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        // The first rates of any series take a scrape or two.
        if self.blind_for > 120.0 {
            let (span, cause) = (units::span(self.blind_for), &self.blind_because);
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
