//! The names that a scrape may have given to a proxy's labels.

use crate::metrics::IngressPreset;
use crate::metrics::prometheus::server::Server;
use crate::metrics::promql;
use crate::metrics::traffic::{self, RouteSelector};

/// A preset under one spelling of its labels.
#[derive(Clone, Copy)]
pub struct Spelling {
    pub preset: &'static IngressPreset,
    pub index: usize,
}

impl Spelling {
    pub fn all(preset: &'static IngressPreset) -> impl Iterator<Item = Self> {
        (0..preset.spellings.len()).map(move |index| Self { preset, index })
    }

    pub(super) fn label(self, name: &str) -> &str {
        let renamed = self.preset.spellings[self.index].get(name);
        renamed.map_or(name, String::as_str)
    }

    pub(super) fn renames(self, name: &str) -> bool {
        self.preset.spellings[self.index].contains_key(name)
    }

    /// The text between the braces of a selector that matches the series of `targets`, and few
    /// others.
    pub fn scope(self, source: &Server, targets: &[&RouteSelector]) -> String {
        let narrowing = traffic::narrowing(self.preset, targets).into_iter();
        let matchers =
            narrowing.map(|(name, regex)| promql::regex_matcher(self.label(name), &regex));
        source.scope(matchers.chain(self.preset.matchers.iter().cloned()))
    }
}
