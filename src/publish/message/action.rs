//! The second part of a message: what unstarve does, or would do if it were enforcing.

use crate::decide::law::{Proposal, ScaleInDelay, StuckRemedy};
use crate::policy::{LimitKind, Verdict};
use crate::publish::units::{count, listed, minutes, number, short};

/// The first word of every sentence of this part.
pub const SUBJECT: &str = "unstarve";

/// A verb as in "is scaling" and as in "would scale", and the words that follow the verb.
struct Phrase(&'static str, &'static str, String);

/// Describes the remedies. The text is empty if there is nothing to do.
pub fn describe(proposal: &Proposal) -> String {
    let facts = &proposal.explanation;
    let phrases = [eviction(proposal), replicas(proposal), limit(proposal)];
    let phrases = phrases.into_iter().flatten();
    let remedies = listed(phrases.map(|Phrase(doing, to_do, rest)| {
        format!("{} {rest}", if facts.enforcing { doing } else { to_do })
    }));
    let verb = if facts.enforcing { "is" } else { "would" };
    let remedies = (!remedies.is_empty()).then(|| format!("{verb} {remedies}"));
    let all = [remedies, restraint(proposal)].into_iter().flatten();
    let all = all.chain(facts.scale_in_delay.map(scale_in_delay));
    Vec::from_iter(all.map(|predicate| format!("{SUBJECT} {predicate}."))).join(" ")
}

/// Says why a remedy that the reader may expect is not applied.
fn restraint(proposal: &Proposal) -> Option<String> {
    let remedy = proposal.stuck.as_ref().map(|stuck| &stuck.remedy);
    Some(match (remedy, proposal.verdict) {
        (Some(StuckRemedy::NotAllowed), _) => {
            "evicts no pod, because the policy allows no eviction".into()
        }
        (Some(StuckRemedy::BudgetSpent { left }), _) => format!(
            "evicts no pod for {} more, because eviction.maxPerHour is used up",
            minutes(*left)
        ),
        _ if proposal.blocked_by.is_some() => "adds no pods while the dependency starves".into(),
        _ if proposal.explanation.is_blocked => {
            "adds no pods until requests are seen to complete".into()
        }
        (_, Verdict::NodeBound) => "adds no pods, because their nodes are short of CPU".into(),
        (_, Verdict::Slow) if proposal.replicas.is_none() && proposal.limit.is_none() => {
            "adds no pods and sets no limit, because it sees no overload".into()
        }
        _ => return None,
    })
}

fn scale_in_delay(delay: ScaleInDelay) -> String {
    let (cause, left) = match delay {
        ScaleInDelay::NoData { left: 0.0 } => {
            return "removes the added replicas in steps, because it has had no data for an hour"
                .into();
        }
        ScaleInDelay::NoData { left } => ("it has no data", left),
        ScaleInDelay::PartialAnswers { left } => ("the source warns of partial answers", left),
        ScaleInDelay::MixedRevisions { left } => ("pods of several revisions are running", left),
    };
    format!(
        "delays scaling in for up to {} more, because {cause}",
        minutes(left)
    )
}

fn eviction(proposal: &Proposal) -> Option<Phrase> {
    Some(match &proposal.stuck.as_ref()?.remedy {
        // The eviction is only asked for, because a PodDisruptionBudget may still refuse it.
        StuckRemedy::Evict(pod) => Phrase("asking to evict", "evict", short(pod)),
        StuckRemedy::AwaitReplacement => Phrase(
            "waiting",
            "wait",
            "for a replacement to be ready before the next eviction".into(),
        ),
        StuckRemedy::AwaitStacks => Phrase("taking", "take", "stacks before the eviction".into()),
        StuckRemedy::NotAllowed | StuckRemedy::BudgetSpent { .. } => return None,
    })
}

fn replicas(proposal: &Proposal) -> Option<Phrase> {
    let facts = &proposal.explanation;
    let current = facts.current_replicas;
    Some(match proposal.replicas {
        Some(replicas) if facts.has_autoscaler => Phrase(
            "setting",
            "set",
            format!("the autoscaler's minimum to {replicas}"),
        ),
        Some(replicas) if replicas != current => Phrase(
            "scaling",
            "scale",
            format!("from {current} to {}", count(replicas as usize, "replica")),
        ),
        _ if facts.has_extra_replicas => Phrase(
            "keeping",
            "keep",
            format!("{current} replicas ({} ready)", proposal.vitals.ready_pods),
        ),
        _ => return None,
    })
}

fn limit(proposal: &Proposal) -> Option<Phrase> {
    let facts = &proposal.explanation;
    let Some(limit) = proposal.limit else {
        return (facts.has_limit).then(|| Phrase("lifting", "lift", "the limit".into()));
    };
    let unit = match limit.written.kind {
        LimitKind::Rate => "a second",
        LimitKind::Concurrency => "in flight",
    };
    let amount = |most: f64| match number(most).as_str() {
        "1" => format!("1 request {unit}"),
        most => format!("{most} requests {unit}"),
    };
    if proposal.verdict == Verdict::Healthy || (facts.calm && !facts.shedding) {
        let rest = format!("a limit of {} in place", amount(limit.total));
        return Some(Phrase("leaving", "leave", rest));
    }
    // In a sidecar, all routes share one cap, except those that are spared.
    if proposal.queue_ms.is_some() {
        let spared = proposal.route_limits.keys().map(|name| short(name));
        let exception = match proposal.route_limits.is_empty() {
            true => String::new(),
            false => format!(" (except for {})", listed(spared)),
        };
        let rest = format!("traffic to {}{exception}", amount(limit.total));
        return Some(Phrase("limiting", "limit", rest));
    }
    let mut routes: Vec<_> = (proposal.routes.iter())
        .filter_map(|route| Some((route, route.limit?)))
        .collect();
    // The routes that reject the most requests come first.
    routes.sort_by(|(a, _), (b, _)| {
        b.rejected
            .unwrap_or(0.0)
            .total_cmp(&a.rejected.unwrap_or(0.0))
    });
    let each = routes
        .iter()
        .map(|(route, most)| format!("{} to {}", short(&route.name), number(*most)));
    let rest = match routes.is_empty() {
        true => format!("traffic to {}", amount(limit.total)),
        false => format!("the requests {unit} by route ({})", listed(each)),
    };
    Some(Phrase("limiting", "limit", rest))
}
