//! Finds what has changed between two statuses, for Kubernetes events and the log.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{
    actions::changes,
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
        Mode, PolicyStatus, UnixTime, Verdict,
    },
};

/// The status before a pass, and the status after it.
type Statuses<'a> = (&'a PolicyStatus, &'a PolicyStatus);

/// Lists everything that has happened between two statuses. For a policy that is being deleted, the
/// verdict and the readiness are left out, because their loss is expected.
pub fn notices(statuses: Statuses, is_deleted: bool, actions: &[Action]) -> Vec<Notice> {
    let mut all = Vec::new();
    if !is_deleted {
        all.extend(verdict(statuses));
        all.extend(episode(statuses));
        all.extend(readiness(statuses));
    }
    let limited =
        changed_condition(statuses, ScalingLimited).filter(|_| statuses.1.is_true(ScalingLimited));
    all.extend(
        limited.map(|condition| Notice::new(Warning, &condition.reason, &condition.message)),
    );
    all.extend(changes(statuses.0, statuses.1, actions));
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
fn verdict((before, after): Statuses) -> Option<Notice> {
    if after.verdict == before.verdict || after.message.is_empty() {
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
        // Warnings on a workload often alert its team, and a policy in `Observe` must alert nobody.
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

fn readiness(statuses @ (before, after): Statuses) -> Option<Notice> {
    let ready = changed_condition(statuses, Ready)?;
    let severity = match after.is_true(Ready) {
        true if before.conditions.is_empty() => return None,
        true => Normal,
        false => Warning,
    };
    Some(Notice::new(severity, &ready.reason, &ready.message))
}
