//! Simulates the source of metrics. Samples arrive late and at intervals, and a pod that cannot
//! answer gives none.

mod pods;
mod probes;
mod sidecars;
mod traffic;

use super::scenario::{Scenario, WorkSource};
use super::world::World;
use crate::decide::MetricsHealth;
use crate::policy::{Problem, Reading, Readings, Reason};
use pods::PodScrapes;
pub use probes::QueueProbes;
use sidecars::SidecarReads;
use traffic::ProxyScrapes;

pub struct Monitor {
    proxies: Option<ProxyScrapes>,
    sidecars: Option<SidecarReads>,
    pods: PodScrapes,
    /// Whether the last second's scrapes gave samples. A scrape takes a second to reach the
    /// operator.
    has_new_proxy_samples: bool,
    has_new_pod_samples: bool,
    delivered: Readings,
}

impl Monitor {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            proxies: (scenario.work_from == WorkSource::Ingress)
                .then(|| ProxyScrapes::new(scenario)),
            sidecars: scenario.has_sidecar().then(SidecarReads::default),
            pods: PodScrapes::new(scenario),
            has_new_proxy_samples: true,
            has_new_pod_samples: true,
            delivered: Readings {
                interval: scenario.interval(),
                ..Readings::default()
            },
        }
    }

    /// Delivers the last second's scrapes and makes this second's. Returns whether anything was
    /// delivered. Direct reading delivers at once.
    pub fn end_second(&mut self, world: &World) -> bool {
        if world.scenario.is_read_directly() {
            self.pods.scrape(world);
            self.pods.deliver(world, &mut self.delivered);
            if let Some(proxies) = &mut self.proxies {
                proxies.scrape(world);
                proxies.deliver(world, &mut self.delivered);
            }
            if let Some(sidecars) = &mut self.sidecars {
                sidecars.read(world, &mut self.delivered);
            }
            return true;
        }
        let has_new_samples = self.has_new_proxy_samples || self.has_new_pod_samples;
        if self.has_new_pod_samples {
            self.pods.deliver(world, &mut self.delivered);
        }
        self.has_new_pod_samples = self.pods.scrape(world);
        if let Some(proxies) = &mut self.proxies {
            if self.has_new_proxy_samples {
                proxies.deliver(world, &mut self.delivered);
            }
            self.has_new_proxy_samples = proxies.scrape(world);
        } else {
            self.has_new_proxy_samples = false;
        }
        has_new_samples
    }

    pub fn read(&self, world: &World) -> (Readings, MetricsHealth) {
        let (mut readings, mut health) = (self.delivered.clone(), MetricsHealth::default());
        if world.scenario.has_metrics_outage(world.now) {
            (readings.signals.values_mut()).for_each(|reading| *reading = Reading::Failed);
            readings.routes.clear();
            let problem = Problem::new(Reason::SourceUnavailable, "the source does not answer");
            health.problem = Some(problem);
        }
        (readings, health)
    }
}
