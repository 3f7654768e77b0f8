//! Whether a new status is worth a write.

use super::Message;
use crate::{
    decide::law::Record,
    policy::{ConditionType, PolicyStatus, Seconds, SourceStatus, UnixTime, Verdict},
};

const REFRESH_IN_EPISODE: Seconds = 10.0;
const REFRESH_OF_PROBLEM: Seconds = 30.0;
const REFRESH_WHEN_BLIND: Seconds = 60.0;
const REFRESH_WHEN_CALM: Seconds = 300.0;
/// The refreshes of all calm policies together stay this far apart on average.
const CALM_WRITE_GAP: Seconds = 1.5;
/// The same for `Slow` ones. With a badly chosen objective, a whole fleet can be slow for good.
const SLOW_WRITE_GAP: Seconds = 0.1;

/// News is written at once. Figures that merely drift are refreshed now and then: `jitter`, from
/// 1 to 1.5, keeps policies that were created together from refreshing together.
pub fn is_due(
    (stored, draft): (&PolicyStatus, &PolicyStatus),
    message: Option<&Message>,
    now: UnixTime,
    policies: usize,
    jitter: f64,
) -> bool {
    if gist(stored) != gist(draft) {
        return true;
    }
    let [old, new] =
        [stored, draft].map(|status| Some(&status.condition(ConditionType::Ready)?.message));
    // "Scaling from 8 to 2 replicas" misleads once that is done.
    let has_new_action =
        message.is_some_and(|it| !stored.message.ends_with(&format!("; {}.", it.action)));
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
            REFRESH_WHEN_BLIND
        } else {
            REFRESH_WHEN_CALM
        };
        least.max(policies as f64 * CALM_WRITE_GAP) * jitter
    };
    let updated_at = stored.updated_at.as_ref().map(UnixTime::from);
    // A status from the future was written before the clock was set back.
    !(-1.0..period).contains(&(now - updated_at.unwrap_or_default()))
}

/// "No requests are arriving" misleads once they do.
fn traffic_has_moved(stored: &PolicyStatus, draft: &PolicyStatus) -> bool {
    let [old, new] = [stored, draft].map(|status| status.vitals.get("served"));
    match old.zip(new) {
        Some((old, new)) => old.max(*new) > 3.0 * old.min(*new) + 1.0,
        None => old.is_some() != new.is_some(),
    }
}

/// The last figure of an episode misleads once it is over.
fn latency_has_fallen(stored: &PolicyStatus, draft: &PolicyStatus) -> bool {
    let [old, new] = [stored, draft].map(|status| status.vitals.get("latency"));
    let ended_at = stored.episodes.last().and_then(|it| it.end.as_ref());
    let is_from_then = (ended_at.zip(stored.updated_at.as_ref())).is_some_and(|(end, written)| {
        UnixTime::from(written) - UnixTime::from(end) < REFRESH_WHEN_BLIND
    });
    is_from_then && old.zip(new).is_some_and(|(old, new)| *old > 2.0 * new)
}

/// Their messages hold figures that drift.
fn sources_differ(stored: &PolicyStatus, draft: &PolicyStatus) -> bool {
    let gist = |it: &'_ SourceStatus| (it.source, it.signals.len(), it.message.is_some());
    !(stored.sources.iter().map(gist)).eq(draft.sources.iter().map(gist))
}

fn gist(status: &PolicyStatus) -> impl PartialEq {
    let conditions = status.conditions.iter();
    let conditions: Vec<_> = conditions.map(|c| (&c.status, &c.reason)).collect();
    let episode = status.episodes.last().map(|last| (&last.start, &last.end));
    let limit = status
        .limit
        .as_ref()
        .map(|limit| (limit.kind, limit.per_counter));
    let record = Record::read(&status.record);
    // A successor can keep only the deadlines and findings that are stored. With nothing held, none matters.
    let is_holding = status.is_in_episode() || status.undo.replicas.is_some() || limit.is_some();
    (
        (
            (
                record.overloaded_since,
                is_holding.then(|| record.urgent_fields()),
            ),
            status.vitals.get("clockSkew"),
        ),
        (
            status.verdict,
            conditions,
            status.observed_generation,
            episode,
        ),
        (
            (status.mode, status.replicas, status.desired_replicas),
            status.actions.last(),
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
