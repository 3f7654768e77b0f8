//! The report on a period of many policies: their episodes, and which are ready for `Enforce`.

pub mod html;
pub mod json;
pub mod terminal;

use std::collections::BTreeMap;

use serde::Serialize;

use super::totals::{self, Cost};
use super::{Column, Table, story};
use crate::decide::law::Episode;
use crate::policy::{Mode, PolicyKey, Runtime, Seconds, UnixTime};
use crate::publish::units;
use crate::runtimes;

pub struct History {
    pub title: String,
    pub from: UnixTime,
    pub until: UnixTime,
    /// The policy that spent the longest in episodes is first.
    pub policies: Vec<PolicyHistory>,
    /// What the report cannot know, or could not read.
    pub notes: Vec<String>,
}

pub struct PolicyHistory {
    pub key: PolicyKey,
    /// The mode in effect now. `None` if the policy has been deleted.
    pub mode: Option<Mode>,
    pub runtime: Option<Runtime>,
    /// Oldest first.
    pub episodes: Vec<Episode>,
    /// Episodes of the period before this moment may be missing.
    pub missing_before: Option<UnixTime>,
    /// Episodes after this moment are missing, because nobody has written the status since.
    pub missing_after: Option<UnixTime>,
    /// Why an observed policy is not ready for `Enforce`.
    pub obstacles: Vec<Obstacle>,
}

#[derive(Serialize)]
pub struct Obstacle {
    pub reason: &'static str,
    pub message: String,
}

impl PolicyHistory {
    pub fn name(&self) -> String {
        format!("{}/{}", self.key.namespace, self.key.name)
    }

    /// The time between `from` and `until` that was spent in episodes.
    pub fn time_in_episodes(&self, from: UnixTime, until: UnixTime) -> Seconds {
        let within = |episode: &Episode| episode.end.unwrap_or(until) - episode.start.max(from);
        (self.episodes.iter()).fold(0.0, |sum, episode| sum + within(episode).max(0.0))
    }

    fn is_complete(&self) -> bool {
        self.missing_before.is_none() && self.missing_after.is_none()
    }

    /// `None` unless the policy is observed.
    fn is_ready_for_enforce(&self) -> Option<bool> {
        (self.mode == Some(Mode::Observe)).then_some(self.obstacles.is_empty())
    }

    fn why(&self, episode: &Episode) -> Option<String> {
        story::summarise(episode, runtimes::words(self.runtime))
    }

    /// An episode's causes, and then what its remedies cost or would have been.
    fn describe(&self, episode: &Episode) -> String {
        let why = self
            .why(episode)
            .unwrap_or("The cause was not measured.".into());
        let outcome = totals::outcome(episode).unwrap_or("Its totals were not recorded.".into());
        format!("{why} {outcome}")
    }
}

impl History {
    fn with_episodes(&self) -> impl Iterator<Item = &PolicyHistory> {
        (self.policies.iter()).filter(|policy| !policy.episodes.is_empty())
    }

    fn summary(&self) -> String {
        let episodes = || self.policies.iter().flat_map(|policy| &policy.episodes);
        let policies = match self.policies.len() {
            1 => "1 policy".into(),
            count => format!("{} policies", units::number(count as f64)),
        };
        let mut sentences = vec![match self.with_episodes().count() {
            0 => format!("No episode is on record for {policies}."),
            affected => {
                let episodes = units::count(episodes().count(), "episode");
                format!("{affected} of {policies} had {episodes}.")
            }
        }];
        sentences.extend(Cost::of(episodes()).map(|cost| cost.describe()));
        let observed = self
            .policies
            .iter()
            .filter_map(PolicyHistory::is_ready_for_enforce);
        let (observed, ready) = (observed.count(), self.ready().len());
        if observed > 0 {
            sentences.push(format!(
                "Ready for Enforce: {ready} of the {observed} in Observe."
            ));
        }
        if !self.policies.iter().all(PolicyHistory::is_complete) {
            sentences.push("Some episodes may be missing.".into());
        }
        sentences.join(" ")
    }

    /// A row for each policy that had an episode.
    fn overview(&self) -> Table {
        let cost = |policy: &PolicyHistory| Cost::of(&policy.episodes);
        let columns: [Column<&PolicyHistory>; 6] = [
            ("Policy", &|policy| Some(policy.name())),
            ("Mode", &|policy| {
                Some(
                    policy
                        .mode
                        .map_or("deleted".into(), |mode| format!("{mode:?}")),
                )
            }),
            ("Episodes", &|policy| {
                let more = if policy.is_complete() { "" } else { "+" };
                Some(format!("{}{more}", policy.episodes.len()))
            }),
            ("Lasting", &|policy| {
                Some(units::span(policy.time_in_episodes(self.from, self.until)))
            }),
            ("Rejected", &|policy| Some(cost(policy)?.rejected())),
            ("Replica-minutes", &|policy| {
                Some(cost(policy)?.replica_minutes())
            }),
        ];
        Table::without_empty_columns(&Vec::from_iter(self.with_episodes()), &columns)
    }

    fn lasted(&self, episode: &Episode) -> String {
        match episode.end {
            Some(end) => units::span(end - episode.start),
            None => format!("{} so far", units::span(self.until - episode.start)),
        }
    }

    /// The names of the observed policies that have no obstacle.
    fn ready(&self) -> Vec<String> {
        let policies = self.policies.iter();
        let ready = policies.filter(|policy| policy.is_ready_for_enforce() == Some(true));
        let mut names: Vec<_> = ready.map(PolicyHistory::name).collect();
        names.sort();
        names
    }

    /// Each obstacle's message, with the names of the policies that have it.
    fn not_ready(&self) -> Vec<(&str, Vec<String>)> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for policy in &self.policies {
            for obstacle in &policy.obstacles {
                let names = groups.entry((obstacle.reason, &*obstacle.message));
                names.or_default().push(policy.name());
            }
        }
        let groups = groups.into_iter();
        groups
            .map(|((_, message), names)| (message, names))
            .collect()
    }
}
