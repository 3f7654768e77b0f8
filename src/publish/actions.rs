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
    policy::{ActionStatus, LimitStatus, PolicyStatus, RouteStatus, UnixTime},
};

const MOST_KEPT: usize = 20;
const LONGEST_KEPT_MESSAGE: usize = 400;
const LIMIT_CHANGED: &str = "LimitChanged";
const EVICTION_REFUSED: &str = "EvictionRefused";

/// Describes the changes of one pass. A limit is reported once the status shows it in force. Every
/// other action is reported as soon as it has been written.
pub fn changes(before: &PolicyStatus, after: &PolicyStatus, actions: &[Action]) -> Vec<Notice> {
    let written = actions.iter().filter_map(describe);
    limit(before, after).into_iter().chain(written).collect()
}

/// Appends an action to the history. Changes of the limit and refused evictions can repeat many
/// times, so of a series of them only the latest of each kind is kept.
pub fn remember(history: &mut Vec<ActionStatus>, notice: &Notice, now: UnixTime) {
    let repeats = |reason: &str| [LIMIT_CHANGED, EVICTION_REFUSED].contains(&reason);
    let mut series = history
        .iter()
        .rev()
        .take_while(|action| repeats(&action.reason));
    if let Some(back) = series.position(|action| action.reason == notice.reason) {
        history.remove(history.len() - 1 - back);
    }
    history.push(ActionStatus {
        at: now.into(),
        reason: notice.reason.clone(),
        message: notice.note[..notice.note.floor_char_boundary(LONGEST_KEPT_MESSAGE)].into(),
    });
    history.drain(..history.len().saturating_sub(MOST_KEPT));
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
            format!("The limit of {} is lifted", old.summary),
        ),
        (Some(old), Some(new)) => {
            // A route that appears or disappears does not count as a change of the limit.
            let has_changed = |route: &RouteStatus| {
                let is_other = |old: &RouteStatus| {
                    old.name == route.name && old.per_counter != route.per_counter
                };
                before.routes.iter().any(is_other)
            };
            if old.per_counter == new.per_counter && !after.routes.iter().any(has_changed) {
                return None;
            }
            let (old, new) = (
                describe_limit(old, &before.routes),
                describe_limit(new, &after.routes),
            );
            return Some(Notice::new(
                Normal,
                LIMIT_CHANGED,
                format!("Changed the limit from {old} to {new}"),
            ));
        }
    };
    Some(Notice::new(Normal, reason, note).to(Audience::Both))
}

/// Writes a limit and each route's part of it, as in `38 in flight (/quote 8 and /item 30)`.
fn describe_limit(limit: &LimitStatus, routes: &[RouteStatus]) -> String {
    let mut limited: Vec<_> = routes
        .iter()
        .filter_map(|route| Some((route.limit?, &route.name)))
        .collect();
    limited.sort_by(|a, b| a.0.total_cmp(&b.0));
    let each = limited
        .iter()
        .map(|(most, name)| format!("{} {most}", short(name)));
    match limited.is_empty() {
        true => limit.summary.clone(),
        false => format!("{} ({})", limit.summary, listed(each)),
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
            let note = format!("The stuck pod {pod} was not evicted: {cause}");
            Notice::new(Warning, EVICTION_REFUSED, note).to(Audience::Both)
        }
        Action::LimitWritten => return None,
        Action::Recreated { kind, name } => {
            at_the_ingress(format!("Recreated the deleted {kind} {name}"))
        }
        Action::LimitTakenBack(cause) => at_the_ingress(format!("Took the limit back: {cause}")),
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
