//! Several policies replayed over one range, the worst first.

use std::process::ExitCode;

use anyhow::bail;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Value, json};

use super::past::{DISCLAIMER, Past};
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
use crate::report::{Clock, Column, Table, gravity};

/// Each holds its whole timeline in memory, and keeps the Prometheus busy.
const POLICIES_AT_ONCE: usize = 4;

pub struct Ranking<'a> {
    range: (UnixTime, UnixTime),
    entries: Vec<Entry<'a>>,
    unreadable: &'a [Unreadable],
}

/// Its field names are a public contract.
#[derive(Serialize)]
struct Entry<'a> {
    file: &'a str,
    namespace: &'a str,
    name: &'a str,
    /// Why it could not be replayed.
    error: Option<String>,
    #[serde(flatten)]
    outcome: Option<Outcome>,
}

impl Entry<'_> {
    fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    /// The gravest of the range.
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
        from: UnixTime,
        to: UnixTime,
    ) -> Self {
        let (range, length) = (
            (from, to),
            (to - from) as u64 * manifests.policies.len() as u64,
        );
        let progress = progress::bar(length, "Reading");
        let entry = async |manifest: &'a Manifest| {
            let namespace = Some(manifest.object.namespace()).filter(|it| !it.is_empty());
            let namespace = namespace.unwrap_or(default_namespace);
            let others = &manifests.others;
            let outcome = replay(manifest, namespace, others, prometheus, range, &progress).await;
            Entry {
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
            let harm = (entry.outcome.as_ref()).map(|it| {
                (
                    it.episode_seconds as u64,
                    it.episodes.len(),
                    it.slow_seconds as u64,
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

    /// It fails, after all is printed, if a policy could not be replayed.
    pub fn emit(&self, format: Format) -> anyhow::Result<ExitCode> {
        let ok = self.unreadable.is_empty() && self.entries.iter().all(|it| it.error.is_none());
        match format {
            Format::Text => output::print(self.text())?,
            Format::Json => output::print_json(&json!({
                "ok": ok,
                "from": Clock::Utc.json(self.range.0),
                "to": Clock::Utc.json(self.range.1),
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
            .filter_map(|it| Some((it, it.outcome.as_ref()?)))
            .collect();
        let mut text = String::new();
        if !replayed.is_empty() {
            let fired = replayed.iter().filter(|(_, it)| it.first.is_some()).count();
            text = format!(
                "{}\nFrom {}, {fired} of {} would have fired.\n--policy NAME shows one in full, and what a replay cannot know.\n",
                table(&replayed).listing(),
                Clock::Utc.range(self.range.0, self.range.1),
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

fn table(replayed: &[(&Entry, &Outcome)]) -> Table {
    let span = |seconds: Seconds| (seconds > 0.0).then(|| units::span(seconds));
    let columns: [Column<(&Entry, &Outcome)>; 9] = [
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
    range: (UnixTime, UnixTime),
    progress: &ProgressBar,
) -> anyhow::Result<Outcome> {
    let mut policy = manifest.admit()?;
    policy.metadata.namespace = Some(namespace.into());
    let source = prometheus.source_for(&policy)?;
    let backends = manifest_routes::backends(&policy, others);
    let past = Past::replay(&source, &policy, &backends, range, progress).await?;
    // "No episodes" would read as good news.
    if let Some(cause) = past.wholly_blind() {
        bail!("found nothing to replay: {cause}");
    }
    let (points, to) = (&past.timeline.points, range.1);
    let slow = points
        .windows(2)
        .filter(|two| two[0].verdict == Verdict::Slow);
    let verdicts = points
        .iter()
        .map(|it| it.verdict)
        .filter(|it| *it != Verdict::Unknown);
    let lasted = |it: &Episode| it.end.unwrap_or(to) - it.start;
    let json = |it| EpisodeJson::new(it, Clock::Utc, to);
    Ok(Outcome {
        verdict: verdicts.max_by_key(|it| gravity(*it)).unwrap_or_default(),
        episode_seconds: past
            .episodes
            .iter()
            .map(lasted)
            .fold(0.0, |sum, it| sum + it),
        slow_seconds: slow.fold(0.0, |sum, two| sum + (two[1].at - two[0].at)),
        blind_seconds: past.blind_for,
        peak_latency: points
            .iter()
            .filter_map(|it| it.vitals.latency)
            .reduce(f64::max),
        latency_objective: Settings::from(&policy.spec).latency_objective,
        episodes: past.episodes.iter().map(json).collect(),
        first: past.episodes.first().map(|it| it.start),
    })
}
