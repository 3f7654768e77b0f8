//! What the source of metrics would deliver: late, in steps, and with nothing from pods that
//! cannot answer.

mod pods;
mod probes;
mod traffic;

use super::scenario::Scenario;
use super::world::World;
use crate::decide::MetricsHealth;
use crate::policy::{Problem, Reading, Readings, Reason};
use pods::PodScrapes;
pub use probes::QueueProbes;
use traffic::ProxyScrapes;

pub struct Monitor {
    proxies: Option<ProxyScrapes>,
    pods: PodScrapes,
    /// What the last second's scrapes have changed. A scrape takes a second to reach the operator.
    has_proxy_news: bool,
    has_pod_news: bool,
    delivered: Readings,
}

impl Monitor {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            proxies: scenario.has_ingress().then(|| ProxyScrapes::new(scenario)),
            pods: PodScrapes::new(scenario),
            has_proxy_news: true,
            has_pod_news: true,
            delivered: Readings {
                interval: scenario.interval(),
                ..Readings::default()
            },
        }
    }

    /// Delivers the last second's scrapes and makes this one's. Says whether anything was delivered.
    /// Direct reading has no such delay.
    pub fn end_second(&mut self, world: &World) -> bool {
        if world.scenario.is_read_directly() {
            self.pods.scrape(world);
            self.pods.deliver(world, &mut self.delivered);
            if let Some(proxies) = &mut self.proxies {
                proxies.scrape(world);
                proxies.deliver(world, &mut self.delivered);
            }
            return true;
        }
        let has_news = self.has_proxy_news || self.has_pod_news;
        if self.has_pod_news {
            self.pods.deliver(world, &mut self.delivered);
        }
        self.has_pod_news = self.pods.scrape(world);
        if let Some(proxies) = &mut self.proxies {
            if self.has_proxy_news {
                proxies.deliver(world, &mut self.delivered);
            }
            self.has_proxy_news = proxies.scrape(world);
        } else {
            self.has_proxy_news = false;
        }
        has_news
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
