//! The middle part of a message: the evidence for the cause of the harm.

use super::vocabulary::Vocabulary;
use crate::decide::law::{Finding, Harm, Proposal, ScaleInDelay, WaitSource};
use crate::policy::Verdict;
use crate::publish::units::{duration, listed, minutes, number, percent, short};

pub fn clauses(proposal: &Proposal, words: Vocabulary) -> Vec<String> {
    let (facts, verdict) = (&proposal.explanation, proposal.verdict);
    let mut clauses = Vec::new();
    if !matches!(
        verdict,
        Verdict::Unknown | Verdict::StuckPod | Verdict::Healthy
    ) {
        clauses.extend(queues(proposal, words));
        clauses.extend(resources(proposal));
    }
    if let Some(bound) = facts.bound.filter(|_| verdict == Verdict::DependencyBound) {
        clauses.push(format!(
            "{} replicas served no more than {}/s, so the bottleneck is behind the service",
            bound.tried_replicas,
            number(bound.served)
        ));
    }
    clauses.extend(facts.ceiling.map(|rate| {
        format!(
            "the policy's ceiling of {} requests/s (maxRequestsPerSecond) is reached",
            number(rate)
        )
    }));
    clauses.extend(facts.scale_in_delay.map(scale_in_delay));
    clauses.extend(facts.clock_skew.map(|ahead| {
        let side = if ahead > 0.0 { "ahead of" } else { "behind" };
        format!(
            "the source's clock is {} {side} the operator's (corrected for)",
            duration(ahead.abs())
        )
    }));
    clauses
}

/// Says why scaling in is delayed.
fn scale_in_delay(delay: ScaleInDelay) -> String {
    let (cause, left) = match delay {
        ScaleInDelay::NoData { left: 0.0 } => {
            return "after an hour without data added replicas go back in steps while most pods are ready".into();
        }
        ScaleInDelay::NoData { left } => ("the lack of data", left),
        ScaleInDelay::PartialAnswers { left } => ("the source's warning of partial answers", left),
        ScaleInDelay::MixedRevisions { left } => ("a mix of revisions", left),
    };
    format!(
        "{cause} puts off scaling in for up to {} more",
        minutes(left)
    )
}

/// Says which pods have a queue. If the service is slow and no queue was seen, says how to measure
/// the wait.
fn queues(proposal: &Proposal, words: Vocabulary) -> Option<String> {
    let (facts, slot) = (&proposal.explanation, &words.pool.a_thread);
    let (waiting, measured) = (&facts.queues.waiting, facts.queues.measured as usize);
    let is_slow =
        proposal.verdict == Verdict::Slow && facts.finding != Finding::Over(Harm::NoReadyPod);
    Some(match facts.queues.source {
        None if is_slow => format!(
            "the wait for {slot} is not measured (see status.sources, and set the pods' annotation unstarve.io/probe-port or the policy's runtime)"
        ),
        Some(WaitSource::Probes) if is_slow && waiting.is_empty() => format!(
            "the queue probes do not wait for {slot}, so either there is no queue or they bypass it (name a path that needs {slot} in the pods' annotation unstarve.io/probe-path)"
        ),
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
            let pods = format!("in {} of {measured} measured pods", waiting.len());
            let is_wait_already_given = facts.finding == Finding::Over(Harm::QueueWait);
            match proposal
                .vitals
                .queue_wait
                .filter(|_| !is_wait_already_given)
            {
                Some(wait) => format!("{} wait {} for {slot} {pods}", words.work, duration(wait)),
                None => format!("there is a queue {pods}"),
            }
        }
    })
}

/// The CPU and memory figures that were measured and matter to the verdict.
fn resources(proposal: &Proposal) -> Vec<String> {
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
    clauses.into_iter().flatten().collect()
}
