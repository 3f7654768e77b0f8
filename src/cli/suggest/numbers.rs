//! Derives a policy's objective and replica bounds from the workload's traffic, each with its
//! reason.

use super::workload::Autoscaler;
use crate::metrics::{TrafficHistory, survey::TrafficSummary};
use crate::policy::Seconds;
use crate::publish::units::{count, duration, number, rate, span};

/// A mean latency needs at least this many requests, since fewer could be chance.
const ENOUGH_REQUESTS: f64 = 20.0;
/// Less traffic than this may not include the slow requests, so its objective is a guess.
const ENOUGH_HISTORY: Seconds = 3600.0;
/// The objective as a multiple of the usual latency. A starving service is many times slower than
/// usual, and a service that is only busy is not.
const OVER_USUAL: f64 = 4.0;
/// The objective is at least this multiple of the latency in the slowest 5% of the history.
const OVER_SLOW_HOURS: f64 = 1.5;
/// The highest objective, as a multiple of the usual latency. Slower periods are taken to be
/// incidents.
const MOST_OVER_USUAL: f64 = 10.0;
/// The objectives that are suggested. With less than the first, a pause for garbage collection
/// would open an episode.
const ROUND_OBJECTIVES: [Seconds; 14] = [
    0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 60.0,
];
const LONGEST_OBJECTIVE: Seconds = 3600.0;
const GUESSED_OBJECTIVE: Seconds = 2.0;
const MOST_REPLICAS: u64 = 10_000;

pub struct Explained<T> {
    pub value: T,
    pub reason: String,
}

/// What an objective was derived from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    History,
    Guess,
}

#[derive(Default)]
pub struct Traffic {
    pub history: Option<TrafficHistory>,
    /// The traffic from the proxies' start until `--look` began, and the traffic during `--look`.
    pub live: Option<[TrafficSummary; 2]>,
}

impl Traffic {
    /// A quantile of the history's mean latencies, in which each period is weighted by its
    /// requests.
    fn quantile(&self, share: f64) -> Option<Seconds> {
        let stretches = self.history.as_ref()?.stretches.iter();
        let mut timed =
            Vec::from_iter(stretches.filter_map(|period| Some((period.latency?, period.requests))));
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total: f64 = timed.iter().map(|(_, requests)| requests).sum();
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

    /// For how long the history shows requests. It is 0 if they are too few to use.
    fn time_with_traffic(&self) -> Seconds {
        let history = self.history.as_ref().filter(|_| self.has_history());
        history.map_or(0.0, |history| {
            let periods = history
                .stretches
                .iter()
                .filter(|period| period.requests > 0.0);
            history.step * periods.count() as f64
        })
    }

    /// The usual requests a second, and the most.
    fn rates(&self) -> Option<(f64, f64)> {
        let history =
            (self.history.as_ref()).filter(|_| self.time_with_traffic() >= ENOUGH_HISTORY)?;
        let rates = history
            .stretches
            .iter()
            .map(|period| period.requests / history.step);
        let mut rates: Vec<_> = rates.filter(|rate| *rate > 0.0).collect();
        rates.sort_by(f64::total_cmp);
        Some((*rates.get(rates.len() / 2)?, *rates.last()?))
    }

    pub fn objective(&self) -> (Basis, Explained<Seconds>) {
        let live = self.live_mean().map(|(mean, seen)| {
            let (value, how) = round_up(OVER_USUAL * mean, "4 times that");
            (value, format!("{seen} {how}"))
        });
        let (basis, value, reason) = match self.past_objective().or(live) {
            Some((value, reason)) if self.time_with_traffic() >= ENOUGH_HISTORY => {
                (Basis::History, value, reason)
            }
            Some((value, reason)) => {
                let reason = format!(
                    "A guess: there is under an hour of history, which may not show its slow \
                     requests, such as reports and downloads. {reason}"
                );
                (Basis::Guess, value, reason)
            }
            None => {
                let reason = "A guess: too few of its requests were seen. Aim for about 4 times \
                              its usual mean latency.";
                (Basis::Guess, GUESSED_OBJECTIVE, reason.into())
            }
        };
        (basis, Explained { value, reason })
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

    /// The mean latency of live traffic, and a sentence about it. If the latency has more than
    /// doubled during `--look`, the earlier mean is used, so that an incident does not set the
    /// objective.
    fn live_mean(&self) -> Option<(Seconds, String)> {
        let [before, look] = self.live?;
        let mean = |traffic: TrafficSummary| {
            traffic
                .latency
                .filter(|_| traffic.requests >= ENOUGH_REQUESTS)
        };
        let seen = |traffic: TrafficSummary, mean, when| {
            let (requests, took) = (number(traffic.requests), duration(mean));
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
    let round = ROUND_OBJECTIVES
        .into_iter()
        .find(|objective| *objective >= least - 1e-9);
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
    pub minimum: Option<Explained<u64>>,
    pub maximum: Explained<u64>,
}

/// Chooses the replica bounds. `past` is the fewest and the most replicas in the history, of which
/// only the most is used.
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
            maximum: Explained { value, reason },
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
            reason += ". With under an hour of its traffic on record, the headroom is a guess. ";
            2
        }
    };
    reason += &match most * factor {
        times if times >= most + 2 => format!("This is {factor} times as many."),
        _ => "This is 2 more.".into(),
    };
    let value = (most * factor).max(most + 2).min(MOST_REPLICAS);
    Bounds {
        minimum: (now > 0).then(|| Explained {
            value: now.min(value),
            reason: "What it has now. Once enforced, it is kept at this many or more.".into(),
        }),
        maximum: Explained { value, reason },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(requests: f64, latency: f64) -> TrafficSummary {
        let latency = Some(latency);
        TrafficSummary { requests, latency }
    }

    fn history(parts: &[(usize, f64, f64)]) -> Traffic {
        let stretches = parts
            .iter()
            .flat_map(|(count, requests, latency)| vec![period(*requests, *latency); *count]);
        let (step, stretches) = (100.0, stretches.collect());
        Traffic {
            history: Some(TrafficHistory { step, stretches }),
            live: None,
        }
    }

    #[test]
    fn an_incident_does_not_set_the_objective() {
        let live = |before, look| Traffic {
            history: None,
            live: Some([before, look]),
        };
        for (traffic, basis, objective) in [
            (history(&[(100, 50.0, 0.1)]), Basis::History, 0.5),
            (history(&[(100, 50.0, 0.001)]), Basis::History, 0.25),
            (
                history(&[(90, 50.0, 0.1), (10, 50.0, 0.4)]),
                Basis::History,
                0.75,
            ),
            (
                history(&[(98, 50.0, 0.1), (2, 50.0, 30.0)]),
                Basis::History,
                0.5,
            ),
            (
                history(&[(70, 50.0, 0.1), (30, 50.0, 30.0)]),
                Basis::History,
                1.0,
            ),
            (history(&[(3, 50.0, 0.1)]), Basis::Guess, 0.5),
            (history(&[(3, 2.0, 0.1)]), Basis::Guess, 2.0),
            (live(period(0.0, 0.0), period(50.0, 0.2)), Basis::Guess, 1.0),
            (
                live(period(900.0, 0.1), period(50.0, 9.0)),
                Basis::Guess,
                0.5,
            ),
            (
                live(period(900.0, 0.1), period(3.0, 0.2)),
                Basis::Guess,
                0.5,
            ),
            (live(period(5.0, 0.1), period(3.0, 0.2)), Basis::Guess, 2.0),
        ] {
            let (found, explained) = traffic.objective();
            assert_eq!(
                (found, explained.value),
                (basis, objective),
                "{}",
                explained.reason
            );
            assert_eq!(
                explained.reason.starts_with("A guess"),
                basis == Basis::Guess
            );
        }
    }

    #[test]
    fn the_bounds_leave_room_for_the_peaks_of_the_history() {
        let peaky = history(&[(90, 1000.0, 0.1), (10, 3000.0, 0.1)]);
        let found = bounds(3, None, Some((2, 5)), &peaky);
        assert_eq!((found.minimum.unwrap().value, found.maximum.value), (3, 15));
        assert!(
            found
                .maximum
                .reason
                .contains("peaked at 30/s against a usual 10/s")
        );
        for (now, most) in [(0, 2), (1, 3), (9000, 10_000)] {
            let found = bounds(now, None, None, &Traffic::default());
            let floor = found.minimum.map_or(0, |minimum| minimum.value);
            assert_eq!((floor, found.maximum.value), (now, most));
        }
    }
}
