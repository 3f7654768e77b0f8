//! What a tenant, who writes pods and policies, cannot make the operator do. The rules that need a
//! cluster are in `tests/cluster/direct.rs`.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{Method, StatusCode, header};
use futures::{FutureExt, stream};
use parking_lot::Mutex;
use serde_json::json;

use super::support::*;
use crate::metrics::direct::address::PageUrls;
use crate::metrics::direct::client::{Client, FetchError, Owner};
use crate::metrics::direct::page::{PageError, Wanted};
use crate::metrics::{MetricsUrl, Source, Subject};
use crate::policy::Signal::{Queue, Up};
use crate::policy::{self, PodEndpoint, Port, SourceName};
use crate::runtimes::PageLocation;

fn pod(ports: &[(&str, u16)]) -> PodEndpoint {
    endpoint("10.0.0.7".parse().unwrap(), ports)
}

fn urls(pod: &PodEndpoint, port: Option<Port>, usual_path: &str) -> Result<PageUrls, String> {
    let page = PageLocation {
        path: usual_path.into(),
        query: None,
        not_read: None,
    };
    PageUrls::of(pod, port.as_ref(), &page)
}

fn url(pod: &PodEndpoint, port: Option<Port>) -> Result<String, String> {
    Ok(urls(pod, port, "/metrics")?.first.into())
}

fn tenant(namespace: &str) -> Owner {
    let namespace = namespace.into();
    Owner::Tenant { namespace }
}

async fn fetch(server: &Server) -> Result<(), FetchError> {
    let wanted: Wanted = ["queue"].into_iter().collect();
    let url = server.url().parse().unwrap();
    let (client, owner) = (Client::default(), tenant("shop"));
    client.fetch(&url, &owner, &wanted).await.map(|_| ())
}

fn worker(name: &str) -> policy::StarvationPolicy {
    super::support::policy(name, "queueObjective: 1s, runtime: DotNet")
}

fn troubled(direct: &dyn Source, name: &str, pod: &Server) -> Subject {
    let subject = with_pods(Subject::default(), [pod.endpoint()]);
    make_urgent(direct, &worker(name), &subject);
    subject
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn an_address_is_dropped_as_its_pod_leaves_the_cache() {
    let gone = Server::paging(lab_ip(), |_| String::new()).await;
    let witness = Server::paging(lab_ip(), |_| String::new()).await;
    let direct = direct();
    let subject = troubled(&direct, "gone", &gone);
    read_until(&direct, &worker("gone"), &subject, |_| gone.requests() > 1).await;
    drop(subject);
    let before = gone.requests();
    let subject = troubled(&direct, "witness", &witness);
    read_until(&direct, &worker("witness"), &subject, |_| {
        witness.requests() > 5
    })
    .await;
    // One may have been on its way.
    assert!(gone.requests() <= before + 1);
}

#[test]
fn the_nodes_network_and_special_addresses_are_refused() {
    let mut on_host = pod(&[("http", 80)]);
    on_host.uses_host_network = true;
    assert!(url(&on_host, None).unwrap_err().contains("hostNetwork"));
    let at = |ip: &str| url(&endpoint(ip.parse().unwrap(), &[("http", 81)]), None);
    let special = "127.0.0.1 127.8.0.1 169.254.0.1 0.0.0.0 0.1.0.0 224.0.0.1 255.255.255.255 \
                   :: ::1 fe80::1 ff02::1 ::ffff:10.0.0.7 ::10.0.0.7";
    for ip in special.split_whitespace() {
        assert!(at(ip).unwrap_err().contains("not an address"), "{ip}");
    }
    assert_eq!(at("fd00::7").unwrap(), "http://[fd00::7]:81/metrics");
}

#[test]
fn annotations_give_a_number_and_a_path_and_never_a_host() {
    let annotated = |port: &str, path: &str| {
        let mut pod = pod(&[]);
        (pod.annotations.port, pod.annotations.path) = (Some(port.into()), Some(path.into()));
        url(&pod, None)
    };
    assert_eq!(annotated("9", "/a/b").unwrap(), "http://10.0.0.7:9/a/b");
    for port in ["80@host", "host:80", "0", "65536", "80/x", ""] {
        assert!(annotated(port, "/").is_err(), "{port}");
    }
    let long = "/a".repeat(200);
    for path in [
        "@host/",
        "//host/",
        "/\\host",
        "/a?b",
        "/a#",
        "/../a",
        "/%2e",
        "/a\r\nb: c",
        "",
        &long,
    ] {
        assert!(annotated("80", path).is_err(), "{path}");
    }
}

#[test]
fn an_annotations_path_is_asked_only_of_the_annotations_port() {
    let mut pod = pod(&[("http", 8081), ("http-envoy-prom", 15090)]);
    pod.annotations.port = Some("15020".into());
    pod.annotations.path = Some("/stats/prometheus".into());
    let own = "http://10.0.0.7:8081/metrics";
    assert_eq!(
        url(&pod, None).unwrap(),
        "http://10.0.0.7:15020/stats/prometheus"
    );
    assert_eq!(url(&pod, Some(Port::Number(8081))).unwrap(), own);
    let fallback = urls(&pod, None, "/metrics").unwrap().fallback;
    assert_eq!(fallback.unwrap().as_str(), own);
}

#[test]
fn the_common_path_is_a_fallback_unless_the_pod_names_its_own() {
    let mut pod = pod(&[("metrics", 9404)]);
    let fallback =
        |pod: &PodEndpoint, usual| urls(pod, None, usual).unwrap().fallback.map(String::from);
    assert_eq!(
        fallback(&pod, "/actuator/prometheus").unwrap(),
        "http://10.0.0.7:9404/metrics"
    );
    assert_eq!(fallback(&pod, "/metrics"), None);
    pod.annotations.path = Some("/own".into());
    assert_eq!(fallback(&pod, "/actuator/prometheus"), None);
}

#[test]
fn a_second_address_is_checked_like_the_first() {
    let mut pod = endpoint("fd00::7".parse().unwrap(), &[("http", 81)]);
    for (ip, expected) in [
        ("10.0.0.7", Some("http://10.0.0.7:81/metrics")),
        ("127.0.0.1", None),
    ] {
        pod.secondary_ip = ip.parse().ok();
        let other = urls(&pod, None, "/metrics").unwrap().other_ip_family;
        assert_eq!(other.map(String::from).as_deref(), expected);
    }
}

#[test]
fn a_policy_chooses_among_declared_ports_and_never_a_path() {
    let mut pod = pod(&[("http", 8080), ("metrics", 9090)]);
    let page = |port| format!("http://10.0.0.7:{port}/metrics");
    assert_eq!(url(&pod, None), Ok(page(9090)));
    pod.annotations.port = Some("7070".into());
    assert_eq!(url(&pod, None), Ok(page(7070)));
    assert_eq!(url(&pod, Some(Port::Name("http".into()))), Ok(page(8080)));
    assert_eq!(url(&pod, Some(Port::Number(8080))), Ok(page(8080)));
    for port in [Port::Number(9293), Port::Name("9293".into())] {
        assert!(
            url(&pod, Some(port))
                .unwrap_err()
                .contains("does not declare")
        );
    }
    let several = self::pod(&[("http", 8080), ("control", 9293)]);
    assert!(url(&several, None).unwrap_err().contains("metrics.port"));

    let admits = |metrics| {
        let mut object = serde_json::to_value(worker("orders")).unwrap();
        object["spec"]["metrics"] = metrics;
        policy::admit(object).is_ok()
    };
    assert!(admits(json!({"port": 9090})) && admits(json!({"port": "metrics"})));
    for metrics in [
        json!({"path": "/stop"}),
        json!({"port": 70000}),
        json!({"port": true}),
    ] {
        assert!(!admits(metrics.clone()), "{metrics}");
    }
}

#[tokio::test]
async fn a_read_is_one_get_with_no_credentials_and_follows_no_redirect() {
    let elsewhere = Server::paging(LOOPBACK, |_| String::new()).await;
    let (target, seen) = (elsewhere.url(), Arc::new(Mutex::new(Vec::new())));
    let record = seen.clone();
    let pod = Server::start(LOOPBACK, move |_, request| {
        let mut names: Vec<_> = request.headers().keys().map(ToString::to_string).collect();
        names.sort();
        record
            .lock()
            .push((request.method().clone(), names.join(" ")));
        let location = [(header::LOCATION, target.clone())];
        async move { (StatusCode::FOUND, location) }
    });
    assert_eq!(
        fetch(&pod.await).await,
        Err(FetchError::Status(StatusCode::FOUND))
    );
    assert_eq!(
        *seen.lock(),
        [(
            Method::GET,
            "accept host user-agent x-prometheus-scrape-timeout-seconds".into()
        )]
    );
    assert_eq!(elsewhere.requests(), 0);

    let refusal = MetricsUrl::try_from("http://me:hunter2@192.0.2.7/".to_owned()).unwrap_err();
    assert!(refusal.contains("credentials") && !refusal.contains("hunter2"));
}

#[tokio::test]
async fn a_page_that_is_endless_or_slow_is_refused() {
    let endless = async |piece: &'static str| {
        let chunk = move || Ok::<_, Infallible>(piece.repeat(10_000));
        let body = move |_, _| async move { Body::from_stream(stream::repeat_with(chunk)) };
        fetch(&Server::start(LOOPBACK, body).await).await
    };
    let comment = "# a comment that is long enough for a page of them to be read quickly\n";
    assert_eq!(
        endless(comment).await,
        Err(PageError::TooLarge(8 << 20).into())
    );
    assert_eq!(endless("x").await, Err(PageError::TooLarge(8 << 20).into()));

    let body = || Body::from_stream(stream::once(pending::<Result<String, Infallible>>()));
    let slow = Server::start(LOOPBACK, move |_, _| async move { body() }).await;
    assert_eq!(fetch(&slow).await, Err(FetchError::TimedOut));
}

#[tokio::test]
async fn a_namespaces_reads_wait_for_each_other_and_for_no_other_namespaces() {
    let (client, crowded, other) = (Client::default(), tenant("crowded"), tenant("other"));
    // Each takes its place in the line when it is first polled.
    let mut crowd: Vec<_> = (0..100_000)
        .map(|_| Box::pin(client.turn(&crowded)))
        .collect();
    crowd.retain_mut(|turn| turn.now_or_never().is_none());
    tokio::select! {
        biased;
        () = crowd.pop().unwrap() => panic!("the crowd was not slowed"),
        () = client.turn(&other) => {}
    }
}

#[tokio::test]
#[ignore = "needs the lab's network: run make test"]
async fn a_page_speaks_for_its_own_pod_and_is_never_quoted() {
    const CLAIM: &str = r#"dotnet_thread_pool_queue_length_total{namespace="shop",pod="pod-1"} 99"#;
    let liar = Server::paging(lab_ip(), |_| CLAIM.into()).await;
    let honest = Server::paging(lab_ip(), |_| {
        "dotnet_thread_pool_queue_length_total 0".into()
    })
    .await;
    let leaky = Server::paging(lab_ip(), |_| {
        "dotnet_thread_pool_queue_length_total{hunter2".into()
    })
    .await;
    let subject = with_pods(
        Subject::default(),
        [&liar, &honest, &leaky].map(Server::endpoint),
    );
    let (direct, policy) = (direct(), worker("orders"));
    read_until(&direct, &policy, &subject, |measured| {
        (0..3).all(|pod| of_pod(measured, Up, pod).is_some())
    })
    .await;
    let measured = direct.read(&policy, &subject);
    assert_eq!(
        [0, 1, 2].map(|pod| of_pod(&measured, Queue, pod)),
        [Some(99.0), Some(0.0), None]
    );
    assert!(says(&measured, SourceName::Pods, "text format"));
    assert!(!format!("{measured:?}").contains("hunter2"));
}
