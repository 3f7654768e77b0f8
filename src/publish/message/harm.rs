//! The first part of a message: the harm to callers, the worst harm first.

use super::vocabulary::Vocabulary;
use crate::decide::law::{Finding, Harm, Proposal};
use crate::policy::{Seconds, Signal, Verdict};
use crate::publish::units::{
    duration, exact_duration, listed, number, percent, rounded_duration, short,
};

const NOT_SIGNIFICANT: &str = "but on too few requests to be sure";

/// If nearly all requests are rejected, the latency dates from an earlier moment and is not shown.
fn rejects_nearly_all(proposal: &Proposal) -> bool {
    let rates = (proposal.explanation.rejected).zip(proposal.explanation.demand);
    rates.is_some_and(|(rejected, demand)| rejected >= 0.995 * demand)
}

/// Describes the harm, or its absence. There is always at least one clause.
pub fn clauses(proposal: &Proposal, words: Vocabulary) -> Vec<String> {
    let (facts, verdict) = (&proposal.explanation, proposal.verdict);
    let is_rejecting = facts.shedding && !matches!(verdict, Verdict::Healthy | Verdict::Unknown);
    let stuck = stuck(proposal, words);
    let mut clauses = Vec::from_iter(is_rejecting.then(|| rejections(proposal)));
    let failed_share = facts.failed_share.filter(|_| clauses.is_empty());
    clauses.extend(failed_share.map(|share| format!("{} of requests fail", percent(share))));
    match facts.finding {
        // A stuck pod's requests never finish, so good figures describe only the other pods and are
        // left out.
        Finding::Within | Finding::Idle if stuck.is_some() => {}
        Finding::Idle if is_rejecting => {}
        Finding::Idle => clauses.push("no requests are arriving".into()),
        Finding::Within if is_rejecting && rejects_nearly_all(proposal) => {}
        Finding::Within if is_rejecting => {
            clauses.push(format!("for the rest, {}", within(proposal, words)));
        }
        Finding::Within => clauses.push(within(proposal, words)),
        Finding::Over(harm) if verdict == Verdict::Healthy => {
            clauses.push(unconfirmed(proposal, harm, words))
        }
        Finding::Over(harm) => clauses.push(over(proposal, harm, words)),
        Finding::ScaledToZero => clauses.push("the target is scaled to zero".into()),
        Finding::Unreadable(signal) => clauses.push(format!("{} cannot be read", name(signal))),
        Finding::Stale { signal, age } => clauses.push(match age < 0.0 {
            true => format!(
                "the last reading of {} is dated {} in the future",
                name(signal),
                duration(-age)
            ),
            false => format!(
                "the last reading of {} is {} old",
                name(signal),
                duration(age)
            ),
        }),
        Finding::Inconclusive { signal, value } => clauses.push(match value.is_nan() {
            true => format!(
                "no timed request has finished lately, so {} is unknown",
                name(signal)
            ),
            false => format!("the reading of {} is negative or infinite", name(signal)),
        }),
        Finding::NoData(signal) => {
            clauses.push(format!("there is no current reading of {}", name(signal)))
        }
    }
    if facts.is_verdict_kept && !is_rejecting && !matches!(facts.finding, Finding::Over(_)) {
        clauses.extend(match verdict {
            Verdict::Healthy => None,
            Verdict::Slow => Some("the objective was missed repeatedly in the last minutes".into()),
            _ if facts.calm && proposal.blocked_by.is_some() => {
                Some("requests were slow or failed a few seconds ago".into())
            }
            _ => Some("the service was overloaded a few seconds ago".into()),
        });
    }
    // The stuck pod comes first if no other harm was found.
    let is_only_harm = !matches!(facts.finding, Finding::Over(_)) && !is_rejecting;
    let place = if is_only_harm { 0 } else { clauses.len() };
    clauses.splice(place..place, stuck);
    clauses
}

fn name(signal: Signal) -> String {
    match signal {
        Signal::QueueWait => "the queue wait".into(),
        other => other.to_string(),
    }
}

fn rejections(proposal: &Proposal) -> String {
    let rates = (proposal.explanation.rejected).zip(proposal.explanation.demand);
    let Some((rejected, demand)) = rates.filter(|(rejected, _)| *rejected > 0.0) else {
        return "requests are rejected by the limit".into();
    };
    // The two rates are sampled at different times, so the rejected rate can exceed the demand.
    let demand = demand.max(rejected);
    let mut routes: Vec<_> = (proposal.routes.iter())
        .filter_map(|route| Some((route.rejected.filter(|rate| *rate > 0.0)?, &route.name)))
        .collect();
    routes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let place = match routes.is_empty() {
        true => String::new(),
        false => format!(
            ", on {}",
            listed(routes.iter().map(|(_, name)| short(name)))
        ),
    };
    format!(
        "{} of requests are rejected ({} of {} a second{place})",
        percent(rejected / demand),
        number(rejected),
        number(demand)
    )
}

fn stuck(proposal: &Proposal, words: Vocabulary) -> Option<String> {
    let names = match &proposal.stuck {
        Some(stuck) => match &stuck.pods[..] {
            [pod] => format!("pod {} is", short(pod)),
            pods => format!("pods {} are", listed(pods.iter().map(|pod| short(pod)))),
        },
        None if proposal.verdict == Verdict::StuckPod => "a pod is".into(),
        None => return None,
    };
    Some(format!("{names} stuck with {}", words.pool.no_free_thread))
}

/// A measured time and its objective.
struct Comparison {
    name: String,
    value: Option<Seconds>,
    most: Seconds,
    /// The objective in words, such as "the 2 s objective".
    objective: String,
}

impl Comparison {
    fn latency(proposal: &Proposal) -> Option<Self> {
        let facts = &proposal.explanation;
        let most = facts.latency_objective?;
        let (name, whose) = match &facts.late_route {
            Some(route) => (format!("the latency of {}", short(route)), "its"),
            None => ("latency".into(), "the"),
        };
        Some(Self {
            name,
            value: proposal.vitals.latency,
            most,
            objective: format!("{whose} {} objective", exact_duration(most)),
        })
    }

    fn queue_wait(proposal: &Proposal) -> Option<Self> {
        let most = proposal.explanation.queue_objective?;
        Some(Self {
            name: "the queue wait".into(),
            value: Some(proposal.vitals.queue_wait?),
            most,
            objective: format!("the {} objective", exact_duration(most)),
        })
    }

    /// Compares the rounded value, because the reader sees that value.
    fn looks_over(&self) -> bool {
        self.value
            .is_some_and(|value| rounded_duration(value) > self.most)
    }

    fn describe(&self, relation: &str) -> String {
        let value = self.value.map(|value| format!(" {},", duration(value)));
        let (name, value) = (&self.name, value.unwrap_or_default());
        format!("{name} is{value} {relation} {}", self.objective)
    }

    /// Says that the objective is missed. The finding rests on many samples, so the latest value
    /// may be within the objective.
    fn describe_over(&self) -> String {
        match self.value {
            Some(value) if !self.looks_over() => format!(
                "{} has been over {} and is now {}",
                self.name,
                self.objective,
                duration(value)
            ),
            _ => self.describe("over"),
        }
    }

    fn describe_within(&self) -> String {
        match self.looks_over() {
            true => format!("{}, {NOT_SIGNIFICANT}", self.describe("above")),
            false => self.describe("within"),
        }
    }
}

fn within(proposal: &Proposal, words: Vocabulary) -> String {
    let latency = Comparison::latency(proposal).filter(|comparison| comparison.value.is_some());
    match (latency, proposal.explanation.percentile) {
        (Some(latency), Some((percentile, late))) => {
            let (name, objective) = (latency.name, latency.objective);
            match late > 1.0 - percentile / 100.0 {
                true => format!("{name} at p{percentile} is above {objective}, {NOT_SIGNIFICANT}"),
                false => format!("{name} at p{percentile} is within {objective}"),
            }
        }
        (latency, _) => match latency.or_else(|| Comparison::queue_wait(proposal)) {
            Some(comparison) => comparison.describe_within(),
            None => format!(
                "no {} are seen to wait for {}",
                words.work, words.pool.a_thread
            ),
        },
    }
}

fn over(proposal: &Proposal, harm: Harm, words: Vocabulary) -> String {
    let latency = Comparison::latency(proposal);
    let text = match (harm, proposal.explanation.percentile) {
        (Harm::Latency, Some(percentile)) => {
            latency.map(|comparison| late_share(proposal, &comparison, percentile))
        }
        (Harm::Latency, None) => latency.map(|comparison| comparison.describe_over()),
        (Harm::QueueWait, _) => {
            match Comparison::queue_wait(proposal).filter(Comparison::looks_over) {
                Some(wait) => Some(wait.describe_over()),
                None => (proposal.vitals.queue_wait).map(|wait| words.waiting(wait)),
            }
        }
        (Harm::NoReadyPod, _) => Some("no pod is ready".into()),
        (Harm::Stalled, _) => None,
    };
    text.unwrap_or_else(|| format!("{} are waiting, and none is seen to finish", words.work))
}

fn late_share(proposal: &Proposal, latency: &Comparison, (percentile, late): (f64, f64)) -> String {
    let (allowed, objective) = (100.0 - percentile, &latency.objective);
    // A share that is barely above the allowed share is not shown, because the two could look equal
    // once rounded.
    if late * 100.0 <= allowed * 1.05 + 0.05 {
        return format!("{} at p{percentile} is over {objective}", latency.name);
    }
    let route = proposal.explanation.late_route.as_ref();
    format!(
        "{}% of requests{} take longer than {objective} (p{percentile} allows {}%)",
        number(late * 100.0),
        route.map_or(String::new(), |route| format!(" to {}", short(route))),
        (allowed * 1e4).round() / 1e4
    )
}

/// Describes a breach that has been too short to change the verdict from `Healthy`.
fn unconfirmed(proposal: &Proposal, harm: Harm, words: Vocabulary) -> String {
    let measure = match harm {
        Harm::Latency => Comparison::latency(proposal),
        Harm::QueueWait => Comparison::queue_wait(proposal),
        Harm::Stalled | Harm::NoReadyPod => None,
    };
    let seen = match measure {
        Some(Comparison {
            name,
            value: Some(value),
            ..
        }) if proposal.explanation.percentile.is_none() => {
            format!("{name} rose to {}", duration(value))
        }
        Some(Comparison { name, .. }) => format!("{name} rose"),
        None => format!("no {} were seen to finish", words.work),
    };
    format!("{seen} for a moment, which is too short to count")
}
