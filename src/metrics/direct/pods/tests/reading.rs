use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use axum::http::StatusCode;

use crate::metrics::direct::tests::support::*;
use crate::metrics::{RuntimeMetrics, Source, Subject};
use crate::policy::ProviderName::Traefik;
use crate::policy::Signal::*;
use crate::policy::SourceName;

const QUEUE: &str = "dotnet_thread_pool_queue_length_total 7\n";

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_calm_pod_is_read_once_in_15_seconds_and_a_troubled_one_at_once() {
    let proxy = Server::paging(LOOPBACK, |seconds| {
        traefik_service("orders", seconds, 200.0, 0.4)
    })
    .await;
    let pod = Server::paging(lab_ip(), |_| QUEUE.into()).await;
    let subject = with_pods(through(Traefik, &[&proxy]), [pod.endpoint()]);
    let policy = behind("Traefik", "Service", "orders", "runtime: DotNet");
    let (direct, started) = (direct(), Instant::now());
    let measured = read_until(&direct, &policy, &subject, |measured| {
        proxy.requests() > 6 && of_pod(measured, Queue, 0) == Some(7.0)
    })
    .await;
    assert!(pod.requests() as u64 <= 1 + started.elapsed().as_secs() / 15);
    assert!(matches!(measured.runtime, Some(RuntimeMetrics::Found(_))));
    assert_eq!(status(&measured, SourceName::Pods).signals, [Queue, Up]);

    make_urgent(&direct, &policy, &subject);
    read_until(&direct, &policy, &subject, |_| pod.requests() > 12).await;
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_time_out_is_evidence_only_from_a_pod_that_has_answered() {
    let is_starved = Arc::new(AtomicBool::new(false));
    let mut pods = Vec::new();
    for status in [
        Some(StatusCode::OK),
        Some(StatusCode::INTERNAL_SERVER_ERROR),
        None,
    ] {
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
    let subject = with_pods(Subject::default(), pods.iter().map(Server::endpoint));
    let (direct, policy) = (
        direct(),
        policy("orders", "queueObjective: 1s, runtime: DotNet"),
    );
    make_urgent(&direct, &policy, &subject);
    let up = |measured: &_| [0, 1, 2].map(|pod| of_pod(measured, Up, pod));
    read_until(&direct, &policy, &subject, |measured| {
        up(measured) == [Some(1.0), Some(1.0), None]
    })
    .await;
    is_starved.store(true, Relaxed);
    let is_silent = |measured: &_| up(measured) == [Some(0.0), Some(0.0), None];
    let measured = read_until(&direct, &policy, &subject, is_silent).await;
    assert_eq!(measured.problem, None);
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_page_that_a_read_would_reset_is_left_alone() {
    let pod = Server::paging(lab_ip(), |_| QUEUE.into()).await;
    let witness = Server::paging(lab_ip(), |_| QUEUE.into()).await;
    let subject = |pod: &Server| with_pods(Subject::default(), [pod.endpoint()]);
    let (direct, of_node) = (direct(), subject(&pod));
    let node = policy("node", "queueObjective: 1s, runtime: Node");
    assert!(says(
        &direct.read(&node, &of_node),
        SourceName::Pods,
        "reset"
    ));
    direct.read(&policy("unknown", "queueObjective: 1s"), &of_node);
    let dotnet = policy("orders", "queueObjective: 1s, runtime: DotNet");
    let of_dotnet = subject(&witness);
    make_urgent(&direct, &node, &of_node);
    make_urgent(&direct, &dotnet, &of_dotnet);
    read_until(&direct, &dotnet, &of_dotnet, |_| witness.requests() > 3).await;
    assert_eq!(pod.requests(), 0);
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_costly_page_is_read_less_often() {
    let pod = Server::start(lab_ip(), |_, _| async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        QUEUE
    });
    let (pod, started) = (pod.await, Instant::now());
    let subject = with_pods(Subject::default(), [pod.endpoint()]);
    let (direct, policy) = (
        direct(),
        policy("orders", "queueObjective: 1s, runtime: DotNet"),
    );
    make_urgent(&direct, &policy, &subject);
    let measured = read_until(&direct, &policy, &subject, |_| pod.requests() == 3).await;
    assert!(started.elapsed().as_secs() >= 6 && measured.readings.intervals[&Queue] >= 3.0);
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn the_applications_own_page_is_read_where_a_meshs_page_lacks_its_metrics() {
    let agent = tokio::net::TcpListener::bind((lab_ip(), 15020))
        .await
        .unwrap();
    let of_mesh = axum::Router::new().fallback(async || "envoy_server_live 1\n");
    tokio::spawn(axum::serve(agent, of_mesh).into_future());
    let application = Server::paging(lab_ip(), |_| QUEUE.into()).await;
    let mut pod = application.endpoint();
    pod.annotations.port = Some("15020".into());
    pod.annotations.path = Some("/stats/prometheus".into());
    let subject = with_pods(Subject::default(), [pod]);
    let policy = policy("orders", "queueObjective: 1s, runtime: DotNet");
    let has_queue = |measured: &_| of_pod(measured, Queue, 0) == Some(7.0);
    read_until(&direct(), &policy, &subject, has_queue).await;
}
