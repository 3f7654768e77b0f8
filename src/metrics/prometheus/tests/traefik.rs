use super::support::*;
use crate::ingress;
use crate::metrics::{Backend, Source, traffic::RouteSelector};
use crate::policy::Signal::*;
use crate::policy::{ProviderName, Reading, Reason};

const PROXY: &str = r#"instance="a:9100",job="traefik""#;

/// Requests that reached a pod and each took `seconds`.
pub fn admit(samples: &mut TestSamples, labels: &str, seconds: f64, counts: &[f64]) {
    let sums: Vec<_> = counts
        .iter()
        .map(|&n| if n == GAP { n } else { n * seconds })
        .collect();
    samples.add(
        &format!("traefik_service_request_duration_seconds_count{{{labels}}}"),
        counts,
    );
    samples.add(
        &format!("traefik_service_request_duration_seconds_sum{{{labels}}}"),
        &sums,
    );
}

pub fn offer(samples: &mut TestSamples, labels: &str, router: &str, counts: &[f64]) {
    samples.add(
        &format!(r#"traefik_router_requests_total{{{labels},router="{router}"}}"#),
        counts,
    );
}

pub fn labels(service: &str, code: u16) -> String {
    format!(r#"{PROXY},service="{service}",code="{code}",protocol="http""#)
}

pub fn pass(samples: &mut TestSamples, service: &str, code: u16, seconds: f64, counts: &[f64]) {
    admit(samples, &labels(service, code), seconds, counts);
    offer(samples, &labels(service, code), "r@kubernetes", counts);
}

const ORDERS: &str = "shop-orders-80@kubernetes";

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn an_incident_is_read_one_scrape_interval_at_a_time() {
    let mut samples = TestSamples::up_to(8, 5.0);
    samples.add(
        &format!("traefik_config_reloads_total{{{PROXY}}}"),
        &[1.0; 9],
    );
    // The lifetime total at the start is large. The route is dropped at 5 and is back at 7.
    pass(
        &mut samples,
        ORDERS,
        200,
        0.4,
        &[9000., 9100., 9150., 9250., 9250., GAP, GAP, 40., 3.],
    );
    pass(&mut samples, ORDERS, 499, 5.0, &[GAP, GAP, 50., 50., 50.]);
    pass(&mut samples, ORDERS, 502, 0.4, &[GAP, GAP, GAP, 10., 10.]);
    admit(
        &mut samples,
        &labels(ORDERS, 429),
        0.4,
        &[GAP, GAP, GAP, 5., 5.],
    );
    offer(
        &mut samples,
        &labels(ORDERS, 429),
        "r@kubernetes",
        &[GAP, GAP, GAP, 405., 405.],
    );
    let prometheus = samples.serve().await;
    let policy = behind_traefik("shop", "Service", "orders");
    let moments = prometheus
        .history(&policy, samples.time(0), samples.time(8) + 1.0)
        .await;

    let expected = [
        ("a first scrape", [GAP; 5]),
        ("healthy", [0.4, 20., 20., 0., 20.]),
        ("the first abandoned requests", [2.7, 20., 20., 0., 10.]),
        ("the first rejections", [0.4, 103., 23., 80., 20.]),
        ("idle", [f64::NAN, 0., 0., 0., 0.]),
        ("dropped", [GAP; 5]),
        ("still dropped", [GAP; 5]),
        ("back from zero", [0.4, 8., 8., 0., 8.]),
        ("reset", [0.4, 0.6, 0.6, 0., 0.6]),
    ];
    assert_eq!(moments.len(), expected.len());
    for (index, (case, values)) in expected.into_iter().enumerate() {
        let measurements = &moments[index].measurements;
        let signals = [Latency, Offered, Admitted, Rejected, Served];
        measurements.expect(case, &Vec::from_iter(signals.into_iter().zip(values)));
        if let Some(sample) = measurements.sample(Served) {
            assert_eq!(
                (sample.from, sample.at),
                (samples.time(index - 1), samples.time(index))
            );
            assert_eq!(
                (measurements.readings.interval, measurements.reason()),
                (5.0, None)
            );
        } else {
            assert_eq!(measurements.readings.signals[&Latency], Reading::Empty);
            assert_eq!(measurements.reason(), Some(Reason::NoData));
            assert!(
                measurements
                    .message()
                    .contains("traefik_service_request_duration_seconds_sum{")
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn proxies_that_come_go_and_are_scraped_oddly_are_each_counted_once() {
    let mut samples = TestSamples::up_to(4, 30.0);
    let steady = [0., 300., 600., 900., 1200.];
    let mut proxy = |namespace: &str, target: &str, counts: &[f64]| {
        let labels = format!(r#"{target},service="{namespace}-orders-80@kubernetes",code="200""#);
        admit(&mut samples, &labels, 1.0, counts);
    };
    for namespace in ["two", "started", "stopped", "twice"] {
        proxy(namespace, PROXY, &steady);
    }
    proxy("two", r#"instance="b""#, &steady);
    proxy("started", r#"instance="c""#, &[GAP, GAP, GAP, GAP, 1e6]);
    proxy("stopped", r#"instance="d""#, &steady[..3]);
    proxy("twice", r#"instance="a:9100",job="pods""#, &steady);
    proxy("missed", r#"instance="e""#, &[0., 300., 600., GAP, 1200.]);
    proxy(
        "relabelled",
        r#"instance="f""#,
        &[1e6, 1e6 + 300., 1e6 + 600., 1e6 + 900.],
    );
    proxy(
        "relabelled",
        r#"instance="f",zone="x""#,
        &[GAP, GAP, GAP, GAP, 1e6 + 1200.],
    );
    proxy(
        "lost",
        r#"instance="g""#,
        &[1e6, 1e6 + 300., 1e6 + 600., GAP, 1e6 + 1200.],
    );
    proxy("arriving", r#"instance="g""#, &steady[..4]);
    samples.add(r#"traefik_config_reloads_total{instance="g"}"#, &[1.0; 5]);
    let prometheus = samples.serve().await;

    for (namespace, admitted, proxies, scrape) in [
        ("two", 20., 2., 4),
        ("started", 10., 1., 4),
        ("stopped", 10., 1., 4),
        ("twice", 10., 1., 4),
        ("missed", 10., 1., 4),
        ("relabelled", 10., 1., 3),
        ("lost", 10., 1., 4),
        ("arriving", 10., 1., 3),
    ] {
        let policy = behind_traefik(namespace, "Service", "orders");
        let measurements = prometheus.after(samples.time(4), &policy).await;
        measurements.expect(
            namespace,
            &[(Admitted, admitted), (Proxies, proxies), (Latency, 1.0)],
        );
        assert_eq!(
            measurements.sample(Admitted).unwrap().at,
            samples.time(scrape),
            "{namespace}"
        );
        assert_eq!(measurements.readings.interval, 30.0);
        // Router metrics are off.
        assert!(
            ![Offered, Rejected]
                .iter()
                .any(|s| measurements.readings.signals.contains_key(s))
        );
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn each_kind_of_route_finds_its_own_series_and_no_neighbour() {
    const HASH: &str = "6f97418635c7e18853da";
    let gateway = |route| format!("httproute-{route}-gw-infra-gw-ep-web-0-{HASH}");
    // The namespace, the target, its service label, the label on its router, and a neighbour's.
    let cases = [
        (
            "a",
            "Service",
            "orders",
            "a-orders-80@kubernetes".into(),
            None,
            "a-orders-v2-80@kubernetes".into(),
        ),
        (
            "b",
            "Service",
            "orders",
            "b-orders-http-web@kubernetes".into(),
            None,
            "b-orders-v2-http@kubernetes".into(),
        ),
        (
            "c",
            "Ingress",
            "public",
            "c-orders-http@kubernetes".into(),
            None,
            "cc-orders-http@kubernetes".into(),
        ),
        (
            "d",
            "Ingress",
            "shop.example",
            "d-backend-80@kubernetes".into(),
            None,
            "d-other-80@kubernetes".into(),
        ),
        (
            "e",
            "IngressRoute",
            "web",
            format!("e-web-{HASH}@kubernetescrd"),
            None,
            format!("e-web-v2-{HASH}@kubernetescrd"),
        ),
        (
            "f",
            "IngressRoute",
            "web",
            "f_web_0@kubernetescrd".into(),
            None,
            "f_web-v2_0@kubernetescrd".into(),
        ),
        (
            "g",
            "IngressRoute",
            "web",
            "g-orders-80@kubernetescrd".into(),
            Some(format!("g-web-{HASH}@kubernetescrd")),
            "g-orders-80@kubernetes".into(),
        ),
        (
            "h",
            "HTTPRoute",
            "web",
            format!("{}-svc-h-orders-0@kubernetesgateway", gateway("h-web")),
            Some(format!("{}-wrr@kubernetesgateway", gateway("h-web"))),
            format!("{}-wrr@kubernetesgateway", gateway("h-web-v2")),
        ),
        (
            "i",
            "HTTPRoute",
            "web",
            "i-orders-http-80@kubernetesgateway".to_owned(),
            Some(format!("{}-wrr@kubernetesgateway", gateway("i-web"))),
            "i-orders-v2-http-80@kubernetesgateway".to_owned(),
        ),
    ];
    let mut samples = TestSamples::up_to(1, 5.0);
    for (namespace, _, name, service, on_router, neighbour) in &cases {
        let router = format!(
            "websecure-{namespace}-{}-host@kubernetes",
            name.replace('.', "-")
        );
        admit(&mut samples, &labels(service, 200), 0.1, &[0., 50.]);
        offer(
            &mut samples,
            &labels(on_router.as_ref().unwrap_or(service), 200),
            &router,
            &[0., 50.],
        );
        pass(&mut samples, neighbour, 200, 9.0, &[0., 5000.]);
    }
    let prometheus = samples.serve().await;
    for (namespace, kind, name, service, ..) in &cases {
        let measurements = prometheus
            .inspect(&behind_traefik(namespace, kind, name))
            .await;
        measurements.expect(service, &[(Latency, 0.1), (Admitted, 10.), (Offered, 10.)]);
    }

    // What the cluster says beats any guess.
    let mut subject = pods(1);
    subject.backends = vec![Backend {
        service: "other".into(),
        port: Some("80".into()),
        ..Backend::default()
    }];
    let (poller, policy) = (
        poller(&prometheus.url, ""),
        behind_traefik("d", "Ingress", "shop.example"),
    );
    let measurements = read_until(&poller, &policy, &subject, |measurements| {
        !measurements.pending
    })
    .await;
    measurements.expect("a known backend", &[(Latency, 9.0)]);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn streams_renamed_labels_and_other_clusters_do_not_distort_latency() {
    let mut samples = TestSamples::up_to(1, 15.0);
    let mut add = |cluster, protocol, code, seconds| {
        let labels = format!(
            r#"{PROXY},cluster="{cluster}",service="traefik-metrics",exported_service="{ORDERS}",code="{code}",protocol="{protocol}""#
        );
        admit(&mut samples, &labels, seconds, &[0., 15.]);
    };
    add("prod", "http", 200, 0.2);
    add("prod", "grpc", 0, 0.2);
    add("prod", "grpc", 14, 0.2);
    add("prod", "websocket", 0, 600.0);
    add("prod", "sse", 200, 600.0);
    add("test", "http", 200, 30.0);
    let prometheus = samples.serve().await;
    let source = source(&prometheus.url, "matchers: {cluster: prod}");
    let measurements = inspect(&source, &behind_traefik("shop", "Service", "orders"))
        .await
        .measurements;
    measurements.expect("prod", &[(Latency, 0.2), (Admitted, 5.0), (Served, 4.0)]);
    assert!(measurements.queries[&Latency].contains("exported_service=~"));
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn names_that_traefik_cannot_tell_apart_are_reported() {
    let mut samples = TestSamples::up_to(1, 5.0);
    pass(&mut samples, "a-b-c-80@kubernetes", 200, 0.1, &[0., 50.]);
    let prometheus = samples.serve().await;
    let poller = poller(&prometheus.url, "");
    let policies = [
        behind_traefik("a-b", "Service", "c"),
        behind_traefik("a", "Service", "b-c"),
    ];
    let alone = read_until(&poller, &policies[0], &pods(1), |measurements| {
        !measurements.pending
    })
    .await;
    assert_eq!(alone.reason(), None);
    for policy in policies.iter().rev() {
        let disputed = read_until(&poller, policy, &pods(1), |o| o.problem.is_some()).await;
        assert_eq!(disputed.reason(), Some(Reason::AmbiguousRoute));
        assert!(disputed.message().contains("a-b-c-80@kubernetes"));
    }

    // Only one of the two Services exists.
    let mut subject = pods(1);
    subject.backends = vec![Backend {
        service: "c".into(),
        port: Some("80".into()),
        ..Backend::default()
    }];
    read_until(&poller, &policies[0], &subject, |o| o.problem.is_none()).await;
    assert_eq!(
        poller.read(&policies[1], &pods(1)).reason(),
        Some(Reason::AmbiguousRoute)
    );
}

#[test]
fn a_route_that_leads_into_another_namespace_does_not_disturb_the_policy_there() {
    let selector = |namespace, home: Option<&str>| {
        let ingress = behind_traefik(namespace, "IngressRoute", "web")
            .spec
            .ingress;
        let backends = [Backend {
            service: "orders".into(),
            namespace: home.map(Into::into),
            ..Backend::default()
        }];
        RouteSelector::new(
            ingress::series(ProviderName::Traefik).unwrap(),
            namespace,
            "orders",
            &ingress.unwrap().target_refs,
            &backends,
        )
    };
    assert!(selector("a", None).rivals(&selector("shop", None)));
    assert!(!selector("a", Some("shop")).rivals(&selector("shop", None)));
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn only_the_404s_that_no_service_gave_are_unrouted() {
    let mut samples = TestSamples::up_to(1, 5.0);
    samples.add(
        &format!(r#"traefik_entrypoint_requests_total{{{PROXY},code="404"}}"#),
        &[GAP, 60.],
    );
    samples.add(
        &format!(r#"traefik_entrypoint_requests_total{{{PROXY},code="200"}}"#),
        &[0., 900.],
    );
    samples.add(
        &format!("traefik_service_requests_total{{{}}}", labels("any", 404)),
        &[0., 10.],
    );
    let prometheus = samples.serve().await;
    let (poller, policy) = (
        poller(&prometheus.url, ""),
        behind_traefik("shop", "Service", "orders"),
    );
    let measurements =
        read_until(&poller, &policy, &pods(1), |o| o.value(Unrouted).is_some()).await;
    measurements.expect("unrouted", &[(Unrouted, 10.0), (Latency, GAP)]);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn a_command_with_only_the_policy_finds_a_port_of_any_name() {
    let ports = ["app-http", "http-8080", "8080-tcp"];
    let mut samples = TestSamples::up_to(1, 5.0);
    for (index, port) in ports.iter().enumerate() {
        pass(
            &mut samples,
            &format!("n{index}-orders-{port}@kubernetes"),
            200,
            0.1,
            &[0., 50.],
        );
        pass(
            &mut samples,
            &format!("n{index}-orders-v2-80@kubernetes"),
            200,
            9.0,
            &[0., 50.],
        );
    }
    let prometheus = samples.serve().await;
    for (index, port) in ports.iter().enumerate() {
        for kind in ["Service", "Ingress"] {
            let policy = behind_traefik(&format!("n{index}"), kind, "orders");
            let measurements = prometheus.inspect(&policy).await;
            measurements.expect(port, &[(Latency, 0.1), (Admitted, 10.)]);
        }
    }
}
