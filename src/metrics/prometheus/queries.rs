//! The queries that one policy needs.

use std::time::Duration;

use super::confinement::Confinement;
use super::custom::CustomQuery;
use super::pods::{Naming, PodSelection};
use super::server::Server;
use super::traffic::Spelling;
use crate::metrics::promql;
use crate::metrics::source::is_per_pod;
use crate::metrics::traffic::RouteSelector;
use crate::metrics::{Backend, IngressPreset, Subject};
use crate::policy::{PolicyKey, Problem, Reason, Seconds, Signal, StarvationPolicy};
use crate::runtimes::{self, RuntimePreset};
use crate::runtimes::{Column, MetricFamily};

pub struct PolicyQueries {
    pub source: Server,
    pub latency_objective: Option<Seconds>,
    pub queue_objective: Option<Seconds>,
    pub ingress: Option<(&'static IngressPreset, RouteSelector)>,
    pub runtime: Option<&'static RuntimePreset>,
    pub selection: PodSelection,
    pub custom: Vec<CustomQuery>,
}

/// What a family of pod metrics is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Runtime,
    Liveness,
    Container,
}

/// A regex for the names that a workload's controller gives its pods, for when there is no
/// cluster to ask. It keeps the pods of `orders-v2` apart from those of `orders`.
pub fn pod_pattern(policy: &StarvationPolicy) -> String {
    /// The alphabet of generated names has no vowels, and no digits that look like one.
    const GENERATED: &str = "[bcdfghjklmnpqrstvwxz2456789]";
    let target = &policy.spec.target_ref;
    let name = promql::any_of([target.name.as_str()]);
    match target.kind.as_str() {
        "StatefulSet" => format!("{name}-[0-9]+"),
        "ReplicaSet" | "ReplicationController" => format!("{name}-{GENERATED}{{5}}"),
        // A name is cut to 58 characters before its random end is added.
        "Deployment" | "Rollout" if target.name.len() <= 46 => {
            format!("{name}-{GENERATED}{{5,10}}-{GENERATED}{{5}}")
        }
        _ => format!("{}.*", promql::any_of([pod_prefix(&target.name).as_str()])),
    }
}

fn pod_prefix(workload: &str) -> String {
    workload.chars().chain(['-']).take(58).collect()
}

impl PolicyQueries {
    /// `subject` is `None` when there is no cluster.
    pub fn of(
        source: &Server,
        policy: &StarvationPolicy,
        preset: Option<&'static IngressPreset>,
        backends: &[Backend],
        subject: Option<&Subject>,
    ) -> Result<Self, Problem> {
        let spec = &policy.spec;
        let namespace = PolicyKey::of(policy).namespace;
        let workload = &spec.target_ref.name;
        permit(source, &namespace, policy)?;

        let ingress = spec.ingress.as_ref().zip(preset).map(|(ingress, preset)| {
            let routes =
                RouteSelector::new(preset, &namespace, workload, &ingress.target_refs, backends);
            let labels = subject.map_or(&[][..], |subject| &subject.route_labels);
            (
                preset,
                routes
                    .in_detail(spec, labels)
                    .guessing_ports(subject.is_none()),
            )
        });
        let pods = subject.map_or(&[][..], |subject| &subject.pods);
        let custom = (spec.metrics.queries.iter()).map(|(signal, template)| CustomQuery {
            signal: *signal,
            template: template.clone(),
            namespace: namespace.clone(),
            confinement: Confinement::of(source.config(), &namespace),
            workload: workload.clone(),
            pods: match subject {
                Some(_) => promql::any_of(pods.iter().map(String::as_str)),
                None => pod_pattern(policy),
            },
        });
        let seconds = |objective| Duration::from(objective).as_secs_f64();
        Ok(Self {
            source: source.clone(),
            latency_objective: spec.latency_objective.map(seconds),
            queue_objective: spec.queue_objective.map(seconds),
            ingress,
            runtime: spec.runtime.map(runtimes::preset),
            custom: custom.collect(),
            selection: PodSelection {
                prefix: Some(pod_prefix(workload))
                    .filter(|prefix| pods.iter().all(|pod| pod.starts_with(prefix)))
                    .unwrap_or_default(),
                namespace,
                pods: pods.len(),
                pod_counts: subject.and_then(|subject| subject.pod_counts),
            },
        })
    }

    pub fn spellings(&self) -> impl Iterator<Item = (Spelling, &RouteSelector)> {
        (self.ingress.iter()).flat_map(|(preset, routes)| {
            Spelling::all(preset).map(move |spelling| (spelling, routes))
        })
    }

    pub fn families(&self) -> impl Iterator<Item = (Purpose, &'static MetricFamily)> + use<> {
        let runtime = self.runtime.into_iter().flat_map(|preset| {
            let families = preset
                .families
                .iter()
                .map(|family| (Purpose::Runtime, family));
            families.chain(
                preset
                    .liveness
                    .iter()
                    .map(|family| (Purpose::Liveness, family)),
            )
        });
        runtime.chain([
            (Purpose::Liveness, &*super::pods::SCRAPE),
            (Purpose::Container, &*super::pods::CONTAINER),
        ])
    }

    /// The PromQL behind a signal, as it would be for this policy alone.
    pub fn query(&self, signal: Signal, found: NamesInUse, interval: Seconds) -> Option<String> {
        if let Some(custom) = self.custom.iter().find(|custom| custom.signal == signal) {
            let rendered = custom.render(Some(interval));
            return Some(rendered.map_or_else(|_| custom.template.clone(), |query| query.text));
        }
        if !is_per_pod(signal) {
            let (spelling, routes) = self.spellings().nth(found.spelling.unwrap_or_default())?;
            let (_, metric) = spelling.preset.signals().find(|(s, _)| *s == signal)?;
            return Some(format!(
                "{metric}{{{}}}",
                spelling.scope(&self.source, &[routes])
            ));
        }
        let column = match signal {
            Signal::Cpu => Column::Cores,
            Signal::Memory => Column::Bytes,
            other => Column::Signal(other),
        };
        let in_use = found.family.map(|family| (Purpose::Runtime, family));
        let mut families = in_use.into_iter().chain(self.families());
        families.find_map(|(purpose, family)| {
            let naming = found.namings[purpose as usize];
            let template = family.signals.get(&column)?;
            Some(family.render(template, &self.source, naming, &[&self.selection], true))
        })
    }
}

/// The metric family and the spellings of labels that last had data, of those that a preset offers.
#[derive(Clone, Copy, Default)]
pub struct NamesInUse {
    pub family: Option<&'static MetricFamily>,
    pub spelling: Option<usize>,
    /// Indexed by [`Purpose`].
    pub namings: [Naming; 3],
}

fn permit(source: &Server, namespace: &str, policy: &StarvationPolicy) -> Result<(), Problem> {
    let (name, config) = (source.name(), source.config());
    let allowed = &config.allowed_namespaces;
    if !allowed.is_empty() && !allowed.iter().any(|allowed| allowed == namespace) {
        return Err(Problem::new(
            Reason::SourceNotAllowed,
            format!("source {name} does not have {namespace} among its allowedNamespaces"),
        ));
    }
    if config.allow_custom_queries == Some(false) && !policy.spec.metrics.queries.is_empty() {
        return Err(Problem::new(
            Reason::SourceNotAllowed,
            format!("source {name} has allowCustomQueries turned off; remove metrics.queries"),
        ));
    }
    Ok(())
}
