//! The cases that Prometheus is tested on give the same figures when they are read as pages.

use super::support::page;
use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::pods::{history::History, runtime::CompiledRuntime};
use crate::policy::{Runtime, Signal, UnixTime};
use crate::runtimes;

#[test]
fn every_exporter_reads_as_it_does_through_prometheus() {
    let mut compared = 0;
    for (runtime, case) in runtimes::cases::all() {
        // `up` is Prometheus's own, and a page in this format has no name with a dot.
        let is_of_prometheus = |name: &String| {
            let name = name.split('{').next().unwrap();
            name == "up" || name.is_empty() || name.contains('.')
        };
        if case.series.keys().any(is_of_prometheus) {
            continue;
        }
        let runtime = CompiledRuntime::new(runtimes::preset(runtime));
        let scrapes = case.series.values().map(Vec::len).max().unwrap();
        let mut history = History::default();
        for scrape in 0..scrapes {
            let lines = case.series.iter().filter_map(|(series, values)| {
                let value = values.get(scrape).filter(|value| !value.is_nan())?;
                Some(format!("{series} {value}\n"))
            });
            let fetched = Fetched {
                page: page(&lines.collect::<String>(), &runtime.wanted).unwrap(),
                at: UnixTime::from_secs(5.0 * scrape as f64),
            };
            let figures = runtime.read(&mut history, fetched).unwrap();
            for (signal, values) in &case.reads {
                let values = case.pages.get(signal).unwrap_or(values);
                let Some(expected) = (scrape + values.len()).checked_sub(scrapes) else {
                    continue;
                };
                let read = figures.samples.iter().find(|(it, _)| it == signal);
                let read = read.map(|(_, it)| it.value).filter(|it| !it.is_nan());
                let expected = values[expected].filter(|it| !it.is_nan());
                let is_same = match read.zip(expected) {
                    Some((read, expected)) => (read - expected).abs() <= 0.01 * expected + 1e-3,
                    None => read == expected,
                };
                assert!(is_same, "{}: {signal} is {read:?} at {scrape}", case.case);
                compared += 1;
            }
            if scrape + 1 == scrapes {
                let named = case.family.as_deref().zip(figures.family);
                assert_eq!(
                    case.family.is_some(),
                    figures.family.is_some(),
                    "{}",
                    case.case
                );
                assert!(
                    named.is_none_or(|(part, name)| name.contains(part)),
                    "{}",
                    case.case
                );
            }
        }
    }
    assert!(compared > 100, "{compared}");
}

/// PHP-FPM's `completed` at each second, given the page of each second.
fn completions(history: &mut History, pages: impl Iterator<Item = String>) -> Vec<Option<f64>> {
    let runtime = CompiledRuntime::new(runtimes::preset(Runtime::PhpFpm));
    let read = |(text, second): (String, u32)| {
        let fetched = Fetched {
            page: page(&text, &runtime.wanted).unwrap(),
            at: UnixTime::from_secs(second.into()),
        };
        let mut samples = runtime.read(history, fetched).unwrap().samples.into_iter();
        samples.find_map(|(signal, sample)| (signal == Signal::Completed).then_some(sample.value))
    };
    pages.zip(0..).map(read).collect()
}

fn php_page(second: u32) -> String {
    let accepted = 1_000_000 + 5 * second;
    format!("phpfpm_active_processes 4\nphpfpm_accepted_connections {accepted}\n")
}

#[test]
fn a_page_without_the_applications_series_is_no_start_for_a_rate() {
    let pages = (0..20).map(|second| match second {
        8 => "phpfpm_up 0\n".into(),
        _ => php_page(second),
    });
    let rates = completions(&mut History::default(), pages);
    assert_eq!(Vec::from_iter(rates.into_iter().flatten()), [5.0; 18]);
}

#[test]
fn of_a_minute_of_pages_only_some_counters_are_kept() {
    let gauges = (0..100).map(|pool| format!("phpfpm_listen_queue{{pool=\"{pool}\"}} 1\n"));
    let (gauges, mut history) = (String::from_iter(gauges), History::default());
    let rates = completions(
        &mut history,
        (0..200).map(|second| php_page(second) + &gauges),
    );
    assert_eq!(rates.last(), Some(&Some(5.0)));
    assert!(
        (15..=21).contains(&history.values_kept()),
        "{}",
        history.values_kept()
    );
}
