//! What the simulated operator did, from one second to the next.

use crate::decide::law::{Proposal, StuckRemedy};
use crate::policy::LimitKind;
use crate::simulate::Frame;
use crate::{publish::units::number, report::Deed};

/// A limit is resized too often for each size to be news.
pub fn between(before: &Frame, after: &Frame) -> Vec<Deed> {
    let (old, new) = (&*before.proposal, &*after.proposal);
    let scaled = (before.wanted != after.wanted).then(|| {
        (
            "Scaled",
            format!("Scaled from {} to {} replicas", before.wanted, after.wanted),
        )
    });
    let limited = match (limit(old), limit(new)) {
        (None, Some(limit)) => Some(("Limited", format!("Limited traffic to {limit}"))),
        (Some(_), None) => Some(("LimitLifted", "Lifted the limit".into())),
        (_, Some(limit)) if old.route_limits.is_empty() != new.route_limits.is_empty() => {
            Some(("LimitChanged", format!("Changed the limit to {limit}")))
        }
        _ => None,
    };
    let evicted = (after.evictions > before.evictions).then(|| {
        let pod = victim(new).or(victim(old));
        (
            "Evicted",
            pod.map_or("Evicted a stuck pod".into(), |it| {
                format!("Evicted the stuck pod {it}")
            }),
        )
    });
    let deed = |(reason, message): (&str, String)| Deed {
        at: after.at,
        reason: reason.into(),
        message,
    };
    [scaled, limited, evicted]
        .into_iter()
        .flatten()
        .map(deed)
        .collect()
}

fn limit(proposal: &Proposal) -> Option<String> {
    let limit = proposal.limit?;
    let unit = match limit.written.kind {
        LimitKind::Concurrency => "in flight",
        LimitKind::Rate => "a second",
    };
    let routes = proposal.routes.iter();
    let routes =
        routes.filter_map(|it| Some(format!("{} {unit} for {}", number(it.limit?), it.name)));
    Some(match Vec::from_iter(routes).join(", ") {
        none if none.is_empty() => format!("{} {unit}", number(limit.total)),
        routes => routes,
    })
}

fn victim(proposal: &Proposal) -> Option<&str> {
    match &proposal.stuck.as_ref()?.remedy {
        StuckRemedy::Evict(pod) => Some(pod),
        _ => None,
    }
}
