//! Reads signals with no Prometheus: traffic from the [`proxies`], the runtime's from the target's
//! [`pods`], and CPU and memory ([`usage`]) from the API server.

pub(super) mod address;
mod alarm;
pub(super) mod client;
mod config;
mod context;
mod forecast;
pub(super) mod page;
mod pods;
mod proxies;
mod task;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use self::{
    alarm::Alarm,
    client::Owner,
    context::Context,
    pods::{PodReaders, runtime::CompiledRuntime},
    proxies::{Feed, Membership},
    usage::{NamespaceUsage, Usage},
};
pub use self::{config::DirectConfig, forecast::forecast};
use super::source::{Measurements, Source};
use super::subject::{Proxies, Subject};
use super::traffic::RouteSelector;
use super::{objectives, runtimes};
use crate::policy::{
    Ingress, PolicyKey, PolicySpec, ProviderName, Readings, Runtime, StarvationPolicy, TargetRef,
    UnixTime,
};

pub struct Direct {
    context: Arc<Context>,
    usage: Option<Usage>,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    subscriptions: HashMap<PolicyKey, Subscription>,
    feeds: HashMap<ProviderName, Weak<Mutex<Feed>>>,
    runtimes: Vec<(Runtime, Arc<CompiledRuntime>)>,
}

struct Subscription {
    /// The parts of a policy whose change makes earlier answers meaningless.
    origin: (TargetRef, Option<Runtime>, Option<Ingress>),
    proxies: Option<Membership>,
    pods: Option<PodReaders>,
    usage: Option<Arc<NamespaceUsage>>,
    alarm: Alarm,
}

impl Direct {
    /// Without `cluster`, CPU and memory are not read.
    pub fn new(config: DirectConfig, cluster: Option<kube::Client>) -> Self {
        Self {
            context: Arc::new(Context::new(config.interval)),
            usage: cluster.map(Usage::start),
            registry: Mutex::default(),
        }
    }

    /// Sets the pace of the pods by readings that another source has given.
    pub fn heed(&self, policy: &StarvationPolicy, subject: &Subject, readings: &Readings) {
        let mut registry = self.registry.lock();
        if let Some(subscription) = registry.subscriptions.get_mut(&PolicyKey::of(policy)) {
            subscription.heed(&policy.spec, subject, readings);
        }
    }

    fn subscribe(
        &self,
        registry: &mut Registry,
        key: &PolicyKey,
        spec: &PolicySpec,
        subject: &Subject,
    ) -> Subscription {
        let (context, key) = (&self.context, Arc::new(key.clone()));
        let proxies = spec
            .ingress
            .as_ref()
            .zip(subject.ingress)
            .map(|(ingress, preset)| {
                let feed = if subject.proxies == Proxies::Sidecars {
                    // A sidecar is the tenant's own, and is believed about this policy alone.
                    let namespace = key.namespace.as_str().into();
                    Feed::start(context, preset, Owner::Tenant { namespace })
                } else {
                    let shared = registry.feeds.entry(ingress.provider).or_default();
                    shared.upgrade().unwrap_or_else(|| {
                        let feed = Feed::start(context, preset, Owner::Admin);
                        *shared = Arc::downgrade(&feed);
                        feed
                    })
                };
                Membership::new(&key, feed, preset)
            });
        let announces_all = spec.queue_objective.is_some();
        let pods = (spec.runtime.map(|it| registry.runtime(it)))
            .map(|runtime| PodReaders::new(context, &key, runtime, announces_all));
        Subscription {
            origin: (spec.target_ref.clone(), spec.runtime, spec.ingress.clone()),
            proxies,
            pods,
            usage: self.usage.as_ref().map(|usage| usage.of(&key.namespace)),
            alarm: Alarm::default(),
        }
    }

    fn measure(
        &self,
        subscription: &mut Subscription,
        (key, spec): (&PolicyKey, &PolicySpec),
        subject: &Subject,
    ) -> Measurements {
        let mut measured = Measurements::default();
        let pods = subscription.pods.as_ref();
        let period = pods.map_or(self.context.calm_period, PodReaders::period);
        measured.readings.interval = period.as_secs_f64();
        let ingress = spec.ingress.as_ref().zip(subject.ingress);
        if let Some((proxies, (ingress, preset))) = subscription.proxies.as_ref().zip(ingress) {
            let (workload, references) = (&spec.target_ref.name, &ingress.target_refs);
            let routes = RouteSelector::new(
                preset,
                &key.namespace,
                workload,
                references,
                &subject.backends,
            )
            .in_detail(spec, &subject.route_labels);
            let is_awaited = proxies.measure(routes, subject, &mut measured);
            measured.pending |= is_awaited && spec.latency_objective.is_some();
        }
        if let Some(pods) = &mut subscription.pods {
            let is_awaited = pods.measure(subject, spec.metrics.port.as_ref(), &mut measured);
            measured.pending |= is_awaited && spec.queue_objective.is_some();
        }
        if spec.latency_objective.is_none() {
            measured.readings.interval = period.as_secs_f64();
        }
        let is_urgent = subscription.heed(spec, subject, &measured.readings);
        if let Some((usage, of_namespace)) = self.usage.as_ref().zip(subscription.usage.as_ref()) {
            usage.measure(of_namespace, subject, is_urgent, &mut measured);
        }
        measured.problem = objectives::unmet(spec, &measured).or(measured.problem);
        measured
    }
}

impl Source for Direct {
    fn read(&self, policy: &StarvationPolicy, subject: &Subject) -> Measurements {
        let (key, spec) = (PolicyKey::of(policy), &policy.spec);
        let mut registry = self.registry.lock();
        let known = registry.subscriptions.remove(&key).filter(|it| {
            let (target, runtime, ingress) = &it.origin;
            (target, runtime, ingress) == (&spec.target_ref, &spec.runtime, &spec.ingress)
        });
        let mut subscription =
            known.unwrap_or_else(|| self.subscribe(&mut registry, &key, spec, subject));
        let measured = self.measure(&mut subscription, (&key, spec), subject);
        registry.subscriptions.insert(key, subscription);
        measured
    }

    fn forget(&self, policy: &PolicyKey) {
        self.registry.lock().subscriptions.remove(policy);
    }

    fn updated(&self) -> BoxFuture<'_, Vec<PolicyKey>> {
        Box::pin(self.context.updates.take())
    }
}

impl Registry {
    fn runtime(&mut self, runtime: Runtime) -> Arc<CompiledRuntime> {
        if let Some((_, compiled)) = self.runtimes.iter().find(|(it, _)| *it == runtime) {
            return compiled.clone();
        }
        let compiled = Arc::new(CompiledRuntime::new(runtimes::runtime(runtime)));
        self.runtimes.push((runtime, compiled.clone()));
        compiled
    }
}

impl Subscription {
    /// Says whether the service is in trouble.
    fn heed(&mut self, spec: &PolicySpec, subject: &Subject, readings: &Readings) -> bool {
        let now = UnixTime::now();
        self.alarm.heed(spec, readings, now);
        let is_urgent = subject.is_in_episode || self.alarm.is_raised(now);
        self.pods.iter().for_each(|it| it.set_urgent(is_urgent));
        is_urgent
    }
}
