//! Several policies replayed over one range, the worst first.

use std::{ops::Range, process::ExitCode};

use anyhow::bail;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Value, json};

use super::past::{DISCLAIMER, Replay};
use crate::cli::flags::PrometheusArgs;
use crate::cli::listing::Fields;
use crate::cli::manifests::{Manifest, Manifests, Unreadable};
use crate::cli::output::{self, Format};
use crate::cli::{manifest_routes, progress};
use crate::decide::{Settings, law::Episode};
use crate::policy::{Seconds, UnixTime, Verdict};
use crate::publish::units;
use crate::report::json::EpisodeJson;
use crate::report::text::{BAD, printable};
use crate::report::{Clock, Column, Table, severity};

/// Few policies are replayed at once, because each holds its whole timeline in memory and sends
/// many queries.
const POLICIES_AT_ONCE: usize = 4;

pub struct Ranking<'a> {
    range: Range<UnixTime>,
    entries: Vec<RankedPolicy<'a>>,
    unreadable: &'a [Unreadable],
}

/// The field names are part of the JSON output.
#[derive(Serialize)]
struct RankedPolicy<'a> {
    file: &'a str,
    namespace: &'a str,
    name: &'a str,
    /// Why the policy could not be replayed.
    error: Option<String>,
    #[serde(flatten)]
    outcome: Option<Outcome>,
}

impl RankedPolicy<'_> {
    fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    /// The most severe verdict in the range.
    verdict: Verdict,
    episode_seconds: Seconds,
    slow_seconds: Seconds,
    blind_seconds: Seconds,
    peak_latency: Option<Seconds>,
    latency_objective: Option<Seconds>,
    episodes: Vec<EpisodeJson>,
    #[serde(skip)]
    first: Option<UnixTime>,
}

impl<'a> Ranking<'a> {
    pub async fn of(
        manifests: &'a Manifests,
        default_namespace: &'a str,
        prometheus: &PrometheusArgs,
        range: Range<UnixTime>,
    ) -> Self {
        let length = (range.end - range.start) as u64 * manifests.policies.len() as u64;
        let progress = progress::bar(length, "Reading");
        let entry = async |manifest: &'a Manifest| {
            let namespace = manifest.namespace_or(default_namespace);
            let others = &manifests.others;
            let outcome = replay(
                manifest,
                namespace,
                others,
                prometheus,
                range.clone(),
                &progress,
            )
            .await;
            RankedPolicy {
                file: &manifest.file,
                namespace,
                name: manifest.object.name(),
                error: outcome.as_ref().err().map(|error| format!("{error:#}")),
                outcome: outcome.ok(),
            }
        };
        let entries = stream::iter(&manifests.policies).map(entry);
        let mut entries: Vec<_> = entries.buffer_unordered(POLICIES_AT_ONCE).collect().await;
        entries.sort_by_key(|entry| {
            let harm = (entry.outcome.as_ref()).map(|outcome| {
                (
                    outcome.episode_seconds as u64,
                    outcome.episodes.len(),
                    outcome.slow_seconds as u64,
                )
            });
            (std::cmp::Reverse(harm), entry.namespace, entry.name)
        });
        Self {
            range,
            entries,
            unreadable: &manifests.unreadable,
        }
    }

    /// Prints the ranking. The exit status is 1 if a policy could not be replayed.
    pub fn emit(&self, format: Format) -> anyhow::Result<ExitCode> {
        let ok =
            self.unreadable.is_empty() && self.entries.iter().all(|entry| entry.error.is_none());
        match format {
            Format::Text => output::print(self.text())?,
            Format::Json => output::print_json(&json!({
                "ok": ok,
                "from": Clock::Utc.json(self.range.start),
                "to": Clock::Utc.json(self.range.end),
                "policies": self.entries,
                "unreadable": self.unreadable,
                "notes": [DISCLAIMER],
            }))?,
        }
        Ok(ExitCode::from(u8::from(!ok)))
    }

    fn text(&self) -> String {
        let replayed = self.entries.iter();
        let replayed: Vec<_> = replayed
            .filter_map(|entry| Some((entry, entry.outcome.as_ref()?)))
            .collect();
        let mut text = String::new();
        if !replayed.is_empty() {
            let fired = replayed
                .iter()
                .filter(|(_, outcome)| outcome.first.is_some())
                .count();
            text = format!(
                "{}\nFrom {}, {fired} of {} would have fired.\n--policy NAME shows one in full, and what a replay cannot know.\n",
                table(&replayed).listing(),
                Clock::Utc.range(self.range.start, self.range.end),
                replayed.len(),
            );
        }
        let failures = self
            .entries
            .iter()
            .filter_map(|entry| Some(format!("{}: {}", entry.full_name(), entry.error.as_ref()?)));
        for failure in failures.chain(self.unreadable.iter().map(Unreadable::to_string)) {
            text += &format!(
                "{BAD}error:{BAD:#} {}\n",
                printable(failure.replace("\n ", ""))
            );
        }
        text
    }
}

fn table(replayed: &[(&RankedPolicy, &Outcome)]) -> Table {
    let span = |seconds: Seconds| (seconds > 0.0).then(|| units::span(seconds));
    let columns: [Column<(&RankedPolicy, &Outcome)>; 9] = [
        ("POLICY", &|(entry, _)| Some(entry.full_name())),
        ("WORST", &|(_, outcome)| Some(outcome.verdict.to_string())),
        ("EPISODES", &|(_, outcome)| {
            Some(outcome.episodes.len().to_string())
        }),
        ("LASTING", &|(_, outcome)| span(outcome.episode_seconds)),
        ("SLOW", &|(_, outcome)| span(outcome.slow_seconds)),
        ("BLIND", &|(_, outcome)| span(outcome.blind_seconds)),
        ("PEAK", &|(_, outcome)| {
            outcome.peak_latency.map(units::duration)
        }),
        ("OBJECTIVE", &|(_, outcome)| {
            outcome.latency_objective.map(units::exact_duration)
        }),
        ("FIRST", &|(_, outcome)| {
            Some(Clock::Utc.moment(outcome.first?))
        }),
    ];
    Table::new(replayed, &columns)
}

async fn replay(
    manifest: &Manifest,
    namespace: &str,
    others: &[Value],
    prometheus: &PrometheusArgs,
    range: Range<UnixTime>,
    progress: &ProgressBar,
) -> anyhow::Result<Outcome> {
    let mut policy = manifest.admit()?;
    policy.metadata.namespace = Some(namespace.into());
    let source = prometheus.source_for(&policy)?;
    let backends = manifest_routes::backends(&policy, others);
    let to = range.end;
    let past = Replay::run(&source, &policy, &backends, range, progress).await?;
    // Missing data is an error, because a report of no episodes would suggest a healthy service.
    if let Some(cause) = past.why_no_verdict() {
        bail!("found nothing to replay: {cause}");
    }
    let points = &past.timeline.points;
    let slow = points
        .windows(2)
        .filter(|pair| pair[0].verdict == Verdict::Slow);
    let verdicts = points
        .iter()
        .map(|point| point.verdict)
        .filter(|verdict| *verdict != Verdict::Unknown);
    let lasted = |episode: &Episode| episode.end.unwrap_or(to) - episode.start;
    let json = |episode| EpisodeJson::new(episode, Clock::Utc, to);
    Ok(Outcome {
        verdict: verdicts
            .max_by_key(|verdict| severity(*verdict))
            .unwrap_or_default(),
        episode_seconds: past
            .episodes
            .iter()
            .fold(0.0, |sum, episode| sum + lasted(episode)),
        slow_seconds: slow.fold(0.0, |sum, pair| sum + (pair[1].at - pair[0].at)),
        blind_seconds: past.unknown_for,
        peak_latency: points
            .iter()
            .filter_map(|point| point.vitals.latency)
            .reduce(f64::max),
        latency_objective: Settings::from(&policy.spec).latency_objective,
        episodes: past.episodes.iter().map(json).collect(),
        first: past.episodes.first().map(|episode| episode.start),
    })
}
