//! Finds what has changed between two statuses, for Kubernetes events and the log.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{
    actions::{changes, completed_changes},
    notice::{
        Audience, Notice,
        Severity::{Normal, Warning},
    },
    units::span,
};
use crate::{
    decide::Action,
    policy::{
        ConditionType::{self, Ready, ScalingLimited},
        Mode, PolicyStatus, Reason, Seconds, StarvationPolicy, UnixTime, Verdict,
    },
};

/// The status before a pass, and the status after it.
type Statuses<'a> = (&'a PolicyStatus, &'a PolicyStatus);

/// A new policy may take this long to get its first readings.
const STARTING_TIME: Seconds = 60.0;

/// Where a policy is in its life. Some changes are expected at either end, and are not reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Starting,
    Running,
    Deleted,
}

impl Stage {
    pub fn of(policy: &StarvationPolicy, is_deleted: bool, now: UnixTime) -> Self {
        let created_at = policy.metadata.creation_timestamp.as_ref();
        match created_at.map(|at| now - UnixTime::from(at)) {
            _ if is_deleted => Self::Deleted,
            Some(age) if age < STARTING_TIME => Self::Starting,
            _ => Self::Running,
        }
    }
}

/// Lists everything that has happened between two statuses. A policy that is healthy from its start
/// has nothing to report.
pub fn notices(
    statuses @ (before, after): Statuses,
    stage: Stage,
    actions: &[Action],
) -> Vec<Notice> {
    let mut all = Vec::new();
    if stage != Stage::Deleted {
        all.extend(verdict(statuses, stage));
        all.extend(episode(statuses));
        all.extend(readiness(statuses, stage));
    }
    let limited =
        changed_condition(statuses, ScalingLimited).filter(|_| after.is_true(ScalingLimited));
    all.extend(
        limited.map(|condition| Notice::new(Warning, &condition.reason, &condition.message)),
    );
    // The status and the log record how a standing limit follows a healthy service.
    if after.verdict != Verdict::Healthy
        || before.verdict != Verdict::Healthy
        || after.limit.is_none()
    {
        all.extend(completed_changes(before, after));
    }
    all.extend(changes(before, after, actions));
    all
}

/// The new condition, if its status or its reason has changed.
fn changed_condition<'a>(
    (before, after): Statuses<'a>,
    kind: ConditionType,
) -> Option<&'a Condition> {
    let old = before.condition(kind).map(|old| (&old.status, &old.reason));
    let new = after.condition(kind);
    new.filter(|new| old != Some((&new.status, &new.reason)))
}

/// Reports a new verdict. A status without a message has had no verdict yet, and is not reported.
fn verdict((before, after): Statuses, stage: Stage) -> Option<Notice> {
    let is_first = before.verdict == Verdict::Unknown
        && (before.message.is_empty() || stage == Stage::Starting);
    let is_expected = is_first && after.verdict == Verdict::Healthy;
    if after.verdict == before.verdict || after.message.is_empty() || is_expected {
        return None;
    }
    let notice = |severity| Notice::new(severity, after.verdict, &after.message);
    Some(match after.verdict {
        Verdict::Healthy => notice(Normal),
        Verdict::StuckPod if after.mode != Some(Mode::Observe) => {
            notice(Warning).to(Audience::Both)
        }
        _ => notice(Warning),
    })
}

/// Reports the start and the end of an episode on the workload. The policy gets no such event,
/// because its verdict events already show the episode.
fn episode((before, after): Statuses) -> Option<Notice> {
    let [was_open, is_open] = [before, after].map(PolicyStatus::has_open_episode);
    let note = format!("{}: {}", after.verdict, after.message);
    let notice = match (was_open, is_open) {
        // Warnings on a workload often alert its team, and a policy in `Observe` must page nobody.
        (false, true) if after.mode == Some(Mode::Observe) => {
            Notice::new(Normal, "EpisodeOpened", note)
        }
        (false, true) => Notice::new(Warning, "EpisodeOpened", note),
        (true, false) => {
            let last = after.episodes.last()?;
            let seconds = UnixTime::from(last.end.as_ref()?) - UnixTime::from(&last.start);
            let note = format!("The {} episode ended after {}", last.verdict, span(seconds));
            Notice::new(Normal, "EpisodeEnded", note)
        }
        _ => return None,
    };
    Some(notice.to(Audience::Workload))
}

fn readiness(statuses @ (before, after): Statuses, stage: Stage) -> Option<Notice> {
    let ready = changed_condition(statuses, Ready)?;
    let awaits_data = |status: &PolicyStatus| {
        stage == Stage::Starting
            && matches!(
                status.reason(Ready),
                Some(Reason::NoData | Reason::CacheNotSynced)
            )
    };
    if awaits_data(after) || (awaits_data(before) && after.is_true(Ready)) {
        return None;
    }
    let severity = match after.is_true(Ready) {
        true if before.conditions.is_empty() => return None,
        true => Normal,
        false => Warning,
    };
    Some(Notice::new(severity, &ready.reason, &ready.message))
}
