//! Direct reading beside a Prometheus.

use axum::http::StatusCode;

use super::support::*;
use crate::metrics::merge::merge;
use crate::metrics::{Measurements, Sources, Subject};
use crate::policy::Signal::{self, *};
use crate::policy::{
    Problem, ProviderName, Reading, Readings, Reason, Sample, SourceName, UnixTime,
};

fn sample(value: f64, from: f64, at: f64) -> Sample {
    let [from, at] = [from, at].map(UnixTime::from_secs);
    Sample { value, from, at }
}

fn traffic(latency: f64, proxies: f64, interval: f64) -> Measurements {
    let whole = |value| Reading::Whole(sample(value, 100.0 - interval, 100.0));
    Measurements {
        readings: Readings {
            signals: [(Latency, whole(latency)), (Proxies, whole(proxies))].into(),
            interval,
            ..Readings::default()
        },
        ..Measurements::default()
    }
}

fn blind() -> Measurements {
    let mut measured = Measurements {
        problem: Some(Problem::new(Reason::NoData, "nothing")),
        ..Measurements::default()
    };
    measured.lacks(Latency, "nothing");
    measured
}

fn merged(more: &str, direct: Measurements, scraped: Measurements) -> Measurements {
    let policy = behind("Traefik", "Service", "orders", more);
    merge(&policy.spec, &Subject::default(), direct, scraped)
}

#[test]
fn traffic_comes_from_the_fresher_source_that_sees_every_proxy() {
    let (read, scraped) = (1.0, 2.0);
    let own = "metrics: {queries: {latency: mine}}";
    for (more, direct, prometheus, expected) in [
        (
            "",
            traffic(read, 2.0, 1.0),
            traffic(scraped, 2.0, 30.0),
            (read, 1.0),
        ),
        ("", traffic(read, 2.0, 1.0), blind(), (read, 1.0)),
        ("", blind(), traffic(scraped, 2.0, 30.0), (scraped, 30.0)),
        (
            "",
            traffic(read, 1.0, 1.0),
            traffic(scraped, 2.0, 30.0),
            (scraped, 30.0),
        ),
        (
            "",
            traffic(read, 2.0, 11.0),
            traffic(scraped, 2.0, 5.0),
            (scraped, 5.0),
        ),
        (
            own,
            traffic(read, 2.0, 1.0),
            traffic(scraped, 2.0, 30.0),
            (scraped, 30.0),
        ),
    ] {
        let merged = merged(more, direct, prometheus);
        assert_eq!(
            (whole(&merged, Latency).unwrap(), merged.readings.interval),
            expected
        );
        assert_eq!(merged.problem, None);
    }
    assert!(merged("", blind(), blind()).problem.is_some());
}

#[test]
fn a_pods_signal_comes_from_the_fresher_source_and_a_blocked_read_is_no_silence() {
    let of = |signal: Signal, read: Sample, scraped: Sample| {
        let [direct, prometheus] = [read, scraped].map(|sample| {
            let mut measured = traffic(1.0, 1.0, 1.0);
            let reading = Reading::PerPod([("pod-0".into(), sample)].into());
            measured.readings.signals.insert(signal, reading);
            measured
        });
        of_pod(&merged("", direct, prometheus), signal, 0).unwrap()
    };
    assert_eq!(
        of(Queue, sample(9.0, 99.0, 99.0), sample(0.0, 80.0, 80.0)),
        9.0
    );
    assert_eq!(
        of(Queue, sample(9.0, 85.0, 85.0), sample(0.0, 98.0, 98.0)),
        0.0
    );
    assert_eq!(
        of(Up, sample(0.0, 99.0, 100.0), sample(1.0, 80.0, 80.0)),
        0.0
    );
    assert_eq!(
        of(Up, sample(0.0, 50.0, 100.0), sample(1.0, 80.0, 80.0)),
        1.0
    );
}

#[tokio::test]
async fn a_prometheus_that_is_down_matters_only_to_a_policy_that_queries_it() {
    let down = Server::start(LOOPBACK, |_, _| async { StatusCode::BAD_GATEWAY }).await;
    let proxy = Server::paging(LOOPBACK, |seconds| {
        traefik_service("orders", seconds, 20.0, 0.4)
    })
    .await;
    let server = serde_yaml::from_str(&format!("url: http://{}", down.address)).unwrap();
    let sources = Sources::new(CONFIG, [("default".into(), server)].into(), None).unwrap();
    let subject = through(ProviderName::Traefik, &[&proxy]);
    let has_both = |measured: &_| {
        is_near(measured, Latency, 0.4) && says(measured, SourceName::Prometheus, "502")
    };

    let plain = behind("Traefik", "Service", "orders", "");
    let measured = read_until(&sources, &plain, &subject, has_both).await;
    assert_eq!(measured.problem, None);
    assert!(
        !measured
            .readings
            .signals
            .values()
            .any(|reading| *reading == Reading::Failed)
    );

    let querying = behind(
        "Traefik",
        "Service",
        "orders",
        "metrics: {queries: {cpu: mine}}",
    );
    let measured = read_until(&sources, &querying, &subject, has_both).await;
    assert_eq!(measured.problem.unwrap().reason, Reason::SourceUnavailable);
}
