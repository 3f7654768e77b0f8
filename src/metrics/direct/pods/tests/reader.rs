//! One pod's reader, against servers on loopback.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use futures::{StreamExt, stream};
use tokio::net::TcpSocket;

use crate::metrics::direct::address::PageUrls;
use crate::metrics::direct::client::{FetchError, READ_MEMORY};
use crate::metrics::direct::context::{Context, HISTORY_MEMORY};
use crate::metrics::direct::pods::reader::{PodReader, PodState};
use crate::metrics::direct::pods::{PodReaders, Summary, runtime::CompiledRuntime};
use crate::metrics::direct::quota::Quota;
use crate::metrics::direct::tests::support::*;
use crate::policy::{PodEndpoint, PolicyKey, Runtime};
use crate::runtimes;

const SMALL_PAGE: &str = "phpfpm_active_processes 4\nphpfpm_accepted_connections 9\n";

/// A reader of a PHP-FPM pod whose service is in trouble.
struct Running {
    reader: PodReader,
    _endpoint: Arc<PodEndpoint>,
}

impl Running {
    fn start(context: &Arc<Context>, namespace: &str, urls: PageUrls) -> Self {
        let mut policy = policy("orders", "queueObjective: 1s");
        policy.metadata.namespace = Some(namespace.into());
        let runtime = CompiledRuntime::new(runtimes::preset(Runtime::PhpFpm));
        let readers = PodReaders::new(
            context,
            &PolicyKey::of(&policy).into(),
            runtime.into(),
            false,
        );
        readers.set_urgent(true);
        let reader = PodReader::start(&readers.shared, urls, Duration::ZERO);
        let endpoint = Arc::new(endpoint(LOOPBACK, &[]));
        reader.state.lock().endpoint = Arc::downgrade(&endpoint);
        Self {
            reader,
            _endpoint: endpoint,
        }
    }

    fn is(&self, test: impl Fn(&PodState) -> bool) -> bool {
        test(&self.reader.state.lock())
    }

    async fn finds_metrics(&self) {
        until(|| self.is(|state| state.latest.family.is_some())).await;
    }
}

async fn until(is_done: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed().as_secs() < 90, "the condition never held");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn context() -> Arc<Context> {
    Arc::new(Context::new(CONFIG.interval))
}

fn only(url: &str) -> PageUrls {
    PageUrls {
        first: url.parse().unwrap(),
        other_ip_family: None,
        fallback: None,
    }
}

/// Nearly as many series and bytes as a page may keep, all of them counters.
fn largest_page() -> Bytes {
    let line = |pool| format!("phpfpm_accepted_connections{{pool=\"{pool:0220}\"}} 1\n");
    (SMALL_PAGE.to_owned() + &String::from_iter((0..1_990).map(line))).into()
}

#[tokio::test]
async fn large_pages_that_never_end_stay_within_the_quota_and_hold_up_no_other_namespace() {
    let page = largest_page();
    let stalling = Server::start(LOOPBACK, move |_, _| {
        let chunks = stream::iter([Ok::<_, Infallible>(page.clone())]).chain(stream::pending());
        async move { Body::from_stream(chunks) }
    });
    let (stalling, context) = (stalling.await, context());
    let crowd =
        Vec::from_iter((0..50).map(|_| Running::start(&context, "crowd", only(&stalling.url()))));
    let is_refused = |state: &PodState| matches!(state.error, Some((FetchError::OverQuota, _)));
    until(|| {
        assert!(context.client.read_memory.in_use() <= READ_MEMORY / 2);
        crowd.iter().filter(|pod| pod.is(is_refused)).count() > 25
    })
    .await;
    assert!(crowd.iter().all(|pod| pod.is(|state| state.up.is_none())));

    let healthy = Server::paging(LOOPBACK, |_| SMALL_PAGE.into()).await;
    Running::start(&context, "shop", only(&healthy.url()))
        .finds_metrics()
        .await;
    drop(crowd);
    until(|| context.client.read_memory.in_use() == 0).await;
}

#[tokio::test]
async fn counters_over_the_quota_cost_their_rates_and_the_status_says_so() {
    const { assert!(2 * READ_MEMORY + HISTORY_MEMORY < 50 << 20) };
    let context = Arc::new(Context {
        history_memory: Quota::new(32 << 10),
        ..Context::new(CONFIG.interval)
    });
    let large = Server::start(LOOPBACK, |_, _| async { largest_page() }).await;
    let pod = Running::start(&context, "shop", only(&large.url()));
    pod.finds_metrics().await;
    let mut summary = Summary::default();
    summary.add("pod-0", &pod.reader.state.lock());
    assert!(summary.failure.unwrap().contains("pod-0 has no rates"));
    assert_eq!(context.history_memory.in_use(), 0);
}

#[tokio::test]
async fn an_exporter_that_listens_on_one_of_a_pods_two_addresses_is_found() {
    // A socket that is bound and does not listen refuses connections.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind((LOOPBACK, 0).into()).unwrap();
    let exporter = Server::paging(LOOPBACK, |_| SMALL_PAGE.into()).await;
    let urls = PageUrls {
        other_ip_family: exporter.url().parse().ok(),
        ..only(&format!("http://{}/metrics", closed.local_addr().unwrap()))
    };
    Running::start(&context(), "shop", urls)
        .finds_metrics()
        .await;
}

#[tokio::test]
async fn the_fallback_page_replaces_one_that_is_missing_or_lacks_the_metrics() {
    for status in [StatusCode::NOT_FOUND, StatusCode::OK] {
        let first = Server::start(LOOPBACK, move |_, _| async move { (status, "other 1\n") }).await;
        let fallback = Server::paging(LOOPBACK, |_| SMALL_PAGE.into()).await;
        let urls = PageUrls {
            fallback: fallback.url().parse().ok(),
            ..only(&first.url())
        };
        let pod = Running::start(&context(), "shop", urls);
        pod.finds_metrics().await;
        until(|| fallback.requests() > 1).await;
        assert_eq!(first.requests(), 1);
    }
}
