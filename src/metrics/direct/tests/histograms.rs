//! Buckets, from page to histogram.

use std::collections::BTreeSet;

use super::support::*;
use crate::ingress;
use crate::metrics::direct::client::Fetched;
use crate::metrics::direct::page::Wanted;
use crate::metrics::direct::proxies::{counters::Counters, own_answers::AnswerRates};
use crate::metrics::traffic::{RouteSelector, Scrapes};
use crate::metrics::{Measurements, RouteLabel, Source, Subject};
use crate::policy::ProviderName::{EnvoyGateway, Traefik};
use crate::policy::{Histogram, RouteKind, Signal, UnixTime};

/// So many requests, of which a share took under 0.1 s and the others 1 s.
fn histogram(metric: &str, labels: &str, count: f64, quick: f64) -> String {
    let (name, slow) = (
        format!("traefik_{metric}_request_duration_seconds"),
        1.0 - quick,
    );
    let labels = format!("{labels},service=\"shop-orders-80@kubernetes\"");
    let buckets = [("0.1", quick), ("1.2", 1.0), ("+Inf", 1.0)]
        .map(|(le, share)| format!("{name}_bucket{{{labels},le=\"{le}\"}} {}\n", count * share));
    format!(
        "{}{name}_sum{{{labels}}} {}\n{name}_count{{{labels}}} {count}\ntraefik_{metric}_requests_total{{{labels}}} {count}\n",
        buckets.concat(),
        count * slow
    )
}

/// Until the first moment, all requests were slow.
fn traefik_page(seconds: f64) -> String {
    let router = |name, code| format!("code=\"{code}\",router=\"{name}@kubernetes\"");
    let count = 1e6 + 40.0 * seconds;
    [
        histogram("service", "code=\"200\"", count, 30.0 * seconds / count),
        histogram(
            "service",
            "code=\"200\",protocol=\"sse\"",
            9.0 * seconds,
            0.0,
        ),
        histogram("router", &router("shop-web", 200), 30.0 * seconds, 1.0),
        histogram("router", &router("shop-web-quote", 200), 4.0 * seconds, 0.0),
        histogram(
            "router",
            &router("websecure-shop-web-quote", 200),
            6.0 * seconds,
            0.0,
        ),
        histogram(
            "router",
            &router("shop-web-quote", 429),
            99.0 * seconds,
            1.0,
        ),
    ]
    .concat()
}

fn shares(histogram: &Histogram) -> Vec<(f64, f64)> {
    let within = histogram.within.iter();
    within
        .map(|(bound, share)| (*bound, (share * 100.0).round()))
        .collect()
}

#[tokio::test]
async fn admitted_requests_make_a_histogram_for_each_route_once_a_percentile_is_set() {
    let proxy = Server::paging(LOOPBACK, traefik_page).await;
    let label = |(route, stem): (&str, &str)| RouteLabel {
        route: route.into(),
        kind: RouteKind::Ingress,
        stem: stem.into(),
        rule: None,
    };
    let subject = Subject {
        route_labels: [("/", "shop-web"), ("/quote", "shop-web-quote")]
            .map(label)
            .into(),
        ..through(Traefik, &[&proxy])
    };
    let (direct, mut policy) = (direct(), behind("Traefik", "Service", "orders", ""));
    let has_routes = |it: &Measurements| it.readings.routes.len() == 2;
    let measured = read_until(&direct, &policy, &subject, has_routes).await;
    let quote = |signal| measured.readings.routes["/quote"][&signal].value;
    assert!((quote(Signal::Rejected) / quote(Signal::Admitted) - 9.9).abs() < 0.01);
    assert_eq!(
        (measured.readings.histogram, measured.detail.bounds),
        (None, None)
    );

    policy.spec.latency_percentile = Some(95.0);
    direct.read(&policy, &subject);
    let has_histogram = |it: &Measurements| it.readings.histogram.is_some();
    let readings = read_until(&direct, &policy, &subject, has_histogram)
        .await
        .readings;
    assert_eq!(
        shares(&readings.histogram.unwrap()),
        [(0.1, 75.0), (1.2, 100.0)]
    );
    assert_eq!(
        shares(&readings.route_histograms["/quote"]),
        [(0.1, 0.0), (1.2, 100.0)]
    );
    assert_eq!(shares(&readings.route_histograms["/"])[0], (0.1, 100.0));
}

#[test]
fn only_the_buckets_of_the_policies_that_ask_are_kept() {
    let kept = |marks: &[&str]| {
        let marks: BTreeSet<_> = marks.iter().map(|entry| entry.to_string()).collect();
        let metrics = ["a_bucket".to_owned()].into_iter();
        let wanted = Wanted::default().and_where_marked(metrics, &marks);
        let text = "a_bucket{service=\"shop-a\"} 1\na_bucket{service=\"bank-a\"} 1\n";
        page(text, &wanted).unwrap().series().count()
    };
    assert_eq!(
        [
            kept(&[]),
            kept(&["shop"]),
            kept(&["shop", "bank"]),
            kept(&["."])
        ],
        [0, 1, 2, 0]
    );
}

#[test]
fn envoys_histogram_is_that_of_its_last_flush_in_seconds() {
    let preset = ingress::series(EnvoyGateway).unwrap();
    let buckets = ["envoy_cluster_upstream_rq_time_bucket"];
    let wanted: Wanted = preset.metrics().into_iter().chain(buckets).collect();
    let mut spec = behind("EnvoyGateway", "HTTPRoute", "orders", "").spec;
    spec.latency_percentile = Some(95.0);
    let references = &spec.ingress.as_ref().unwrap().target_refs;
    let routes =
        RouteSelector::new(preset, "shop", "orders", references, &[]).in_detail(&spec, &[]);
    let mut counters = Counters::default();
    // The requests are quick until 110, and slow from then.
    for second in 100..125 {
        let flushed = second / 5 * 5;
        let lines = [
            ("total", "", second),
            ("xx", "", second),
            ("time_count", "", flushed),
            ("time_sum", "", 400 * flushed),
            ("time_bucket", ",le=\"300\"", flushed.min(110)),
            ("time_bucket", ",le=\"+Inf\"", flushed),
        ];
        let cluster = r#"envoy_cluster_name="httproute/shop/orders/rule/0""#;
        let lines = lines
            .map(|(it, le, n)| format!("envoy_cluster_upstream_rq_{it}{{{cluster}{le}}} {n}\n"));
        let (page, at) = (
            page(&lines.concat(), &wanted).unwrap(),
            UnixTime::from_secs(second.into()),
        );
        counters.advance(Fetched { page, at }).unwrap();
        let mut scrapes = Scrapes::new(preset);
        counters.add_to(preset, "envoy", &mut scrapes, &mut AnswerRates::default());
        let histogram = scrapes
            .traffic(&routes, &scrapes.find(&routes), at)
            .histogram;
        let expected = (second >= 105).then(|| vec![(0.3, if second < 115 { 100.0 } else { 0.0 })]);
        assert_eq!(histogram.as_ref().map(shares), expected, "at {second}");
    }
}
