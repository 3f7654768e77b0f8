//! Keeps every policy's readings up to date.

mod feed;
mod poll;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::assemble::{Answers, assemble};
use super::pods::{PodSelection, PodTable};
use super::queries::{NamesInUse, PolicyQueries, Purpose};
use super::traffic::Spelling;
use super::{DEFAULT_SOURCE, Server, SourceConfig};
use crate::metrics::interval::bounded_interval;
use crate::metrics::traffic::{RouteSelector, TrafficRates};
use crate::metrics::updates::Updates;
use crate::metrics::{IngressPreset, Measurements, Source, Subject};
use crate::policy::{
    Ingress, Metrics, PolicyKey, PolicySpec, Problem, ProviderName, Reading, Readings, Reason,
    Runtime, Signal, StarvationPolicy, TargetRef,
};
use feed::{Feed, Pace, Slot};
use poll::{CustomSlot, PodSlot, TrafficSlot};

/// The Prometheus servers as a source of samples. Background tasks poll them for as long as some
/// policy needs the answers.
#[derive(Clone)]
pub struct Prometheus(Arc<PrometheusState>);

struct PrometheusState {
    sources: BTreeMap<String, Server>,
    updates: Arc<Updates>,
    registry: Mutex<Registry>,
}

type PodFeed = Arc<Feed<PodSelection, PodTable>>;
type TrafficFeed = Arc<Feed<RouteSelector, TrafficRates>>;

#[derive(Default)]
struct Registry {
    subscriptions: HashMap<Arc<PolicyKey>, Subscription>,
    /// By source and the family's name.
    pods: HashMap<(String, &'static str), PodFeed>,
    /// By source, provider and spelling.
    traffic: HashMap<(String, Option<ProviderName>, usize), TrafficFeed>,
    /// By source and provider.
    unrouted: HashMap<(String, Option<ProviderName>), Weak<TrafficSlot>>,
}

/// One policy's slots, in the order in which its [`PolicyQueries`] lists the queries.
struct Subscription {
    spec: SubscribedSpec,
    found: NamesInUse,
    traffic: Vec<Arc<TrafficSlot>>,
    unrouted: Option<Arc<TrafficSlot>>,
    pods: Vec<(Arc<PodSlot>, PodFeed)>,
    custom: Vec<Arc<CustomSlot>>,
}

/// The parts of a policy whose change makes earlier answers meaningless.
struct SubscribedSpec {
    target: TargetRef,
    runtime: Option<Runtime>,
    ingress: Option<Ingress>,
    preset: Option<&'static IngressPreset>,
    metrics: Metrics,
}

impl SubscribedSpec {
    fn matches(&self, spec: &PolicySpec, subject: &Subject) -> bool {
        self.preset == subject.ingress
            && (&self.target, &self.runtime, &self.ingress, &self.metrics)
                == (
                    &spec.target_ref,
                    &spec.runtime,
                    &spec.ingress,
                    &spec.metrics,
                )
    }
}

impl Prometheus {
    pub fn new(sources: BTreeMap<String, SourceConfig>) -> Result<Self, Problem> {
        let open = |(name, config): (String, _)| Ok((name.clone(), Server::new(&name, config)?));
        Ok(Self(Arc::new(PrometheusState {
            sources: sources
                .into_iter()
                .map(open)
                .collect::<Result<_, Problem>>()?,
            updates: Arc::default(),
            registry: Mutex::default(),
        })))
    }

    fn source(&self, policy: &StarvationPolicy) -> Result<&Server, Problem> {
        let name = policy
            .spec
            .metrics
            .source
            .as_deref()
            .unwrap_or(DEFAULT_SOURCE);
        self.0.sources.get(name).ok_or_else(|| {
            let known: Vec<_> = self.0.sources.keys().map(String::as_str).collect();
            let known = known.join(", ");
            let advice = match known.is_empty() {
                true => format!("metrics.queries and metrics.source need a Prometheus, so set the chart's sources.{name}.url"),
                false => format!("set metrics.source to one of: {known}"),
            };
            let message = format!("There is no source named {name}; {advice}");
            Problem::new(Reason::SourceNotFound, message)
        })
    }
}

impl Source for Prometheus {
    fn read(&self, policy: &StarvationPolicy, subject: &Subject) -> Measurements {
        let key = PolicyKey::of(policy);
        let queries = self.source(policy).and_then(|source| {
            PolicyQueries::of(
                source,
                policy,
                subject.ingress,
                &subject.backends,
                Some(subject),
            )
        });
        let queries = match queries {
            Ok(queries) => queries,
            Err(problem) => {
                self.forget(&key);
                return refused(problem);
            }
        };
        let mut registry = self.0.registry.lock();
        let (key, mut subscription) = match registry.subscriptions.remove_entry(&key) {
            Some((key, subscription)) if subscription.spec.matches(&policy.spec, subject) => {
                (key, subscription)
            }
            _ => {
                let key = Arc::new(key);
                let subscription =
                    registry.subscribe(&key, &self.0.updates, &policy.spec, subject, &queries);
                (key, subscription)
            }
        };
        let measurements = subscription.read(&queries, subject);
        registry.subscriptions.insert(key, subscription);
        measurements
    }

    fn forget(&self, policy: &PolicyKey) {
        self.0.registry.lock().subscriptions.remove(policy);
    }

    fn updated(&self) -> BoxFuture<'_, Vec<PolicyKey>> {
        Box::pin(self.0.updates.take())
    }
}

fn refused(problem: Problem) -> Measurements {
    Measurements {
        readings: Readings {
            interval: bounded_interval(None),
            ..Readings::default()
        },
        problem: Some(problem),
        ..Measurements::default()
    }
}

impl Registry {
    fn subscribe(
        &mut self,
        key: &Arc<PolicyKey>,
        updates: &Arc<Updates>,
        spec: &PolicySpec,
        subject: &Subject,
        queries: &PolicyQueries,
    ) -> Subscription {
        let source = &queries.source;
        let provider = spec.ingress.as_ref().map(|ingress| ingress.provider);
        let unrouted = self.unrouted(provider, queries);
        let traffic = queries.spellings().map(|(spelling, routes)| {
            let slot = Slot::new(key, updates, Arc::new(routes.clone()));
            let feed = self
                .traffic
                .entry((source.name().into(), provider, spelling.index));
            let feed = feed.or_default();
            if feed.join(&slot) {
                tokio::spawn(poll::traffic(feed.clone(), source.clone(), spelling));
            }
            slot
        });
        let selection = Arc::new(queries.selection.clone());
        let pods = queries.families().map(|(_, family)| {
            let slot = Slot::new(key, updates, selection.clone());
            let feed = self
                .pods
                .entry((source.name().into(), &family.name))
                .or_default();
            if feed.join(&slot) {
                tokio::spawn(poll::pods(feed.clone(), source.clone(), family));
            }
            (slot, feed.clone())
        });
        let custom = queries.custom.iter().map(|custom| {
            let slot = Slot::new(key, updates, Arc::new(custom.clone()));
            tokio::spawn(poll::custom(Arc::downgrade(&slot), source.clone()));
            slot
        });
        Subscription {
            spec: SubscribedSpec {
                target: spec.target_ref.clone(),
                runtime: spec.runtime,
                ingress: spec.ingress.clone(),
                preset: subject.ingress,
                metrics: spec.metrics.clone(),
            },
            found: NamesInUse::default(),
            traffic: traffic.collect(),
            unrouted,
            pods: pods.collect(),
            custom: custom.collect(),
        }
    }

    /// The slot for the requests that no route took. All policies of one provider share it.
    fn unrouted(
        &mut self,
        provider: Option<ProviderName>,
        queries: &PolicyQueries,
    ) -> Option<Arc<TrafficSlot>> {
        let preset = queries.ingress.as_ref()?.0.unrouted.as_deref()?;
        let spelling = Spelling::all(preset).next()?;
        let shared = self
            .unrouted
            .entry((queries.source.name().into(), provider))
            .or_default();
        Some(shared.upgrade().unwrap_or_else(|| {
            let (slot, feed) = (
                Slot::unannounced(RouteSelector::all()),
                TrafficFeed::default(),
            );
            feed.join(&slot);
            tokio::spawn(poll::traffic(feed, queries.source.clone(), spelling));
            *shared = Arc::downgrade(&slot);
            slot
        }))
    }
}

impl Subscription {
    fn read(&mut self, queries: &PolicyQueries, subject: &Subject) -> Measurements {
        self.ask(queries);
        let answers = Answers {
            traffic: self.traffic.iter().map(|slot| slot.reply()).collect(),
            pods: self.pods.iter().map(|(slot, _)| slot.reply()).collect(),
            custom: self.custom.iter().map(|slot| slot.reply()).collect(),
        };
        let mut measurements = assemble(queries, subject, &answers, &mut self.found);
        let unrouted = self
            .unrouted
            .as_ref()
            .and_then(|slot| slot.answer()?.sample(Signal::Admitted));
        if let Some(sample) = unrouted {
            measurements
                .readings
                .signals
                .entry(Signal::Unrouted)
                .or_insert(Reading::Whole(sample));
        }
        if let Some(ahead) = queries.source.clock_skew() {
            measurements.readings.correct_for_skew(ahead);
        }
        self.pace_traffic();
        self.pace_pods(queries, subject, &measurements.readings);
        measurements
    }

    /// Brings the slots up to date with the pods and routes that the policy has now.
    fn ask(&self, queries: &PolicyQueries) {
        if let Some((_, routes)) = &queries.ingress {
            let routes = Arc::new(routes.clone());
            self.traffic.iter().for_each(|slot| slot.ask(&routes));
        }
        let selection = Arc::new(queries.selection.clone());
        self.pods.iter().for_each(|(slot, _)| slot.ask(&selection));
        for (slot, custom) in self.custom.iter().zip(&queries.custom) {
            slot.ask(&Arc::new(custom.clone()));
        }
    }

    /// Once one spelling of the labels has traffic, the others are polled only as a fallback.
    fn pace_traffic(&self) {
        let flowing = |slot: &Arc<TrafficSlot>| slot.answer().is_some_and(|t| !t.is_empty());
        let any_flowing = self.traffic.iter().any(flowing);
        for slot in &self.traffic {
            slot.set_pace(if any_flowing && !flowing(slot) {
                Pace::Fallback
            } else {
                Pace::Normal
            });
        }
    }

    /// Polls the families in use faster while the objective is at risk. The others are only a
    /// fallback, unless no family has been found for any pod.
    fn pace_pods(&self, queries: &PolicyQueries, subject: &Subject, readings: &Readings) {
        let active = if is_objective_at_risk(queries, readings) {
            Pace::Urgent
        } else {
            Pace::Normal
        };
        let mut uncovered: Vec<_> = subject.pods.iter().collect();
        let mut families = Vec::new();
        for ((purpose, family), (slot, feed)) in queries.families().zip(&self.pods) {
            let before = uncovered.len();
            if let (Purpose::Runtime, Some(table)) = (purpose, slot.answer()) {
                uncovered.retain(|pod| table.rows_of(pod).is_empty());
            }
            let last_found = self
                .found
                .family
                .is_some_and(|found| std::ptr::eq(found, family));
            let in_use = purpose != Purpose::Runtime || last_found || uncovered.len() < before;
            families.push((slot, feed, in_use));
        }
        let searching = !subject.pods.is_empty() && uncovered.len() == subject.pods.len();
        for (slot, feed, in_use) in families {
            let pace = match (in_use, searching) {
                (true, _) => active,
                (false, true) => Pace::Normal,
                (false, false) => Pace::Fallback,
            };
            if slot.set_pace(pace) && pace == Pace::Urgent {
                feed.hurry();
            }
        }
    }
}

/// Whether the objective is nearly missed, or is met only because requests are rejected.
fn is_objective_at_risk(queries: &PolicyQueries, readings: &Readings) -> bool {
    const NEARLY: f64 = 0.8;
    let values = |signal| match readings.signals.get(&signal) {
        Some(Reading::Whole(sample)) => vec![sample.value],
        Some(Reading::PerPod(pods)) => pods.values().map(|sample| sample.value).collect(),
        _ => Vec::new(),
    };
    let above = |signal, bound| values(signal).into_iter().any(|value| value > bound);
    let total = |signal| values(signal).into_iter().sum::<f64>();
    let slow = |objective| above(Signal::Latency, NEARLY * objective);
    let queued = |objective| {
        above(Signal::QueueWait, NEARLY * objective)
            || total(Signal::Queue) > NEARLY * objective * total(Signal::Completed)
    };
    above(Signal::Rejected, 0.0)
        || queries.latency_objective.is_some_and(slow)
        || queries.queue_objective.is_some_and(queued)
}
