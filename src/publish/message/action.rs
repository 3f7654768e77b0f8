//! The last part of a message: what unstarve does, or in `Observe` mode would do.

use crate::decide::law::{Proposal, Shortfall, StuckRemedy};
use crate::policy::{LimitKind, Verdict};
use crate::publish::units::{listed, minutes, number, short};

/// Describes the remedies. `spent_budget` is the operator's `maxAddedReplicas`, if that budget
/// prevents scaling out.
pub fn describe(proposal: &Proposal, spent_budget: Option<u32>) -> String {
    let shortfall = match (spent_budget, proposal.shortfall) {
        (Some(most), _) => Some(format!(
            "more replicas are needed and all policies together may add only {most} (maxAddedReplicas)"
        )),
        (_, Some(Shortfall::AtMaximum { needed, maximum })) => Some(format!(
            "{needed} replicas are needed and the maximum is {maximum}"
        )),
        _ if proposal.explanation.is_blocked => {
            Some("adding no pods until requests are seen to complete".into())
        }
        _ if proposal.verdict == Verdict::NodeBound => {
            Some("adding no pods while their nodes are short of CPU".into())
        }
        _ => None,
    };
    let actions = [
        eviction(proposal),
        replicas(proposal),
        shortfall,
        limit(proposal),
    ];
    let actions: Vec<_> = actions.into_iter().flatten().collect();
    match actions.is_empty() {
        true => "no action".into(),
        false => actions.join(", "),
    }
}

fn verb(proposal: &Proposal, doing: &str, would: &str) -> String {
    match proposal.explanation.enforcing {
        true => doing.into(),
        false => format!("would {would}"),
    }
}

fn eviction(proposal: &Proposal) -> Option<String> {
    let stuck = proposal.stuck.as_ref()?;
    let them = if stuck.pods.len() == 1 { "it" } else { "them" };
    Some(match &stuck.remedy {
        // The eviction is only asked for, because a PodDisruptionBudget may still refuse it.
        StuckRemedy::Evict(pod) => format!(
            "{} {}",
            verb(proposal, "asking to evict", "evict"),
            short(pod)
        ),
        StuckRemedy::NotAllowed => {
            format!(
                "the policy allows no eviction, so take a stack dump and delete {them} yourself"
            )
        }
        StuckRemedy::AwaitReplacement => format!(
            "{} for a replacement to be ready before the next eviction",
            verb(proposal, "waiting", "wait")
        ),
        StuckRemedy::AwaitStacks => "taking stacks before the eviction".into(),
        StuckRemedy::BudgetSpent { left } => format!(
            "eviction.maxPerHour is used up for {} more, so take a stack dump and delete {them} yourself",
            minutes(*left)
        ),
    })
}

fn replicas(proposal: &Proposal) -> Option<String> {
    let facts = &proposal.explanation;
    let current = facts.current_replicas;
    match proposal.replicas {
        Some(replicas) if facts.has_autoscaler => Some(format!(
            "{} the autoscaler's minimum to {replicas}",
            verb(proposal, "setting", "set")
        )),
        Some(replicas) if replicas != current => Some(format!(
            "{} from {current} to {replicas} replicas",
            verb(proposal, "scaling", "scale")
        )),
        _ => (facts.has_extra_replicas).then(|| {
            format!(
                "holding {current} replicas ({} ready)",
                proposal.vitals.ready_pods
            )
        }),
    }
}

fn limit(proposal: &Proposal) -> Option<String> {
    let facts = &proposal.explanation;
    let Some(limit) = proposal.limit else {
        return (facts.has_limit)
            .then(|| format!("{} the limit", verb(proposal, "lifting", "lift")));
    };
    let unit = match limit.written.kind {
        LimitKind::Rate => "requests/s",
        LimitKind::Concurrency => "requests in flight",
    };
    let total = number(limit.total);
    let is_idle = proposal.verdict == Verdict::Healthy || (facts.calm && !facts.shedding);
    if is_idle {
        let keeping = verb(proposal, "keeping", "keep");
        return Some(format!("{keeping} the limit armed at {total} {unit}"));
    }
    let limiting = verb(proposal, "limiting", "limit");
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
    Some(match routes.is_empty() {
        true => format!("{limiting} to {total} {unit}"),
        false => format!("{limiting} {unit} by route: {}", listed(each)),
    })
}
