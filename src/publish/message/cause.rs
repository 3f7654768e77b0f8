//! What the pods and the record say of the harm's cause.

use super::words::{Vocabulary, duration, figure, listed, minutes, short};
use crate::decide::law::{Hold, Proposal, Sign};
use crate::policy::Verdict;

pub fn clauses(proposal: &Proposal, words: Vocabulary) -> Vec<String> {
    let (facts, verdict) = (&proposal.explanation, proposal.verdict);
    let mut clauses = Vec::new();
    match verdict {
        Verdict::Unknown | Verdict::StuckPod => {}
        Verdict::Healthy => clauses.extend(few_pods(proposal, words)),
        _ => {
            clauses.extend(
                few_pods(proposal, words).map_or_else(|| pools(proposal, words), |it| vec![it]),
            );
            clauses.extend(resources(proposal));
        }
    }
    if verdict.is_starved() && verdict != Verdict::StuckPod {
        clauses.extend(match facts.bound {
            Some(bound) => Some(format!(
                "{} replicas served no more than {}/s, so the bottleneck is behind the service",
                bound.tried_replicas,
                figure(bound.served)
            )),
            None => (facts.doubts_pods)
                .then(|| "the added replicas have served little more so far".into()),
        });
    }
    clauses.extend(facts.ceiling.map(|rate| {
        format!(
            "the policy's ceiling of {} requests/s (maxRequestsPerSecond) is reached",
            figure(rate)
        )
    }));
    clauses.extend(facts.hold.map(hold));
    clauses.extend(facts.clock_skew.map(|ahead| {
        let side = if ahead > 0.0 { "ahead of" } else { "behind" };
        format!(
            "the source's clock is {} {side} the operator's (corrected for)",
            duration(ahead.abs())
        )
    }));
    clauses
}

fn hold(hold: Hold) -> String {
    let (cause, left) = match hold {
        Hold::NoData { left: 0.0 } => {
            return "after an hour without data added replicas go back in steps while most pods are ready".into();
        }
        Hold::NoData { left } => ("the lack of data", left),
        Hold::PartialAnswers { left } => ("the source's warning of partial answers", left),
        Hold::MixedRevisions { left } => ("a mix of revisions", left),
    };
    format!(
        "{cause} puts off scaling in for up to {} more",
        minutes(left)
    )
}

/// Names the pods, if the trouble is theirs and not the workload's.
fn few_pods(proposal: &Proposal, words: Vocabulary) -> Option<String> {
    let (facts, pools) = (&proposal.explanation, &proposal.explanation.pools);
    let count = pools.exhausted.len();
    if pools.widespread || count == 0 || facts.has_cold_pods {
        return None;
    }
    let trouble = match pools.showing(Sign::Queue) + pools.showing(Sign::Full) {
        0 => "signs of overload".into(),
        _ => words.exhaustion(),
    };
    Some(format!(
        "only {count} of {} pods {} {trouble} ({})",
        pools.running,
        if count == 1 { "has" } else { "have" },
        listed(pools.exhausted.iter().map(|pod| short(pod)))
    ))
}

fn pools(proposal: &Proposal, words: Vocabulary) -> Vec<String> {
    let (facts, pools) = (&proposal.explanation, &proposal.explanation.pools);
    let (running, slots) = (pools.running, words.slots);
    let pods = |count: u32, [one, many]: [&str; 2], rest: &str| {
        let verb = if count == 1 { one } else { many };
        (count > 0).then(|| format!("{count} of {running} pods {verb} {rest}"))
    };
    // A pod with a queue has nothing free either, whatever its gauge of use says.
    let full = pools.showing(Sign::Queue).max(pools.showing(Sign::Full));
    let climbing = pools.showing(Sign::ThreadsClimbing);
    let clauses = [
        waiting(proposal, words).filter(|_| pools.showing(Sign::Queue) > 0),
        pods(full, ["has", "have"], &words.exhaustion()),
        pods(climbing, ["keeps", "keep"], "adding threads"),
        pods(
            pools.showing(Sign::Silent),
            ["misses", "miss"],
            "scrapes or probes",
        ),
        pods(pools.showing(Sign::Restarting), ["is", "are"], "restarting"),
    ];
    let mut clauses: Vec<_> = clauses.into_iter().flatten().collect();
    if clauses.is_empty() && facts.outrun {
        clauses.push("requests arrive faster than they are answered".into());
    } else if clauses.is_empty() && proposal.verdict == Verdict::Slow {
        clauses.push(match pools.free_at {
            Some(_) => format!("the {slots} have room"),
            None => format!("nothing shows that the {slots} are exhausted"),
        });
    }
    clauses
}

fn waiting(proposal: &Proposal, words: Vocabulary) -> Option<String> {
    let (vitals, work, slot) = (&proposal.vitals, words.work, words.a_slot());
    Some(match vitals.queue.filter(|queue| *queue >= 1.5) {
        Some(queue) => format!("{queue:.0} {work} are waiting for {slot}"),
        None => format!("{work} wait {} for {slot}", duration(vitals.queue_wait?)),
    })
}

fn resources(proposal: &Proposal) -> Vec<String> {
    let (pools, verdict) = (&proposal.explanation.pools, proposal.verdict);
    let share = |name: &str, share: Option<f64>| match share {
        Some(share) => format!("{name} is at {:.0}%", share * 100.0),
        None => format!("{name} is unmeasured"),
    };
    let mut clauses = vec![share("CPU", pools.cpu)];
    if let Some(wait) = pools.cpu_wait.filter(|wait| Some(*wait) > pools.cpu) {
        clauses.push(format!(
            "pods wait for a CPU {:.0}% of the time",
            wait * 100.0
        ));
    }
    if verdict == Verdict::MemoryBound || (verdict == Verdict::Starving && pools.memory.is_none()) {
        clauses.push(share("memory", pools.memory));
    }
    clauses
}
