//! Reads signals with no Prometheus: traffic from the [`proxies`] or the [`sidecars`], the wait for a thread from
//! the queue [`probe`], the runtime's signals from the target's [`pods`], and CPU and memory
//! ([`usage`], [`nodes`]) from the API server.

pub(super) mod address;
pub(super) mod client;
mod config;
mod context;
mod forecast;
mod nodes;
pub(super) mod page;
mod pods;
mod probe;
mod proxies;
mod quota;
mod sidecars;
mod task;
#[cfg(test)]
pub(super) mod tests;
mod usage;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use self::{
    client::Owner,
    context::Context,
    nodes::Nodes,
    pods::{PodReaders, runtime::CompiledRuntime},
    probe::Prober,
    proxies::{Feed, Membership},
    sidecars::Sidecars,
    usage::{NamespaceUsage, Usage},
};
pub use self::{config::DirectConfig, forecast::forecast};
use super::objectives;
use super::source::{Measurements, Source};
use super::subject::{Proxies, Subject};
use super::traffic::RouteSelector;
use crate::policy::{
    Ingress, PolicyKey, PolicySpec, ProviderName, Runtime, StarvationPolicy, TargetRef,
    sidecar::Orders,
};
use crate::runtimes;

pub struct Direct {
    context: Arc<Context>,
    is_probing: bool,
    usage: Option<Usage>,
    nodes: Option<Nodes>,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    subscriptions: HashMap<PolicyKey, Subscription>,
    feeds: HashMap<ProviderName, Weak<Mutex<Feed>>>,
    probing: Weak<probe::Shared>,
    runtimes: HashMap<Runtime, Arc<CompiledRuntime>>,
}

/// The readers of one policy.
struct Subscription {
    /// The parts of a policy whose change makes earlier answers meaningless.
    origin: (TargetRef, Option<Runtime>, Option<Ingress>),
    proxies: Option<Membership>,
    sidecars: Option<Sidecars>,
    pods: Option<PodReaders>,
    usage: Option<Arc<NamespaceUsage>>,
    prober: Option<Prober>,
    is_urgent: bool,
}

impl Direct {
    /// Without `cluster`, CPU and memory are not read.
    pub fn new(config: DirectConfig, cluster: Option<kube::Client>) -> Self {
        Self {
            context: Arc::new(Context::new(config.interval)),
            is_probing: config.probe,
            nodes: cluster.clone().map(Nodes::start),
            usage: cluster.map(Usage::start),
            registry: Mutex::default(),
        }
    }

    fn subscribe(
        &self,
        registry: &mut Registry,
        key: &PolicyKey,
        spec: &PolicySpec,
        subject: &Subject,
        mut earlier: Option<Subscription>,
    ) -> Subscription {
        let (context, key) = (&self.context, Arc::new(key.clone()));
        let proxies = spec
            .ingress
            .as_ref()
            .zip(subject.ingress)
            .map(|(ingress, preset)| {
                let feed = if subject.proxies == Proxies::Sidecars {
                    // A tenant controls its sidecars, so their pages are trusted for this policy alone.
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
        // The sidecars keep their orders for as long as the policy steers the same pods.
        let is_steered = subject.proxies == Proxies::Steered;
        let sidecars = earlier.as_mut().and_then(|earlier| {
            let sidecars = earlier.sidecars.take()?;
            let is_kept = is_steered && earlier.origin.0 == spec.target_ref;
            if !is_kept {
                sidecars.steer(None);
            }
            is_kept.then_some(sidecars)
        });
        let sidecars =
            sidecars.or_else(|| is_steered.then(|| Sidecars::start(context, key.clone())));
        let announces_all = spec.queue_objective.is_some();
        let pods = (spec.runtime.map(|runtime| registry.runtime(runtime)))
            .map(|runtime| PodReaders::new(context, &key, runtime, announces_all));
        // The prober is kept unless the target has changed, because it has learnt the calm round trip.
        let earlier = earlier.filter(|earlier| earlier.origin.0 == spec.target_ref);
        let is_urgent = earlier.as_ref().is_some_and(|earlier| earlier.is_urgent);
        let prober = earlier.and_then(|earlier| earlier.prober).or_else(|| {
            (self.is_probing).then(|| Prober::start(context, registry.probing(), key.clone()))
        });
        pods.iter().for_each(|pods| pods.set_urgent(is_urgent));
        Subscription {
            origin: (spec.target_ref.clone(), spec.runtime, spec.ingress.clone()),
            proxies,
            sidecars,
            pods,
            usage: self.usage.as_ref().map(|usage| usage.of(&key.namespace)),
            prober,
            is_urgent,
        }
    }

    fn measure(
        &self,
        subscription: &mut Subscription,
        key: &PolicyKey,
        spec: &PolicySpec,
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
        if let Some(sidecars) = &subscription.sidecars {
            // The limit in force is not known before the sidecars have answered.
            measured.pending |= sidecars.measure(spec, subject, &mut measured);
        }
        let mut is_queue_awaited = false;
        match &mut subscription.prober {
            Some(prober) => is_queue_awaited = prober.measure(spec, subject, &mut measured),
            None => measured.sources.push(probe::turned_off()),
        }
        if let Some(pods) = &mut subscription.pods {
            is_queue_awaited |= pods.measure(subject, spec.metrics.port.as_ref(), &mut measured);
        }
        measured.pending |= is_queue_awaited && objectives::unmet_queue(spec, &measured).is_some();
        if spec.latency_objective.is_none() && measured.readings.sidecar_wait.is_none() {
            let period = match subscription.pods.is_none() && measured.is_probed {
                true => probe::calm_period(None),
                false => period,
            };
            measured.readings.interval = period.as_secs_f64();
        }
        let is_urgent = subscription.is_urgent;
        if let Some(nodes) = self.nodes.as_ref().filter(|_| is_urgent) {
            nodes.measure(subject, &mut measured);
        }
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
        let is_current = |known: &Subscription| {
            let (target, runtime, ingress) = &known.origin;
            (target, runtime, ingress) == (&spec.target_ref, &spec.runtime, &spec.ingress)
        };
        let mut subscription = match registry.subscriptions.remove(&key) {
            Some(known) if is_current(&known) => known,
            earlier => self.subscribe(&mut registry, &key, spec, subject, earlier),
        };
        let measured = self.measure(&mut subscription, &key, spec, subject);
        registry.subscriptions.insert(key, subscription);
        measured
    }

    fn set_urgent(&self, policy: &PolicyKey, is_urgent: bool) {
        if let Some(subscription) = self.registry.lock().subscriptions.get_mut(policy)
            && std::mem::replace(&mut subscription.is_urgent, is_urgent) != is_urgent
        {
            (subscription.pods.iter()).for_each(|pods| pods.set_urgent(is_urgent));
            (subscription.prober.iter()).for_each(|prober| prober.set_urgent(is_urgent));
            (subscription.sidecars.iter()).for_each(|sidecars| sidecars.set_urgent(is_urgent));
        }
    }

    fn steer(&self, policy: &PolicyKey, orders: Option<Orders>) -> bool {
        let registry = self.registry.lock();
        let sidecars =
            (registry.subscriptions.get(policy)).and_then(|known| known.sidecars.as_ref());
        sidecars.is_some_and(|sidecars| sidecars.steer(orders))
    }

    fn forget(&self, policy: &PolicyKey) {
        self.registry.lock().subscriptions.remove(policy);
    }

    fn updated(&self) -> BoxFuture<'_, Vec<PolicyKey>> {
        Box::pin(self.context.updates.take())
    }
}

impl Registry {
    fn probing(&mut self) -> Arc<probe::Shared> {
        let shared = self.probing.upgrade().unwrap_or_else(probe::Shared::start);
        self.probing = Arc::downgrade(&shared);
        shared
    }

    fn runtime(&mut self, runtime: Runtime) -> Arc<CompiledRuntime> {
        let compile = || Arc::new(CompiledRuntime::new(runtimes::preset(runtime)));
        self.runtimes.entry(runtime).or_insert_with(compile).clone()
    }
}
