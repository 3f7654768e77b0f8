//! The series of each shape of route.

use super::support::*;
use super::traefik::{admit, labels, offer};
use crate::ingress;
use crate::metrics::{self, Backend, BackendRole, BackendRole::*, Measurements};
use crate::policy::Signal::*;
use crate::policy::{ProviderName, ProviderName::*};

const HASH: &str = "6f97418635c7e18853da";

fn backend(role: BackendRole, name: &str) -> Backend {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    let (service, port) = name.split_once(':').unwrap_or((name, ""));
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Backend {
        service: service.into(),
        port: given(port),
        namespace: given(namespace),
        role,
    }
}

/// What a policy for the route `web` reads.
async fn read(
    source: &metrics::Server,
    (provider, kind): (ProviderName, &str),
    namespace: &str,
    backends: &[Backend],
) -> Measurements {
    let target = format!("{{provider: {provider:?}, targetRefs: [{{kind: {kind}, name: web}}]}}");
    let policy = policy(
        namespace,
        &format!("latencyObjective: 1s, ingress: {target}"),
    );
    let preset = ingress::series(provider);
    metrics::inspect(source, &policy, preset, backends)
        .await
        .measurements
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn traefiks_balanced_services_are_read_whether_known_or_guessed() {
    let canary = || {
        vec![
            backend(Balancer, "split"),
            backend(Balanced, "orders-stable:80"),
            backend(Balanced, "orders-canary:http"),
        ]
    };
    const PAIR: [&str; 2] = ["$-orders-stable-80", "$-orders-canary-http"];
    const VERSIONS: [&str; 2] = ["$-orders-v1-80", "$-orders-v2-80"];
    let (several, gateway) = (
        format!("$-web-{HASH}"),
        "httproute-$-web-gw-x-wrr@kubernetesgateway",
    );
    // The route, its backends, the services that take half each, and the one that its router names.
    let cases = [
        ("IngressRoute", canary(), PAIR, "$-split"),
        ("IngressRoute", vec![], PAIR, "$-split"),
        (
            "IngressRoute",
            vec![backend(Unread, "split")],
            PAIR,
            "$-split",
        ),
        (
            "IngressRoute",
            vec![],
            ["$-orders-80", "$-orders-canary-80"],
            &several,
        ),
        ("IngressRoute", vec![], VERSIONS, &several),
        ("HTTPRoute", canary(), PAIR, gateway),
        ("HTTPRoute", vec![], VERSIONS, gateway),
        (
            "IngressRoute",
            canary(),
            [
                "$_split_wrr_0_$_orders-stable_80",
                "$_split_wrr_1_$_orders-canary_http",
            ],
            "$_split",
        ),
        (
            "IngressRoute",
            vec![
                backend(Direct, "far/api:80"),
                backend(OtherProvider, "a.b@file"),
            ],
            ["far-api-80", "a.b@file"],
            &several,
        ),
        (
            "Ingress",
            vec![backend(Direct, "orders:80"), backend(CatchAll, "orders:80")],
            [
                "$-web-orders-80@kubernetesingressnginx",
                "default-backend@kubernetes",
            ],
            "default-backend@kubernetes",
        ),
    ];
    let mut samples = TestSamples::up_to(1, 5.0);
    for (index, (_, _, services, on_router)) in cases.iter().enumerate() {
        let name = |name: &str| {
            let provider = if name.contains('@') {
                ""
            } else {
                "@kubernetescrd"
            };
            name.replace('$', &format!("n{index}")) + provider
        };
        for (service, seconds) in services.iter().zip([0.1, 0.3]) {
            admit(
                &mut samples,
                &labels(&name(service), 200),
                seconds,
                &[0., 25.],
            );
        }
        offer(
            &mut samples,
            &labels(&name(on_router), 200),
            &name(&several),
            &[0., 50.],
        );
        for neighbour in ["$-cart-80", &format!("$-orders-admin-{HASH}"), "aXb@file"] {
            let labels = labels(&name(neighbour), 200) + &format!(r#",case="{index}""#);
            admit(&mut samples, &labels, 9.0, &[0., 5000.]);
        }
    }
    let prometheus = samples.serve().await;
    for (index, (kind, backends, ..)) in cases.iter().enumerate() {
        let namespace = format!("n{index}");
        let measurements = read(&prometheus.source(), (Traefik, kind), &namespace, backends).await;
        measurements.expect(
            &namespace,
            &[(Latency, 0.2), (Admitted, 10.), (Offered, 10.)],
        );
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn a_grpc_call_whose_status_traefik_did_not_see_is_served() {
    let mut samples = TestSamples::up_to(1, 5.0);
    let labels = |code| labels("shop-orders-80@kubernetes", code).replace("\"http\"", "\"grpc\"");
    for (code, admitted, offered) in [(2, 50., 70.), (14, 10., 10.)] {
        admit(&mut samples, &labels(code), 0.1, &[0., admitted]);
        offer(&mut samples, &labels(code), "r", &[0., offered]);
    }
    let prometheus = samples.serve().await;
    let measurements = read(&prometheus.source(), (Traefik, "Ingress"), "shop", &[]).await;
    measurements.expect("gRPC", &[(Served, 10.), (Admitted, 12.), (Rejected, 4.)]);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn envoys_clusters_for_each_backend_are_read_and_its_mirrors_are_not() {
    let mut samples = TestSamples::up_to(1, 5.0);
    for (cluster, millis) in [
        ("0/backend/0", 100.),
        ("0/backend/1", 300.),
        ("0-mirror-0", 9e3),
    ] {
        let labels =
            format!(r#"instance="e",envoy_cluster_name="httproute/shop/web/rule/{cluster}""#);
        for (metric, each) in [
            ("total", 1.),
            ("xx", 1.),
            ("time_count", 1.),
            ("time_sum", millis),
        ] {
            let series = format!("envoy_cluster_upstream_rq_{metric}{{{labels}}}");
            samples.add(&series, &[0., 25. * each]);
        }
    }
    let prometheus = samples.serve().await;
    let measurements = read(
        &prometheus.source(),
        (EnvoyGateway, "HTTPRoute"),
        "shop",
        &[],
    )
    .await;
    measurements.expect("two backends", &[(Latency, 0.2), (Served, 10.)]);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn istio_counts_each_call_once_from_inside_and_outside_the_mesh() {
    let mut samples = TestSamples::up_to(1, 5.0);
    for (namespace, reporter, caller, count) in [
        ("both", "source", "cart", 5.),
        ("both", "destination", "cart", 5.),
        ("both", "destination", "unknown", 45.),
        ("unscraped", "destination", "cart", 5.),
        ("unscraped", "destination", "unknown", 45.),
    ] {
        let labels = format!(
            r#"instance="{reporter}",reporter="{reporter}",source_workload="{caller}",destination_service="web.{namespace}.svc.cluster.local",response_code="200""#
        );
        for (part, each) in [("count", 1.), ("sum", 200.)] {
            let series = format!("istio_request_duration_milliseconds_{part}{{{labels}}}");
            samples.add(&series, &[0., count * each]);
        }
    }
    let prometheus = samples.serve().await;
    for namespace in ["both", "unscraped"] {
        let measurements = read(&prometheus.source(), (Istio, "Service"), namespace, &[]).await;
        measurements.expect(namespace, &[(Latency, 0.2), (Served, 10.)]);
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn nginx_times_retried_requests_and_only_those_of_the_workloads_service() {
    let spellings = [
        ("plain", "namespace", "service"),
        ("pods", "exported_namespace", "service"),
        (
            "services",
            r#"service="metrics",exported_namespace"#,
            "exported_service",
        ),
    ];
    let mut samples = TestSamples::up_to(1, 5.0);
    for (namespace, by_namespace, by_service) in spellings {
        // Of the 200s, 10 took 4.1 s and were retried. The redirects are nginx's own.
        for (service, status, all, timed) in [
            ("orders", 200, (50., 45.), (40., 4.)),
            ("orders", 308, (30., 0.), (0., 0.)),
            ("orders", 503, (20., 0.), (0., 0.)),
            ("cart", 200, (50., 5.), (50., 5.)),
        ] {
            let labels = format!(
                r#"instance="n",{by_namespace}="{namespace}",ingress="web",{by_service}="{service}",status="{status}""#
            );
            for (metric, value) in [
                ("requests", all.0),
                ("request_duration_seconds_count", all.0),
                ("request_duration_seconds_sum", all.1),
                ("response_duration_seconds_count", timed.0),
                ("response_duration_seconds_sum", timed.1),
            ] {
                samples.add(
                    &format!("nginx_ingress_controller_{metric}{{{labels}}}"),
                    &[0., value],
                );
            }
        }
    }
    let prometheus = samples.serve().await;
    let (source, route) = (prometheus.source(), (IngressNginx, "Ingress"));
    let backends = [backend(Direct, "orders:80"), backend(Direct, "cart:80")];
    for (namespace, ..) in spellings {
        let known = read(&source, route, namespace, &backends).await;
        known.expect(namespace, &[(Latency, 0.9), (Served, 10.), (Rejected, 4.)]);
        let whole = read(&source, route, namespace, &[]).await;
        whole.expect(namespace, &[(Latency, 0.5), (Served, 20.)]);
    }
    let missing = read(&source, route, "none", &[]).await;
    for values in [
        "controller.metrics.enabled=true",
        "release: kube-prometheus-stack",
    ] {
        assert!(missing.message().contains(values), "{}", missing.message());
    }
}
