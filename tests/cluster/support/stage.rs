//! One copy of a scenario: the service, with a namespace and a Traefik to itself.

use std::{cell::Cell, net::SocketAddr};

use kube::api::ListParams;

use super::http::Connection;
use super::{Dependency, Load, Namespace, Running, Scenario, Timeline, Traefik, TraefikPods, secs};

/// Calm traffic before the scenario, so that code is compiled and an elastic pool has its threads.
const WARM_UP: u32 = 10;
const LONGEST_WAIT_TO_PLAY: u32 = 600;

/// How Traefik runs, and what Prometheus sees.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// A process with the official chart's arguments. Nothing is scraped.
    Stock,
    /// Like `Stock`, with Traefik and the pods scraped every 30 s.
    StockScraped,
    /// Pods with the official chart's arguments, in the service's namespace. The service is not
    /// scraped.
    StockPods,
    /// A process with router metrics. It and the pods are scraped every 5 s, unless the scenario
    /// says 30.
    Tuned,
}

pub struct Stage {
    pub scenario: Scenario,
    warming: Cell<Option<Running>>,
    dependency: Option<Dependency>,
    pub traefik: Traefik,
    pub ns: Namespace,
}

/// A load with no phases yet.
fn callers(scenario: &Scenario, ns: &Namespace, traefik: &Traefik) -> Load {
    let load = Load::to(ns).through(traefik).retries(scenario.retries);
    match scenario.beside {
        Some((path, rate)) => load.beside(path, rate),
        None => load,
    }
}

impl Stage {
    /// Returns once the service is warm. Calm traffic goes on until the scenario is played.
    pub async fn set(mut scenario: Scenario, prefix: &str, setup: Setup) -> Self {
        let is_slow = scenario.slow_scrapes || setup == Setup::StockScraped;
        let suffix = if is_slow { "-30s" } else { "" };
        let name = format!("{prefix}-{:04x}{suffix}", fastrand::u16(..));
        let ns = Namespace::named(super::Cluster::lab(), &name).await;
        if matches!(setup, Setup::Stock | Setup::StockPods) {
            scenario.service = scenario.service.unscraped();
        }
        let traefik = match setup {
            Setup::Stock if scenario.needs_router_metrics => Traefik::with_router_metrics(&ns),
            Setup::Stock => Traefik::stock(&ns),
            Setup::StockScraped => Traefik::stock(&ns).scraped(&ns).await,
            Setup::StockPods => {
                // Traefik must keep its share of the CPU while ten pods of the service start at
                // once.
                let pods = TraefikPods::new().cpu_request("200m");
                pods.watching(&ns).deploy(&ns).await
            }
            Setup::Tuned => Traefik::start(&ns).await,
        };
        Self::behind(traefik, scenario, ns).await
    }

    /// As [`Self::set`], with a Traefik that runs already.
    pub async fn behind(traefik: Traefik, scenario: Scenario, ns: Namespace) -> Self {
        let mut service = scenario.service.clone();
        let mut dependency = None;
        if let Some(backend) = scenario.backend {
            let server = Dependency::start(secs(backend.calm_delay), backend.connections).await;
            service = service.env("DEPENDENCY", server.url());
            dependency = Some(server);
        }
        service.apply(&ns).await;
        ns.wait_until_ready("orders").await;
        traefik.wait_for_route(&format!("{ns}.lab")).await;
        let calm = callers(&scenario, &ns, &traefik).seed(0);
        let warming = calm
            .phase(scenario.calm_rate, secs(LONGEST_WAIT_TO_PLAY))
            .start();
        tokio::time::sleep(secs(WARM_UP)).await;
        Self {
            scenario,
            warming: Cell::new(Some(warming)),
            dependency,
            traefik,
            ns,
        }
    }

    /// Applies a policy, and waits until the operator has seen the calm traffic.
    pub async fn guard_with(&self, policy: &str) {
        self.ns.apply(policy).await;
        let reported = |policy: &serde_json::Value| policy["status"]["verdict"] == "Healthy";
        self.ns
            .wait_for(
                "StarvationPolicy",
                "orders",
                "is healthy",
                secs(150),
                reported,
            )
            .await;
    }

    /// Overloads the service for a short while, so that the operator learns the size of its pools. The
    /// policy has no `scaling` until that overload is over.
    pub async fn guard_after_lesson(&self, policy: &str) {
        let lines = policy.lines().filter(|line| !line.contains("scaling:"));
        self.guard_with(&Vec::from_iter(lines).join("\n")).await;
        let overload = Load::to(&self.ns).through(&self.traefik);
        overload
            .phase(2.0 * self.scenario.calm_rate + 12.0, secs(20))
            .run()
            .await;
        let has_ended =
            |policy: &serde_json::Value| policy["status"]["episodes"][0]["end"].is_string();
        (self.ns.wait_for(
            "StarvationPolicy",
            "orders",
            "has had an episode",
            secs(90),
            has_ended,
        ))
        .await;
        self.guard_with(policy).await;
    }

    /// The scenario's load, to which a test may add phases.
    pub fn load(&self, seed: u64) -> Load {
        let Scenario {
            calm_rate,
            peak_rate,
            gradual,
            ref incident,
            length,
            rounds,
            ..
        } = self.scenario;
        let first_rate = if gradual { calm_rate } else { peak_rate };
        let callers = callers(&self.scenario, &self.ns, &self.traefik).seed(seed);
        if self.scenario.is_noisy {
            return callers.noise(calm_rate..peak_rate, secs(length));
        }
        if let Some((on, off)) = self.scenario.bursts {
            let starts = incident.clone().step_by((on + off) as usize);
            let load = starts.fold(callers.phase(calm_rate, secs(incident.start)), |load, _| {
                load.phase(peak_rate, secs(on)).phase(calm_rate, secs(off))
            });
            return load.phase(calm_rate, secs(length - incident.end));
        }
        (0..rounds).fold(callers, |load, _| {
            load.phase(calm_rate, secs(incident.start))
                .ramp(first_rate, peak_rate, secs(incident.end - incident.start))
                .phase(calm_rate, secs(length - incident.end))
        })
    }

    pub async fn address_of_a_pod(&self, port: u16) -> SocketAddr {
        let pods = self.ns.api("Pod").await;
        let pods = pods.list(&ListParams::default().labels("app=orders")).await;
        let ip = &pods.unwrap().items[0].data["status"]["podIP"];
        SocketAddr::new(ip.as_str().unwrap().parse().unwrap(), port)
    }

    /// Starts the load, the dependency's part in the incident, and the record of what happens.
    /// All three count from the same moment.
    pub async fn play(&self, load: Load) -> (Running, Timeline) {
        let timeline = Timeline::start(&self.ns).await;
        if let (Some(dependency), Some(backend)) = (self.dependency.clone(), self.scenario.backend)
        {
            let Scenario {
                incident,
                length,
                rounds,
                ..
            } = self.scenario.clone();
            let started = tokio::time::Instant::now();
            let changes = [
                (incident.start, backend.incident_delay),
                (incident.end, backend.calm_delay),
            ];
            tokio::spawn(async move {
                for round in 0..rounds {
                    for (at, delay) in changes {
                        tokio::time::sleep_until(started + secs(round * length + at)).await;
                        dependency.set_delay(secs(delay));
                    }
                }
            });
        }
        if self.scenario.hangs {
            let (pod, onset) = (
                self.address_of_a_pod(8080).await,
                self.scenario.incident.start,
            );
            tokio::spawn(async move {
                tokio::time::sleep(secs(onset)).await;
                let mut connection = Connection::open(pod).await.unwrap();
                assert_eq!(connection.get("orders", "/hang").await.unwrap(), 200);
            });
        }
        drop(self.warming.take());
        (load.start(), timeline)
    }
}
