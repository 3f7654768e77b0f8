//! Each proxy's part in a policy's traffic, between its two newest scrapes.

use std::collections::{BTreeMap, BTreeSet};

use super::buckets::Buckets;
use super::scrapes::{Millis, ProxyScrapes, ProxySeries, Scrapes, Weights, seconds};
use crate::metrics::ingress_preset::{TALLIES, Tally};

/// How long Prometheus itself goes on showing a series that has stopped.
const LOOKBACK: Millis = 300_000;

/// Each tally's rate, if it is measured.
pub type Rates = [Option<f64>; TALLIES];

/// One proxy's part in a policy's traffic.
pub struct ProxyShare<'a> {
    proxy: &'a ProxyScrapes,
    pub counters: Vec<&'a ProxySeries>,
    newest: Millis,
    pub interval: Millis,
    pub from: Millis,
    pub at: Millis,
}

impl Scrapes {
    pub(super) fn shares(&self, entries: &BTreeSet<usize>, now: Millis) -> Vec<ProxyShare<'_>> {
        let mut by_proxy = BTreeMap::<usize, Vec<&ProxySeries>>::new();
        for counter in entries.iter().flat_map(|entry| &self.counters[*entry]) {
            by_proxy.entry(counter.proxy).or_default().push(counter);
        }
        let mut shares: Vec<_> = (by_proxy.into_iter())
            .filter_map(|(proxy, counters)| ProxyShare::of(&self.proxies[proxy], counters, now))
            .collect();
        // Leave out a proxy that has stopped, because the other proxies now count its traffic.
        let newest = shares
            .iter()
            .map(|share| share.newest)
            .max()
            .unwrap_or_default();
        shares.retain(|share| newest - share.newest <= share.interval * 3 / 2);
        shares.retain(|share| {
            share
                .counters
                .iter()
                .any(|c| c.last_in(share.from, share.at).is_some())
        });
        // Count a proxy once even if two jobs scrape it. A job that names the proxy's pod is
        // preferred.
        shares.sort_by_key(|share| {
            let proxy = share.proxy;
            (proxy.pod.is_empty(), &proxy.instance, &proxy.job)
        });
        let (mut pods, mut instances) = (BTreeSet::new(), BTreeSet::new());
        shares.retain(|share| {
            let is_new_instance = instances.insert(&share.proxy.instance);
            match share.proxy.pod.as_str() {
                "" => is_new_instance,
                pod => pods.insert(pod),
            }
        });
        shares
    }
}

impl<'a> ProxyShare<'a> {
    fn of(proxy: &'a ProxyScrapes, counters: Vec<&'a ProxySeries>, now: Millis) -> Option<Self> {
        let mut scrapes = proxy.scrapes.range(now - LOOKBACK..=now).rev();
        let (&newest, &previous) = scrapes.next()?;
        // Remote write delivers a scrape in pieces, which may arrive between two queries. If a
        // counter that was rising is missing, the scrape may be incomplete, and the previous
        // interval is used.
        let whole = |from: &Millis| {
            !(counters.iter()).any(|c| c.grew_at(*from) && c.value_at(newest).is_none())
        };
        let (from, at) = match previous.filter(whole) {
            Some(from) => (from, newest),
            None => scrapes
                .next()
                .and_then(|(at, from)| Some(((*from)?, *at)))?,
        };
        (at - from <= LOOKBACK).then_some(Self {
            proxy,
            counters,
            newest,
            interval: proxy.interval(now)?,
            from,
            at,
        })
    }

    /// Adds the proxy's buckets to their groups. `part` is as for [`Self::sums`].
    pub fn add_buckets<K: Ord>(
        &self,
        groups: &mut BTreeMap<K, Buckets>,
        part: impl Fn(&'a ProxySeries) -> Option<(K, &'a Weights)>,
    ) {
        for counter in &self.counters {
            if let Some((key, weights)) = part(counter)
                && let Some(bound) = weights.bound
                && let Some(rate) = counter.rate(self.from, self.at)
            {
                groups.entry(key).or_default().add(bound, rate);
            }
        }
    }

    /// Adds up the series in groups. `part` gives a series' group, and its weights there.
    pub fn sums<K: Ord>(
        &self,
        part: impl Fn(&'a ProxySeries) -> Option<(K, &'a Weights)>,
    ) -> BTreeMap<K, Rates> {
        let mut groups = BTreeMap::<K, [(f64, bool); TALLIES]>::new();
        for counter in &self.counters {
            let Some((rate, (key, weights))) = counter.rate(self.from, self.at).zip(part(counter))
            else {
                continue;
            };
            for (tally, (sum, is_measured)) in groups.entry(key).or_default().iter_mut().enumerate()
            {
                let value = match tally == Tally::InFlight as usize {
                    true => counter.least(self.from, self.at),
                    false => rate,
                };
                *sum += value * weights.factors[tally];
                *is_measured |= weights.proves[tally];
            }
        }
        let measured = |(sum, is_measured): (f64, bool)| is_measured.then_some(sum);
        let groups = groups.into_iter();
        groups
            .map(|(key, sums)| (key, sums.map(measured)))
            .collect()
    }
}

impl ProxySeries {
    fn position(&self, time: Millis) -> Option<usize> {
        self.points.binary_search_by_key(&time, |(at, _)| *at).ok()
    }

    fn value_at(&self, time: Millis) -> Option<f64> {
        Some(self.points[self.position(time)?].1)
    }

    fn before(&self, time: Millis) -> Option<(Millis, f64)> {
        Some(self.points[self.position(time)?.checked_sub(1)?])
    }

    /// The series' last point after `from` and up to `at`. That point is at `at`, unless a source
    /// that merges two replicas took this series from the other replica, which scrapes at other
    /// moments.
    fn last_in(&self, from: Millis, at: Millis) -> Option<(Millis, f64)> {
        let up_to = self.points.partition_point(|(time, _)| *time <= at);
        let last = self.points[..up_to].last().copied();
        last.filter(|(time, _)| *time > from)
    }

    /// The lower of a gauge's last two values, so that a burst just before one scrape does not
    /// count.
    fn least(&self, from: Millis, at: Millis) -> f64 {
        let both = self
            .last_in(2 * from - at, from)
            .zip(self.last_in(from, at));
        both.map_or(0.0, |((_, first), (_, last))| first.min(last))
    }

    fn grew_at(&self, time: Millis) -> bool {
        (self.before(time)).is_some_and(|(_, earlier)| Some(earlier) != self.value_at(time))
    }

    /// The counter's rise per second between two successive scrapes of its proxy.
    fn rate(&self, from: Millis, at: Millis) -> Option<f64> {
        let span = at - from;
        let (at, value) = self.last_in(from, at)?;
        let recent = |(time, _): &(Millis, f64)| at - time <= 4 * span;
        Some(match self.before(at).filter(recent) {
            // After a gap this may be a restart, but it may also be a lost sample.
            Some((time, earlier)) if earlier <= value => (value - earlier) / seconds(at - time),
            // The counter is new or was reset, so its whole value is the rise since the previous
            // scrape.
            _ => value / seconds(span),
        })
    }
}
