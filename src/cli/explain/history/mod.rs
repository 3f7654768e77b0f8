//! Puts together the history of many policies from their statuses, and from a Prometheus that
//! scrapes the operator.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, ops::Range};

use anyhow::Context;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::Value;

use super::{episodes::episodes, fleet::Fleet, freshness, readiness::Evidence};
use crate::cli::{flags::PrometheusArgs, listing::Fields, reporting::ReportArgs};
use crate::decide::law::{EPISODES_KEPT, Episode, Record};
use crate::metrics::PolicyJournal;
use crate::policy::{Mode, PolicyKey, PolicyStatus, Runtime, Seconds, UnixTime};
use crate::publish::units;
use crate::report::Clock;
use crate::report::history::{History, PolicyHistory};

/// The time that Prometheus may take to first scrape a new policy.
const FIRST_SCRAPE: Seconds = 60.0;

type Journals = BTreeMap<PolicyKey, PolicyJournal>;

pub async fn run(
    fleet: &Fleet,
    period: Range<UnixTime>,
    prometheus: &PrometheusArgs,
    output: &ReportArgs,
) -> anyhow::Result<()> {
    let read = match prometheus.is_given() {
        true => read_journals(fleet, &period, prometheus).await.map(Some),
        false => Ok(None),
    };
    let (journals, note, outcome) = match read {
        Ok(Some((journals, is_partial))) => {
            let note = match journals.is_empty() {
                true => Some(
                    "This Prometheus holds no episodes or verdicts of the operator's for the period. \
                     It must scrape the operator, with `honor_labels: true`.",
                ),
                false => is_partial.then_some("Prometheus says that its answer may be partial."),
            };
            (journals, note, Ok(()))
        }
        Ok(None) => {
            let note = "This report rests on the statuses alone. Add `--prometheus-url URL` for \
                        earlier episodes, and for how often each service was Slow or unmeasured.";
            (Journals::new(), Some(note), Ok(()))
        }
        Err(error) => {
            let note = "Prometheus could not be read, so this report rests on the statuses alone.";
            (Journals::new(), Some(note), Err(error))
        }
    };
    let mut history = assemble(fleet, journals, &period);
    history.notes.extend(note.map(String::from));
    output.emit_history(&history)?;
    outcome.context("cannot read the history")
}

async fn read_journals(
    fleet: &Fleet,
    period: &Range<UnixTime>,
    prometheus: &PrometheusArgs,
) -> anyhow::Result<(Journals, bool)> {
    let source = prometheus.default_source()?;
    let source = source.context("the configuration has no source named default")?;
    let namespace = fleet.namespace.as_deref();
    Ok(source
        .fleet_journal(namespace, period.start, period.end)
        .await?)
}

fn assemble(fleet: &Fleet, mut journals: Journals, period: &Range<UnixTime>) -> History {
    let listed = fleet.policies.iter().map(|policy| {
        let key = PolicyKey {
            namespace: policy.namespace().into(),
            name: policy.name().into(),
        };
        let journal = journals.remove(&key).unwrap_or_default();
        of_policy(key, policy, &journal, period, fleet.size)
    });
    let mut policies: Vec<_> = listed.collect();
    let deleted = journals.into_iter().map(|(key, journal)| PolicyHistory {
        key,
        mode: None,
        runtime: None,
        episodes: merge(Vec::new(), &journal, period),
        missing_before: None,
        missing_after: None,
        obstacles: Vec::new(),
    });
    policies.extend(deleted.filter(|policy| !policy.episodes.is_empty()));
    let time = |policy: &PolicyHistory| policy.time_in_episodes(period.start, period.end);
    policies.sort_by(|a, b| time(b).total_cmp(&time(a)).then(a.key.cmp(&b.key)));
    History {
        title: format!("Episodes in {}", fleet.place()),
        from: period.start,
        until: period.end,
        notes: notes_on_gaps(&policies),
        policies,
    }
}

fn of_policy(
    key: PolicyKey,
    policy: &Value,
    journal: &PolicyJournal,
    period: &Range<UnixTime>,
    fleet_size: usize,
) -> PolicyHistory {
    let (spec, status) = (&policy["spec"], PolicyStatus::read(&policy["status"]));
    let created = Time::deserialize(&policy["metadata"]["creationTimestamp"]);
    let created = created.map_or(period.start, |time| UnixTime::from(&time));
    let missing_after = match &status.updated_at {
        Some(_) => {
            freshness::staleness(&status, period.end, fleet_size).map(|age| period.end - age)
        }
        None => Some(created),
    };
    let mut stored = episodes(&status, &Record::read(&status.record));
    if let Some(last) = stored.last_mut() {
        last.end = last.end.or(missing_after);
    }
    let oldest = stored.first().filter(|_| stored.len() >= EPISODES_KEPT);
    let missing_before = oldest.map(|oldest| oldest.start).filter(|oldest| {
        *oldest > period.start && !covers(journal, created + FIRST_SCRAPE..*oldest)
    });
    let mode = (status.mode).unwrap_or(Mode::deserialize(&spec["mode"]).unwrap_or_default());
    let mut history = PolicyHistory {
        key,
        mode: Some(mode),
        runtime: Runtime::deserialize(&spec["runtime"]).ok(),
        episodes: merge(stored, journal, period),
        missing_before,
        missing_after,
        obstacles: Vec::new(),
    };
    if mode == Mode::Observe {
        let evidence = Evidence {
            spec,
            status: &status,
            history: &history,
            verdicts: journal
                .verdicts
                .iter()
                .filter_map(|(_, verdict)| *verdict)
                .collect(),
            created,
            period,
        };
        history.obstacles = evidence.obstacles();
    }
    history
}

/// Whether Prometheus scraped the policy at each of its samples in `span`. A short span may have no
/// sample, so the next one counts too.
fn covers(journal: &PolicyJournal, span: Range<UnixTime>) -> bool {
    let samples = &journal.verdicts;
    let first = samples.partition_point(|(time, _)| *time < span.start);
    let count = samples[first..].partition_point(|(time, _)| *time < span.end) + 1;
    let mut within = samples[first..].iter().take(count);
    first < samples.len() && within.all(|(_, verdict)| verdict.is_some())
}

/// The episodes that reach into the period, or whose remedies do. Of an episode that both sources
/// have, the status gives the causes, and the source that counted for longer gives the totals.
fn merge(mut all: Vec<Episode>, journal: &PolicyJournal, period: &Range<UnixTime>) -> Vec<Episode> {
    let counted_until =
        |episode: &Episode| Some(UnixTime::from(&episode.totals.as_ref()?.counted_until));
    let scraped = PolicyStatus {
        episodes: journal.episodes.clone(),
        ..PolicyStatus::default()
    };
    for mut scraped in episodes(&scraped, &Record::default()) {
        match all.iter_mut().find(|known| known.start == scraped.start) {
            Some(known) if counted_until(known) < counted_until(&scraped) => {
                known.totals = scraped.totals;
            }
            Some(_) => {}
            None => {
                // No status has the episode any more, so it is not open.
                scraped.end = scraped.end.or(counted_until(&scraped));
                all.push(scraped);
            }
        }
    }
    all.retain(|episode| {
        episode.end.is_none_or(|end| end >= period.start)
            || counted_until(episode) >= Some(period.start)
    });
    all.sort_by(|a, b| a.start.total_cmp(&b.start));
    all
}

fn notes_on_gaps(policies: &[PolicyHistory]) -> Vec<String> {
    let names = |gap: fn(&PolicyHistory) -> Option<UnixTime>| {
        let named = policies.iter().filter_map(|policy| {
            let moment = Clock::Utc.moment(gap(policy)?);
            Some(format!("{} ({moment})", policy.name()))
        });
        Some(units::listed(named)).filter(|names| !names.is_empty())
    };
    let dropped = names(|policy| policy.missing_before).map(|names| {
        format!(
            "A status keeps only its last {EPISODES_KEPT} episodes, and these no longer hold the \
             whole period. Episodes before the time in brackets may be missing: {names}."
        )
    });
    let stale = names(|policy| policy.missing_after).map(|names| {
        format!(
            "No operator has written these statuses since the time in brackets, so later episodes \
             are missing: {names}."
        )
    });
    dropped.into_iter().chain(stale).collect()
}
