//! The format of a runtime's `cases.yaml`. Each case is read both directly and through a Prometheus.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::policy::{Runtime, Signal};

/// For each signal, the values of the last few scrapes. `~` means that there is no sample.
type Expected = BTreeMap<Signal, Vec<Option<f64>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub case: String,
    /// Part of the name of the family that must be found.
    pub family: Option<String>,
    /// Part of the preset's `enable`, if no family must be found.
    pub missing: Option<String>,
    /// The exporter's own names and labels, with one value for every 5 s.
    pub series: BTreeMap<String, Vec<f64>>,
    /// Usually a healthy scrape and then a starved one.
    pub reads: Expected,
    /// Replaces `reads` for direct reading, which does not extrapolate a rate as Prometheus does.
    #[serde(default)]
    pub pages: Expected,
}

impl Case {
    /// The page that the exporter serves at one of the scrapes.
    pub fn page(&self, scrape: usize) -> String {
        let line = |(series, values): (&String, &Vec<f64>)| {
            let value = values.get(scrape).filter(|value| !value.is_nan())?;
            Some(format!("{series} {value}\n"))
        };
        self.series.iter().filter_map(line).collect()
    }
}

pub fn all() -> Vec<(Runtime, Case)> {
    let cases_of = |&runtime: &Runtime| {
        let cases: Vec<Case> = serde_yaml::from_str(super::cases_file(runtime)).unwrap();
        cases.into_iter().map(move |case| (runtime, case))
    };
    super::ALL.iter().flat_map(cases_of).collect()
}
