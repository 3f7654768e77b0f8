//! Which of the user's routes a value of a proxy's label stands for.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::pattern::Anchored;
use crate::policy::RouteKind;

/// One of the names under which a proxy reports a route.
#[derive(Clone, Debug, PartialEq)]
pub struct RouteLabel {
    /// The name that the user knows. It is empty for a rule that leads to another workload.
    pub route: String,
    pub kind: RouteKind,
    /// The part of the label's value that follows from the route's object.
    pub stem: String,
    /// The rule's index, if the label's value has it after the stem.
    pub rule: Option<usize>,
}

impl RouteLabel {
    pub fn is_own(&self) -> bool {
        !self.route.is_empty()
    }
}

/// What a proxy puts around a stem.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Affixes {
    before: Option<Anchored>,
    /// What follows the stem, by kind. A capture group in the regex is the rule's index.
    after: BTreeMap<RouteKind, Anchored>,
}

impl Affixes {
    /// The name of the route that a label's value stands for. One stem may be part of another, so
    /// the longest stem that fits decides.
    pub fn route_of<'a>(&self, value: &str, labels: &'a [RouteLabel]) -> Option<&'a str> {
        let fitting = labels.iter().filter(|label| self.fits(value, label));
        Some(&fitting.max_by_key(|label| label.stem.len())?.route)
    }

    fn fits(&self, value: &str, label: &RouteLabel) -> bool {
        value.match_indices(&label.stem).any(|(at, stem)| {
            let (head, tail) = (&value[..at], &value[at + stem.len()..]);
            let ending = self
                .after
                .get(&label.kind)
                .and_then(|suffix| suffix.captures(tail));
            (head.is_empty()
                || self
                    .before
                    .as_ref()
                    .is_some_and(|prefix| prefix.is_match(head)))
                && ending.is_some_and(|found| {
                    found.get(1).and_then(|index| index.as_str().parse().ok()) == label.rule
                })
        })
    }
}
