//! The evidence that follows the harm in a message: the queues, the cause and the resources.

use super::vocabulary::Vocabulary;
use crate::decide::law::{CauseFigures, Finding, Harm, Proposal, WaitSource};
use crate::policy::{Cause, Verdict};
use crate::publish::units::{duration, listed, number, percent, short};

pub fn clauses(proposal: &Proposal, words: Vocabulary) -> Vec<String> {
    let (facts, verdict) = (&proposal.explanation, proposal.verdict);
    let is_troubled = !matches!(
        verdict,
        Verdict::Unknown | Verdict::StuckPod | Verdict::Healthy
    );
    let mut clauses = Vec::new();
    if is_troubled {
        clauses.extend(queues(proposal, words));
        let figures = facts.cause_figures.as_ref();
        clauses.extend(facts.cause.map(|cause| describe(cause, figures, words)));
    }
    if let Some(bound) = facts.bound.filter(|_| verdict == Verdict::DependencyBound) {
        clauses.push(format!(
            "{} replicas served no more than {} requests a second, so the bottleneck is a dependency",
            bound.tried_replicas,
            number(bound.served)
        ));
    }
    clauses.extend(facts.ceiling.map(|rate| {
        format!(
            "traffic has reached the policy's maxRequestsPerSecond of {}",
            number(rate)
        )
    }));
    if is_troubled {
        clauses.extend(resources(proposal));
    }
    clauses.extend(facts.clock_skew.map(|ahead| {
        let side = if ahead > 0.0 { "ahead of" } else { "behind" };
        format!(
            "the source's clock is {} {side} the operator's, and the figures are corrected for that",
            duration(ahead.abs())
        )
    }));
    clauses
}

/// Says what set the overload off.
fn describe(cause: Cause, figures: Option<&CauseFigures>, words: Vocabulary) -> String {
    let route = figures.and_then(|figures| figures.route.as_ref());
    let place = route.map_or(String::new(), |route| format!(" to {}", short(route)));
    let change = |format: fn(f64) -> String| {
        figures.map(|figures| {
            let (usual, measured) = (format(figures.usual), format(figures.measured));
            format!("from {usual} to {measured}")
        })
    };
    let work = words.work;
    match (cause, change(number), change(duration)) {
        (Cause::MoreTraffic, Some(rates), _) => {
            format!("traffic{place} rose {rates} {work} a second")
        }
        (Cause::MoreTraffic, ..) => format!("more {work} arrive than usual"),
        (Cause::SlowerRequests, _, Some(times)) => {
            format!("{work}{place} got slower: their service time rose {times}")
        }
        (Cause::SlowerRequests, ..) => format!("{work} take longer than usual to complete"),
        (Cause::FewerPods, Some(pods), _) => format!("the number of running pods fell {pods}"),
        (Cause::FewerPods, ..) => "fewer pods than usual are running".into(),
    }
}

/// Says which pods have a queue, or why a slow service is not known to have one.
fn queues(proposal: &Proposal, words: Vocabulary) -> Option<String> {
    let (facts, a_thread) = (&proposal.explanation, &words.pool.a_thread);
    let (waiting, measured) = (&facts.queues.waiting, facts.queues.measured as usize);
    let is_slow = proposal.verdict == Verdict::Slow
        && facts.finding != Finding::Over(Harm::NoReadyPod)
        && !facts.is_verdict_kept;
    Some(match facts.queues.source {
        None if is_slow => format!("nothing shows whether {} wait for {a_thread}", words.work),
        Some(WaitSource::Probes) if is_slow && waiting.is_empty() => {
            format!("the queue probes do not wait for {a_thread}")
        }
        Some(WaitSource::Runtime) if is_slow && waiting.is_empty() => {
            "the runtime reports no queue".into()
        }
        _ if waiting.is_empty() => return None,
        _ if 2 * waiting.len() <= measured => format!(
            "only {} of {measured} measured pods {} a queue ({})",
            waiting.len(),
            if waiting.len() == 1 { "has" } else { "have" },
            listed(waiting.iter().map(|pod| short(pod)))
        ),
        _ => {
            let pods = match measured {
                1 => "in the measured pod".into(),
                _ => format!("in {} of {measured} measured pods", waiting.len()),
            };
            let is_wait_already_given = facts.finding == Finding::Over(Harm::QueueWait);
            match proposal
                .vitals
                .queue_wait
                .filter(|_| !is_wait_already_given)
            {
                Some(wait) => format!("{} {pods}", words.waiting(wait)),
                None if measured == 1 => return None,
                None => format!("there is a queue {pods}"),
            }
        }
    })
}

/// The CPU and memory figures that were measured and matter to the verdict.
fn resources(proposal: &Proposal) -> Option<String> {
    let (resources, verdict) = (proposal.explanation.resources, proposal.verdict);

    let cpu_wait = resources
        .cpu_wait
        .filter(|wait| Some(*wait) > resources.cpu);
    let node_cpu = resources
        .node_cpu
        .filter(|_| matches!(verdict, Verdict::NodeBound | Verdict::Slow));
    let memory = resources.memory.filter(|_| verdict == Verdict::MemoryBound);
    let clauses = [
        resources
            .cpu
            .map(|cpu| format!("CPU is at {}", percent(cpu))),
        cpu_wait.map(|wait| format!("pods wait for a CPU {} of the time", percent(wait))),
        node_cpu.map(|cpu| format!("the nodes' CPU is at {}", percent(cpu))),
        memory.map(|memory| format!("memory is at {}", percent(memory))),
    ];
    let mut clauses = Vec::from_iter(clauses.into_iter().flatten());
    let last = clauses.pop()?;
    Some(match clauses.is_empty() {
        true => last,
        false => format!("{}, and {last}", clauses.join(", ")),
    })
}
