//! What the simulated operator did, from one second to the next.

use crate::decide::law::{Proposal, StuckRemedy};
use crate::policy::{ActionStatus, LimitKind};
use crate::publish::units::number;
use crate::simulate::Frame;

/// Lists the actions between two frames. Changes of a limit's size are left out, because they are
/// too frequent.
pub fn between(before: &Frame, after: &Frame) -> Vec<ActionStatus> {
    let (old, new) = (&*before.proposal, &*after.proposal);
    let scaled = (before.wanted != after.wanted).then(|| {
        (
            "Scaled",
            format!("Scaled from {} to {} replicas", before.wanted, after.wanted),
        )
    });
    let limited = match (describe_limit(old), describe_limit(new)) {
        (None, Some(limit)) => Some(("Limited", format!("Limited traffic to {limit}"))),
        (Some(_), None) => Some(("LimitLifted", "Lifted the limit".into())),
        (_, Some(limit)) if old.route_limits.is_empty() != new.route_limits.is_empty() => {
            Some(("LimitChanged", format!("Changed the limit to {limit}")))
        }
        _ => None,
    };
    let evicted = (after.evictions > before.evictions).then(|| {
        let pod = evicted_pod(new).or(evicted_pod(old));
        (
            "Evicted",
            pod.map_or("Evicted a stuck pod".into(), |pod| {
                format!("Evicted the stuck pod {pod}")
            }),
        )
    });
    let action = |(reason, message): (&str, String)| ActionStatus {
        at: after.at.into(),
        reason: reason.into(),
        message,
    };
    [scaled, limited, evicted]
        .into_iter()
        .flatten()
        .map(action)
        .collect()
}

fn describe_limit(proposal: &Proposal) -> Option<String> {
    let limit = proposal.limit?;
    let unit = match limit.written.kind {
        LimitKind::Concurrency => "in flight",
        LimitKind::Rate => "a second",
    };
    let routes = proposal.routes.iter();
    let routes = routes.filter_map(|route| {
        Some(format!(
            "{} {unit} for {}",
            number(route.limit?),
            route.name
        ))
    });
    Some(match Vec::from_iter(routes).join(", ") {
        none if none.is_empty() => format!("{} {unit}", number(limit.total)),
        routes => routes,
    })
}

fn evicted_pod(proposal: &Proposal) -> Option<&str> {
    match &proposal.stuck.as_ref()?.remedy {
        StuckRemedy::Evict(pod) => Some(pod),
        _ => None,
    }
}
