use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use axum::http::StatusCode;

use super::support::*;
use crate::metrics::direct::alarm::Alarm;
use crate::metrics::{RuntimeMetrics, Source, Subject};
use crate::policy::ProviderName::Traefik;
use crate::policy::Signal::*;
use crate::policy::{Reading, Readings, Sample, SourceName, UnixTime};

const QUEUE: &str = "dotnet_thread_pool_queue_length_total 7\n";

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_calm_pod_is_read_once_in_15_seconds_and_a_troubled_one_at_once() {
    let proxy = Server::paging(LOOPBACK, |it| traefik_service("orders", it, 200.0, 0.4)).await;
    let pod = Server::paging(lab_ip(), |_| QUEUE.into()).await;
    let mut subject = with_pods(through(Traefik, &[&proxy]), [pod.endpoint()]);
    let policy = behind("Traefik", "Service", "orders", "runtime: DotNet");
    let (direct, started) = (direct(), Instant::now());
    let measured = read_until(&direct, &policy, &subject, |it| {
        proxy.requests() > 6 && of_pod(it, Queue, 0) == Some(7.0)
    })
    .await;
    assert!(pod.requests() as u64 <= 1 + started.elapsed().as_secs() / 15);
    assert!(matches!(measured.runtime, Some(RuntimeMetrics::Found(_))));
    assert_eq!(status(&measured, SourceName::Pods).signals, [Queue, Up]);

    subject.is_in_episode = true;
    read_until(&direct, &policy, &subject, |_| pod.requests() > 12).await;
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_time_out_is_evidence_only_from_a_pod_that_has_answered() {
    let is_starved = Arc::new(AtomicBool::new(false));
    let mut pods = Vec::new();
    for status in [Some(StatusCode::OK), Some(StatusCode::NOT_FOUND), None] {
        let is_starved = is_starved.clone();
        let answer = move |_, _| {
            let status = status.filter(|_| !is_starved.load(Relaxed));
            async move {
                match status {
                    Some(status) => (status, QUEUE),
                    None => pending().await,
                }
            }
        };
        pods.push(Server::start(lab_ip(), answer).await);
    }
    let subject = Subject {
        is_in_episode: true,
        ..with_pods(Subject::default(), pods.iter().map(Server::endpoint))
    };
    let (direct, policy) = (
        direct(),
        policy("orders", "queueObjective: 1s, runtime: DotNet"),
    );
    let up = |it: &_| [0, 1, 2].map(|pod| of_pod(it, Up, pod));
    read_until(&direct, &policy, &subject, |it| {
        up(it) == [Some(1.0), Some(1.0), None]
    })
    .await;
    is_starved.store(true, Relaxed);
    let is_silent = |it: &_| up(it) == [Some(0.0), Some(0.0), None];
    let measured = read_until(&direct, &policy, &subject, is_silent).await;
    assert_eq!(measured.problem, None);
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_page_that_a_read_would_reset_is_left_alone() {
    let pod = Server::paging(lab_ip(), |_| QUEUE.into()).await;
    let witness = Server::paging(lab_ip(), |_| QUEUE.into()).await;
    let subject = |pod: &Server| Subject {
        is_in_episode: true,
        ..with_pods(Subject::default(), [pod.endpoint()])
    };
    let (direct, of_node) = (direct(), subject(&pod));
    let node = policy("node", "queueObjective: 1s, runtime: Node");
    assert!(says(
        &direct.read(&node, &of_node),
        SourceName::Pods,
        "reset"
    ));
    direct.read(&policy("unknown", "queueObjective: 1s"), &of_node);
    let dotnet = policy("orders", "queueObjective: 1s, runtime: DotNet");
    read_until(&direct, &dotnet, &subject(&witness), |_| {
        witness.requests() > 3
    })
    .await;
    assert_eq!(pod.requests(), 0);
}

/// The seconds at which the alarm is up, given each second's rate and latency.
fn alarms(seconds: u32, mut traffic: impl FnMut(u32) -> (f64, f64)) -> Vec<u32> {
    let (mut alarm, policy) = (Alarm::default(), behind("Traefik", "Service", "orders", ""));
    let is_raised = |&second: &u32| {
        let (at, (rate, latency)) = (
            UnixTime::from_secs(1e9 + f64::from(second)),
            traffic(second),
        );
        let from = at - 1.0;
        let reading = |value| Reading::Whole(Sample { value, from, at });
        let readings = Readings {
            signals: [(Admitted, reading(rate)), (Latency, reading(latency))].into(),
            interval: 1.0,
            ..Readings::default()
        };
        alarm.heed(&policy.spec, &readings, at);
        alarm.is_raised(at)
    };
    (0..seconds).filter(is_raised).collect()
}

#[test]
fn rising_latency_and_collapsing_completions_raise_the_alarm_and_noise_hardly_does() {
    let after_60 = |then: (f64, f64)| move |second| if second < 60 { (24.0, 0.4) } else { then };
    assert_eq!(alarms(62, after_60((40.0, 0.6))), [60, 61]);
    assert_eq!(alarms(62, after_60((0.0, f64::NAN))), [60, 61]);
    assert_eq!(
        alarms(600, after_60((0.0, f64::NAN)))
            .last()
            .map(|it| *it < 200),
        Some(true)
    );
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let noisy = |_| {
            let requests = (0..240).filter(|_| random.f64() < 0.1).count();
            let total: f64 = (0..requests)
                .map(|_| -0.4 * (1.0 - random.f64()).ln())
                .sum();
            (requests as f64, total / requests as f64)
        };
        let raised = alarms(3600, noisy).len();
        assert!(raised < 72, "seed {seed}: {raised} s of an hour");
    }
}
