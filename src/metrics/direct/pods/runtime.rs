//! Reads a runtime's signals off a pod's successive pages.

use std::collections::VecDeque;

use super::expression::{Expression, Pages};
use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::page::{PageError, Series, Wanted};
use crate::metrics::runtimes::{Column, MetricFamily, RuntimePreset};
use crate::policy::{Sample, Seconds, Signal};

/// In a shorter span, a pod that finishes a few items a second would often seem to finish none.
const SHORTEST_RATE: Seconds = 4.0;

/// A runtime's file, with its PromQL parsed.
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

/// What one page said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub family: Option<&'static str>,
    pub samples: Vec<(Signal, Sample)>,
}

/// The pages that rates may still be measured from, oldest first.
#[derive(Default)]
pub struct History(VecDeque<Fetched>);

impl CompiledRuntime {
    /// For a file that is built in: one that cannot be evaluated is a bug, and panics.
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

    pub fn read(&self, history: &mut History, newest: Fetched) -> Result<Figures, PageError> {
        let series: Vec<Series> = newest.page.series().collect::<Result<_, _>>()?;
        let levels = Pages {
            newest: &series,
            recent: None,
            oldest: None,
        };
        let found = self.families.iter().find(|it| it.is_on(&levels));
        let span = found.map_or(0.0, |it| it.longest_span).max(SHORTEST_RATE);
        let kept = &mut history.0;
        kept.retain(|page| page.at < newest.at);
        while kept.get(1).is_some_and(|next| newest.at - next.at >= span) {
            kept.pop_front();
        }
        let recent = kept.iter().rfind(|it| newest.at - it.at >= SHORTEST_RATE);
        let oldest = kept.front().filter(|_| span > SHORTEST_RATE);
        let earlier = [recent.or(kept.front()), oldest].map(|page| {
            let series: Vec<_> = page?.page.series().flatten().collect();
            Some((series, newest.at - page?.at))
        });
        let [recent, oldest] =
            (earlier.each_ref()).map(|page| page.as_ref().map(|(series, age)| (&series[..], *age)));
        let pages = Pages {
            recent,
            oldest,
            ..levels
        };
        let liveness = self.liveness.iter().filter(|it| it.is_on(&pages));
        let signals = found.into_iter().chain(liveness).flat_map(|it| &it.signals);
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
        let figures = Figures {
            family: found.map(|it| it.family.name.as_str()),
            samples: samples.collect(),
        };
        drop((series, earlier));
        kept.reserve_exact(1);
        kept.push_back(newest);
        Ok(figures)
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
        let metrics = signals.iter().flat_map(|(_, it)| it.metrics());
        Self {
            family,
            longest_span: metrics.filter_map(|(_, span)| span).fold(0.0, f64::max),
            valid: family.valid.as_ref().map(parse),
            signals,
        }
    }

    fn metrics(&self) -> impl Iterator<Item = &str> {
        let expressions = self.signals.iter().map(|(_, it)| it).chain(&self.valid);
        let names = expressions.flat_map(Expression::metrics).map(|it| it.0);
        names.chain([self.family.anchor.as_str()])
    }

    fn is_on(&self, pages: &Pages) -> bool {
        pages.newest.iter().any(|it| it.name == self.family.anchor)
            && (self.valid.as_ref()).is_none_or(|valid| valid.value(pages).is_some())
    }
}
