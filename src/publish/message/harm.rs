//! What callers feel, the worst first. Every message opens with it.

use super::words::Vocabulary;
use crate::decide::law::{Finding, Harm, Proposal};
use crate::policy::{Seconds, Verdict};
use crate::publish::units::{
    duration, exact_duration, listed, number, percent, rounded_duration, short,
};

/// The latency is then that of an earlier moment.
fn leaves_none(proposal: &Proposal) -> bool {
    let rates = (proposal.explanation.rejected).zip(proposal.explanation.demand);
    rates.is_some_and(|(rejected, demand)| rejected >= 0.995 * demand)
}

/// Never empty.
pub fn clauses(proposal: &Proposal, words: Vocabulary) -> Vec<String> {
    let (facts, verdict) = (&proposal.explanation, proposal.verdict);
    let is_rejecting = facts.shedding && !matches!(verdict, Verdict::Healthy | Verdict::Unknown);
    let stuck = stuck(proposal, words);
    let mut clauses = Vec::from_iter(is_rejecting.then(|| rejections(proposal)));
    match facts.finding {
        // What a stuck pod holds never ends, so the figures are those of its peers.
        Finding::Within | Finding::Idle if stuck.is_some() => {}
        Finding::Idle if is_rejecting => {}
        Finding::Idle => clauses.push("no requests are arriving".into()),
        Finding::Within if is_rejecting && leaves_none(proposal) => {}
        Finding::Within if is_rejecting => {
            clauses.push(format!("for the rest {}", within(proposal)));
        }
        Finding::Within => clauses.push(within(proposal)),
        Finding::Over(harm) if verdict == Verdict::Healthy => {
            clauses.push(unconfirmed(proposal, harm, words))
        }
        Finding::Over(harm) => clauses.push(over(proposal, harm, words)),
        Finding::ScaledToZero => clauses.push("the target is scaled to zero".into()),
        Finding::Unreadable(signal) => clauses.push(format!("the {signal} signal cannot be read")),
        Finding::Stale { signal, age } => clauses.push(match age < 0.0 {
            true => format!(
                "the {signal} signal is dated {} in the future",
                duration(-age)
            ),
            false => format!("the {signal} signal is {} old", duration(age)),
        }),
        Finding::Inconclusive { signal, value } => clauses.push(format!(
            "the {signal} signal reads {value}, and nothing shows whether there is traffic"
        )),
        Finding::NoData(signal) => clauses.push(format!("the {signal} signal has no current data")),
    }
    // A missing signal is no harm, and the stuck pod is.
    let is_blind = !matches!(facts.finding, Finding::Over(_)) && !is_rejecting;
    let place = if is_blind { 0 } else { clauses.len() };
    clauses.splice(place..place, stuck);
    clauses
}

fn rejections(proposal: &Proposal) -> String {
    let rates = (proposal.explanation.rejected).zip(proposal.explanation.demand);
    let Some((rejected, demand)) = rates.filter(|(rejected, _)| *rejected > 0.0) else {
        return "requests are rejected at the limit".into();
    };
    // The two are read apart.
    let demand = demand.max(rejected);
    let mut routes: Vec<_> = (proposal.routes.iter())
        .filter_map(|route| Some((route.rejected.filter(|it| *it > 0.0)?, &route.name)))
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

/// A figure and what it is held to, ready to be related.
struct Measure {
    name: String,
    value: Option<Seconds>,
    most: Seconds,
    /// As in "the 2 s objective".
    objective: String,
}

impl Measure {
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
            name: "queue wait".into(),
            value: Some(proposal.vitals.queue_wait?),
            most,
            objective: format!("the {} objective", exact_duration(most)),
        })
    }

    /// By the figure as it is shown, since that is what the reader compares.
    fn looks_over(&self) -> bool {
        self.value
            .is_some_and(|value| rounded_duration(value) > self.most)
    }

    fn is(&self, relation: &str) -> String {
        let value = self.value.map(|value| format!(" {}", duration(value)));
        let (name, value) = (&self.name, value.unwrap_or_default());
        format!("{name}{value} is {relation} {}", self.objective)
    }

    /// The finding rests on more samples than the last, whose figure may point the other way.
    fn is_over(&self) -> String {
        match self.value {
            Some(value) if !self.looks_over() => format!(
                "{} has been over {} and is now {}",
                self.name,
                self.objective,
                duration(value)
            ),
            _ => self.is("over"),
        }
    }

    fn is_within(&self) -> String {
        self.is(match self.looks_over() {
            true => "still within chance of",
            false => "within",
        })
    }
}

fn within(proposal: &Proposal) -> String {
    let latency = Measure::latency(proposal).filter(|it| it.value.is_some());
    match (latency, proposal.explanation.percentile) {
        (Some(latency), Some((percentile, late))) => {
            let (name, objective) = (latency.name, latency.objective);
            let relation = match late > 1.0 - percentile / 100.0 {
                true => "still within chance of",
                false => "within",
            };
            format!("{name} at p{percentile} is {relation} {objective}")
        }
        (latency, _) => (latency.or_else(|| Measure::queue_wait(proposal)))
            .map_or("no objective is missed".into(), |it| it.is_within()),
    }
}

fn over(proposal: &Proposal, harm: Harm, words: Vocabulary) -> String {
    let latency = Measure::latency(proposal);
    let told = match (harm, proposal.explanation.percentile) {
        (Harm::Latency, Some(percentile)) => {
            latency.map(|it| late_share(proposal, &it, percentile))
        }
        (Harm::Latency, None) => latency.map(|it| it.is_over()),
        (Harm::QueueWait, _) => match Measure::queue_wait(proposal).filter(Measure::looks_over) {
            Some(wait) => Some(wait.is_over()),
            None => (proposal.vitals.queue_wait).map(|wait| {
                format!(
                    "{} wait {} for {}",
                    words.work,
                    duration(wait),
                    words.pool.a_thread
                )
            }),
        },
        (Harm::NoReadyPod, _) => Some("no pod is ready".into()),
        (Harm::Stalled, _) => None,
    };
    told.unwrap_or_else(|| format!("{} are waiting and none is seen to finish", words.work))
}

fn late_share(proposal: &Proposal, latency: &Measure, (percentile, late): (f64, f64)) -> String {
    let (allowed, objective) = (100.0 - percentile, &latency.objective);
    // The shown share is a tenth or a whole percent off at most.
    if late * 100.0 <= allowed * 1.05 + 0.05 {
        return format!("{} at p{percentile} is over {objective}", latency.name);
    }
    let route = proposal.explanation.late_route.as_ref();
    format!(
        "{}% of requests{} take longer than {objective} (p{percentile} allows {}%)",
        number(late * 100.0),
        route.map_or(String::new(), |it| format!(" to {}", short(it))),
        (allowed * 1e4).round() / 1e4
    )
}

/// The verdict is still `Healthy`, so nothing may be said to be wrong.
fn unconfirmed(proposal: &Proposal, harm: Harm, words: Vocabulary) -> String {
    let measure = match harm {
        Harm::Latency => Measure::latency(proposal),
        Harm::QueueWait => Measure::queue_wait(proposal),
        Harm::Stalled | Harm::NoReadyPod => None,
    };
    let seen = match measure {
        Some(Measure {
            name,
            value: Some(value),
            ..
        }) if proposal.explanation.percentile.is_none() => {
            format!("{name} rose to {}", duration(value))
        }
        Some(Measure { name, .. }) => format!("{name} rose"),
        None => format!("no {} were seen to finish", words.work),
    };
    format!("{seen} for a moment, too short a time to judge by")
}
