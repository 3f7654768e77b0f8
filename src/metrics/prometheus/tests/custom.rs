use super::support::*;
use crate::metrics::Source;
use crate::policy::Signal::{self, *};
use crate::policy::{Reading, Reason, StarvationPolicy};

pub fn asking(signal: Signal, query: &str) -> StarvationPolicy {
    let objective = if signal == Latency {
        "latencyObjective"
    } else {
        "queueObjective"
    };
    let mut policy = policy("shop", &format!("{objective}: 1s"));
    policy.spec.metrics.queries.insert(signal, query.into());
    policy
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn a_result_is_one_number_or_one_for_each_pod() {
    let mut samples = TestSamples::up_to(4, 15.0);
    for (pod, code) in [
        ("orders-0", "200"),
        ("orders-0", "500"),
        ("orders-1", "200"),
    ] {
        let metric = format!(r#"calls_total{{code="{code}"}}"#);
        samples.add_to_pod("shop", pod, &metric, &[900., 930., 960., 990., 1020.]);
    }
    let prometheus = samples.serve().await;

    let rate = r#"rate(calls_total{namespace="$namespace",pod=~"$pods"}[$window])"#;
    for (query, expected) in [
        ("0.25".to_owned(), 0.25),
        (format!("sum({rate})"), 6.0),
        (format!("sum by (pod) ({rate}) # by pod"), 4.0),
        (format!("scalar(sum({rate}))"), 6.0),
        ("vector(0) / 0".into(), f64::NAN),
        ("vector(1) / 0".into(), f64::INFINITY),
        ("vector(-1) / 0".into(), f64::NEG_INFINITY),
    ] {
        let measurements = prometheus
            .after(samples.time(4), &asking(QueueWait, &query))
            .await;
        measurements.expect(&query, &[(QueueWait, expected)]);
        assert_eq!(measurements.reason(), None);
    }

    for (signal, query, reason, part) in [
        (
            QueueWait,
            rate,
            Reason::QueryFailed,
            "with the labels code, namespace, pod",
        ),
        (
            Latency,
            "sum by (pod) (calls_total)",
            Reason::QueryFailed,
            "must be one series, but",
        ),
        (
            Latency,
            r#"calls_total{code="500"}[1m]"#,
            Reason::QueryFailed,
            "a range of samples",
        ),
        (
            Latency,
            "sum(calls_total",
            Reason::QueryFailed,
            "parse error",
        ),
        (Latency, "'text'", Reason::QueryFailed, "is a string"),
        (
            Latency,
            r#"calls_total{namspace="$namespace"}"#,
            Reason::NoData,
            r#"namspace="shop"}"#,
        ),
    ] {
        let measurements = prometheus.inspect(&asking(signal, query)).await;
        assert_eq!(
            (measurements.reason(), measurements.value(signal)),
            (Some(reason), None),
            "{query}"
        );
        let message = measurements.message();
        assert!(
            message.contains(part) && message.contains(&signal.to_string()),
            "{message}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn a_sample_is_as_old_as_the_data_under_it_and_the_window_follows_the_scrapes() {
    let mut samples = TestSamples::up_to(8, 60.0);
    samples.add_to_pod("shop", "orders-0", "old", &[3.0; 5]);
    samples.add_to_pod("shop", "orders-0", "fresh", &[3.0; 9]);
    samples.add_to_pod("shop", "orders-0", "gone", &[3.0; 2]);
    let prometheus = samples.serve().await;

    let old = prometheus.inspect(&asking(Latency, "avg(old) * 2")).await;
    assert_eq!(old.sample(Latency).unwrap().at, samples.time(4));

    let outlasting = asking(Latency, "avg(avg_over_time(gone[20m]))");
    assert_eq!(prometheus.inspect(&outlasting).await.sample(Latency), None);

    let padded = asking(Latency, "avg(gone) or vector(0)");
    assert_eq!(prometheus.inspect(&padded).await.sample(Latency), None);

    let fresh = prometheus
        .inspect(&asking(Latency, "avg(avg_over_time(fresh[$window]))"))
        .await;
    let sample = fresh.sample(Latency).unwrap();
    assert_eq!((sample.from, sample.at), (samples.time(4), samples.time(8)));
    assert_eq!(
        &*fresh.queries[&Latency],
        r#"avg(avg_over_time(fresh{namespace="shop"}[4m]))"#
    );
    assert_eq!(fresh.readings.interval, 60.0);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn only_live_pods_count() {
    let mut samples = TestSamples::up_to(1, 5.0);
    for (pod, queue) in [("orders-0", 0.0), ("orders-7", 500.0)] {
        samples.add_to_pod("shop", pod, "dotnet_thread_pool_queue_length", &[queue; 2]);
    }
    let prometheus = samples.serve().await;
    let own = asking(Queue, "dotnet_thread_pool_queue_length");
    for policy in [own, policy("shop", "queueObjective: 1s, runtime: DotNet")] {
        let poller = poller(&prometheus.url, "");
        let measurements =
            read_until(&poller, &policy, &pods(2), |o| o.value(Queue).is_some()).await;
        assert!(
            matches!(&measurements.readings.signals[&Queue], Reading::PerPod(pods) if pods.len() == 1)
        );
        assert_eq!(
            poller.read(&policy, &pods(0)).readings.signals[&Queue],
            Reading::Empty
        );
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn names_and_matchers_stay_text() {
    let odd = r#"a"} or vector(7) #\ '$pods' (.*"#;
    let written = odd.replace('\\', r"\\").replace('"', r#"\""#);
    let mut samples = TestSamples::up_to(1, 5.0);
    samples.add(
        &format!(r#"wait{{namespace="shop",workload="{written}"}}"#),
        &[1.0; 2],
    );
    samples.add(
        &format!(r#"up{{namespace="shop",pod="orders-0",team="{written}"}}"#),
        &[1.0; 2],
    );
    samples.add(r#"wait{namespace="shop",pod="a.b"}"#, &[2.0; 2]);
    samples.add(r#"wait{namespace="shop",pod="axb"}"#, &[40.0; 2]);
    let prometheus = samples.serve().await;

    for query in [
        r#"wait{workload="$workload"}"#,
        "wait{workload='${workload}'}",
    ] {
        let mut policy = asking(Latency, query);
        policy.spec.target_ref.name = odd.into();
        let measurements = prometheus.inspect(&policy).await;
        measurements.expect(query, &[(Latency, 1.0)]);
        assert!(
            !measurements
                .readings
                .signals
                .values()
                .any(|reading| *reading == Reading::Failed)
        );
    }

    let matchers = format!("matchers: {{team: {}}}", serde_json::json!(odd));
    let matched = inspect(&source(&prometheus.url, &matchers), &asking(Latency, "1")).await;
    matched.measurements.expect("matchers", &[(Up, 1.0)]);

    let policy = asking(Latency, r#"sum(wait{pod=~"$pods"})"#);
    for (names, expected) in [(vec!["a.b".to_owned()], 2.0), (vec![], GAP)] {
        let (poller, mut subject) = (poller(&prometheus.url, ""), pods(0));
        subject.pods = names;
        let measurements = read_until(&poller, &policy, &subject, |measurements| {
            !measurements.pending
        })
        .await;
        measurements.expect("$pods", &[(Latency, expected)]);
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn a_query_reads_only_its_own_namespace_and_cluster_unless_the_admin_frees_it() {
    let mut samples = TestSamples::up_to(4, 15.0);
    for (labels, value) in [
        (r#"namespace="shop",cluster="prod""#, 1.0),
        (r#"namespace="shop",cluster="test""#, 20.0),
        (
            r#"namespace="bank",cluster="prod",kubernetes_namespace="shop""#,
            300.0,
        ),
        (r#"cluster="prod""#, 4000.0),
    ] {
        samples.add(&format!("wait{{{labels}}}"), &[value; 5]);
    }
    let prometheus = samples.serve().await;
    let ask = async |settings: &str, query: &str| {
        let source = source(&prometheus.url, settings);
        inspect(&source, &asking(Latency, query)).await.measurements
    };

    let confined = "matchers: {cluster: prod}, unconfinedNamespaces: [bank]";
    for (query, expected) in [
        ("sum(wait)", 1.0),
        (r#"sum({__name__=~`w\w+`}) # wait{"#, 1.0),
        (r#"sum({"wait"})"#, 1.0),
        (
            "sum(max_over_time(wait[1m])) + sum(last_over_time((-wait)[1m:5s]))",
            0.0,
        ),
        ("quantile(scalar(count(wait)), wait)", 1.0),
        (r#"sum(wait{namespace="bank"})"#, GAP),
        (r#"sum(wait{namespace=""})"#, GAP),
        (r#"sum(wait{kubernetes_namespace="shop"})"#, GAP),
    ] {
        let measurements = ask(confined, query).await;
        measurements.expect(query, &[(Latency, expected)]);
        assert_ne!(measurements.reason(), Some(Reason::QueryFailed), "{query}");
    }

    let free = "unconfinedNamespaces: [shop]";
    ask(free, "sum(wait)")
        .await
        .expect(free, &[(Latency, 4321.0)]);
    for query in ["wait", "wait / on (cluster) wait"] {
        let failed = ask(free, query).await;
        let message = failed.message();
        assert_eq!(failed.reason(), Some(Reason::QueryFailed));
        assert!(
            !message.contains("prod") && !message.contains("bank"),
            "{message}"
        );
    }
}
