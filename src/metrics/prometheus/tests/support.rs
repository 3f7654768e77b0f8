//! A real Prometheus over samples that a test writes down.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::remote_write;
use crate::ingress;
use crate::metrics::{
    self, History, IngressPreset, Measurements, Moment, Prometheus, Server, Source, SourceConfig,
    Subject,
};
use crate::policy::{
    ProviderName, Reading, Reason, Sample, Seconds, Signal, StarvationPolicy, UnixTime,
};

/// Where a series has no sample.
pub const GAP: f64 = f64::MIN;

pub fn now() -> UnixTime {
    UnixTime::now()
}

/// Series with one sample for each scrape, counted from `start`. Some may lie in the future.
pub struct TestSamples {
    pub start: UnixTime,
    pub interval: Seconds,
    lines: BTreeMap<String, String>,
}

impl TestSamples {
    /// The scrape with this index has just happened.
    pub fn up_to(index: usize, interval: Seconds) -> Self {
        Self {
            start: now().floor() - 0.5 - index as f64 * interval,
            interval,
            lines: BTreeMap::new(),
        }
    }

    pub fn time(&self, index: usize) -> UnixTime {
        self.start + index as f64 * self.interval
    }

    pub fn add(&mut self, series: &str, values: &[f64]) {
        self.add_late(series, 0.0, values);
    }

    pub fn add_late(&mut self, series: &str, delay: Seconds, values: &[f64]) {
        let mut lines = String::new();
        for (index, value) in values.iter().enumerate().filter(|(_, v)| **v != GAP) {
            writeln!(
                lines,
                "{series} {value} {:.3}",
                self.time(index).as_secs() + delay
            )
            .unwrap();
        }
        self.lines.insert(series.into(), lines);
    }

    /// Adds a metric, which may have labels of its own, to a pod.
    pub fn add_to_pod(&mut self, namespace: &str, pod: &str, metric: &str, values: &[f64]) {
        let (name, labels) = metric.split_once('{').unwrap_or((metric, "}"));
        let comma = if labels == "}" { "" } else { "," };
        let series = format!(r#"{name}{{namespace="{namespace}",pod="{pod}"{comma}{labels}"#);
        self.add(&series, values);
    }

    pub async fn serve(&self) -> TestServer {
        self.serve_with(&[]).await
    }

    pub async fn serve_with(&self, flags: &[String]) -> TestServer {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("samples"), self.text() + "# EOF\n").unwrap();
        std::fs::write(folder.path().join("prometheus.yml"), "").unwrap();
        std::fs::create_dir(folder.path().join("data")).unwrap();
        let import = "tsdb create-blocks-from openmetrics --max-block-duration=2000h samples data";
        run(folder.path(), "promtool", import);

        let address = free_address();
        let process = Command::new("prometheus")
            .current_dir(folder.path())
            .arg(format!("--web.listen-address={address}"))
            .args(flags)
            .stderr(Stdio::null())
            .spawn()
            .expect("prometheus on PATH");
        let prometheus = TestServer {
            url: format!("http://{address}"),
            process,
            _folder: folder,
        };
        // With flags it may want credentials, and the test waits for it in its own way.
        if flags.is_empty() {
            prometheus.await_ready().await;
        }
        prometheus
    }

    /// By remote write, which unlike promtool's import takes names with dots.
    pub async fn serve_pushed(&self) -> TestServer {
        let flags = ["--web.enable-remote-write-receiver".to_owned()];
        let server = Self::up_to(0, 5.0).serve_with(&flags).await;
        server.await_ready().await;
        let write = reqwest::Client::new().post(format!("{}/api/v1/write", server.url));
        let reply = write.body(remote_write::body(&self.text())).send().await;
        reply.unwrap().error_for_status().unwrap();
        server
    }

    pub async fn serve_from_victoria(&self) -> TestServer {
        let (folder, address) = (TempDir::new().unwrap(), free_address());
        let process = Command::new("victoria-metrics")
            .current_dir(folder.path())
            .arg(format!("-httpListenAddr={address}"))
            // Debian's release is older than the latency_offset parameter.
            .args(["-storageDataPath=data", "-search.latencyOffset=0s"])
            .stderr(Stdio::null())
            .spawn()
            .expect("victoria-metrics on PATH");
        let server = TestServer {
            url: format!("http://{address}"),
            process,
            _folder: folder,
        };
        server.await_ready().await;
        let import =
            reqwest::Client::new().post(format!("{}/api/v1/import/prometheus", server.url));
        // Its timestamps are whole milliseconds.
        let in_milliseconds = |line: &str| {
            let (sample, time) = line.rsplit_once(' ').unwrap();
            format!("{sample} {}\n", time.replace('.', ""))
        };
        let text: String = self.text().lines().map(in_milliseconds).collect();
        import
            .body(text)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        reqwest::get(format!("{}/internal/force_flush", server.url))
            .await
            .unwrap();
        server
    }

    fn text(&self) -> String {
        self.lines.values().map(String::as_str).collect()
    }
}

pub struct TestServer {
    pub url: String,
    process: Child,
    _folder: TempDir,
}

impl TestServer {
    async fn await_ready(&self) {
        install_tls();
        let url = format!("{}/-/ready", self.url);
        let ready = async || {
            reqwest::get(&url)
                .await
                .is_ok_and(|r| r.status().is_success())
        };
        eventually("Prometheus is ready", ready).await;
    }

    pub fn source(&self) -> Server {
        source(&self.url, "")
    }

    pub async fn inspect(&self, policy: &StarvationPolicy) -> Measurements {
        inspect(&self.source(), policy).await.measurements
    }

    /// What the policy read just after a scrape.
    pub async fn after(&self, scrape: UnixTime, policy: &StarvationPolicy) -> Measurements {
        let at = UnixTime::from_secs(scrape.as_secs().ceil());
        self.history(policy, at, at).await.remove(0).measurements
    }

    pub async fn history(
        &self,
        policy: &StarvationPolicy,
        from: UnixTime,
        to: UnixTime,
    ) -> Vec<Moment> {
        let mut history = History::new(&self.source(), policy, Some(traefik()), &[], from, to);
        let mut moments = Vec::new();
        while let Some(page) = history.next_page().await.unwrap() {
            moments.extend(page);
        }
        moments
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub fn run(folder: &Path, program: &str, arguments: &str) {
    let output = Command::new(program)
        .current_dir(folder)
        .args(arguments.split(' '))
        .output();
    let output = output.unwrap_or_else(|error| panic!("{program} must be on PATH: {error}"));
    assert!(
        output.status.success(),
        "{program}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string()
}

/// Serves on loopback until the test ends, and gives the URL.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

#[expect(deprecated, reason = "ring is the provider that the operator uses")]
fn install_tls() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn config(url: &str, settings: &str) -> SourceConfig {
    install_tls();
    serde_yaml::from_str(&format!("{{url: '{url}', {settings}}}")).unwrap()
}

pub fn source(url: &str, settings: &str) -> Server {
    Server::new("default", config(url, settings)).unwrap()
}

pub fn poller(url: &str, settings: &str) -> Prometheus {
    Prometheus::new([("default".into(), config(url, settings))].into()).unwrap()
}

/// A policy on the StatefulSet `orders`, whose pods are `orders-0`, `orders-1` and so on.
pub fn policy(namespace: &str, spec: &str) -> StarvationPolicy {
    let spec = format!("{{targetRef: {{kind: StatefulSet, name: orders}}, {spec}}}");
    let mut policy = StarvationPolicy::new("orders", serde_yaml::from_str(&spec).unwrap());
    policy.metadata.namespace = Some(namespace.into());
    policy
}

pub fn behind_traefik(namespace: &str, kind: &str, name: &str) -> StarvationPolicy {
    let ingress = format!("{{provider: Traefik, targetRefs: [{{kind: {kind}, name: {name}}}]}}");
    policy(
        namespace,
        &format!("latencyObjective: 1s, ingress: {ingress}"),
    )
}

fn traefik() -> &'static IngressPreset {
    ingress::series(ProviderName::Traefik).unwrap()
}

pub async fn inspect(source: &Server, policy: &StarvationPolicy) -> Moment {
    metrics::inspect(source, policy, Some(traefik()), &[]).await
}

pub fn pods(count: usize) -> Subject {
    Subject {
        pods: (0..count).map(|index| format!("orders-{index}")).collect(),
        ingress: Some(traefik()),
        ..Subject::default()
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = now() + 90.0;
    while !holds().await {
        assert!(now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Reads as the controller does, until the answer is the expected one.
pub async fn read_until(
    poller: &Prometheus,
    policy: &StarvationPolicy,
    subject: &Subject,
    expected: impl Fn(&Measurements) -> bool,
) -> Measurements {
    let deadline = now() + 90.0;
    loop {
        let measurements = poller.read(policy, subject);
        if expected(&measurements) {
            return measurements;
        }
        assert!(now() < deadline, "gave up waiting at {measurements:#?}");
        _ = tokio::time::timeout(Duration::from_secs(1), poller.updated()).await;
    }
}

impl Measurements {
    /// The whole workload's, or that of `orders-0`.
    pub(super) fn sample(&self, signal: Signal) -> Option<Sample> {
        match self.readings.signals.get(&signal)? {
            Reading::Whole(sample) => Some(*sample),
            Reading::PerPod(pods) => pods.get("orders-0").copied(),
            Reading::Empty | Reading::Failed => None,
        }
    }

    pub(super) fn value(&self, signal: Signal) -> Option<f64> {
        self.sample(signal).map(|sample| sample.value)
    }

    pub(super) fn reason(&self) -> Option<Reason> {
        self.problem.as_ref().map(|problem| problem.reason)
    }

    pub(super) fn message(&self) -> &str {
        self.problem.as_ref().map_or("", |problem| &problem.message)
    }

    /// `GAP` expects no sample.
    #[track_caller]
    pub(super) fn expect(&self, case: &str, values: &[(Signal, f64)]) {
        for &(signal, expected) in values {
            let value = self.value(signal).unwrap_or(GAP);
            let close = (value - expected).abs() < 0.005 || value.is_nan() && expected.is_nan();
            assert!(
                close || value == expected,
                "{case}: {signal} is not {expected} in {self:#?}"
            );
        }
    }
}
