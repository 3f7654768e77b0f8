use super::support::page;
use crate::metrics::direct::page::{Page, PageError, PageLimits, PageReader, Wanted};

const PAGE: &str = "# HELP queue Waiting.\r\n# TYPE queue gauge\r\n\
    queue{route=\"/orders/{id}\",note=\"a \\\"b\\\", c=d\"} 3 1700000000000\r\n\
    queue_bucket{le=\"1\"} 9\n\n  threads\t8\nthreads{pool=\"é\",} 1.5e1";

fn wanted() -> Wanted {
    ["threads", "queue"].into_iter().collect()
}

fn in_chunks(bytes: &[u8], random: &mut fastrand::Rng) -> Result<Page, PageError> {
    let wanted = wanted();
    let (mut reader, mut rest) = (PageReader::new(&wanted, PageLimits::POD), bytes);
    while !rest.is_empty() {
        let chunk;
        (chunk, rest) = rest.split_at(random.usize(..=rest.len().min(40)));
        reader.push(chunk)?;
    }
    reader.finish()
}

#[test]
fn wanted_lines_are_read_in_every_form_and_the_rest_are_dropped() {
    let page = page(PAGE, &wanted()).unwrap();
    let series: Vec<_> = page.series().map(Result::unwrap).collect();
    let read: Vec<_> = series.iter().map(|it| (it.name, it.value)).collect();
    assert_eq!(read, [("queue", 3.0), ("threads", 8.0), ("threads", 15.0)]);
    assert_eq!(series[0].label("route"), "/orders/{id}");
    assert_eq!(series[0].label("note"), r#"a "b", c=d"#);
    assert_eq!(series[2].label("pool"), "é");
}

#[test]
fn a_wanted_line_that_is_cut_or_garbled_is_an_error_and_not_a_zero() {
    for text in ["queue", "queue{a=\"b", "queue lots", "queue{a=b} 1"] {
        let page = page(text, &wanted()).unwrap();
        let first = page.series().next().unwrap();
        assert_eq!(first.err(), Some(PageError::Malformed), "{text}");
    }
}

/// `FUZZ_PAGES` sets the number of pages.
#[test]
fn no_mutation_of_a_page_panics_or_depends_on_how_it_is_cut() {
    let pages = std::env::var("FUZZ_PAGES").map_or(3_000, |count| count.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..pages {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), PAGE.as_bytes().to_vec());
        for _ in 0..random.usize(..6) {
            let at = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes[at] = random.u8(..),
                1 => _ = bytes.remove(at),
                2 => bytes.insert(at, *random.choice(b"{}\"\\,= \n#e-.0").unwrap()),
                _ => bytes.extend_from_within(at..),
            }
        }
        let page = in_chunks(&bytes, &mut random);
        assert_eq!(page, in_chunks(&bytes, &mut random), "seed {seed}");
        for series in page.iter().flat_map(Page::series).flatten() {
            assert!(["queue", "threads"].contains(&series.name), "seed {seed}");
            accepted += 1;
        }
    }
    assert!(accepted > pages);
}
