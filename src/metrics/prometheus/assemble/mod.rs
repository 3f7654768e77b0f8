//! Puts a policy's answers together as readings.

mod answers;
mod assembly;
mod problem;
mod scraping;

pub use answers::{Answers, QueryResult};

use super::queries::{NamesInUse, PolicyQueries};
use crate::metrics::interval::bounded_interval;
use crate::metrics::{Measurements, Subject};
use crate::policy::Reading;
use answers::Gap;
use assembly::Assembly;

pub fn assemble(
    queries: &PolicyQueries,
    subject: &Subject,
    answers: &Answers,
    found: &mut NamesInUse,
) -> Measurements {
    let assembly = Assembly::of(queries, subject, answers, found);
    let required = assembly.required();
    let measured = (required
        .iter()
        .find_map(|signal| assembly.intervals.get(signal)))
    .or(assembly.intervals.values().next());
    let mut measurements = Measurements::default();
    measurements.readings.interval = bounded_interval(measured.copied());
    measurements.readings.partial = assembly.partial;
    measurements.problem = assembly.problem(&required, measurements.readings.interval);
    measurements.readings.intervals = assembly.own_intervals;
    measurements.readings.routes = assembly.routes;
    if let Some(traffic) = assembly.traffic {
        measurements
            .readings
            .histogram
            .clone_from(&traffic.histogram);
        measurements.readings.route_histograms = traffic.histograms_by_route();
        measurements.detail.clone_from(&traffic.detail);
    }
    measurements.runtime = assembly.runtime;
    for (signal, reading) in assembly.signals {
        let reading = reading.unwrap_or_else(|gap| {
            let (reading, why) = match gap {
                Gap::Pending => {
                    measurements.pending |= required.contains(&signal);
                    (Reading::Empty, "the source has not answered yet".into())
                }
                Gap::Empty(why) => (Reading::Empty, why),
                Gap::Failed(error) => (Reading::Failed, error.to_string().into()),
            };
            measurements.gaps.insert(signal, why);
            reading
        });
        measurements.readings.signals.insert(signal, reading);
    }
    measurements
}
