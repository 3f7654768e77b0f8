//! Servers that stand in for pods and proxies, and a caller that reads as the controller does.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::{Router, extract::Request, response::IntoResponse};

use crate::ingress;
use crate::metrics::direct::page::{Page, PageError, PageLimits, PageReader, Wanted};
use crate::metrics::direct::{Direct, DirectConfig};
use crate::metrics::{Measurements, Proxies, Source, Subject};
use crate::policy::{
    DeclaredPort, PodEndpoint, PolicyKey, ProviderName, Reading, Signal, SourceName, SourceStatus,
    StarvationPolicy,
};

pub const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);
pub const CONFIG: DirectConfig = DirectConfig {
    enabled: true,
    interval: Duration::from_millis(250),
    probe: true,
};

/// An address of the test's own that a pod could have. Loopback is refused.
pub fn lab_ip() -> IpAddr {
    let ip = std::env::var("LAB_HOST_IP").expect("the lab's address: run make test");
    ip.parse().unwrap()
}

pub struct Server {
    pub address: SocketAddr,
    requests: Arc<AtomicUsize>,
}

impl Server {
    /// `answer` is given the number of earlier requests.
    pub async fn start<R, F>(
        ip: IpAddr,
        answer: impl Fn(usize, Request) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        R: IntoResponse + 'static,
        F: Future<Output = R> + Send + 'static,
    {
        let listener = tokio::net::TcpListener::bind((ip, 0)).await.unwrap();
        let (address, requests) = (
            listener.local_addr().unwrap(),
            Arc::<AtomicUsize>::default(),
        );
        let count = requests.clone();
        let handler = move |request| answer(count.fetch_add(1, Relaxed), request);
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        Self { address, requests }
    }

    /// Its page is a function of the seconds since it started.
    pub async fn paging(ip: IpAddr, page: fn(f64) -> String) -> Self {
        let started = Instant::now();
        Self::start(ip, move |_, _| async move {
            page(started.elapsed().as_secs_f64())
        })
        .await
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Relaxed)
    }

    pub fn url(&self) -> String {
        format!("http://{}/metrics", self.address)
    }

    pub fn endpoint(&self) -> PodEndpoint {
        endpoint(self.address.ip(), &[("http", self.address.port())])
    }
}

pub fn endpoint(ip: IpAddr, ports: &[(&str, u16)]) -> PodEndpoint {
    let port = |&(name, number): &(&str, u16)| DeclaredPort {
        name: Some(name.into()),
        number,
    };
    PodEndpoint {
        ip,
        secondary_ip: None,
        uses_host_network: false,
        sidecar_port_name: None,
        ports: ports.iter().map(port).collect(),
        annotations: Default::default(),
    }
}

pub fn page(text: &str, wanted: &Wanted) -> Result<Page, PageError> {
    let mut reader = PageReader::new(wanted, PageLimits::POD);
    reader.push(text.as_bytes())?;
    reader.finish()
}

pub fn direct() -> Direct {
    Direct::new(CONFIG, None)
}

pub fn policy(name: &str, spec: &str) -> StarvationPolicy {
    let spec = format!("{{targetRef: {{kind: Deployment, name: {name}}}, {spec}}}");
    let mut policy = StarvationPolicy::new(name, serde_yaml::from_str(&spec).unwrap());
    policy.metadata.namespace = Some("shop".into());
    policy
}

pub fn behind(provider: &str, kind: &str, name: &str, more: &str) -> StarvationPolicy {
    let ingress = format!("{{provider: {provider}, targetRefs: [{{kind: {kind}, name: {name}}}]}}");
    policy(
        name,
        &format!("latencyObjective: 2s, ingress: {ingress}, {more}"),
    )
}

pub fn through(provider: ProviderName, proxies: &[&Server]) -> Subject {
    let urls = proxies.iter().map(|proxy| proxy.url().try_into().unwrap());
    Subject {
        ingress: ingress::series(provider),
        proxies: Proxies::Urls(urls.collect()),
        ..Subject::default()
    }
}

/// The pods are `pod-0`, `pod-1` and so on.
pub fn with_pods(subject: Subject, pods: impl IntoIterator<Item = PodEndpoint>) -> Subject {
    let named = |(index, pod)| (format!("pod-{index}"), Arc::new(pod));
    let endpoints: Vec<_> = pods.into_iter().enumerate().map(named).collect();
    Subject {
        pods: endpoints.iter().map(|(name, _)| name.clone()).collect(),
        endpoints,
        ..subject
    }
}

/// A Traefik service's two series, `seconds` into a steady `rate` of requests that take `latency`.
pub fn traefik_service(name: &str, seconds: f64, rate: f64, latency: f64) -> String {
    let labels = format!(r#"{{code="200",protocol="http",service="shop-{name}-80@kubernetes"}}"#);
    let (metric, count) = ("traefik_service_request_duration_seconds", rate * seconds);
    format!(
        "{metric}_count{labels} {count}\n{metric}_sum{labels} {}\n",
        count * latency
    )
}

pub async fn read_until(
    source: &dyn Source,
    policy: &StarvationPolicy,
    subject: &Subject,
    expected: impl Fn(&Measurements) -> bool,
) -> Measurements {
    let started = Instant::now();
    loop {
        let measured = source.read(policy, subject);
        if expected(&measured) {
            return measured;
        }
        assert!(started.elapsed().as_secs() < 90, "{measured:#?}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Reads once, and then has the pods read at the pace of a service in trouble.
pub fn make_urgent(source: &dyn Source, policy: &StarvationPolicy, subject: &Subject) {
    source.read(policy, subject);
    source.set_urgent(&PolicyKey::of(policy), true);
}

pub fn whole(measured: &Measurements, signal: Signal) -> Option<f64> {
    match measured.readings.signals.get(&signal)? {
        Reading::Whole(sample) => Some(sample.value),
        _ => None,
    }
}

pub fn is_near(measured: &Measurements, signal: Signal, expected: f64) -> bool {
    whole(measured, signal).is_some_and(|value| (value - expected).abs() <= 0.1 * expected)
}

pub fn of_pod(measured: &Measurements, signal: Signal, index: usize) -> Option<f64> {
    match measured.readings.signals.get(&signal)? {
        Reading::PerPod(pods) => Some(pods.get(&format!("pod-{index}"))?.value),
        _ => None,
    }
}

pub fn status(measured: &Measurements, source: SourceName) -> &SourceStatus {
    let found = measured.sources.iter().find(|entry| entry.source == source);
    found.unwrap_or_else(|| panic!("no {source:?} in {measured:#?}"))
}

pub fn says(measured: &Measurements, source: SourceName, words: &str) -> bool {
    let message = &status(measured, source).message;
    message
        .as_ref()
        .is_some_and(|message| message.contains(words))
}
