//! What the operator costs, as counted by the kernel, by Prometheus and by the API server.

use std::time::{Duration, Instant};

use crate::support::*;

/// Linux reports CPU time in these, whatever the kernel's own tick.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Meters {
    pid: u32,
    operator: String,
    api_server: kube::Client,
    http: reqwest::Client,
}

/// What the operator used in a window. Rates are per second.
pub struct Usage {
    pub resident_mib: f64,
    pub cores: f64,
    pub queries: f64,
    pub writes: f64,
    pub prometheus_cores: f64,
}

impl Meters {
    pub fn new(operator: &Process, address: String, api_server: kube::Client) -> Self {
        Self {
            pid: operator.id(),
            operator: format!("http://{address}"),
            api_server,
            http: reqwest::Client::builder()
                .tls_certs_only([])
                .build()
                .unwrap(),
        }
    }

    /// Waits until every policy is healthy and ready, and the operator's first writes have ended.
    pub async fn until_settled(&self, policies: usize, pause: Duration) {
        let patience = secs(900.0 + policies as f64 / 5.0);
        eventually("every policy is healthy", patience, async || {
            tokio::time::sleep(pause).await;
            let metrics = self.metrics(&self.operator).await?;
            let healthy = sum(&metrics, "unstarve_policy_verdict{", |l| {
                l.contains("Healthy")
            });
            let ready = sum(&metrics, "unstarve_policy_ready{", |_| true);
            eprintln!("{healthy} healthy, {ready} ready");
            ensure(healthy.min(ready) == policies as f64, "fewer")?;
            let writes = self.measure(secs(5)).await.writes;
            ensure(writes < 10.0, format!("{writes} writes a second"))
        })
        .await;
    }

    /// Measures the time until every policy has a verdict.
    pub async fn time_until_judged(&self, policies: usize) -> Duration {
        let started = Instant::now();
        eventually("every policy is judged", secs(900), async || {
            // Asking costs the operator in proportion to its policies.
            tokio::time::sleep(secs(policies as f64 / 4000.0)).await;
            let metrics = self.metrics(&self.operator).await?;
            let is_known = |line: &str| !line.contains("Unknown");
            let judged = sum(&metrics, "unstarve_policy_verdict{", is_known);
            ensure(judged == policies as f64, format!("{judged} are"))
        })
        .await;
        started.elapsed()
    }

    /// The operator is scraped every 30 s meanwhile, as it would be in use.
    pub async fn measure(&self, window: Duration) -> Usage {
        let (started, before) = (Instant::now(), self.totals().await);
        while let Some(left) = window.checked_sub(started.elapsed()) {
            tokio::time::sleep(left.min(secs(30))).await;
            if left > secs(15) {
                self.metrics(&self.operator).await.unwrap();
            }
        }
        let (span, after) = (started.elapsed().as_secs_f64(), self.totals().await);
        let [cores, queries, writes, prometheus_cores] =
            std::array::from_fn(|i| (after[i] - before[i]) / span);
        Usage {
            resident_mib: self.mib("VmRSS:"),
            cores,
            queries,
            writes,
            prometheus_cores,
        }
    }

    pub fn peak_mib(&self) -> f64 {
        self.mib("VmHWM:")
    }

    async fn totals(&self) -> [f64; 4] {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap();
        let user_and_system = stat
            .rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(11)
            .take(2);
        let ticks: f64 = user_and_system
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum();
        let prometheus = self.metrics(&prometheus_url()).await.unwrap();
        let request = axum::http::Request::get("/metrics")
            .body(Vec::new())
            .unwrap();
        let api_server = self.api_server.request_text(request).await.unwrap();
        // The API server's own few writes are counted too.
        let is_write = |line: &str| {
            !["GET", "LIST", "WATCH"]
                .iter()
                .any(|verb| line.contains(&format!("verb=\"{verb}\"")))
        };
        [
            ticks / TICKS_A_SECOND,
            sum(&prometheus, "prometheus_http_requests_total{", |line| {
                line.contains("/api/v1/")
            }),
            sum(&api_server, "apiserver_request_total{", is_write),
            sum(&prometheus, "process_cpu_seconds_total ", |_| true),
        ]
    }

    fn mib(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }

    async fn metrics(&self, base: &str) -> Result<String, String> {
        let get = async {
            self.http
                .get(format!("{base}/metrics"))
                .send()
                .await?
                .text()
                .await
        };
        get.await.map_err(|error| error.to_string())
    }
}

fn sum(metrics: &str, prefix: &str, wanted: impl Fn(&str) -> bool) -> f64 {
    let lines = metrics
        .lines()
        .filter(|line| line.starts_with(prefix) && wanted(line));
    lines.fold(0.0, |sum, line| {
        sum + line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    })
}
