//! Describes the changes that unstarve has made, and keeps their history in `status.actions`.

use super::{
    notice::{
        Audience, Notice,
        Severity::{Normal, Warning},
    },
    units::{listed, short},
};
use crate::{
    decide::{Action, ReplicaCount},
    policy::{ActionStatus, LimitStatus, PolicyStatus, RouteStatus, Seconds, UnixTime},
};

const MOST_KEPT: usize = 20;
const LONGEST_KEPT_MESSAGE: usize = 400;
const LIMIT_CHANGED: &str = "LimitChanged";
/// An entry of the history lists the changes of the limit for this long after its first.
const ENTRY_SPAN: Seconds = 60.0;
const FIRST_STEP: &str = "Changed the limit to ";
const NEXT_STEP: &str = ", then to ";
const SEVERAL_STEPS: &str = "Changed the limit in several steps to ";
const EVICTION_REFUSED: &str = "EvictionRefused";

/// Describes the changes of one pass. A limit is reported once the status shows it in force. Every
/// other action is reported as soon as it has been written.
pub fn changes(before: &PolicyStatus, after: &PolicyStatus, actions: &[Action]) -> Vec<Notice> {
    let written = actions.iter().filter_map(describe);
    limit(before, after).into_iter().chain(written).collect()
}

/// Appends an action to the history. Of a series of refused evictions only the latest is kept. The
/// changes of the limit within a minute share one entry, which lists each of them.
pub fn remember(history: &mut Vec<ActionStatus>, notice: &Notice, now: UnixTime) {
    let note = &notice.note[..notice.note.floor_char_boundary(LONGEST_KEPT_MESSAGE)];
    match last_in_series(history, &notice.reason) {
        Some(index) if notice.reason == LIMIT_CHANGED => {
            let entry = &mut history[index];
            let longer = format!("{}{NEXT_STEP}{}", entry.message, last_step(note));
            let age = now - UnixTime::from(&entry.at);
            if age < ENTRY_SPAN && longer.len() <= LONGEST_KEPT_MESSAGE {
                entry.message = longer;
                return;
            }
        }
        Some(index) => _ = history.remove(index),
        None => {}
    }
    history.push(ActionStatus {
        at: now.into(),
        reason: notice.reason.clone(),
        message: note.into(),
    });
    if history.len() > MOST_KEPT {
        summarise_oldest_changes(history);
    }
    history.drain(..history.len().saturating_sub(MOST_KEPT));
}

/// Finds the last entry with this reason among the repeating actions at the end of the history.
fn last_in_series(history: &[ActionStatus], reason: &str) -> Option<usize> {
    let repeats =
        |action: &&ActionStatus| [LIMIT_CHANGED, EVICTION_REFUSED].contains(&&*action.reason);
    let mut series = history.iter().rev().take_while(repeats);
    let back = series.position(|action| action.reason == reason)?;
    Some(history.len() - 1 - back)
}

/// The limit with which an entry of changes ends.
fn last_step(message: &str) -> &str {
    let openings = [NEXT_STEP, SEVERAL_STEPS, FIRST_STEP].into_iter();
    let mut steps = openings.filter_map(|opening| message.rsplit_once(opening));
    steps.next().map_or(message, |(_, step)| step)
}

/// Joins the two oldest adjacent entries of changes, so that a long episode does not push the other
/// actions out. The newest two entries stay, because their events may not have been sent yet.
fn summarise_oldest_changes(history: &mut Vec<ActionStatus>) {
    let are_changes = |pair: &[ActionStatus]| pair.iter().all(|one| one.reason == LIMIT_CHANGED);
    let older = &history[..history.len().saturating_sub(2)];
    if let Some(index) = older.windows(2).position(are_changes) {
        let later = history.remove(index + 1);
        history[index].message = format!("{SEVERAL_STEPS}{}", last_step(&later.message));
    }
}

/// Gives an event for each entry of changes that has become complete between two statuses. One
/// event for each change would flood the API server.
pub fn completed_changes(before: &PolicyStatus, after: &PolicyStatus) -> Vec<Notice> {
    fn complete(history: &[ActionStatus]) -> impl Iterator<Item = &ActionStatus> {
        let open = last_in_series(history, LIMIT_CHANGED);
        let entries = history.iter().enumerate();
        entries
            .filter(move |(index, entry)| {
                Some(*index) != open && entry.message.starts_with(FIRST_STEP)
            })
            .map(|(_, entry)| entry)
    }
    // A stored time has whole seconds.
    let identity = |entry: &ActionStatus| (entry.at.0.as_second(), entry.message.clone());
    let known = Vec::from_iter(complete(&before.actions).map(identity));
    complete(&after.actions)
        .filter(|entry| !known.contains(&identity(entry)))
        .map(|entry| Notice::new(Normal, LIMIT_CHANGED, &entry.message))
        .collect()
}

fn limit(before: &PolicyStatus, after: &PolicyStatus) -> Option<Notice> {
    let (reason, note) = match (&before.limit, &after.limit) {
        (None, None) => return None,
        (None, Some(new)) => (
            "Limited",
            format!("Limited traffic to {}", describe_limit(new, &after.routes)),
        ),
        (Some(old), None) => (
            "LimitLifted",
            format!("Lifted the limit of {}", old.summary),
        ),
        (Some(old), Some(new)) => {
            // A route that appears or disappears does not count as a change of the limit.
            let has_changed = |route: &RouteStatus| {
                let is_other = |old: &RouteStatus| {
                    old.name == route.name && old.per_counter != route.per_counter
                };
                before.routes.iter().any(is_other)
            };
            // The total also follows the number of counters. With limits by route it is an estimate.
            let is_by_route = after.routes.iter().any(|route| route.limit.is_some());
            let is_same = (old.kind, old.per_counter) == (new.kind, new.per_counter)
                && (is_by_route || old.total == new.total)
                && !after.routes.iter().any(has_changed);
            let note = format!("{FIRST_STEP}{}", describe_limit(new, &after.routes));
            return (!is_same).then(|| Notice::new(Normal, LIMIT_CHANGED, note).to(Audience::Log));
        }
    };
    Some(Notice::new(Normal, reason, note).to(Audience::Both))
}

/// Writes a limit and each route's part of it, as in `38 in flight (/quote 8 and /item 30)`. Routes
/// that may each use all of it are said to share it.
fn describe_limit(limit: &LimitStatus, routes: &[RouteStatus]) -> String {
    let mut limited: Vec<_> = routes
        .iter()
        .filter_map(|route| Some((route.limit?, &route.name)))
        .collect();
    limited.sort_by(|a, b| a.0.total_cmp(&b.0));
    let each = limited
        .iter()
        .map(|(most, name)| format!("{} {most}", short(name)));
    let names = limited.iter().map(|(_, name)| short(name));
    match limited[..] {
        [] => limit.summary.clone(),
        [(least, _), .., (most, _)] if least == most && least >= limit.total => {
            format!("{} (shared by {})", limit.summary, listed(names))
        }
        _ => format!("{} ({})", limit.summary, listed(each)),
    }
}

/// Describes one action. A written limit gives `None`, because it is reported once it is in force.
pub fn describe(action: &Action) -> Option<Notice> {
    let at_the_ingress = |note| Notice::new(Normal, "IngressChanged", note);
    Some(match action {
        Action::CountSet(count, to) => {
            let ((object, field), from) = (count_name(count), count.value);
            let (reason, note) = match count.autoscaler {
                Some(_) => (
                    "FloorSet",
                    format!("Set {field} of {object} from {from} to {to}"),
                ),
                None => (
                    "Scaled",
                    format!("Scaled {object} from {from} to {to} replicas"),
                ),
            };
            Notice {
                workload: Some(count.target.clone()),
                ..Notice::new(Normal, reason, note).to(Audience::Both)
            }
        }
        Action::Evicted(pod) => {
            Notice::new(Normal, "Evicted", format!("Evicted the stuck pod {pod}"))
                .to(Audience::Both)
        }
        Action::EvictionRefused { pod, cause } => {
            let note = format!(
                "The stuck pod {pod} was not evicted: {}. unstarve will try again.",
                cause.trim_end_matches('.')
            );
            Notice::new(Warning, EVICTION_REFUSED, note).to(Audience::Both)
        }
        Action::LimitWritten => return None,
        Action::Recreated { kind, name } => {
            at_the_ingress(format!("Recreated the deleted {kind} {name}"))
        }
        Action::LimitTakenBack(cause) => at_the_ingress(format!("Withdrew the limit: {cause}")),
    })
}

/// Names the object and the field that hold a replica count, such as `Deployment orders` and
/// `replicas`.
pub fn count_name(count: &ReplicaCount) -> (String, &'static str) {
    match &count.autoscaler {
        Some(bounds) => (
            format!("{:?} {}", bounds.reference.kind, bounds.reference.name),
            bounds.field,
        ),
        None => (
            format!("{} {}", count.target.kind, count.target.name),
            "replicas",
        ),
    }
}
