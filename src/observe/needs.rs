//! What has to be asked for one policy.

use std::time::Duration;

use super::custom::Custom;
use super::pods::{Column, Family, Selection};
use super::presets::{self, RuntimePreset};
use super::source::Source;
use super::traffic::{Dialect, IngressPreset, Routes};
use super::{PolicyKey, Subject, promql};
use crate::decide::Seconds;
use crate::policy::{Problem, Signal, StarvationPolicy};

pub struct Needs {
    pub source: Source,
    pub latency_objective: Option<Seconds>,
    pub queue_objective: Option<Seconds>,
    pub ingress: Option<(&'static IngressPreset, Routes)>,
    pub runtime: Option<&'static RuntimePreset>,
    pub selection: Selection,
    pub custom: Vec<Custom>,
}

/// What a family of pod metrics is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Runtime,
    Liveness,
    Container,
}

pub fn is_per_pod(signal: Signal) -> bool {
    use Signal::{Admitted, Latency, Offered, Proxies, Rejected, Served, Unrouted};
    !matches!(
        signal,
        Latency | Offered | Admitted | Rejected | Served | Proxies | Unrouted
    )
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

impl Needs {
    /// `subject` is `None` when there is no cluster.
    pub fn of(
        source: &Source,
        policy: &StarvationPolicy,
        subject: Option<&Subject>,
    ) -> Result<Self, Problem> {
        let spec = &policy.spec;
        let namespace = PolicyKey::of(policy).namespace;
        let workload = &spec.target_ref.name;
        permit(source, &namespace, policy)?;

        let ingress = spec.ingress.as_ref().map(|ingress| {
            let preset = presets::ingress(ingress.provider);
            let backends = subject.map_or(&[][..], |subject| &subject.backends);
            let routes = Routes::new(preset, &namespace, workload, &ingress.target_refs, backends);
            (preset, routes)
        });
        let pods = subject.map_or(&[][..], |subject| &subject.pods);
        let custom = (spec.metrics.queries.iter()).map(|(signal, template)| Custom {
            signal: *signal,
            template: template.clone(),
            namespace: namespace.clone(),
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
            runtime: spec.runtime.map(presets::runtime),
            custom: custom.collect(),
            selection: Selection {
                prefix: Some(pod_prefix(workload))
                    .filter(|prefix| pods.iter().all(|pod| pod.starts_with(prefix)))
                    .unwrap_or_default(),
                namespace,
                pods: pods.len(),
                census: subject.and_then(|subject| subject.census),
            },
        })
    }

    pub fn dialects(&self) -> impl Iterator<Item = (Dialect, &Routes)> {
        (self.ingress.iter())
            .flat_map(|(preset, routes)| preset.dialects().map(move |dialect| (dialect, routes)))
    }

    pub fn families(&self) -> impl Iterator<Item = (Role, &'static Family)> + use<> {
        let runtime = self.runtime.into_iter().flat_map(|preset| {
            let families = preset.families.iter().map(|family| (Role::Runtime, family));
            families.chain(
                preset
                    .liveness
                    .iter()
                    .map(|family| (Role::Liveness, family)),
            )
        });
        runtime.chain([
            (Role::Liveness, &*presets::SCRAPE),
            (Role::Container, &*presets::CONTAINER),
        ])
    }

    /// The PromQL behind a signal, as it would be for this policy alone.
    pub fn query(&self, signal: Signal, found: Found, interval: Seconds) -> Option<String> {
        if let Some(custom) = self.custom.iter().find(|custom| custom.signal == signal) {
            return Some(
                (custom.render(Some(interval))).unwrap_or_else(|_| custom.template.clone()),
            );
        }
        if !is_per_pod(signal) {
            let (dialect, routes) = self.dialects().nth(found.spelling.unwrap_or_default())?;
            let (_, metric) = dialect.preset.signals().find(|(s, _)| *s == signal)?;
            return Some(format!(
                "{metric}{{{}}}",
                dialect.scope(&self.source, &[routes])
            ));
        }
        let column = match signal {
            Signal::Cpu => Column::Cores,
            Signal::Memory => Column::Bytes,
            other => Column::Signal(other),
        };
        let mut families = found
            .family
            .into_iter()
            .chain(self.families().map(|(_, f)| f));
        families.find_map(|family| {
            let template = family.signals.get(&column)?;
            Some(family.render(template, &self.source, &[&self.selection], true))
        })
    }
}

/// Which of a preset's alternatives last had data.
#[derive(Clone, Copy, Default)]
pub struct Found {
    pub family: Option<&'static Family>,
    pub spelling: Option<usize>,
}

fn permit(source: &Source, namespace: &str, policy: &StarvationPolicy) -> Result<(), Problem> {
    let (name, config) = (source.name(), source.config());
    let allowed = &config.allowed_namespaces;
    if !allowed.is_empty() && !allowed.iter().any(|allowed| allowed == namespace) {
        return Err(Problem::new(
            "SourceNotAllowed",
            format!("source {name} does not have {namespace} among its allowedNamespaces"),
        ));
    }
    if config.allow_custom_queries == Some(false) && !policy.spec.metrics.queries.is_empty() {
        return Err(Problem::new(
            "SourceNotAllowed",
            format!("source {name} has allowCustomQueries turned off; remove metrics.queries"),
        ));
    }
    Ok(())
}
