//! A policy's objective and replica bounds, from what is known of the workload, each with its reason.

use super::workload::Autoscaler;
use crate::metrics::{TrafficHistory, survey::TrafficSummary};
use crate::policy::Seconds;
use crate::publish::units::{count, duration, number, rate, span};

/// The mean of fewer requests may be chance.
const ENOUGH_REQUESTS: f64 = 20.0;
/// A starving service is many times slower than usual, and a busy one is not.
const OVER_USUAL: f64 = 4.0;
/// An objective clears the slow hours of an ordinary week by this much.
const OVER_SLOW_HOURS: f64 = 1.5;
/// Past this many times the usual, the slow hours were an incident.
const MOST_OVER_USUAL: f64 = 10.0;
/// Under the first of these, a pause for garbage collection would be an incident.
const ROUND_OBJECTIVES: [Seconds; 14] = [
    0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 60.0,
];
const LONGEST_OBJECTIVE: Seconds = 3600.0;
const GUESSED_OBJECTIVE: Seconds = 2.0;
const MOST_REPLICAS: u64 = 10_000;

pub struct Reasoned<T> {
    pub value: T,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    History,
    Live,
    Guess,
}

#[derive(Default)]
pub struct Traffic {
    pub history: Option<TrafficHistory>,
    /// From the proxies' start to the look, and during the look.
    pub live: Option<[TrafficSummary; 2]>,
}

impl Traffic {
    /// The level of a figure that this share of all requests stayed within.
    fn quantile(&self, share: f64) -> Option<Seconds> {
        let stretches = self.history.as_ref()?.stretches.iter();
        let mut timed = Vec::from_iter(stretches.filter_map(|it| Some((it.latency?, it.requests))));
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total: f64 = timed.iter().map(|it| it.1).sum();
        let mut left = share * total;
        let reached = timed.into_iter().find(|(_, requests)| {
            left -= requests;
            left <= 0.0
        });
        Some(reached.filter(|_| total >= ENOUGH_REQUESTS)?.0)
    }

    pub fn has_history(&self) -> bool {
        self.quantile(0.5).is_some()
    }

    /// The usual requests a second, and the most.
    fn rates(&self) -> Option<(f64, f64)> {
        let history = self.history.as_ref().filter(|_| self.has_history())?;
        let rates = history
            .stretches
            .iter()
            .map(|it| it.requests / history.step);
        let mut rates: Vec<_> = rates.filter(|it| *it > 0.0).collect();
        rates.sort_by(f64::total_cmp);
        Some((*rates.get(rates.len() / 2)?, *rates.last()?))
    }

    pub fn objective(&self) -> (Basis, Reasoned<Seconds>) {
        let (basis, value, reason) = match (self.past_objective(), self.live_mean()) {
            (Some((value, reason)), _) => (Basis::History, value, reason),
            (None, Some((mean, seen))) => {
                let (value, how) = round_up(OVER_USUAL * mean, "4 times that");
                (Basis::Live, value, format!("{seen} {how}"))
            }
            (None, None) => {
                let reason = "A guess: too few of its requests were seen. Aim for about 4 times \
                              its usual mean latency.";
                (Basis::Guess, GUESSED_OBJECTIVE, reason.into())
            }
        };
        (basis, Reasoned { value, reason })
    }

    fn past_objective(&self) -> Option<(Seconds, String)> {
        let history = self.history.as_ref()?;
        let (usual, slow) = (self.quantile(0.5)?, self.quantile(0.95)?);
        let (value, how) = match OVER_SLOW_HOURS * slow {
            level if level <= OVER_USUAL * usual => {
                round_up(OVER_USUAL * usual, "4 times the usual")
            }
            level if level <= MOST_OVER_USUAL * usual => round_up(level, "1.5 times the latter"),
            _ => round_up(MOST_OVER_USUAL * usual, "10 times the usual"),
        };
        let reason = format!(
            "Over the last {} its mean latency was usually {}, and {} in its slowest 5%. {how}",
            span(history.step * history.stretches.len() as f64),
            duration(usual),
            duration(slow),
        );
        Some((value, reason))
    }

    /// A service that is in trouble during the look must not set its own objective.
    fn live_mean(&self) -> Option<(Seconds, String)> {
        let [before, look] = self.live?;
        let mean = |it: TrafficSummary| it.latency.filter(|_| it.requests >= ENOUGH_REQUESTS);
        let seen = |it: TrafficSummary, mean, when| {
            let (requests, took) = (number(it.requests), duration(mean));
            Some((
                mean,
                format!("{requests} requests {when} took {took} on average."),
            ))
        };
        match (mean(before), mean(look)) {
            (earlier, Some(now)) if earlier.is_none_or(|earlier| now <= 2.0 * earlier) => {
                seen(look, now, "in a short look at live traffic")
            }
            (earlier, _) => seen(before, earlier?, "since the proxies started"),
        }
    }
}

fn round_up(least: Seconds, what: &str) -> (Seconds, String) {
    let round = ROUND_OBJECTIVES.into_iter().find(|it| *it >= least - 1e-9);
    match round.unwrap_or((least / 60.0).ceil() * 60.0) {
        value if least < ROUND_OBJECTIVES[0] / 2.0 => (
            value,
            "A tighter objective than this would fire on noise.".into(),
        ),
        value if value > LONGEST_OBJECTIVE => (
            LONGEST_OBJECTIVE,
            "No longer objective is suggested.".into(),
        ),
        value => (value, format!("This is {what}, rounded up.")),
    }
}

pub struct Bounds {
    pub minimum: Option<Reasoned<u64>>,
    pub maximum: Reasoned<u64>,
}

/// `past` is the fewest and the most replicas in the history. Only the most counts.
pub fn bounds(
    now: u64,
    autoscaler: Option<Autoscaler>,
    past: Option<(u32, u32)>,
    traffic: &Traffic,
) -> Bounds {
    if let Some(Autoscaler {
        title,
        minimum,
        maximum,
    }) = autoscaler
    {
        let reason = format!(
            "{title} keeps it from {minimum} to {maximum}. Its minimum is raised, and its maximum holds."
        );
        let value = maximum.clamp(1, MOST_REPLICAS);
        return Bounds {
            minimum: None,
            maximum: Reasoned { value, reason },
        };
    }
    let most = past.map_or(now, |(_, most)| now.max(most.into()));
    let replicas = count(most as usize, "replica");
    let mut reason = match past {
        Some(_) => format!("It has had up to {replicas}"),
        None => format!("It has {replicas} now"),
    };
    let factor = match traffic.rates() {
        Some((usual, peak)) => {
            let factor = (peak / usual).round().clamp(2.0, 4.0);
            let (usual, peak) = (rate(usual), rate(peak));
            reason += &format!(", and traffic peaked at {peak} against a usual {usual}. ");
            factor as u64
        }
        None => {
            reason += ". With no history of its peaks the headroom is a guess. ";
            2
        }
    };
    reason += &match most * factor {
        times if times >= most + 2 => format!("This is {factor} times as many."),
        _ => "This is 2 more.".into(),
    };
    let value = (most * factor).max(most + 2).min(MOST_REPLICAS);
    Bounds {
        minimum: (now > 0).then(|| Reasoned {
            value: now.min(value),
            reason: "What it has now. Once enforced, it is kept at this many or more.".into(),
        }),
        maximum: Reasoned { value, reason },
    }
}
