//! The episodes and verdicts that the operator reported for all policies, read with two queries.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Server;
use super::journal::word;
use super::server::{QueryError, ReplyLimits, Series, When};
use crate::metrics::interval::SHORTEST_INTERVAL;
use crate::metrics::promql;
use crate::policy::{
    Cause, EpisodeStatus, EpisodeTotals, LimitKind, Mode, PolicyKey, ProposedLimit, UnixTime,
    Verdict,
};

/// The verdicts are sampled this many times. That is about every 50 minutes in a week, which does
/// not keep step with hourly jobs.
const SAMPLES: f64 = 200.0;

#[derive(Default)]
pub struct PolicyJournal {
    /// Oldest first.
    pub episodes: Vec<EpisodeStatus>,
    /// The verdict at even steps through the period. `None` where the operator was not scraped.
    pub verdicts: Vec<(UnixTime, Option<Verdict>)>,
}

/// The series of `unstarve_episode` that belong to one episode.
#[derive(Default)]
struct EpisodeSeries {
    figures: BTreeMap<String, f64>,
    /// The labels of the latest `countedUntil`.
    words: (Option<Mode>, Option<Verdict>, Option<Cause>),
}

impl Server {
    /// Reads the journal of each policy in one namespace, or in all. Also says whether the answers
    /// may be partial.
    pub async fn fleet_journal(
        &self,
        namespace: Option<&str>,
        from: UnixTime,
        to: UnixTime,
    ) -> Result<(BTreeMap<PolicyKey, PolicyJournal>, bool), QueryError> {
        let scope =
            self.scope(namespace.map(|name| format!("namespace=\"{}\"", promql::string(name))));
        let (mut journals, mut episodes) = (BTreeMap::new(), BTreeMap::new());

        let step = ((to - from) / SAMPLES).ceil().max(SHORTEST_INTERVAL);
        let count = ((to - from) / step) as usize + 1;
        let steps = When::Steps {
            start: from,
            step,
            count,
        };
        // An earlier release exported verdicts and no episodes, so its time does not count.
        let query = format!(
            "max by (namespace, policy, verdict) (unstarve_policy_verdict{{{scope}}}) \
             and on (namespace, policy) unstarve_policy_episodes_total{{{scope}}}"
        );
        let sampled = self.query(&query, steps, ReplyLimits::SHARED, |series| {
            let journal = journals
                .entry(key(&series))
                .or_insert_with(|| PolicyJournal {
                    episodes: Vec::new(),
                    verdicts: (0..count)
                        .map(|index| (from + step * index as f64, None))
                        .collect(),
                });
            for index in series.points().filter_map(|(time, _)| steps.index_of(time)) {
                journal.verdicts[index].1 = word(series.label("verdict"));
            }
        });

        let query = format!(
            "max by (namespace, policy, start, figure, mode, verdict, cause) \
             (max_over_time(unstarve_episode{{{scope}}}[{}s]))",
            (to - from).ceil()
        );
        let listed = self.query(&query, When::At(to), ReplyLimits::SHARED, |series| {
            if let Ok(start) = series.label("start").parse::<u32>() {
                let episode: &mut EpisodeSeries =
                    episodes.entry((key(&series), start)).or_default();
                episode.add(&series);
            }
        });

        let (sampled, listed) = futures::try_join!(sampled, listed)?;
        for ((key, start), series) in episodes {
            let journal = journals.entry(key).or_default();
            journal.episodes.extend(series.episode(start.into()));
        }
        Ok((journals, sampled || listed))
    }
}

fn key(series: &Series) -> PolicyKey {
    PolicyKey {
        namespace: series.label("namespace").into(),
        name: series.label("policy").into(),
    }
}

impl EpisodeSeries {
    fn add(&mut self, series: &Series) {
        let name = series.label("figure");
        let is_highest = |value: &f64| self.figures.get(name).is_none_or(|known| known < value);
        let values = series.points().map(|(_, value)| value);
        let Some(value) = values.filter(|value| value.is_finite()).find(is_highest) else {
            return;
        };
        self.figures.insert(name.into(), value);
        if name == "countedUntil" {
            let [mode, verdict, cause] =
                ["mode", "verdict", "cause"].map(|name| series.label(name));
            self.words = (word(mode), word(verdict), word(cause));
        }
    }

    /// Gives `None` if a figure that every episode has is missing.
    fn episode(&self, start: f64) -> Option<EpisodeStatus> {
        let figure = |name: &str| self.figures.get(name).copied();
        let count = |name| figure(name).map(|count| count as u32);
        let time = |seconds| Time::from(UnixTime::from_secs(seconds));
        let limit = |name, kind| figure(name).map(|total| ProposedLimit { kind, total });
        let (mode, verdict, cause) = self.words;
        let totals = EpisodeTotals {
            counting: figure("final").is_none(),
            counted_rejections: figure("countedRejections")?,
            uncounted_seconds: figure("uncountedSeconds")?,
            added_replica_seconds: figure("addedReplicaSeconds")?,
            needed_replicas: count("neededReplicas"),
            proposed_replicas: count("proposedReplicas"),
            proposed_limit: limit("proposedConcurrency", LimitKind::Concurrency)
                .or(limit("proposedRate", LimitKind::Rate)),
            proposed_eviction: figure("proposedEviction").is_some(),
            ..EpisodeTotals::new(mode?, time(figure("countedUntil")?))
        };
        Some(EpisodeStatus {
            start: time(start),
            end: figure("end").map(time),
            verdict: verdict.unwrap_or_default(),
            peak_replicas: count("peakReplicas")?,
            cause,
            routes: Vec::new(),
            threads: None,
            stuck_pods: Vec::new(),
            blocked_in: Vec::new(),
            stacks: None,
            totals: Some(totals),
        })
    }
}
