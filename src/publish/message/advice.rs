//! The last part of a message: what the reader should do.

use super::vocabulary::Vocabulary;
use crate::decide::law::{Finding, Harm, Proposal, Shortfall, StuckRemedy, WaitSource};
use crate::policy::{Cause, Verdict};
use crate::publish::{shortfall, units::short};

/// `spent_budget` is the operator's `maxAddedReplicas`, if that budget prevents scaling out.
pub fn clauses(proposal: &Proposal, words: Vocabulary, spent_budget: Option<u32>) -> Vec<String> {
    let for_replicas = match (spent_budget, proposal.shortfall) {
        (Some(most), _) => Some(shortfall::over_budget(most)),
        (_, Some(Shortfall::AtMaximum { needed, maximum })) => {
            let has_autoscaler = proposal.explanation.has_autoscaler;
            Some(shortfall::at_maximum(needed, maximum, has_autoscaler))
        }
        _ => None,
    };
    Vec::from_iter(for_replicas.into_iter().chain(next_step(proposal, words)))
}

fn next_step(proposal: &Proposal, words: Vocabulary) -> Option<String> {
    let (facts, threads) = (&proposal.explanation, &words.pool.threads);
    let remedy = proposal.stuck.as_ref().map(|stuck| &stuck.remedy);
    Some(match proposal.verdict {
        Verdict::Healthy => return None,
        Verdict::Unknown if facts.finding == Finding::ScaledToZero => return None,
        Verdict::Unknown => "see the Ready condition and status.sources for the reason".into(),
        Verdict::DependencyBound => match &proposal.blocked_by {
            Some(dependency) => {
                format!("look at {dependency}, and do not add replicas here by hand")
            }
            None => "look at what the service calls, and do not add replicas by hand".into(),
        },
        _ if matches!(
            remedy,
            Some(StuckRemedy::NotAllowed | StuckRemedy::BudgetSpent { .. })
        ) =>
        {
            "take a stack dump of each stuck pod, and then delete the pod".into()
        }
        Verdict::StuckPod => "look for a call that has no time-out".into(),
        _ if facts.finding == Finding::Over(Harm::NoReadyPod) => {
            "see the pods' events for why they are not ready".into()
        }
        Verdict::Slow => for_slowness(proposal, words),
        Verdict::NodeBound => "add nodes, or raise the pods' CPU requests".into(),
        Verdict::CpuBound => "raise the pods' CPU limit, or profile the code".into(),
        Verdict::MemoryBound => "raise the pods' memory limit, or look for a leak".into(),
        _ if facts.ceiling.is_some() => {
            "raise rateLimit.maxRequestsPerSecond if these requests should be served".into()
        }
        Verdict::Starving | Verdict::Shedding => {
            let route = (facts.cause_figures.as_ref()).and_then(|figures| figures.route.as_ref());
            let subject = route.map_or("the service".into(), |route| short(route));
            match facts.cause {
                Some(Cause::MoreTraffic) => {
                    format!("find out who sends the extra {} to {subject}", words.work)
                }
                Some(Cause::SlowerRequests) => format!("look at what {subject} calls"),
                Some(Cause::FewerPods) => "look at rollouts, evictions and nodes".into(),
                None => format!("take a stack dump to see what occupies the {threads}"),
            }
        }
    })
}

/// If the wait may have gone unseen, says how to measure it.
fn for_slowness(proposal: &Proposal, words: Vocabulary) -> String {
    let (facts, a_thread) = (&proposal.explanation, &words.pool.a_thread);
    let usual = "look at the last deploy and at what the service calls";
    match facts.queues.source {
        _ if facts.is_verdict_kept => format!("{usual}, or relax the objective"),
        None => format!(
            "to measure the wait for {a_thread}, set the pods' annotation unstarve.io/probe-port or the policy's runtime"
        ),
        Some(WaitSource::Probes) if facts.queues.waiting.is_empty() => format!(
            "{usual}. If the pool is in fact full, name a path that needs {a_thread} in the pods' annotation unstarve.io/probe-path"
        ),
        Some(_) => usual.into(),
    }
}
