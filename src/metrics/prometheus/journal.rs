//! What the operator reported about a policy in the past, where its own metrics are scraped.

use serde::de::{DeserializeOwned, value::StrDeserializer};

use super::Server;
use super::server::{ReplyLimits, When};
use crate::metrics::interval::SHORTEST_INTERVAL;
use crate::metrics::promql;
use crate::policy::{LimitKind, PolicyKey, Problem, UnixTime, Verdict};

/// Prometheus allows 11,000 steps in one query.
const MOST_STEPS: f64 = 10_000.0;

pub struct Journal {
    when: When,
    entries: Vec<JournalEntry>,
}

#[derive(Clone, Copy, Default)]
pub struct JournalEntry {
    pub verdict: Option<Verdict>,
    /// The limit in force, as a total for the service.
    pub limit: Option<(LimitKind, f64)>,
}

impl Journal {
    pub fn at(&self, time: UnixTime) -> JournalEntry {
        let index = self.when.index_of(time);
        index.map(|index| self.entries[index]).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.iter().all(|entry| entry.verdict.is_none())
    }
}

pub async fn journal(
    source: &Server,
    policy: &PolicyKey,
    from: UnixTime,
    to: UnixTime,
) -> Result<Journal, Problem> {
    let start = UnixTime::from_secs(from.as_secs().ceil());
    let step = ((to - start) / MOST_STEPS).ceil().max(SHORTEST_INTERVAL);
    let count = ((to - start) / step) as usize + 1;
    let when = When::Steps { start, step, count };
    let labels = [("namespace", &policy.namespace), ("policy", &policy.name)];
    let scope =
        source.scope(labels.map(|(label, value)| format!("{label}=\"{}\"", promql::string(value))));
    let query = format!(
        "max by (verdict) (unstarve_policy_verdict{{{scope}}} == 1) \
         or max by (kind) (unstarve_policy_limit{{{scope}}})"
    );
    let mut entries = vec![JournalEntry::default(); count];
    source
        .query(&query, when, ReplyLimits::CUSTOM, |series| {
            let (verdict, kind) = (word(series.label("verdict")), word(series.label("kind")));
            for (time, value) in series.points() {
                if let Some(index) = when.index_of(time) {
                    let entry = &mut entries[index];
                    entry.verdict = entry.verdict.or(verdict);
                    entry.limit = entry.limit.or(kind.map(|kind| (kind, value)));
                }
            }
        })
        .await
        .map_err(|error| Problem::new(error.reason(), error.to_string()))?;
    Ok(Journal { when, entries })
}

pub(super) fn word<Word: DeserializeOwned>(label: &str) -> Option<Word> {
    Word::deserialize(StrDeserializer::<serde::de::value::Error>::new(label)).ok()
}
