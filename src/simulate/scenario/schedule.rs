//! Values that change in the course of a scenario.

use serde::{Deserialize, Serialize};

use crate::policy::{Seconds, UnixTime};

/// When a scenario begins, so that a moment reads as the seconds since.
pub const START: UnixTime = UnixTime::EPOCH;

/// `[second, value]` points joined by straight lines. Two points at one moment make a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule(pub Vec<(Seconds, f64)>);

impl Schedule {
    pub fn constant(value: f64) -> Self {
        Self(vec![(0.0, value)])
    }

    pub fn at(&self, moment: UnixTime) -> f64 {
        let time = moment - START;
        let next = self.0.partition_point(|&(at, _)| at <= time);
        match (
            next.checked_sub(1).map(|last| self.0[last]),
            self.0.get(next),
        ) {
            (Some((from, old)), Some(&(to, new))) => {
                old + (new - old) * (time - from) / (to - from)
            }
            (Some((_, value)), None) | (None, Some(&(_, value))) => value,
            (None, None) => 0.0,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|&(_, value)| value)
    }
}

/// `[from, to]`, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period(pub Seconds, pub Seconds);

impl Period {
    pub fn contains(&self, moment: UnixTime) -> bool {
        (self.0..self.1).contains(&(moment - START))
    }
}

/// Whether one of `seconds` falls in the second that ends at `now`.
pub fn has_just_passed(seconds: &[Seconds], now: UnixTime) -> bool {
    (seconds.iter()).any(|second| (START + second.ceil().max(1.0)) == now)
}
