use super::support::*;
use crate::metrics::{RuntimeMetrics, Subject};
use crate::policy::Signal::*;
use crate::policy::{Reading, Reason};
use crate::runtimes::cases;

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn every_exporter_is_found_and_read() {
    read_every_exporter(&[""]).await;
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn copies_of_a_pods_series_count_once() {
    read_every_exporter(&[
        r#"job="pods""#,
        r#"job="orders",service="orders""#,
        r#"job="orders",service="orders-headless""#,
        r#"job="pods",prometheus_replica="1""#,
        r#"job="pods",container="sidecar""#,
    ])
    .await;
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn of_two_jobs_the_newer_scrape_counts_and_of_two_ports_the_busier() {
    let mut samples = TestSamples::up_to(3, 5.0);
    for (namespace, labels, values) in [
        ("jobs", r#"job="a""#, &[90., 90., 90.][..]),
        ("jobs", r#"job="b""#, &[90., 90., 90., 2.]),
        ("ports", r#"instance="a:1""#, &[90., 90., 90.]),
        ("ports", r#"instance="a:2""#, &[2., 2., 2., 2.]),
    ] {
        let metric = format!("puma_backlog{{{labels}}}");
        samples.add_to_pod(namespace, "orders-0", &metric, values);
    }
    let prometheus = samples.serve().await;
    for (namespace, queue) in [("jobs", 2.), ("ports", 90.)] {
        let policy = policy(namespace, "queueObjective: 1s, runtime: Puma");
        let measurements = prometheus.after(samples.time(3), &policy).await;
        measurements.expect(namespace, &[(Queue, queue)]);
    }
}

/// Stores each series once for each of these sets of labels.
async fn read_every_exporter(scrapers: &[&str]) {
    let cases = cases::all();
    let mut samples = TestSamples::up_to(10, 5.0);
    for (index, (_, case)) in cases.iter().enumerate() {
        for (metric, values) in &case.series {
            for scraper in scrapers {
                let metric = match metric.split_once('{') {
                    _ if scraper.is_empty() => metric.clone(),
                    Some((name, labels)) => format!("{name}{{{scraper},{labels}"),
                    None => format!("{metric}{{{scraper}}}"),
                };
                samples.add_to_pod(&format!("n{index}"), "orders-0", &metric, values);
            }
        }
    }
    let prometheus = samples.serve().await;

    for (index, (runtime, case)) in cases.iter().enumerate() {
        let spec = format!("queueObjective: 1s, runtime: {runtime:?}");
        let scrapes = case.series.values().map(Vec::len).max().unwrap();
        let first = scrapes - case.reads.values().next().unwrap().len();
        let (from, to) = (samples.time(first), samples.time(scrapes - 1) + 1.0);
        let moments = prometheus
            .history(&policy(&format!("n{index}"), &spec), from, to)
            .await;
        for (signal, values) in &case.reads {
            assert_eq!(values.len(), moments.len());
            for (step, (moment, value)) in moments.iter().zip(values).enumerate() {
                moment
                    .measurements
                    .expect(&case.case, &[(*signal, value.unwrap_or(GAP))]);
                let at = moment.measurements.sample(*signal).map(|sample| sample.at);
                assert_eq!(
                    at,
                    value.map(|_| samples.time(first + step)),
                    "{}",
                    case.case
                );
            }
        }
        let (said, expected) = match moments[0].measurements.runtime.unwrap() {
            RuntimeMetrics::Found(family) => (family, &case.family),
            RuntimeMetrics::Missing(advice) => (advice, &case.missing),
        };
        assert!(
            expected.as_ref().is_some_and(|part| said.contains(part)),
            "{}: {said}",
            case.case
        );
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn pods_of_two_families_are_read_together_under_a_sources_own_labels() {
    let mut samples = TestSamples::up_to(3, 60.0);
    let mut add = |metric, pod, value| {
        let labels = format!(r#"k8s_namespace_name="shop",k8s_pod_name="{pod}""#);
        samples.add(&format!("{metric}{{{labels}}}"), &[value; 4]);
    };
    add(
        "process_runtime_dotnet_thread_pool_queue_length",
        "orders-0",
        7.0,
    );
    add("dotnet_thread_pool_queue_length_total", "orders-1", 9.0);
    add(
        "dotnet_thread_pool_queue_length_total",
        "orders-v2-0",
        500.0,
    );
    let prometheus = samples.serve().await;
    let source = source(
        &prometheus.url,
        "labels: {namespace: k8s_namespace_name, pod: k8s_pod_name}",
    );
    let moment = inspect(
        &source,
        &policy("shop", "queueObjective: 1s, runtime: DotNet"),
    )
    .await;

    assert_eq!(moment.pods, ["orders-0", "orders-1"]);
    assert_eq!(moment.measurements.readings.interval, 60.0);
    let Reading::PerPod(queues) = &moment.measurements.readings.signals[&Queue] else {
        panic!("{moment:#?}");
    };
    assert_eq!(
        Vec::from_iter(queues.values().map(|sample| sample.value)),
        [7.0, 9.0]
    );
    assert!(
        moment
            .measurements
            .message()
            .starts_with("No data for completed")
    );
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn cpu_and_memory_are_shares_of_the_containers_own_limits() {
    let mut samples = TestSamples::up_to(2, 15.0);
    for (namespace, throttled) in [("calm", 3.0), ("throttled", 135.0), ("bursty", 2.0)] {
        let mut add = |metric: &str, container: &str, values: &[f64]| {
            let metric = format!("container_{metric}{{{container}}}");
            samples.add_to_pod(namespace, "orders-0", &metric, values);
        };
        let app = r#"container="app",name="new""#;
        add("cpu_usage_seconds_total", app, &[GAP, 10.0, 11.5]);
        add(
            "cpu_cfs_periods_total",
            app,
            &[GAP, 0.0, if namespace == "bursty" { 2. } else { 150. }],
        );
        add(
            "cpu_cfs_throttled_periods_total",
            app,
            &[GAP, 0.0, throttled],
        );
        add("memory_working_set_bytes", app, &[GAP, 250.0, 250.0]);
        add("threads", app, &[GAP, 19.0, 88.0]);
        add("pressure_cpu_waiting_seconds_total", app, &[0.0, 0.0, 12.0]);
        // The same container before it ran out of memory, a sidecar, and the pod's total.
        add(
            "cpu_usage_seconds_total",
            r#"container="app",name="old""#,
            &[900.0],
        );
        add(
            "memory_working_set_bytes",
            r#"container="app",name="old""#,
            &[1000.0],
        );
        add(
            "cpu_usage_seconds_total",
            r#"container="proxy",name="p""#,
            &[0.0, 15.0, 30.0],
        );
        add(
            "cpu_usage_seconds_total",
            r#"id="/pod""#,
            &[0.0, 17.0, 34.0],
        );
    }
    let prometheus = samples.serve().await;
    let poller = poller(&prometheus.url, "");
    let limited = Subject {
        container: Some("app".into()),
        cpu_limit: Some(0.5),
        memory_limit: Some(1000.0),
        ..pods(1)
    };
    for (namespace, cpu) in [("calm", 0.2), ("throttled", 0.9), ("bursty", 0.2)] {
        let policy = behind_traefik(namespace, "Service", "orders");
        let measurements = read_until(&poller, &policy, &limited, |o| o.value(Cpu).is_some()).await;
        measurements.expect(
            namespace,
            &[
                (Cpu, cpu),
                (Memory, 0.25),
                (ContainerThreads, 88.0),
                (CpuWait, 0.8),
            ],
        );
        assert_eq!(measurements.sample(Cpu).unwrap().at, samples.time(2));
    }

    // With no cluster there are no limits, but throttling still shows.
    let measurements = prometheus
        .inspect(&behind_traefik("throttled", "Service", "orders"))
        .await;
    measurements.expect("no cluster", &[(Cpu, 0.9), (Memory, GAP)]);
    assert!(measurements.gaps[&Memory].contains("no memory limit"));
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn an_objective_that_nothing_measures_is_a_problem() {
    let prometheus = TestSamples::up_to(0, 5.0).serve().await;
    for spec in [
        "queueObjective: 1s, runtime: Tomcat",
        "latencyObjective: 1s, runtime: DotNet",
    ] {
        let measurements = prometheus.inspect(&policy("shop", spec)).await;
        assert_eq!(
            measurements.reason(),
            Some(Reason::ObjectiveUnmeasured),
            "{spec}"
        );
    }
}
