//! Computes a runtime's signals from a pod's successive pages.

use super::expression::{Expression, Pages};
use super::history::{Counters, History, SHORTEST_RATE};
use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::page::{PageError, Series, Wanted};
use crate::policy::{Sample, Seconds, Signal};
use crate::runtimes::{Column, MetricFamily, RuntimePreset};

/// A runtime's preset, with its PromQL parsed.
pub struct CompiledRuntime {
    pub preset: &'static RuntimePreset,
    pub wanted: Wanted,
    families: Vec<CompiledFamily>,
    liveness: Option<CompiledFamily>,
}

struct CompiledFamily {
    family: &'static MetricFamily,
    longest_span: Seconds,
    valid: Option<Expression>,
    signals: Vec<(Signal, Expression)>,
}

/// The samples that one page gave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PageSamples {
    pub family: Option<&'static str>,
    pub samples: Vec<(Signal, Sample)>,
    /// The page's counters did not fit the quota, so the next page will give no rates.
    pub is_over_quota: bool,
}

impl CompiledRuntime {
    /// Panics if the preset's PromQL is not supported. Presets are built in, and tests compile them.
    pub fn new(preset: &'static RuntimePreset) -> Self {
        let families: Vec<_> = preset.families.iter().map(CompiledFamily::new).collect();
        let liveness = preset.liveness.as_ref().map(CompiledFamily::new);
        let all = families.iter().chain(&liveness);
        Self {
            preset,
            wanted: all.flat_map(CompiledFamily::metrics).collect(),
            families,
            liveness,
        }
    }

    pub fn read(&self, history: &mut History, newest: Fetched) -> Result<PageSamples, PageError> {
        let series: Vec<Series> = newest.page.series().collect::<Result<_, _>>()?;
        let without_history = Pages {
            newest: &series,
            recent: None,
            oldest: None,
        };
        let found = self
            .families
            .iter()
            .find(|family| family.is_exported(&without_history));
        let span = found
            .map_or(0.0, |family| family.longest_span)
            .max(SHORTEST_RATE);
        history.trim(newest.at, span);
        let oldest = history.oldest().filter(|_| span > SHORTEST_RATE);
        let [recent, oldest] = [history.recent(newest.at), oldest]
            .map(|earlier| earlier.map(|counters| (counters, newest.at - counters.at)));
        let pages = Pages {
            recent,
            oldest,
            ..without_history
        };
        let liveness = self
            .liveness
            .iter()
            .filter(|family| family.is_exported(&pages));
        let signals = found
            .into_iter()
            .chain(liveness)
            .flat_map(|family| &family.signals);
        let samples = signals.filter_map(|(signal, expression)| {
            let from = match (signal, recent) {
                (Signal::Completed | Signal::OutboundCalls | Signal::QueueWait, Some((_, age))) => {
                    newest.at - age
                }
                _ => newest.at,
            };
            let (value, at) = (expression.value(&pages)?, newest.at);
            Some((*signal, Sample { value, from, at }))
        });
        let mut read = PageSamples {
            family: found.map(|found| found.family.name.as_str()),
            samples: samples.collect(),
            is_over_quota: false,
        };
        // An exporter whose own read fails may answer without the application's series. Measured
        // from such a page, each counter's whole total would count as new.
        if let Some(family) = found {
            let is_counter = |series: &&Series| {
                let mut expressions = family.signals.iter();
                expressions.any(|(_, expression)| expression.has_rate_of(series.name))
            };
            let counters = Counters::of(series.iter().filter(is_counter), newest.at);
            read.is_over_quota = !history.push(counters);
        }
        Ok(read)
    }
}

impl CompiledFamily {
    fn new(family: &'static MetricFamily) -> Self {
        let parse = |text: &String| Expression::parse(text).expect("a valid preset");
        let signals = family
            .signals
            .iter()
            .filter_map(|(column, text)| match column {
                Column::Signal(signal) => Some((*signal, parse(text))),
                _ => None,
            });
        let signals: Vec<_> = signals.collect();
        let metrics = signals
            .iter()
            .flat_map(|(_, expression)| expression.metrics());
        Self {
            family,
            longest_span: metrics.filter_map(|(_, span)| span).fold(0.0, f64::max),
            valid: family.valid.as_ref().map(parse),
            signals,
        }
    }

    fn metrics(&self) -> impl Iterator<Item = &str> {
        let expressions = self
            .signals
            .iter()
            .map(|(_, expression)| expression)
            .chain(&self.valid);
        let names = expressions
            .flat_map(Expression::metrics)
            .map(|(name, _)| name);
        names.chain([self.family.anchor.as_str()])
    }

    fn is_exported(&self, pages: &Pages) -> bool {
        pages
            .newest
            .iter()
            .any(|series| series.name == self.family.anchor)
            && (self.valid.as_ref()).is_none_or(|valid| valid.value(pages).is_some())
    }
}
