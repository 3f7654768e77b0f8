//! Proxies' counters that come through replicas, collectors and native histograms.

use serde_json::json;

use super::support::*;
use super::traefik::admit;
use crate::policy::Signal::*;

const COUNT: &str = "traefik_service_request_duration_seconds_count";
const STEADY: [f64; 5] = [0., 300., 600., 900., 1200.];

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn series_that_follow_different_replicas_are_all_counted() {
    let mut samples = TestSamples::up_to(5, 30.0);
    let series = |namespace: &str, code: u16| {
        format!(
            r#"{COUNT}{{instance="a",service="{namespace}-orders-80@kubernetes",code="{code}"}}"#
        )
    };
    let cases = [
        ("earlier", -10.0, [GAP, GAP, GAP, 150., 300.]),
        ("later", 10.0, [GAP, GAP, GAP, 150., 300.]),
        ("newborn", -10.0, [GAP, GAP, GAP, GAP, 150.]),
    ];
    for (namespace, delay, abandoned) in cases {
        samples.add(&series(namespace, 200), &STEADY);
        samples.add_late(&series(namespace, 499), delay, &abandoned);
    }
    let prometheus = samples.serve().await;
    for (namespace, ..) in cases {
        let policy = behind_traefik(namespace, "Service", "orders");
        let measurements = prometheus.after(samples.time(4) + 11.0, &policy).await;
        measurements.expect(namespace, &[(Admitted, 15.), (Served, 10.), (Proxies, 1.)]);
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn proxies_are_told_apart_from_copies_by_whichever_labels_they_have() {
    let cases = [
        ("pushed", [r#"k8s_pod_name="a""#, r#"k8s_pod_name="b""#], 2.),
        ("hosts", [r#"host_name="a""#, r#"host_name="b""#], 2.),
        (
            "collected",
            [
                r#"instance="c",pod="c",exported_instance="a""#,
                r#"instance="c",pod="c",exported_instance="b""#,
            ],
            2.,
        ),
        (
            "renamed",
            [
                r#"job="a",instance="a:9100",pod="p""#,
                r#"job="b",instance="p",pod="p""#,
            ],
            1.,
        ),
        (
            "replicated",
            [
                r#"instance="a",prometheus_replica="0""#,
                r#"instance="a",prometheus_replica="1""#,
            ],
            1.,
        ),
    ];
    let mut samples = TestSamples::up_to(4, 30.0);
    for (namespace, origins, _) in cases {
        for origin in origins {
            let labels =
                format!(r#"{origin},service="{namespace}-orders-80@kubernetes",code="200""#);
            admit(&mut samples, &labels, 1.0, &STEADY);
        }
    }
    let prometheus = samples.serve().await;
    for (namespace, _, proxies) in cases {
        let policy = behind_traefik(namespace, "Service", "orders");
        let measurements = prometheus.after(samples.time(4), &policy).await;
        measurements.expect(namespace, &[(Admitted, 10. * proxies), (Proxies, proxies)]);
    }
}

/// The tests' Prometheus is older than native histograms, so a stand-in gives its reply.
#[tokio::test]
async fn a_native_histogram_stands_in_for_its_count_and_sum() {
    let at = now().floor().as_secs();
    let answer = async move |request: String| {
        let (kind, result) = match () {
            () if request.starts_with("query=time") => ("scalar", json!([at, "0"])),
            () if request.starts_with("query=traefik_service_request_duration_seconds%7B") => {
                let series = json!({
                    "metric": {"service": "shop-orders-80@kubernetes", "code": "200"},
                    "histograms": [
                        [at - 6.0, {"count": "100", "sum": "10", "buckets": [[0, "0", "1", "100"]]}],
                        [at - 1.0, {"count": "150", "sum": "30"}],
                    ],
                });
                ("matrix", json!([series]))
            }
            () => ("vector", json!([])),
        };
        json!({"status": "success", "data": {"resultType": kind, "result": result}}).to_string()
    };
    let url = serve(axum::Router::new().fallback(answer)).await;
    let policy = behind_traefik("shop", "Service", "orders");
    let measurements = inspect(&source(&url, ""), &policy).await.measurements;
    measurements.expect("native", &[(Latency, 0.4), (Admitted, 10.)]);
}
