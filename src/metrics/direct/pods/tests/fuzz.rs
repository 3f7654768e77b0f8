//! Reads mutations of every exporter's page, from the bytes to the signals.

use super::presets::history_within;
use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::page::{Page, PageError, PageLimits, PageReader, Wanted};
use crate::metrics::direct::pods::runtime::CompiledRuntime;
use crate::policy::UnixTime;
use crate::runtimes::{self, cases, mutation};

/// Small enough for mutations to pass each of them.
const LIMITS: PageLimits = PageLimits {
    bytes: 20_000,
    kept_bytes: 2_000,
    series: 12,
};
const HISTORY_BYTES: usize = 64;

fn read_in_chunks(bytes: &[u8], wanted: &Wanted, size: usize) -> Result<Page, PageError> {
    let mut reader = PageReader::new(wanted, LIMITS);
    bytes
        .chunks(size)
        .try_for_each(|chunk| reader.push(chunk))?;
    reader.finish()
}

#[test]
fn no_mutation_of_a_page_panics_passes_a_limit_or_depends_on_its_chunks() {
    let compile = |(runtime, case)| (CompiledRuntime::new(runtimes::preset(runtime)), case);
    let cases = Vec::from_iter(cases::all().into_iter().map(compile));
    let mut samples = 0;
    for seed in mutation::seeds() {
        let mut random = fastrand::Rng::with_seed(seed);
        let (runtime, case) = &cases[random.usize(..cases.len())];
        let mut history = history_within(HISTORY_BYTES);
        // The second page has rates, which are measured from the first.
        for scrape in 0..2 {
            let bytes = mutation::mutate(&case.page(scrape), &mut random);
            let [whole, chunked] = [usize::MAX, random.usize(1..40)]
                .map(|size| read_in_chunks(&bytes, &runtime.wanted, size));
            assert_eq!(
                whole.as_ref().map(Page::text),
                chunked.as_ref().map(Page::text),
                "seed {seed}"
            );
            let Ok(page) = whole else { continue };
            assert!(page.text().len() <= LIMITS.kept_bytes, "seed {seed}");
            assert!(page.series().count() <= LIMITS.series, "seed {seed}");
            for series in page.series().flatten() {
                assert!(
                    !page.left_out().contains(series.name.as_bytes()),
                    "seed {seed}"
                );
            }
            let at = UnixTime::from_secs(5.0 * scrape as f64);
            let read = runtime.read(&mut history, Fetched { page, at });
            samples += read.map_or(0, |read| read.samples.len() as u64);
            assert!(history.bytes() <= HISTORY_BYTES, "seed {seed}");
        }
    }
    assert!(samples > mutation::seeds().end, "{samples}");
}
