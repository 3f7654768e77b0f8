//! The least that must be read of a proxy to know its admitted requests and their latency.

use std::collections::BTreeSet;

use super::{IngressPreset, Tally, Term};

impl IngressPreset {
    fn latency_terms(&self) -> impl Iterator<Item = &Term> {
        let tallies = [Tally::Admitted, Tally::Timed, Tally::Seconds].into_iter();
        tallies.filter_map(|it| self.tallies.get(&it)).flatten()
    }

    pub(in crate::metrics) fn latency_metrics(&self) -> BTreeSet<&str> {
        self.latency_terms().map(|it| it.metric.as_str()).collect()
    }

    /// The labels that say whose a series is, and whether it counts.
    pub(in crate::metrics) fn latency_labels(&self) -> BTreeSet<&str> {
        let fallback = self.otherwise.iter().flat_map(|it| it.routes.values());
        let rules = (self.routes.values().chain(fallback))
            .chain(self.backends.values())
            .chain(self.guesses.values());
        let conditions = self.latency_terms();
        let conditions = conditions.flat_map(|it| it.unless.iter().chain([&it.only]));
        (rules.flatten().flat_map(|rule| rule.keys()))
            .chain(conditions.flat_map(|it| it.keys()))
            .map(String::as_str)
            .collect()
    }
}
