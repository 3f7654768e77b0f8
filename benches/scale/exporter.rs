//! The series of Traefik, the .NET runtime and cAdvisor for a whole fleet, in one scrape.

use std::{
    fmt::Write,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use axum::{Router, routing::get};

use crate::{fleet::Fleet, support::*};

/// How many services the scrape shows starving.
const MARKER: &str = "bench_starving_services";

pub struct Exporter {
    starving: Arc<AtomicUsize>,
    _target: ScrapeTarget,
}

/// One service's counters.
#[derive(Clone, Default)]
struct Counters {
    requests: u64,
    milliseconds: u64,
}

struct State {
    fleet: Fleet,
    counters: Vec<Counters>,
    interval: u64,
    seconds: u64,
    noise: fastrand::Rng,
}

impl Exporter {
    pub async fn start(fleet: &Fleet, interval: u32) -> Self {
        let state = Arc::new(Mutex::new(State {
            counters: vec![Counters::default(); fleet.services.len()],
            fleet: fleet.clone(),
            interval: interval.into(),
            seconds: 0,
            noise: fastrand::Rng::with_seed(1),
        }));
        let starving = Arc::new(AtomicUsize::new(0));
        let count = starving.clone();
        let scrape = async move || state.lock().unwrap().scrape(count.load(Relaxed)).unwrap();
        let (address, _) = serve(Router::new().route("/metrics", get(scrape))).await;
        Self {
            starving,
            _target: ScrapeTarget::add("fleet", address, Some(secs(interval))).await,
        }
    }

    /// Makes the next scrape show that many services starved for its whole interval, which is
    /// enough for a verdict. Returns the start of the last query that did not see that scrape, so
    /// any error makes the reaction look slower.
    pub async fn starve(&self, services: usize) -> Instant {
        self.starving.store(services, Relaxed);
        let mut unseen = Instant::now();
        loop {
            let asked = Instant::now();
            if promql(MARKER).await == Some(services as f64) {
                return unseen;
            }
            unseen = asked;
            tokio::time::sleep(secs(0.05)).await;
        }
    }
}

impl State {
    fn scrape(&mut self, starving: usize) -> Result<String, std::fmt::Error> {
        self.seconds += self.interval;
        let (seconds, periods) = (self.seconds, self.seconds * 10);
        let mut text = format!("{MARKER} {starving}\ntraefik_config_reloads_total 1\n");
        for (index, (service, counters)) in self
            .fleet
            .services
            .iter()
            .zip(&mut self.counters)
            .enumerate()
        {
            let (rate, latency, queue) = if index < starving {
                (100, 4000, 200)
            } else {
                (50, 400, 0)
            };
            let requests = rate * self.interval * self.noise.u64(95..=105) / 100;
            counters.requests += requests;
            counters.milliseconds += requests * latency * self.noise.u64(95..=105) / 100;

            let (namespace, name, requests) =
                (&service.namespace, &service.name, counters.requests);
            let route = format!(
                r#"service="{namespace}-{name}-80@kubernetes",code="200",method="GET",protocol="http""#
            );
            let router =
                format!(r#"router="{namespace}-{name}-{name}-example@kubernetes",{route}"#);
            let duration = "traefik_service_request_duration_seconds";
            writeln!(text, "{duration}_count{{{route}}} {requests}")?;
            writeln!(
                text,
                "{duration}_sum{{{route}}} {}e-3",
                counters.milliseconds
            )?;
            writeln!(text, "traefik_router_requests_total{{{router}}} {requests}")?;
            for pod in service.pods() {
                let labels = format!(r#"{{namespace="{namespace}",pod="{pod}",container="app"}} "#);
                for (metric, value) in [
                    ("up", 1),
                    ("dotnet_thread_pool_queue_length_total", queue),
                    ("dotnet_thread_pool_thread_count_total", 8),
                    ("dotnet_thread_pool_work_item_count_total", requests),
                    ("http_server_active_requests", self.noise.u64(2..6)),
                    ("container_cpu_usage_seconds_total", seconds / 20),
                    ("container_cpu_cfs_periods_total", periods),
                    ("container_cpu_cfs_throttled_periods_total", 0),
                    (
                        "container_memory_working_set_bytes",
                        self.noise.u64(90..110) << 20,
                    ),
                    ("container_threads", 20),
                ] {
                    writeln!(text, "{metric}{labels}{value}")?;
                }
            }
        }
        Ok(text)
    }
}
