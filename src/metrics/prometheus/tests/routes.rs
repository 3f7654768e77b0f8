//! Traffic by route.

use super::support::*;
use super::traefik::{admit, labels, offer};
use crate::ingress;
use crate::metrics::{self, Measurements, RouteLabel, Subject};
use crate::policy::Signal::*;
use crate::policy::{Histogram, ProviderName, RouteKind};

const ORDERS: &str = "shop-orders-80@kubernetes";

/// Requests that ended at a router in one interval, and each took `seconds`.
fn route(samples: &mut TestSamples, labels: &str, router: &str, seconds: f64, count: f64) {
    offer(samples, labels, router, &[0., count]);
    let sum = "traefik_router_request_duration_seconds_sum";
    let series = format!(r#"{sum}{{{labels},router="{router}"}}"#);
    samples.add(&series, &[0., count * seconds]);
}

/// Latency, offered, admitted, rejected and served, for every route. `GAP` expects no sample.
#[track_caller]
fn expect(measurements: &Measurements, expected: &[(&str, [f64; 5])]) {
    let routes = measurements.readings.routes.iter().map(|(name, samples)| {
        let value = |signal| {
            samples
                .get(&signal)
                .map(|sample| (sample.value * 1e3).round() / 1e3)
        };
        let signals = [Latency, Offered, Admitted, Rejected, Served];
        (
            name.as_str(),
            signals.map(|signal| value(signal).unwrap_or(GAP)),
        )
    });
    assert_eq!(routes.collect::<Vec<_>>(), expected);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn two_routers_of_one_service_are_told_apart_live_and_in_history() {
    let mut samples = TestSamples::up_to(1, 5.0);
    route(&mut samples, &labels(ORDERS, 200), "cheap", 0.01, 200.);
    route(&mut samples, &labels(ORDERS, 200), "slow", 1.0, 40.);
    route(&mut samples, &labels(ORDERS, 499), "slow", 5.0, 10.);
    route(&mut samples, &labels(ORDERS, 429), "slow", 0.002, 100.);
    admit(&mut samples, &labels(ORDERS, 200), 0.175, &[0., 240.]);
    admit(&mut samples, &labels(ORDERS, 499), 5.0, &[0., 10.]);
    let single = labels("single-orders-80@kubernetes", 200);
    route(&mut samples, &single, "only", 0.1, 50.);
    admit(&mut samples, &single, 0.1, &[0., 50.]);
    let prometheus = samples.serve().await;

    let (poller, orders) = (
        poller(&prometheus.url, ""),
        behind_traefik("shop", "Service", "orders"),
    );
    let live = read_until(&poller, &orders, &pods(1), |measured| !measured.pending).await;
    for measurements in [live, prometheus.inspect(&orders).await] {
        measurements.expect(
            "the whole",
            &[(Latency, 0.368), (Offered, 70.), (Rejected, 20.)],
        );
        let routes = [
            ("cheap", [0.01, 40., 40., 0., 40.]),
            ("slow", [1.8, 30., 10., 20., 8.]),
        ];
        expect(&measurements, &routes);
        let (whole, part) = (
            measurements.sample(Served).unwrap(),
            measurements.readings.routes["slow"][&Served],
        );
        assert_eq!((part.from, part.at), (whole.from, whole.at));
    }
    let single = prometheus
        .inspect(&behind_traefik("single", "Service", "orders"))
        .await;
    single.expect("one route", &[(Latency, 0.1)]);
    expect(&single, &[]);

    let mut custom = orders.clone();
    custom
        .spec
        .metrics
        .queries
        .insert(Latency, "vector(3)".into());
    let routes = [
        ("cheap", [GAP, 40., 40., 0., 40.]),
        ("slow", [GAP, 30., 10., 20., 8.]),
    ];
    expect(&prometheus.inspect(&custom).await, &routes);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn services_stand_in_for_routers_and_many_routes_are_bounded() {
    let mut samples = TestSamples::up_to(1, 5.0);
    let other_port = "shop-orders-81@kubernetes";
    admit(&mut samples, &labels(ORDERS, 200), 0.1, &[0., 50.]);
    admit(&mut samples, &labels(other_port, 200), 2.0, &[0., 5.]);
    let many = labels("many-orders-80@kubernetes", 200);
    admit(&mut samples, &many, 1.0, &[0., 150.]);
    for index in 1..=30 {
        route(&mut samples, &many, &format!("r{index}"), index.into(), 5.);
    }
    let prometheus = samples.serve().await;

    let ports = prometheus
        .inspect(&behind_traefik("shop", "Service", "orders"))
        .await;
    let routes = [
        (ORDERS, [0.1, GAP, 10., GAP, 10.]),
        (other_port, [2.0, GAP, 1., GAP, 1.]),
    ];
    expect(&ports, &routes);

    let many = prometheus
        .inspect(&behind_traefik("many", "Service", "orders"))
        .await;
    let routes = many.readings.routes;
    assert!(routes.len() == 20 && routes.contains_key("r12") && !routes.contains_key("r11"));
    let others = [Offered, Latency].map(|signal| routes["(others)"][&signal].value);
    assert_eq!(others, [11., 6.]);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn envoys_rules_and_nginxs_paths_are_routes() {
    let mut samples = TestSamples::up_to(1, 5.0);
    for (rule, path, count, seconds) in [(0, "/", 50., 0.4), (1, "/cheap", 200., 0.01)] {
        let cluster =
            format!(r#"instance="e",envoy_cluster_name="httproute/shop/web/rule/{rule}""#);
        for (metric, value) in [
            ("total", count),
            ("xx", count),
            ("time_count", count),
            ("time_sum", 1000. * count * seconds),
            ("pending_overflow", 5.),
        ] {
            let series = format!("envoy_cluster_upstream_rq_{metric}{{{cluster}}}");
            samples.add(&series, &[0., value]);
        }
        let route =
            format!(r#"instance="n",namespace="shop",ingress="web",host="h",path="{path}""#);
        for (metric, status, value) in [
            ("requests", 200, count),
            ("requests", 503, 5.),
            ("request_duration_seconds_count", 200, count),
            ("request_duration_seconds_sum", 200, count * seconds),
        ] {
            let series =
                format!(r#"nginx_ingress_controller_{metric}{{{route},status="{status}"}}"#);
            samples.add(&series, &[0., value]);
        }
    }
    let prometheus = samples.serve().await;
    let rules = ["httproute/shop/web/rule/0", "httproute/shop/web/rule/1"];
    for (provider, kind, [slow, cheap]) in [
        (ProviderName::EnvoyGateway, "HTTPRoute", rules),
        (ProviderName::IngressNginx, "Ingress", ["h/", "h/cheap"]),
    ] {
        let target =
            format!("{{provider: {provider:?}, targetRefs: [{{kind: {kind}, name: web}}]}}");
        let policy = policy("shop", &format!("latencyObjective: 1s, ingress: {target}"));
        let preset = ingress::series(provider);
        let moment = metrics::inspect(&prometheus.source(), &policy, preset, &[]).await;
        let routes = [
            (slow, [0.4, 11., 10., 1., 10.]),
            (cheap, [0.01, 41., 40., 1., 40.]),
        ];
        expect(&moment.measurements, &routes);
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn named_routes_are_summed_and_have_histograms_of_what_was_admitted() {
    let mut samples = TestSamples::up_to(1, 5.0);
    let buckets = |samples: &mut TestSamples, of: &str, labels: &str, quick: f64, all: f64| {
        for (le, count) in [("0.1", quick), ("5.0", all), ("+Inf", all)] {
            let series =
                format!(r#"traefik_{of}_request_duration_seconds_bucket{{{labels},le="{le}"}}"#);
            samples.add(&series, &[0., count]);
        }
    };
    for (router, code, quick, all) in [
        ("shop-web-quote@kubernetes", 200, 10., 10.),
        ("websecure-shop-web-quote@kubernetes", 200, 0., 30.),
        ("shop-web-quote@kubernetes", 429, 100., 100.),
    ] {
        let labels = labels(ORDERS, code);
        route(&mut samples, &labels, router, 1.0, all);
        buckets(
            &mut samples,
            "router",
            &format!(r#"{labels},router="{router}""#),
            quick,
            all,
        );
    }
    admit(&mut samples, &labels(ORDERS, 200), 1.0, &[0., 40.]);
    buckets(&mut samples, "service", &labels(ORDERS, 200), 10., 40.);
    let prometheus = samples.serve().await;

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
        ..pods(1)
    };
    let mut orders = behind_traefik("shop", "Service", "orders");
    for percentile in [None, Some(95.0)] {
        orders.spec.latency_percentile = percentile;
        let poller = poller(&prometheus.url, "");
        let live = read_until(&poller, &orders, &subject, |measured| !measured.pending).await;
        expect(&live, &[("/quote", [1.0, 28., 8., 20., 8.])]);
        let expected = percentile.map(|_| Histogram {
            within: vec![(0.1, 0.25), (5.0, 1.0)],
        });
        assert_eq!(
            live.readings.route_histograms.get("/quote"),
            expected.as_ref()
        );
        assert_eq!(live.readings.histogram, expected);
    }
}
