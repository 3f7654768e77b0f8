//! Reads the episodes and the state of evictions from a status.

use crate::decide::law::{Episode, Record};
use crate::policy::{EpisodeStatus, Mode, PolicyStatus, StarvationPolicy, UnixTime};
use crate::report::advice::Eviction;

/// The status's episodes, with the peaks that only the record has.
pub fn episodes(status: &PolicyStatus, record: &Record) -> Vec<Episode> {
    let merge = |episode: &EpisodeStatus| {
        let (episode, start) = (episode.clone(), UnixTime::from(&episode.start));
        let recorded = record
            .episodes
            .iter()
            .find(|recorded| recorded.start.floor() == start);
        Episode {
            start,
            end: episode.end.as_ref().map(UnixTime::from),
            verdict: episode.verdict,
            peak_replicas: episode.peak_replicas,
            cause: episode.cause,
            routes: episode.routes,
            threads: episode.threads,
            stuck_pods: episode.stuck_pods,
            blocked_in: episode.blocked_in,
            stacks: episode.stacks,
            totals: episode.totals,
            ..recorded.cloned().unwrap_or_default()
        }
    };
    status.episodes.iter().map(merge).collect()
}

/// What the policy does about a stuck pod, and whether the last episode's latest eviction was
/// refused.
pub fn eviction<'a>(policy: &StarvationPolicy, status: &'a PolicyStatus) -> Eviction<'a> {
    let spec = &policy.spec;
    let began = status.episodes.last().map(|episode| &episode.start);
    let mut attempts = status
        .actions
        .iter()
        .filter(|action| Some(&action.at) >= began);
    match attempts.rfind(|action| action.reason.starts_with("Evict")) {
        _ if spec.eviction.is_none() => Eviction::Off,
        _ if spec.suspend || status.mode.unwrap_or(spec.mode) == Mode::Observe => {
            Eviction::NotEnforced
        }
        Some(last) if last.reason == "EvictionRefused" => Eviction::Refused(&last.message),
        _ => Eviction::On,
    }
}
