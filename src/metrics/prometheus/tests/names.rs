//! Pods' series under the labels and names of other scrape configurations.

use std::sync::Arc;

use parking_lot::Mutex;

use super::support::*;
use crate::metrics::Subject;
use crate::policy::Signal::*;

const DOTNET: &str = "queueObjective: 1s, runtime: DotNet";

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn the_application_and_cadvisor_may_label_pods_differently() {
    let spellings = [
        ("kubernetes_namespace", "kubernetes_pod_name"),
        ("namespace", "kubernetes_pod_name"),
        ("k8s_namespace_name", "k8s_pod_name"),
        ("namespace", "pod_name"),
        ("team", "workload_pod"),
    ];
    let mut samples = TestSamples::up_to(3, 30.0);
    for (index, (namespace, pod)) in spellings.into_iter().enumerate() {
        let labels = format!(r#"{namespace}="n{index}",{pod}="orders-0""#);
        for (metric, value) in [("dotnet_thread_pool_queue_length_total", 7.0), ("up", 1.0)] {
            samples.add(&format!("{metric}{{{labels}}}"), &[value; 4]);
        }
        for (metric, values) in [
            (
                r#"container_cpu_usage_seconds_total{container="app",name="a"}"#,
                [0., 3., 6., 9.],
            ),
            (
                r#"container_memory_working_set_bytes{container="app",name="a"}"#,
                [250.; 4],
            ),
            (
                r#"kube_pod_container_resource_limits{container="app",resource="cpu"}"#,
                [0.5; 4],
            ),
            (
                r#"kube_pod_container_resource_limits{container="app",resource="memory"}"#,
                [1e3; 4],
            ),
        ] {
            samples.add_to_pod(&format!("n{index}"), "orders-0", metric, &values);
        }
    }
    let posing = r#"dotnet_thread_pool_queue_length_total{k8s_namespace_name="shop",k8s_pod_name="orders-0"}"#;
    samples.add_to_pod("other", "other-0", posing, &[500.; 4]);
    let prometheus = samples.serve().await;

    let subject = Subject {
        container: Some("app".into()),
        cpu_limit: Some(0.5),
        memory_limit: Some(1000.0),
        ..pods(1)
    };
    let expected = [(Queue, 7.0), (Up, 1.0), (Cpu, 0.2), (Memory, 0.25)];
    for (index, (namespace, pod)) in spellings.into_iter().enumerate() {
        let settings = match namespace {
            "team" => "labels: {namespace: team, pod: workload_pod}",
            _ => "",
        };
        let policy = policy(&format!("n{index}"), DOTNET);
        let checked = inspect(&source(&prometheus.url, settings), &policy).await;
        let checked = checked.measurements;
        checked.expect(pod, &expected);
        assert!(checked.queries[&Queue].contains(&format!(",{pod}=~")));
        assert!(checked.queries[&Cpu].contains(",pod=~"));
        assert_eq!(checked.readings.intervals[&Queue], 30.0);

        let poller = poller(&prometheus.url, settings);
        let live = read_until(&poller, &policy, &subject, |measured| {
            expected
                .iter()
                .all(|(signal, _)| measured.value(*signal).is_some())
        });
        live.await.expect(pod, &expected);
    }

    let own = "metrics: {queries: {busy: 'up{kubernetes_namespace=\"n0\"} / 2'}}";
    let custom = prometheus.inspect(&policy("n0", own)).await;
    let by_pod = &custom.readings.signals[&Busy];
    assert!(matches!(by_pod, crate::policy::Reading::PerPod(_)));

    let posed_as = prometheus.inspect(&policy("shop", DOTNET)).await;
    posed_as.expect("another namespace's page", &[(Queue, GAP)]);
    let advice = "name: orders, namespace: shop, labels: {release: kube-prometheus-stack}";
    assert!(posed_as.gaps[&Up].contains(advice));
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn names_that_were_stored_with_dots_are_read() {
    let cases = [
        (
            "DotNet",
            "dotnet.thread_pool.queue.length_total",
            "dotnet.thread_pool.work_item.count_total",
        ),
        (
            "DotNet",
            "dotnet.thread_pool.queue.length",
            "dotnet.thread_pool.work_item.count",
        ),
        (
            "DotNet",
            "process.runtime.dotnet.thread_pool.queue.length",
            "process.runtime.dotnet.thread_pool.completed_items.count_total",
        ),
        (
            "Jetty",
            "jetty.threads.jobs",
            "http.server.requests_seconds_count",
        ),
    ];
    let mut samples = TestSamples::up_to(2, 5.0);
    for (index, (_, queue, completed)) in cases.into_iter().enumerate() {
        let namespace = format!("n{index}");
        samples.add_to_pod(&namespace, "orders-0", queue, &[0., 0., 200.]);
        samples.add_to_pod(&namespace, "orders-0", completed, &[0., 500., 550.]);
    }
    let prometheus = samples.serve_pushed().await;
    for (index, (runtime, queue, _)) in cases.into_iter().enumerate() {
        let spec = format!("queueObjective: 1s, runtime: {runtime}");
        let policy = policy(&format!("n{index}"), &spec);
        let measurements = prometheus.after(samples.time(2), &policy).await;
        measurements.expect(queue, &[(Queue, 200.), (Completed, 10.)]);
    }
}

#[tokio::test]
async fn labels_with_dots_are_quoted() {
    let seen = Arc::new(Mutex::new(String::new()));
    let log = seen.clone();
    let answer = async move |body: String| {
        let form = reqwest::Url::parse(&format!("http://localhost/?{body}")).unwrap();
        log.lock()
            .extend(form.query_pairs().map(|(_, value)| value));
        r#"{"status":"success","data":{"resultType":"vector","result":[]}}"#
    };
    let url = serve(axum::Router::new().fallback(answer)).await;
    let settings = "labels: {namespace: k8s.namespace.name}, matchers: {k8s.cluster.name: a}";
    inspect(&source(&url, settings), &policy("shop", DOTNET)).await;
    for part in [
        r#"{"k8s.namespace.name"=~"shop",pod=~"#,
        r#"by ("k8s.namespace.name", pod"#,
        r#","k8s.cluster.name"="a"}"#,
    ] {
        assert!(seen.lock().contains(part), "{part}");
    }
}
