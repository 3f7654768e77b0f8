//! Keeps every policy's readings up to date.

mod feed;
mod poll;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::assemble::{Answers, assemble};
use super::needs::{Found, Needs, Purpose};
use super::pods::{PodSelection, PodTable};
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

/// Polls in tasks of its own, for as long as some policy needs the answers.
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

/// One policy's slots, in the order in which its needs are listed.
struct Subscription {
    origin: Origin,
    found: Found,
    traffic: Vec<Arc<TrafficSlot>>,
    unrouted: Option<Arc<TrafficSlot>>,
    pods: Vec<(Arc<PodSlot>, PodFeed)>,
    custom: Vec<Arc<CustomSlot>>,
}

/// The parts of a policy whose change makes earlier answers meaningless.
struct Origin {
    target: TargetRef,
    runtime: Option<Runtime>,
    ingress: Option<Ingress>,
    preset: Option<&'static IngressPreset>,
    metrics: Metrics,
}

impl Origin {
    fn is(&self, spec: &PolicySpec, subject: &Subject) -> bool {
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
        let needs = self.source(policy).and_then(|source| {
            Needs::of(
                source,
                policy,
                subject.ingress,
                &subject.backends,
                Some(subject),
            )
        });
        let needs = match needs {
            Ok(needs) => needs,
            Err(problem) => {
                self.forget(&key);
                return refused(problem);
            }
        };
        let mut registry = self.0.registry.lock();
        let (key, mut subscription) = match registry.subscriptions.remove_entry(&key) {
            Some((key, subscription)) if subscription.origin.is(&policy.spec, subject) => {
                (key, subscription)
            }
            _ => {
                let key = Arc::new(key);
                let subscription =
                    registry.subscribe(&key, &self.0.updates, &policy.spec, subject, &needs);
                (key, subscription)
            }
        };
        let measurements = subscription.read(&needs, subject);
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
        needs: &Needs,
    ) -> Subscription {
        let source = &needs.source;
        let provider = spec.ingress.as_ref().map(|ingress| ingress.provider);
        let unrouted = self.unrouted(provider, needs);
        let traffic = needs.spellings().map(|(spelling, routes)| {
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
        let selection = Arc::new(needs.selection.clone());
        let pods = needs.families().map(|(_, family)| {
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
        let custom = needs.custom.iter().map(|custom| {
            let slot = Slot::new(key, updates, Arc::new(custom.clone()));
            tokio::spawn(poll::custom(Arc::downgrade(&slot), source.clone()));
            slot
        });
        Subscription {
            origin: Origin {
                target: spec.target_ref.clone(),
                runtime: spec.runtime,
                ingress: spec.ingress.clone(),
                preset: subject.ingress,
                metrics: spec.metrics.clone(),
            },
            found: Found::default(),
            traffic: traffic.collect(),
            unrouted,
            pods: pods.collect(),
            custom: custom.collect(),
        }
    }

    fn unrouted(
        &mut self,
        provider: Option<ProviderName>,
        needs: &Needs,
    ) -> Option<Arc<TrafficSlot>> {
        let preset = needs.ingress.as_ref()?.0.unrouted.as_deref()?;
        let spelling = Spelling::all(preset).next()?;
        let shared = self
            .unrouted
            .entry((needs.source.name().into(), provider))
            .or_default();
        Some(shared.upgrade().unwrap_or_else(|| {
            let (slot, feed) = (
                Slot::unannounced(RouteSelector::all()),
                TrafficFeed::default(),
            );
            feed.join(&slot);
            tokio::spawn(poll::traffic(feed, needs.source.clone(), spelling));
            *shared = Arc::downgrade(&slot);
            slot
        }))
    }
}

impl Subscription {
    fn read(&mut self, needs: &Needs, subject: &Subject) -> Measurements {
        self.ask(needs);
        let answers = Answers {
            traffic: self.traffic.iter().map(|slot| slot.reply()).collect(),
            pods: self.pods.iter().map(|(slot, _)| slot.reply()).collect(),
            custom: self.custom.iter().map(|slot| slot.reply()).collect(),
        };
        let mut measurements = assemble(needs, subject, &answers, &mut self.found);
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
        if let Some(ahead) = needs.source.clock_skew() {
            measurements.readings.correct_for_skew(ahead);
        }
        self.pace(needs, subject, &measurements.readings);
        measurements
    }

    fn ask(&self, needs: &Needs) {
        if let Some((_, routes)) = &needs.ingress {
            let routes = Arc::new(routes.clone());
            self.traffic.iter().for_each(|slot| slot.ask(&routes));
        }
        let selection = Arc::new(needs.selection.clone());
        self.pods.iter().for_each(|(slot, _)| slot.ask(&selection));
        for (slot, custom) in self.custom.iter().zip(&needs.custom) {
            slot.ask(&Arc::new(custom.clone()));
        }
    }

    fn pace(&self, needs: &Needs, subject: &Subject, readings: &Readings) {
        let flowing = |slot: &Arc<TrafficSlot>| slot.answer().is_some_and(|t| !t.is_empty());
        let any_flowing = self.traffic.iter().any(flowing);
        for slot in &self.traffic {
            slot.set_pace(if any_flowing && !flowing(slot) {
                Pace::Spare
            } else {
                Pace::Calm
            });
        }

        let active = if in_danger(needs, readings) {
            Pace::Urgent
        } else {
            Pace::Calm
        };
        let mut uncovered: Vec<_> = subject.pods.iter().collect();
        let mut families = Vec::new();
        for ((purpose, family), (slot, feed)) in needs.families().zip(&self.pods) {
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
                (false, true) => Pace::Calm,
                (false, false) => Pace::Spare,
            };
            if slot.set_pace(pace) && pace == Pace::Urgent {
                feed.hurry();
            }
        }
    }
}

/// Whether the objective is nearly missed, or is being kept by turning requests away.
fn in_danger(needs: &Needs, readings: &Readings) -> bool {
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
        || needs.latency_objective.is_some_and(slow)
        || needs.queue_objective.is_some_and(queued)
}
