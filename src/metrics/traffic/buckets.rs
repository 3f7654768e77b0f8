//! Adds up the buckets of the proxies' histograms.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::policy::{Histogram, Seconds};

/// A bucket's upper bound. It is rounded, so that 300 ms and 0.3 s compare equal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Finite(Duration),
    Infinite,
}

impl Bound {
    /// Parses the label `le`. `unit` is the histogram's unit in seconds.
    pub fn parse(le: &str, unit: Seconds) -> Option<Self> {
        let bound = le.parse::<f64>().ok().filter(|bound| *bound >= 0.0)?;
        Some(match bound.is_finite() {
            true => Self::Finite(Duration::from_micros((bound * unit * 1e6).round() as u64)),
            false => Self::Infinite,
        })
    }
}

/// For each bound, the requests a second within it, and the number of series that have it.
#[derive(Default)]
pub struct Buckets(BTreeMap<Bound, (f64, usize)>);

impl Buckets {
    pub fn add(&mut self, bound: Bound, rate: f64) {
        let (sum, series) = self.0.entry(bound).or_default();
        *sum += rate;
        *series += 1;
    }

    /// The bounds that every series has, with their rates. Series differ while the proxies'
    /// settings are being changed.
    fn complete(&self) -> impl Iterator<Item = (Seconds, f64)> {
        let all = self.0.get(&Bound::Infinite).map(|(_, series)| *series);
        (self.0.iter()).filter_map(move |(bound, (rate, series))| match bound {
            Bound::Finite(bound) if Some(*series) == all => Some((bound.as_secs_f64(), *rate)),
            _ => None,
        })
    }

    pub fn bounds(&self) -> Vec<Seconds> {
        self.complete().map(|(bound, _)| bound).collect()
    }

    /// `None` if no request has ended.
    pub fn histogram(&self) -> Option<Histogram> {
        let (all, _) = *self.0.get(&Bound::Infinite).filter(|(all, _)| *all > 0.0)?;
        let mut share = 0.0;
        let within = self.complete().map(|(bound, rate)| {
            share = (rate / all).clamp(share, 1.0);
            (bound, share)
        });
        let within: Vec<_> = within.collect();
        (!within.is_empty()).then_some(Histogram { within })
    }
}
