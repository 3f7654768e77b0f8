//! What unstarve has done, in words, and the short history of it that a status keeps.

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
const LONGEST_KEPT: usize = 400;
const LIMIT_CHANGED: &str = "LimitChanged";
const EVICTION_REFUSED: &str = "EvictionRefused";

/// The limit is told of once it is seen to be in force, and the rest as it is written.
pub fn between((before, after): (&PolicyStatus, &PolicyStatus), actions: &[Action]) -> Vec<Notice> {
    let written = actions.iter().filter_map(describe);
    limit(before, after).into_iter().chain(written).collect()
}

/// Of a run of changes to the limit, or of refusals, only the last is kept.
pub fn remember(history: &mut Vec<ActionStatus>, deed: &Notice, now: UnixTime) {
    let repeats = |reason: &str| [LIMIT_CHANGED, EVICTION_REFUSED].contains(&reason);
    let run = history.iter().rev().take_while(|it| repeats(&it.reason));
    let mut run = run.map(|it| it.reason == deed.reason);
    if let Some(back) = run.position(|is_same| is_same) {
        history.remove(history.len() - 1 - back);
    }
    history.push(ActionStatus {
        at: now.into(),
        reason: deed.reason.clone(),
        message: deed.note[..deed.note.floor_char_boundary(LONGEST_KEPT)].into(),
    });
    history.drain(..history.len().saturating_sub(MOST_KEPT));
}

fn limit(before: &PolicyStatus, after: &PolicyStatus) -> Option<Notice> {
    let (reason, note) = match (&before.limit, &after.limit) {
        (None, None) => return None,
        (None, Some(new)) => (
            "Limited",
            format!("Limited traffic to {}", shares(new, &after.routes)),
        ),
        (Some(old), None) => (
            "LimitLifted",
            format!("The limit of {} is lifted", old.summary),
        ),
        (Some(old), Some(new)) => {
            // A route that comes or goes is no deed of ours.
            let has_changed = |route: &RouteStatus| {
                let is_other = |old: &RouteStatus| {
                    old.name == route.name && old.per_counter != route.per_counter
                };
                before.routes.iter().any(is_other)
            };
            if old.per_counter == new.per_counter && !after.routes.iter().any(has_changed) {
                return None;
            }
            let (old, new) = (shares(old, &before.routes), shares(new, &after.routes));
            return Some(Notice::new(
                Normal,
                LIMIT_CHANGED,
                format!("Changed the limit from {old} to {new}"),
            ));
        }
    };
    Some(Notice::new(Normal, reason, note).to(Audience::Both))
}

/// As in `38 in flight (/quote 8 and /item 30)`.
fn shares(limit: &LimitStatus, routes: &[RouteStatus]) -> String {
    let mut limited: Vec<_> = routes
        .iter()
        .filter_map(|it| Some((it.limit?, &it.name)))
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

/// `None` for what the status tells already.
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

/// The object and the field, as in `Deployment orders` and `replicas`.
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
