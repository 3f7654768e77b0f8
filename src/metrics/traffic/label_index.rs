//! Finds the series whose labels fit a preset's rules, without looking at every series.

use std::collections::{BTreeMap, BTreeSet};

use super::target::{FilledPattern, RouteTarget};
use crate::metrics::ingress_preset::{Anchored, IngressPreset, RouteRule};

/// The distinct combinations of values of the labels that a preset's rules use. Each is called an
/// entry.
pub struct LabelIndex {
    pub labels: Vec<&'static str>,
    entries: Vec<Vec<String>>,
    /// For each label, the entries by their value of it.
    by_value: Vec<BTreeMap<String, Vec<usize>>>,
}

impl LabelIndex {
    pub fn new(preset: &'static IngressPreset) -> Self {
        let labels: BTreeSet<_> = preset.rule_labels().collect();
        Self {
            by_value: vec![BTreeMap::new(); labels.len()],
            labels: labels.into_iter().collect(),
            entries: Vec::new(),
        }
    }

    /// Adds an entry, with its values in the order of `labels`, and returns its position.
    pub fn add(&mut self, values: &[&str]) -> usize {
        let position = self.entries.len();
        for (by_value, value) in self.by_value.iter_mut().zip(values) {
            by_value.entry((*value).into()).or_default().push(position);
        }
        self.entries
            .push(values.iter().map(|&value| value.into()).collect());
        position
    }

    pub fn all(&self) -> BTreeSet<usize> {
        (0..self.entries.len()).collect()
    }

    pub fn values(&self, position: usize) -> &[String] {
        &self.entries[position]
    }

    pub fn describe(&self, position: usize) -> String {
        let pairs = self.labels.iter().zip(&self.entries[position]);
        let pairs = pairs.filter(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = pairs
            .map(|(label, value)| format!("{label}={value:?}"))
            .collect();
        pairs.join(", ")
    }

    fn column(&self, label: &str) -> usize {
        self.labels.partition_point(|known| *known < label)
    }

    pub fn fits(&self, position: usize, conditions: &BTreeMap<String, Anchored>) -> bool {
        let value = |label| &self.entries[position][self.column(label)];
        (conditions.iter()).all(|(label, regex)| regex.is_match(value(label)))
    }

    pub fn sharing(&self, label: &str, position: usize) -> Vec<usize> {
        let column = self.column(label);
        self.by_value[column][&self.entries[position][column]].clone()
    }

    pub fn matching<'a>(
        &self,
        preset: &IngressPreset,
        rules: impl Iterator<Item = &'a RouteRule>,
        target: &RouteTarget,
    ) -> Vec<usize> {
        let mut found = Vec::new();
        for rule in rules {
            let filled: Vec<_> = (rule.iter())
                .map(|(label, pattern)| target.fill(label, pattern, &preset.any_port))
                .collect();
            let prefixed = filled.iter().filter(|pattern| pattern.parts.head.is_none());
            let candidates: Vec<usize> = match prefixed.max_by_key(|p| p.middle.len()) {
                Some(FilledPattern { label, middle, .. }) => (self.by_value[self.column(label)])
                    .range(middle.clone()..)
                    .take_while(|(value, _)| value.starts_with(middle))
                    .flat_map(|(_, positions)| positions.iter().copied())
                    .collect(),
                None => (0..self.entries.len()).collect(),
            };
            found.extend(candidates.into_iter().filter(|&position| {
                (filled.iter()).all(|p| p.fits(&self.entries[position][self.column(p.label)]))
            }));
        }
        found
    }
}
