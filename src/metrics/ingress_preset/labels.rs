//! The least that must be read of a proxy to know its admitted requests and their latency.

use std::collections::BTreeSet;

use super::{IngressPreset, Tally, Term};

impl IngressPreset {
    /// The labels that the rules match a series by. A label may occur several times.
    pub(in crate::metrics) fn rule_labels(&self) -> impl Iterator<Item = &str> {
        let fallback = self
            .otherwise
            .iter()
            .flat_map(|fallback| fallback.routes.values());
        let rules = (self.routes.values().chain(fallback))
            .chain(self.backends.values())
            .chain(self.guesses.values());
        rules
            .flatten()
            .flat_map(|rule| rule.keys())
            .map(String::as_str)
    }

    fn latency_terms(&self) -> impl Iterator<Item = &Term> {
        let tallies = [Tally::Admitted, Tally::Timed, Tally::Seconds].into_iter();
        tallies
            .filter_map(|tally| self.tallies.get(&tally))
            .flatten()
    }

    pub(in crate::metrics) fn latency_metrics(&self) -> BTreeSet<&str> {
        self.latency_terms()
            .map(|term| term.metric.as_str())
            .collect()
    }

    /// The labels that say which route a series belongs to, and whether it counts towards latency.
    pub(in crate::metrics) fn latency_labels(&self) -> BTreeSet<&str> {
        let conditions = self.latency_terms();
        let conditions = conditions.flat_map(|term| term.unless.iter().chain([&term.only]));
        self.rule_labels()
            .chain(
                conditions
                    .flat_map(|condition| condition.keys())
                    .map(String::as_str),
            )
            .collect()
    }
}
