//! The cases that Prometheus is tested on give the same figures when they are read as pages.

use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::pods::{history::History, runtime::CompiledRuntime};
use crate::metrics::direct::quota::{Quota, Share};
use crate::metrics::direct::tests::support::page;
use crate::policy::{Runtime, Signal, UnixTime};
use crate::runtimes;

pub fn history_within(bytes: usize) -> History {
    History::new(Quota::new(2 * bytes).open(&"shop".into(), Share::Half))
}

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
        let mut history = history_within(1 << 20);
        for scrape in 0..scrapes {
            let fetched = Fetched {
                page: page(&case.page(scrape), &runtime.wanted).unwrap(),
                at: UnixTime::from_secs(5.0 * scrape as f64),
            };
            let of_page = runtime.read(&mut history, fetched).unwrap();
            for (signal, values) in &case.reads {
                let values = case.pages.get(signal).unwrap_or(values);
                let Some(expected) = (scrape + values.len()).checked_sub(scrapes) else {
                    continue;
                };
                let read = of_page.samples.iter().find(|(read, _)| read == signal);
                let read = read
                    .map(|(_, sample)| sample.value)
                    .filter(|value| !value.is_nan());
                let expected = values[expected].filter(|value| !value.is_nan());
                let is_same = match read.zip(expected) {
                    Some((read, expected)) => (read - expected).abs() <= 0.01 * expected + 1e-3,
                    None => read == expected,
                };
                assert!(is_same, "{}: {signal} is {read:?} at {scrape}", case.case);
                compared += 1;
            }
            if scrape + 1 == scrapes {
                let named = case.family.as_deref().zip(of_page.family);
                assert_eq!(
                    case.family.is_some(),
                    of_page.family.is_some(),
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
    let rates = completions(&mut history_within(1 << 20), pages);
    assert_eq!(Vec::from_iter(rates.into_iter().flatten()), [5.0; 18]);
}

#[test]
fn of_a_minute_of_pages_only_some_counters_are_kept() {
    let gauges = (0..100).map(|pool| format!("phpfpm_listen_queue{{pool=\"{pool}\"}} 1\n"));
    let (gauges, mut history) = (String::from_iter(gauges), history_within(1 << 20));
    let rates = completions(
        &mut history,
        (0..200).map(|second| php_page(second) + &gauges),
    );
    assert_eq!(rates.last(), Some(&Some(5.0)));
    assert!(
        (15..=21).contains(&(history.bytes() / 16)),
        "{}",
        history.bytes() / 16
    );
}

#[test]
fn a_history_over_its_quota_drops_old_pages_and_then_gives_no_rate_rather_than_a_wrong_one() {
    for (bytes, rate) in [(32, Some(5.0)), (15, None)] {
        let mut history = history_within(bytes);
        let rates = completions(&mut history, (0..100).map(php_page));
        assert_eq!(rates[1..], [rate; 99]);
        assert!(history.bytes() <= bytes);
    }
}
