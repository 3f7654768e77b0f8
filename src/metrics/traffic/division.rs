//! Divides one set of scrapes among the policies that asked for it.

use std::collections::{BTreeSet, HashMap};

use super::{rates::TrafficRates, routes::RouteSelector, scrapes::Scrapes};
use crate::policy::UnixTime;

impl Scrapes {
    /// The traffic of each target, given the entries that were found for it.
    pub fn divide(
        &self,
        targets: &[&RouteSelector],
        entries: &[BTreeSet<usize>],
        now: UnixTime,
    ) -> Vec<TrafficRates> {
        let mut claims = HashMap::<usize, Vec<&RouteSelector>>::new();
        for (routes, entries) in targets.iter().zip(entries) {
            for entry in entries {
                claims.entry(*entry).or_default().push(routes);
            }
        }
        let traffic = |(routes, entries): (&&RouteSelector, &BTreeSet<usize>)| {
            let mut traffic = self.traffic(routes, entries, now);
            let rivalled = |entry: &&usize| claims[entry].iter().any(|other| other.rivals(routes));
            let disputed = entries.iter().filter(rivalled);
            traffic.disputed = disputed.map(|entry| self.describe(*entry)).min();
            traffic
        };
        targets.iter().zip(entries).map(traffic).collect()
    }
}
