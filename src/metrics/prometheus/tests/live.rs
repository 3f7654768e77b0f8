//! Polling as time passes. The samples lie in the future, so they appear one by one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, Uri};

use super::custom::asking;
use super::support::*;
use super::traefik::pass;
use crate::metrics::{Measurements, RuntimeMetrics, Source};
use crate::policy::Signal::*;
use crate::policy::{PolicyKey, Reading, Reason, Runtime, StarvationPolicy};

const SCRAPES: usize = 60;

fn growing(by: f64) -> Vec<f64> {
    (0..SCRAPES)
        .map(|index| by * (index * (index + 1)) as f64)
        .collect()
}

fn service(samples: &mut TestSamples, namespace: &str) -> StarvationPolicy {
    pass(
        samples,
        &format!("{namespace}-orders-80@kubernetes"),
        200,
        3.0,
        &growing(5.0),
    );
    samples.add_to_pod(
        namespace,
        "orders-0",
        "dotnet_thread_pool_queue_length",
        &growing(1.0),
    );
    samples.add_to_pod(
        namespace,
        "orders-0",
        "dotnet_thread_pool_work_item_count",
        &growing(9.0),
    );
    samples.add_to_pod(namespace, "orders-0", "up", &[1.0; SCRAPES]);
    let mut policy = behind_traefik(namespace, "Service", "orders");
    policy.spec.runtime = Some(Runtime::DotNet);
    policy
}

fn complete(measurements: &Measurements) -> bool {
    [Latency, Queue, Up]
        .iter()
        .all(|signal| measurements.value(*signal).is_some())
}

/// Stands between the poller and Prometheus.
#[derive(Default)]
struct Relay {
    requests: AtomicUsize,
    down: AtomicBool,
}

impl Relay {
    async fn to(prometheus: &TestServer) -> (Arc<Self>, String) {
        let (relay, upstream) = (Arc::<Self>::default(), prometheus.url.clone());
        let (state, client) = (relay.clone(), reqwest::Client::new());
        let forward = async move |uri: Uri, headers: HeaderMap, body: String| {
            state.requests.fetch_add(1, Relaxed);
            if state.down.load(Relaxed) {
                return (StatusCode::SERVICE_UNAVAILABLE, "restarting".to_owned());
            }
            let request = client
                .post(format!("{upstream}{uri}"))
                .headers(headers)
                .body(body);
            let response = request.send().await.unwrap();
            (response.status(), response.text().await.unwrap())
        };
        (relay, serve(axum::Router::new().fallback(forward)).await)
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn the_poller_follows_the_scrapes_and_a_replay_agrees_with_it() {
    let mut samples = TestSamples::up_to(3, 5.0);
    let mut policy = service(&mut samples, "shop");
    policy
        .spec
        .metrics
        .queries
        .insert(Busy, "max(dotnet_thread_pool_queue_length)".into());
    let prometheus = samples.serve().await;
    let poller = poller(&prometheus.url, "");

    let mut seen = BTreeSet::new();
    while seen.len() < 3 {
        let together = |measurements: &Measurements| {
            let times = [Latency, Queue, Up, Busy]
                .map(|s| measurements.sample(s).map(|s| s.at.as_secs() as i64));
            times[0].is_some_and(|at| !seen.contains(&at)) && times.iter().all(|at| *at == times[0])
        };
        let live = read_until(&poller, &policy, &pods(1), together).await;
        let at = live.sample(Latency).unwrap().at;
        assert_eq!(live.readings, prometheus.after(at, &policy).await.readings);
        assert!(matches!(live.runtime, Some(RuntimeMetrics::Found(_))));
        seen.insert(at.as_secs() as i64);
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn a_proxy_that_is_scraped_less_often_than_another_is_read_too() {
    let mut samples = TestSamples::up_to(18, 5.0);
    let often = r#"traefik_config_reloads_total{instance="other"}"#;
    samples.add(often, &[1.0; SCRAPES]);
    let every_sixth = |index| match index % 6 {
        0 => 50.0 * index as f64,
        _ => GAP,
    };
    let counts: Vec<_> = (0..SCRAPES).map(every_sixth).collect();
    pass(&mut samples, "shop-orders-80@kubernetes", 200, 0.4, &counts);
    let prometheus = samples.serve().await;
    let poller = poller(&prometheus.url, "");

    let policy = behind_traefik("shop", "Service", "orders");
    let has_traffic = |measurements: &Measurements| measurements.value(Served).is_some();
    let measurements = read_until(&poller, &policy, &pods(1), has_traffic).await;
    measurements.expect("every 30 s", &[(Served, 10.0), (Latency, 0.4)]);
    assert_eq!(measurements.readings.interval, 30.0);
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn policies_share_queries_which_stop_with_the_last_of_them() {
    let mut samples = TestSamples::up_to(3, 5.0);
    let policies: Vec<_> = (0..100)
        .map(|n| service(&mut samples, &format!("team{n}")))
        .collect();
    let prometheus = samples.serve().await;
    let (relay, url) = Relay::to(&prometheus).await;
    let poller = poller(&url, "");

    let (start, mut told) = (now(), BTreeSet::new());
    while !policies
        .iter()
        .map(|policy| complete(&poller.read(policy, &pods(1))))
        .fold(true, bool::min)
    {
        told.extend(poller.updated().await);
    }
    assert_eq!(told, policies.iter().map(PolicyKey::of).collect());
    let allowed = 50 + 10 * (now() - start) as usize;
    assert!(
        relay.requests.load(Relaxed) < allowed,
        "{:?}",
        relay.requests
    );

    policies
        .iter()
        .for_each(|policy| poller.forget(&PolicyKey::of(policy)));
    eventually("the queries stop", async || {
        let before = relay.requests.load(Relaxed);
        tokio::time::sleep(Duration::from_secs(3)).await;
        relay.requests.load(Relaxed) == before
    })
    .await;
    read_until(&poller, &policies[0], &pods(1), complete).await;
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn an_outage_is_reported_and_heals() {
    let mut samples = TestSamples::up_to(3, 5.0);
    let mut own = asking(Latency, "max(up)");
    own.metadata.name = Some("own".into());
    let policies = [service(&mut samples, "shop"), own];
    let prometheus = samples.serve().await;
    let (relay, url) = Relay::to(&prometheus).await;
    let poller = poller(&url, "");

    for down in [false, true, false] {
        relay.down.store(down, Relaxed);
        for policy in &policies {
            let settled = |measurements: &Measurements| {
                !measurements.pending && measurements.problem.is_some() == down
            };
            let measurements = read_until(&poller, policy, &pods(1), settled).await;
            assert_eq!(
                measurements.reason(),
                down.then_some(Reason::SourceUnavailable)
            );
            assert_eq!(
                measurements.readings.signals[&Latency] == Reading::Failed,
                down
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs Prometheus: run make test"]
async fn a_replay_pages_through_a_day_without_missing_a_scrape() {
    const DAY: usize = 1440;
    let mut samples = TestSamples::up_to(DAY, 60.0);
    let counts: Vec<_> = (0..=DAY).map(|index| 60.0 * index as f64).collect();
    pass(&mut samples, "shop-orders-80@kubernetes", 200, 0.5, &counts);
    samples.add_to_pod("shop", "orders-0", "up", &[1.0; DAY + 1]);
    samples.add_to_pod("shop", "orders-1", "up", &[1.0; DAY / 2]);
    let prometheus = samples.serve().await;
    let policy = behind_traefik("shop", "Service", "orders");
    let moments = prometheus
        .history(&policy, samples.time(1), samples.time(DAY))
        .await;

    assert!(moments.is_sorted_by(|a, b| a.at < b.at) && moments.len() < 3 * DAY);
    let served = moments
        .iter()
        .map(|moment| moment.measurements.sample(Served).unwrap());
    assert!(served.clone().all(|sample| sample.value == 1.0));
    assert_eq!(
        BTreeSet::from_iter(served.map(|sample| sample.at.as_secs() as i64)).len(),
        DAY - 1
    );
    assert_eq!(
        (moments[0].pods.len(), moments.last().unwrap().pods.len()),
        (2, 1)
    );
}
