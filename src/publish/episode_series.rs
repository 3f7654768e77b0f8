//! The series of single episodes. With them a Prometheus keeps each episode for longer than the
//! status does, and a report reads a few short series in place of every policy's whole history.

use std::fmt;

use prometheus_client::{encoding::DescriptorEncoder, metrics::MetricType};

use crate::policy::{EpisodeStatus, LimitKind, PolicyKey, PolicyStatus, Seconds, UnixTime};

/// An episode is exported for this long after its totals are final, so that several scrapes see it.
const EXPORTED_FOR: Seconds = 600.0;

/// The episodes that are exported now.
pub fn recent(status: &PolicyStatus, now: UnixTime) -> Vec<EpisodeStatus> {
    let is_recent = |episode: &&EpisodeStatus| {
        (episode.totals.iter())
            .any(|totals| now - UnixTime::from(&totals.counted_until) < EXPORTED_FOR)
    };
    status.episodes.iter().filter(is_recent).cloned().collect()
}

pub fn encode<'a>(
    policies: impl Iterator<Item = (&'a PolicyKey, Vec<EpisodeStatus>)>,
    encoder: &mut DescriptorEncoder,
) -> fmt::Result {
    let help = "The figures of a recent episode, whose start in Unix time is a label";
    let mut family =
        encoder.encode_descriptor("unstarve_episode", help, None, MetricType::Gauge)?;
    for (key, episodes) in policies {
        for episode in &episodes {
            let start = episode.start.0.as_second().to_string();
            for (figure, words, value) in figures(episode) {
                let mut labels = vec![
                    ("namespace", &*key.namespace),
                    ("policy", &*key.name),
                    ("start", &*start),
                    ("figure", figure),
                ];
                labels.extend(words.iter().map(|(name, word)| (*name, &**word)));
                family.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
    }
    Ok(())
}

/// A figure's name, its further labels, and its value.
type Figure = (&'static str, Vec<(&'static str, String)>, f64);

/// No figure ever falls, so its maximum over time is its last value. The labels of `countedUntil`
/// may change, and those with the highest value are the last.
fn figures(episode: &EpisodeStatus) -> Vec<Figure> {
    let Some(totals) = &episode.totals else {
        return Vec::new();
    };
    let mut words = vec![
        ("mode", format!("{:?}", totals.mode)),
        ("verdict", episode.verdict.to_string()),
    ];
    words.extend(episode.cause.map(|cause| ("cause", format!("{cause:?}"))));
    let limit = |kind| {
        Some(
            totals
                .proposed_limit
                .filter(|limit| limit.kind == kind)?
                .total,
        )
    };
    let numbers = [
        (
            "end",
            episode.end.as_ref().map(|end| end.0.as_second() as f64),
        ),
        ("peakReplicas", Some(episode.peak_replicas.into())),
        ("countedRejections", Some(totals.counted_rejections)),
        ("uncountedSeconds", Some(totals.uncounted_seconds)),
        ("addedReplicaSeconds", Some(totals.added_replica_seconds)),
        ("neededReplicas", totals.needed_replicas.map(f64::from)),
        ("proposedReplicas", totals.proposed_replicas.map(f64::from)),
        ("proposedConcurrency", limit(LimitKind::Concurrency)),
        ("proposedRate", limit(LimitKind::Rate)),
        ("proposedEviction", totals.proposed_eviction.then_some(1.0)),
        ("final", (!totals.counting).then_some(1.0)),
    ];
    let numbers = numbers
        .into_iter()
        .filter_map(|(name, value)| Some((name, Vec::new(), value?)));
    let counted_until = (
        "countedUntil",
        words,
        totals.counted_until.0.as_second() as f64,
    );
    numbers.chain([counted_until]).collect()
}
