//! What the operator reads directly: every pod's and proxy's page at its own address, and
//! `metrics.k8s.io`. One server stands in for them all.

mod metrics_api;
mod pod_page;
mod proxy_page;
mod reads;

use std::{
    net::{IpAddr, Ipv4Addr},
    process::Command,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{ConnectInfo, State, connect_info::Connected},
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
    serve::IncomingStream,
};
use tokio::net::TcpListener;

use self::{
    proxy_page::ProxyPage,
    reads::{Rates, Reads},
};
use crate::{
    fleet::{self, Fleet, Host, PODS_EACH, PROXIES},
    support::*,
};

/// A real Traefik takes 170 ms to gather a page of 5 MB.
const REPLY_SECONDS_A_BYTE: f64 = 0.17 / 5e6;

pub struct Pages {
    started: Instant,
    /// When services began to starve, and how many.
    onset: OnceLock<(Instant, usize)>,
    proxies: Vec<Mutex<ProxyPage>>,
    proxy_reads: Reads,
    pod_reads: Reads,
    pub page_bytes: usize,
}

/// A service's life so far, in seconds.
#[derive(Clone, Copy, Default)]
struct Life {
    calm: f64,
    starved: f64,
}

impl Pages {
    pub async fn serve(fleet: &Fleet, cluster: &Cluster, page_bytes: usize) -> Arc<Self> {
        // Panics outside the lab, so that the route is only ever added to its own network namespace.
        lab_dir();
        let route = ["route", "replace", "local", fleet::NETWORK, "dev", "lo"];
        output(Command::new("ip").args(route), "").await.unwrap();
        metrics_api::serve(fleet, cluster).await;

        let page = ProxyPage::new(fleet, page_bytes);
        let pages = Arc::new(Self {
            started: Instant::now(),
            onset: OnceLock::new(),
            page_bytes: page.clone().render(|_| Life::default()).len(),
            proxies: (0..PROXIES).map(|_| page.clone().into()).collect(),
            proxy_reads: Reads::of(PROXIES),
            pod_reads: Reads::of(fleet.services.len() * PODS_EACH),
        });
        let router = Router::new().route("/metrics", get(answer));
        let service =
            (router.with_state(pages.clone())).into_make_service_with_connect_info::<Called>();
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, fleet.port))
            .await
            .unwrap();
        tokio::spawn(async { axum::serve(listener, service).await.unwrap() });
        pages
    }

    /// Makes the first `services` services starve, and returns the moment at which they began.
    pub fn starve(&self, services: usize) -> Instant {
        self.onset.get_or_init(|| (Instant::now(), services)).0
    }

    /// The rates at which the pods' and the proxies' pages were read since the last call.
    pub fn take_rates(&self) -> (Rates, Rates) {
        (self.pod_reads.take(), self.proxy_reads.take())
    }

    pub fn reply_time(&self) -> Duration {
        secs(self.page_bytes as f64 * REPLY_SECONDS_A_BYTE)
    }

    fn life(&self, service: usize, now: Instant) -> Life {
        let onset = self.onset.get().filter(|(_, starving)| service < *starving);
        let onset = onset.map_or(now, |(at, _)| now.min(*at));
        Life {
            calm: (onset - self.started).as_secs_f64(),
            starved: (now - onset).as_secs_f64(),
        }
    }
}

/// The address that a connection was made to.
#[derive(Clone)]
struct Called(IpAddr);

impl Connected<IncomingStream<'_, TcpListener>> for Called {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        Self(stream.io().local_addr().unwrap().ip())
    }
}

async fn answer(
    State(pages): State<Arc<Pages>>,
    ConnectInfo(Called(address)): ConnectInfo<Called>,
) -> Result<impl axum::response::IntoResponse, StatusCode> {
    let now = Instant::now();
    let page = match Host::at(address).ok_or(StatusCode::NOT_FOUND)? {
        Host::Pod(index) => {
            pages.pod_reads.count(index, now);
            pod_page::render(pages.life(index / PODS_EACH, now))
        }
        Host::Proxy(index) => {
            pages.proxy_reads.count(index, now);
            let done = now + pages.reply_time();
            let page = tokio::task::spawn_blocking(move || {
                let mut proxy = pages.proxies[index].lock().unwrap();
                proxy.render(|service| pages.life(service, now))
            });
            tokio::time::sleep_until(done.into()).await;
            page.await.unwrap()
        }
    };
    Ok((
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        page,
    ))
}
