//! Decides whether a new status needs to be written.

use super::Message;
use crate::{
    decide::law::Record,
    policy::{ConditionType, PolicyStatus, Seconds, SourceStatus, UnixTime, Verdict},
};

const REFRESH_IN_EPISODE: Seconds = 10.0;
const REFRESH_OF_PROBLEM: Seconds = 30.0;
const REFRESH_WITHOUT_DATA: Seconds = 60.0;
const REFRESH_WHEN_CALM: Seconds = 300.0;
/// The refreshes of all calm policies together stay this far apart on average.
const CALM_WRITE_GAP: Seconds = 1.5;
/// The average gap between the refreshes of all `Slow` policies. With a badly chosen objective,
/// every policy can be `Slow` permanently.
const SLOW_WRITE_GAP: Seconds = 0.1;

/// A change of the urgent fields is written at once. Figures that only drift are refreshed
/// periodically. `jitter`, from 1 to 1.5, keeps policies that were created together from refreshing
/// together.
pub fn is_due(
    (stored, draft): (&PolicyStatus, &PolicyStatus),
    message: Option<&Message>,
    now: UnixTime,
    policies: usize,
    jitter: f64,
) -> bool {
    if urgent_fields(stored) != urgent_fields(draft) {
        return true;
    }
    let [old, new] =
        [stored, draft].map(|status| Some(&status.condition(ConditionType::Ready)?.message));
    // A message such as "scaling from 8 to 2 replicas" is wrong once the scaling has finished.
    let has_new_action = message.is_some_and(|message| !message.has_action_of(&stored.message));
    let is_slow = draft.verdict == Verdict::Slow;
    let period = if draft.verdict.is_starved() || (is_slow && draft.is_in_episode()) {
        REFRESH_IN_EPISODE
    } else if is_slow {
        REFRESH_IN_EPISODE.max(policies as f64 * SLOW_WRITE_GAP)
    } else if draft.is_in_episode() || old != new {
        REFRESH_OF_PROBLEM
    } else {
        let least = if traffic_has_moved(stored, draft)
            || has_new_action
            || sources_differ(stored, draft)
            || latency_has_fallen(stored, draft)
            || stored.routes.len() < draft.routes.len()
            || stored.notes.len() != draft.notes.len()
        {
            REFRESH_IN_EPISODE
        } else if draft.verdict == Verdict::Unknown && stored.message != draft.message {
            REFRESH_WITHOUT_DATA
        } else {
            REFRESH_WHEN_CALM
        };
        least.max(policies as f64 * CALM_WRITE_GAP) * jitter
    };
    let updated_at = stored.updated_at.as_ref().map(UnixTime::from);
    // A status from the future was written before the clock was set back.
    !(-1.0..period).contains(&(now - updated_at.unwrap_or_default()))
}

/// Whether the throughput has changed about threefold, so that a stored message such as "no
/// requests are arriving" may be wrong.
fn traffic_has_moved(stored: &PolicyStatus, draft: &PolicyStatus) -> bool {
    let [old, new] = [stored, draft].map(|status| status.vitals.get("served"));
    match old.zip(new) {
        Some((old, new)) => old.max(*new) > 3.0 * old.min(*new) + 1.0,
        None => old.is_some() != new.is_some(),
    }
}

/// Whether the stored latency dates from the end of an episode, and has since halved.
fn latency_has_fallen(stored: &PolicyStatus, draft: &PolicyStatus) -> bool {
    let [old, new] = [stored, draft].map(|status| status.vitals.get("latency"));
    let ended_at = stored
        .episodes
        .last()
        .and_then(|episode| episode.end.as_ref());
    let is_from_episode =
        (ended_at.zip(stored.updated_at.as_ref())).is_some_and(|(end, written)| {
            UnixTime::from(written) - UnixTime::from(end) < REFRESH_WITHOUT_DATA
        });
    is_from_episode && old.zip(new).is_some_and(|(old, new)| *old > 2.0 * new)
}

/// Compares the sources without the text of their messages, which holds figures that drift.
fn sources_differ(stored: &PolicyStatus, draft: &PolicyStatus) -> bool {
    let outline = |source: &SourceStatus| {
        (
            source.source,
            source.signals.len(),
            source.message.is_some(),
        )
    };
    !(stored.sources.iter().map(outline)).eq(draft.sources.iter().map(outline))
}

/// The fields whose change is written at once. They are nested because only tuples of up to 12
/// values can be compared.
fn urgent_fields(status: &PolicyStatus) -> impl PartialEq {
    let conditions = status.conditions.iter();
    let conditions: Vec<_> = conditions
        .map(|condition| (&condition.status, &condition.reason))
        .collect();
    let episode = status.episodes.last().map(|last| {
        let is_counting = last.totals.as_ref().map(|totals| totals.counting);
        (&last.start, &last.end, is_counting)
    });
    let limit = status
        .limit
        .as_ref()
        .map(|limit| (limit.kind, limit.per_counter));
    let record = Record::read(&status.record);
    // After a restart, the operator knows only the deadlines that were stored. They matter only
    // during an episode, or while a remedy is in place.
    let has_remedies = status.is_in_episode() || status.undo.replicas.is_some() || limit.is_some();
    (
        (
            (
                record.overloaded_since,
                has_remedies.then(|| record.urgent_fields()),
            ),
            status.vitals.get("clockSkew"),
            (&status.blocked_by, status.blocked_callers.is_some()),
        ),
        (
            status.verdict,
            conditions,
            status.observed_generation,
            episode,
        ),
        (
            (status.mode, status.replicas, status.desired_replicas),
            &status.actions,
            limit,
            status.proposed_limit.is_some(),
        ),
        (
            &status.undo,
            &status.overrides,
            &status.replica_ceiling,
            &status.runtime,
        ),
    )
}
