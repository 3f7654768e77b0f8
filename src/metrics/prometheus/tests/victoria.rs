//! VictoriaMetrics has its own engine, so the same samples must be shown to read the same.

use super::custom::asking;
use super::support::*;
use super::traefik::pass;
use crate::metrics::Subject;
use crate::policy::Signal::*;
use crate::policy::{Reason, Runtime};

#[tokio::test]
#[ignore = "needs VictoriaMetrics: run make test"]
async fn victoria_metrics_gives_the_same_readings_as_prometheus() {
    let mut samples = TestSamples::up_to(5, 60.0);
    let rising = [0., 600., 1200., 1800., 2400., 3600.];
    pass(&mut samples, "shop-orders-80@kubernetes", 200, 0.5, &rising);
    pass(
        &mut samples,
        "shop-orders-80@kubernetes",
        499,
        5.0,
        &[GAP, GAP, GAP, GAP, GAP, 600.],
    );
    for metric in [
        "dotnet_thread_pool_queue_length_total",
        "dotnet_thread_pool_work_item_count_total",
        r#"container_cpu_usage_seconds_total{container="app"}"#,
    ] {
        samples.add_to_pod("shop", "orders-0", metric, &rising);
    }
    samples.add_to_pod("shop", "orders-0", "up", &[1., 1., 1., 1., 1., 0.]);
    let (prometheus, victoria) = (samples.serve().await, samples.serve_from_victoria().await);

    let mut policy = behind_traefik("shop", "Service", "orders");
    policy.spec.runtime = Some(Runtime::DotNet);
    policy
        .spec
        .metrics
        .queries
        .insert(Busy, "max(avg_over_time(up[$window]))".into());
    let subject = Subject {
        container: Some("app".into()),
        cpu_limit: Some(40.0),
        ..pods(1)
    };
    let mut readings = Vec::new();
    for server in [&prometheus, &victoria] {
        let signals = [Latency, Queue, Up, Cpu, Busy];
        let poller = poller(&server.url, "");
        let live = read_until(&poller, &policy, &subject, |measurements| {
            signals
                .iter()
                .all(|signal| measurements.value(*signal).is_some())
        })
        .await;
        let expected = [
            (Latency, 2.),
            (Queue, 3600.),
            (Completed, 20.),
            (Up, 0.),
            (Cpu, 0.5),
        ];
        live.expect(&server.url, &expected);
        let past = server
            .history(&policy, samples.time(4), samples.time(4) + 30.0)
            .await;
        let past: Vec<_> = past
            .iter()
            .map(|moment| signals.map(|s| moment.measurements.sample(s)))
            .collect();
        readings.push((live.readings, past));
    }
    assert_eq!(readings[0], readings[1]);

    let broken = victoria.inspect(&asking(Latency, "sum(")).await;
    assert_eq!(broken.reason(), Some(Reason::QueryFailed));
}
