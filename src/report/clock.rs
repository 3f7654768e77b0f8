//! How a report writes times.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::policy::UnixTime;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clock {
    /// Time since the start of a simulation.
    Elapsed,
    #[default]
    Utc,
}

impl Clock {
    /// Writes a time in full, with its day and zone if it has them.
    pub fn moment(self, at: UnixTime) -> String {
        match self {
            Self::Elapsed => elapsed(at.as_secs() as i64),
            Self::Utc => timestamp(at).strftime("%a %-d %b %H:%M:%S UTC").to_string(),
        }
    }

    pub fn range(self, from: UnixTime, to: UnixTime) -> String {
        match self {
            Self::Elapsed => format!("{} to {}", self.moment(from), self.moment(to)),
            Self::Utc => {
                let [from, to] = [from, to].map(|at| timestamp(at).strftime("%F %T"));
                format!("{from} to {to} UTC")
            }
        }
    }

    /// Gives the time as seconds for a simulation, and otherwise in RFC 3339.
    pub fn json(self, at: UnixTime) -> Value {
        match self {
            Self::Elapsed => at.as_secs().into(),
            Self::Utc => timestamp(at).to_string().into(),
        }
    }

    /// Chooses about `most` round times for an axis, each with a short label.
    pub(super) fn ticks(self, from: UnixTime, to: UnixTime, most: i64) -> Vec<(i64, String)> {
        let (from, to) = (from.as_secs().ceil() as i64, to.as_secs() as i64);
        let multiples = |unit: i64, steps: &'static [i64]| steps.iter().map(move |n| n * unit);
        let step = multiples(1, &[5, 10, 30])
            .chain(multiples(MINUTE, &[1, 2, 5, 10, 15, 30]))
            .chain(multiples(HOUR, &[1, 2, 3, 6, 12]))
            .find(|step| step * most >= to - from)
            .unwrap_or(((to - from) / DAY / most + 1) * DAY);
        let label = |at: i64| match self {
            Self::Elapsed => elapsed(at),
            Self::Utc => {
                let format = match step {
                    ..MINUTE => "%H:%M:%S",
                    HOUR.. if at % DAY == 0 => "%a %-d",
                    _ => "%H:%M",
                };
                timestamp(UnixTime::from_secs(at as f64))
                    .strftime(format)
                    .to_string()
            }
        };
        let first = from + (-from).rem_euclid(step);
        let moments = (first..=to).step_by(step as usize);
        moments.map(|at| (at, label(at))).collect()
    }
}

fn elapsed(seconds: i64) -> String {
    let (minutes, seconds) = (seconds / MINUTE, seconds % MINUTE);
    match minutes {
        ..60 => format!("{minutes}:{seconds:02}"),
        _ => format!("{}:{:02}:{seconds:02}", minutes / 60, minutes % 60),
    }
}

fn timestamp(at: UnixTime) -> Timestamp {
    Timestamp::from_second(at.as_secs() as i64).unwrap_or_default()
}
