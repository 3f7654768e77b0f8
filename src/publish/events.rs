//! Tells of changes, for Kubernetes events and the log.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{
    deeds,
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

type Statuses<'a> = (&'a PolicyStatus, &'a PolicyStatus);

/// Everything that has happened between two statuses. A policy that is being deleted has no
/// verdict, which is no cause for alarm.
pub fn notices(statuses: Statuses, is_deleted: bool, actions: &[Action]) -> Vec<Notice> {
    let mut all = Vec::new();
    if !is_deleted {
        all.extend(verdict(statuses));
        all.extend(episode(statuses));
        all.extend(readiness(statuses));
    }
    let limited = news(statuses, ScalingLimited).filter(|_| statuses.1.is_true(ScalingLimited));
    all.extend(limited.map(|it| Notice::new(Warning, &it.reason, &it.message)));
    all.extend(deeds::between(statuses, actions));
    all
}

fn news<'a>((before, after): Statuses<'a>, kind: ConditionType) -> Option<&'a Condition> {
    let old = before.condition(kind).map(|old| (&old.status, &old.reason));
    let new = after.condition(kind);
    new.filter(|new| old != Some((&new.status, &new.reason)))
}

/// A status with no message is `Unknown` only because nothing has been judged yet.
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

/// The policy has its verdicts for this.
fn episode((before, after): Statuses) -> Option<Notice> {
    let [was_open, is_open] = [before, after].map(PolicyStatus::has_open_episode);
    let told = format!("{}: {}", after.verdict, after.message);
    let notice = match (was_open, is_open) {
        // Warnings on a workload are often forwarded to its team, and a trial must rouse nobody.
        (false, true) if after.mode == Some(Mode::Observe) => {
            Notice::new(Normal, "EpisodeOpened", told)
        }
        (false, true) => Notice::new(Warning, "EpisodeOpened", told),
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
    let ready = news(statuses, Ready)?;
    let severity = match after.is_true(Ready) {
        true if before.conditions.is_empty() => return None,
        true => Normal,
        false => Warning,
    };
    Some(Notice::new(severity, &ready.reason, &ready.message))
}
