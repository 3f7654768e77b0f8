//! Reads the proxies' own metrics pages.

pub(super) mod counters;
mod feed;
pub(super) mod own_answers;
mod poller;

use std::sync::Arc;

use url::Url;

pub use self::feed::{Feed, SharedFeed};
use self::{feed::Member, poller::Health};
use super::address;
use crate::metrics::ingress_preset::{IngressPreset, ProxyPage};
use crate::metrics::source::Measurements;
use crate::metrics::subject::{Proxies, Subject};
use crate::metrics::traffic::{RouteSelector, TrafficRates};
use crate::metrics::{objectives, source::is_per_pod};
use crate::policy::{PolicyKey, Port, Reading, Sample, Signal, SourceName, SourceStatus};

/// One policy's subscription to a feed.
pub struct Membership {
    policy: Arc<PolicyKey>,
    feed: SharedFeed,
    preset: &'static IngressPreset,
}

impl Membership {
    pub fn new(policy: &Arc<PolicyKey>, feed: SharedFeed, preset: &'static IngressPreset) -> Self {
        Self {
            policy: policy.clone(),
            feed,
            preset,
        }
    }

    /// Adds the policy's traffic to `measured`, and returns whether the first readings are still
    /// awaited.
    pub fn measure(
        &self,
        routes: RouteSelector,
        subject: &Subject,
        measured: &mut Measurements,
    ) -> bool {
        let pages = self.preset.page.as_ref().map(|page| urls(page, subject));
        let (urls, obstacle) = pages.unwrap_or_default();
        let mut feed = self.feed.lock();
        let has_proxies = !urls.is_empty();
        feed.urls = urls;
        let member = feed.members.entry(self.policy.clone());
        let member = member.or_insert_with(|| Member {
            routes: Arc::new(routes.clone()),
            traffic: None,
        });
        if *member.routes != routes {
            member.routes = Arc::new(routes);
        }
        let (traffic, health) = (member.traffic.clone(), feed.health.clone());
        let is_awaited = match subject.proxies {
            Proxies::Awaited => true,
            _ => has_proxies && (traffic.is_none() || health.is_awaited),
        };
        let traffic = traffic.filter(|traffic| has_proxies && !traffic.is_empty());
        let mut message = obstacle.or_else(|| failure(&health));
        if let Some(traffic) = &traffic {
            self.add_traffic(traffic, measured);
            self.add_own_answers(&mut feed, subject, measured);
            measured.readings.interval = health.period.as_secs_f64();
        } else {
            let why = message.get_or_insert_with(|| self.preset.enable.clone());
            for (signal, _) in self.preset.signals() {
                measured.lacks(signal, why);
            }
        }
        drop(feed);

        let signals = measured.readings.signals.iter();
        let signals = signals
            .filter(|(signal, reading)| !is_per_pod(**signal) && **reading != Reading::Empty);
        measured.sources.push(SourceStatus::new(
            SourceName::Proxies,
            signals.map(|(signal, _)| *signal),
            traffic.map(|_| health.period.as_secs_f64()),
            message.or_else(|| slow_page_note(&health)),
        ));
        is_awaited
    }

    fn add_traffic(&self, traffic: &TrafficRates, measured: &mut Measurements) {
        measured.readings.routes = traffic.by_route();
        measured.readings.histogram.clone_from(&traffic.histogram);
        measured.readings.route_histograms = traffic.histograms_by_route();
        measured.detail.clone_from(&traffic.detail);
        measured.problem = traffic.disputed.as_deref().map(objectives::disputed);
        for (signal, _) in self.preset.signals() {
            match traffic.sample(signal) {
                Some(sample) => {
                    _ = (measured.readings.signals).insert(signal, Reading::Whole(sample))
                }
                // These come from metrics that a proxy need not have turned on.
                None if matches!(signal, Signal::Offered | Signal::Rejected) => {}
                None => measured.lacks(signal, "no request has reached a pod"),
            }
        }
    }

    fn add_own_answers(&self, feed: &mut Feed, subject: &Subject, measured: &mut Measurements) {
        let readings = &mut measured.readings;
        let value = |signal| match readings.signals.get(&signal) {
            Some(Reading::Whole(sample)) => Some(*sample),
            _ => None,
        };
        let page = self.preset.page.as_ref();
        let own_answers = page.and_then(|page| page.own_answers.as_ref());
        let Some(admitted) = own_answers.and(value(Signal::Admitted)) else {
            return;
        };
        let has_own_count = value(Signal::Rejected).is_some();
        // Streams fill a limit and are in no series, so any limit may be the one that rejects.
        let may_reject = subject.limit.is_some();
        let is_down = subject.has_no_ready_pod;
        let rejected = feed.rejections.part_of(&self.policy, may_reject);
        let unanswered = feed.unavailable.part_of(&self.policy, is_down);
        let mut set = |signal, value: Option<f64>| match value {
            Some(value) => {
                (readings.signals).insert(signal, Reading::Whole(Sample { value, ..admitted }))
            }
            None => readings.signals.remove(&signal),
        };
        set(Signal::Unrouted, Some(feed.unrouted));
        // Requests that found no ready pod were admitted, and failed. If their number is not known,
        // then the admitted traffic is not known either.
        let arrived = match is_down {
            true => unanswered.map(|unanswered| admitted.value + unanswered),
            false => Some(admitted.value),
        };
        set(Signal::Admitted, arrived);
        if !has_own_count {
            let rejected = if subject.limit.is_some() {
                rejected
            } else {
                Some(0.0)
            };
            set(Signal::Rejected, rejected);
            set(Signal::Offered, arrived.zip(rejected).map(|(a, b)| a + b));
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let mut feed = self.feed.lock();
        feed.members.remove(&self.policy);
        feed.rejections.part_of(&self.policy, false);
        feed.unavailable.part_of(&self.policy, false);
    }
}

/// The pages to read, and the first reason why some other page cannot be read.
fn urls(page: &ProxyPage, subject: &Subject) -> (Vec<Url>, Option<String>) {
    let query = page.query.as_deref();
    let number = |port: &Port| match port {
        Port::Number(number) => Some(*number),
        Port::Name(name) => name.parse().ok(),
    };
    let results: Vec<Result<Url, String>> = match &subject.proxies {
        Proxies::Awaited | Proxies::Steered => Vec::new(),
        Proxies::Missing(why) => vec![Err(why.to_string())],
        Proxies::Urls(urls) => urls.iter().map(|url| Ok(url.0.clone())).collect(),
        Proxies::Pods { endpoints, port } => (endpoints.iter())
            .map(|pod| {
                let port = port.as_ref().unwrap_or(&page.port);
                let found = number(port).or(pod.declared(port)).ok_or_else(|| {
                    format!("a proxy's pod declares no port {port}: turn its metrics on, or set the provider's pods.port")
                });
                address::at(pod.ip, found?, &page.path, query)
            })
            .collect(),
        Proxies::Sidecars if subject.endpoints.is_empty() => {
            vec![Err("the workload has no running pod".into())]
        }
        Proxies::Sidecars => (subject.endpoints.iter())
            .filter_map(|(_, pod)| Some(address::of_tenant(pod, number(&page.port)?, &page.path, query)))
            .collect(),
    };
    let obstacle = results
        .iter()
        .find_map(|result| result.as_ref().err().cloned());
    (results.into_iter().flatten().collect(), obstacle)
}

fn failure(health: &Health) -> Option<String> {
    Some(format!(
        "the page of {} of {} proxies {}: check the provider's pods.port, and any NetworkPolicy in the way",
        health.failing, health.proxies, health.error?
    ))
}

fn slow_page_note(health: &Health) -> Option<String> {
    Some(format!(
        "a proxy takes {} ms to serve its metrics page, so the page is read only every {} s, which costs the proxy under 5% of a core",
        health.cost?.as_millis(),
        health.period.as_secs_f64()
    ))
}
