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
    let read: Vec<_> = series
        .iter()
        .map(|series| (series.name, series.value))
        .collect();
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

#[test]
fn an_overlong_line_costs_only_itself() {
    let names = "host.example,".repeat(2_000);
    let text = format!("certificates{{sans=\"{names}\"}} 1\nqueue{{a=\"{names}\"}} 2\nqueue 3\n");
    let whole = page(&text, &wanted()).unwrap();
    let values: Vec<_> = whole.series().map(|series| series.unwrap().value).collect();
    assert_eq!(values, [3.0]);
    let chunked = in_chunks(text.as_bytes(), &mut fastrand::Rng::with_seed(1));
    assert_eq!(chunked.unwrap().text(), whole.text());
}

#[test]
fn a_metric_with_too_many_series_is_left_out_whole_and_costs_no_other() {
    let wanted = ["calls_count", "calls_sum", "queue", "threads"]
        .into_iter()
        .collect();
    for (hosts, padding) in [(2_100, 0), (100, 10_000)] {
        let series = |host| format!("calls_count{{host=\"{host}{}\"}} 1\n", "x".repeat(padding));
        let calls: String = (0..hosts).map(series).collect();
        let read = page(
            &format!("queue 3\n{calls}calls_sum 9\nthreads 8\n"),
            &wanted,
        )
        .unwrap();
        let names: Vec<_> = read.series().map(|series| series.unwrap().name).collect();
        assert_eq!(names, ["queue", "threads"]);
        let refusal = page(&calls, &wanted).unwrap_err().to_string();
        assert!(refusal.contains("more than 2000 series"), "{refusal}");
    }
}

#[test]
fn a_metric_is_left_out_under_its_own_name_even_if_its_lines_have_no_value() {
    let read = page(&("queue\n".repeat(2_100) + "threads 8\n"), &wanted()).unwrap();
    assert_eq!(read.text(), "threads 8\n");
    assert_eq!(*read.left_out(), [b"queue".to_vec()].into());
}
