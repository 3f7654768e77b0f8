//! The totals of episodes, and the counters.

use super::*;
use crate::decide::law::{Episode, Finding, Harm, PlannedLimit, Proposal, Shortfall};
use crate::decide::totals::Tally;
use crate::policy::{EpisodeTotals, Limit, LimitBy, LimitKind, LimitWhen, ReplicasUndo};

const LIMIT: Limit = Limit {
    kind: LimitKind::Concurrency,
    per_counter: 8,
};

/// A service that rests at 2 replicas, whose episodes and remedies the test dictates.
struct Night {
    workload: RaisedWorkload,
    settings: Settings,
    proposal: Proposal,
    episodes: Vec<Episode>,
    tally: Tally,
}

impl Night {
    fn new(mode: Mode) -> Self {
        let mut night = Self {
            workload: RaisedWorkload::to(2, PodSupply::default()),
            settings: Settings::default(),
            proposal: Proposal::default(),
            episodes: Vec::new(),
            tally: Tally::default(),
        };
        night.workload.observation.policy.mode = mode;
        night.run(1);
        night.open();
        night
    }

    fn pass(&mut self, last_start: Option<UnixTime>) {
        let observation = &self.workload.observation;
        let mut plan = Plan::unchanged(observation.records.clone());
        plan.assessment = Assessment::Made(Box::new(self.proposal.clone()));
        let episodes = &mut self.episodes;
        (self.tally).update(&self.settings, observation, &plan, episodes, last_start);
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.workload.observation.now += 1.0;
            self.pass(self.episodes.last().map(|last| last.start));
        }
    }

    fn open(&mut self) {
        let last_start = self.episodes.last().map(|last| last.start);
        self.episodes.push(Episode {
            start: self.workload.observation.now,
            ..Episode::default()
        });
        self.pass(last_start);
    }

    fn close(&mut self) {
        self.episodes.last_mut().unwrap().end = Some(self.workload.observation.now);
    }

    fn hold(&mut self, replicas: u32, limit: Option<Limit>, rejected: Option<f64>) {
        self.workload.observation.records.replicas = (replicas > 2).then(|| ReplicasUndo {
            target: Default::default(),
            autoscaler: None,
            original: Some(2),
            floor: None,
            written: replicas,
            replacing: None,
        });
        let ingress = self.workload.service().ingress.as_mut().unwrap();
        ingress.as_mut().unwrap().limiter.in_force = limit;
        self.proposal.own_rejections = rejected;
    }

    fn totals(&self, episode: usize) -> &EpisodeTotals {
        self.episodes[episode].totals.as_ref().unwrap()
    }

    fn cost(&self, episode: usize) -> (Option<f64>, f64, bool) {
        let totals = self.totals(episode);
        (
            totals.rejected_requests(),
            totals.added_replica_seconds,
            totals.counting,
        )
    }
}

#[test]
fn remedies_count_until_they_are_given_back_and_then_the_record_is_still() {
    let mut night = Night::new(Mode::Enforce);
    night.hold(5, Some(LIMIT), Some(10.0));
    night.run(60);
    night.close();
    night.hold(4, Some(LIMIT), Some(1.0));
    night.run(100);
    assert_eq!(night.cost(0), (Some(700.0), 380.0, true));
    night.hold(2, None, Some(0.0));
    night.run(1);
    let stored = night.episodes.clone();
    night.run(100);
    assert_eq!(night.cost(0), (Some(700.0), 380.0, false));
    assert_eq!(night.episodes, stored);
    let counters = night.tally.counters;
    assert_eq!(
        (
            counters.episodes,
            counters.rejected_requests,
            counters.added_replica_seconds
        ),
        (1, 700.0, 380.0)
    );
}

#[test]
fn the_next_episode_takes_over_the_remedies() {
    let mut night = Night::new(Mode::Enforce);
    night.hold(3, None, Some(0.0));
    night.run(10);
    night.close();
    night.run(20);
    night.open();
    night.run(5);
    assert_eq!(night.cost(0), (Some(0.0), 30.0, false));
    assert_eq!(night.cost(1), (Some(0.0), 5.0, true));
}

#[test]
fn rejections_that_were_not_counted_are_unknown() {
    let mut night = Night::new(Mode::Enforce);
    night.hold(2, None, None);
    night.run(10);
    assert_eq!(night.cost(0).0, Some(0.0), "only a limit rejects");
    night.hold(2, Some(LIMIT), None);
    night.run(10);
    assert_eq!(
        (night.cost(0).0, night.totals(0).uncounted_seconds),
        (None, 10.0)
    );
    assert_eq!(night.tally.counters.uncounted_seconds, 10.0);
}

#[test]
fn a_new_process_continues_the_totals_and_starts_its_own_counters() {
    let mut night = Night::new(Mode::Enforce);
    night.hold(5, Some(LIMIT), Some(10.0));
    night.run(10);
    night.episodes = serde_json::from_value(serde_json::json!(night.episodes)).unwrap();
    night.tally = Tally::default();
    night.workload.observation.now += 19.0;
    night.run(11);
    let totals = night.totals(0);
    assert_eq!(night.cost(0), (None, 120.0, true));
    assert_eq!(
        (totals.counted_rejections, totals.uncounted_seconds),
        (200.0, 20.0)
    );
    let counters = night.tally.counters;
    assert_eq!(
        (counters.episodes, counters.added_replica_seconds),
        (0, 30.0)
    );
}

#[test]
fn an_episode_that_an_earlier_release_opened_has_no_totals() {
    let mut night = Night::new(Mode::Enforce);
    (night.episodes[0].totals, night.tally) = (None, Tally::default());
    night.hold(5, Some(LIMIT), Some(10.0));
    night.run(10);
    assert_eq!(night.episodes[0].totals, None);
}

#[test]
fn a_standing_limit_belongs_to_an_episode_only_while_that_is_open() {
    let mut night = Night::new(Mode::Enforce);
    night.settings.limiting = Some(LimitSettings {
        when: LimitWhen::Always,
        by: LimitBy::Auto,
        min_rate: 1.0,
        max_rate: None,
    });
    night.hold(2, Some(LIMIT), Some(2.0));
    night.run(9);
    night.close();
    night.run(41);
    assert_eq!(night.cost(0), (Some(20.0), 0.0, false));
    assert_eq!(night.tally.counters.rejected_requests, 100.0);
}

#[test]
fn an_observed_episode_keeps_what_would_have_been_done() {
    let mut night = Night::new(Mode::Observe);
    for (replicas, total, needed) in [(6, 16.0, 14), (6, 20.0, 9), (4, 30.0, 7)] {
        night.proposal.explanation.finding = Finding::Over(Harm::Latency);
        night.proposal.replicas = Some(replicas);
        night.proposal.limit = Some(PlannedLimit {
            written: LIMIT,
            total,
        });
        night.proposal.shortfall = Some(Shortfall::AtMaximum { needed, maximum: 6 });
        night.run(10);
    }
    let totals = night.totals(0);
    assert_eq!(
        (
            totals.mode,
            totals.proposed_replicas,
            totals.needed_replicas
        ),
        (Mode::Observe, Some(6), Some(9))
    );
    assert_eq!(totals.proposed_limit.unwrap().total, 16.0);
    assert_eq!(night.cost(0), (Some(0.0), 0.0, true));
}
