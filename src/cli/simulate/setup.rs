//! What to simulate: a scenario, and the policy that applies to it.

use std::path::Path;

use anyhow::{Context, bail};

use crate::{
    cli::reporting::full_name,
    decide::Settings,
    ingress::{SIMULATED_PROVIDER, series},
    io::yaml::Yaml,
    policy::{Mode, Runtime, Signal, StarvationPolicy},
    simulate::{Scenario, WorkSource},
};

pub struct Setup {
    pub scenario: Scenario,
    pub settings: Settings,
    pub runtime: Option<Runtime>,
    /// Notes on how the simulation differs from the user's policy or scenario.
    pub notes: Vec<String>,
}

/// Gives the built-in scenario called `name`, or else reads the scenario from the file `name`.
pub fn scenario(name: &str) -> anyhow::Result<Scenario> {
    let built_in = Scenario::built_in();
    if let Some(scenario) = built_in.iter().find(|scenario| scenario.name == name) {
        return Ok(scenario.clone());
    }
    if !Path::new(name).exists() {
        let names: Vec<_> = built_in
            .iter()
            .map(|scenario| scenario.name.as_str())
            .collect();
        let names = names.join(", ");
        bail!("{name} is neither a file nor a built-in scenario: {names}");
    }
    read(name).with_context(|| format!("{name} is not a valid scenario"))
}

fn read(path: &str) -> anyhow::Result<Scenario> {
    let document: serde_json::Value = Yaml::open(path)?.document()?.unwrap_or_default();
    if document.get("kind").is_some() {
        bail!("it is a Kubernetes manifest; a policy goes after -f");
    }
    if !document.is_object() {
        bail!("it holds no fields; `unstarve simulate --print` writes a file to start from");
    }
    let scenario: Scenario = serde_path_to_error::deserialize(document)?;
    scenario.validate()?;
    Ok(scenario)
}

impl Setup {
    pub fn new(scenario: Scenario) -> Self {
        Self {
            settings: scenario.default_settings(),
            scenario,
            runtime: None,
            notes: Vec::new(),
        }
    }

    /// Puts the user's policy in place of the default one.
    pub fn adopt(&mut self, policy: &StarvationPolicy) -> anyhow::Result<()> {
        let (spec, scenario) = (&policy.spec, &mut self.scenario);
        self.settings = Settings::from(spec);
        self.runtime = spec.runtime;
        scenario.objective = self
            .settings
            .latency_objective
            .unwrap_or(scenario.objective);
        let reads_pool = [Signal::Queue, Signal::QueueWait, Signal::Busy]
            .iter()
            .any(|signal| spec.metrics.queries.contains_key(signal));
        scenario.pool_metrics &= spec.runtime.is_some() || reads_pool;
        if let Some(scaling) = &spec.scaling {
            scenario.max_replicas = scaling.max_replicas;
            let least = scaling.min_replicas.unwrap_or(1);
            scenario.replicas = scenario.replicas.max(least).min(scaling.max_replicas);
        }
        if spec.mode == Mode::Observe || spec.suspend {
            let note = "The policy would not act as it stands. It is simulated as if enforced.";
            self.notes.push(note.into());
        }
        if spec.ingress.is_none() && spec.latency_objective.is_none() && scenario.has_ingress() {
            scenario.work_from = WorkSource::Service;
        }
        let provider = spec.ingress.as_ref().map(|ingress| ingress.provider);
        if scenario.has_ingress() && provider.is_some_and(|provider| series(provider).is_none()) {
            scenario.work_from = WorkSource::Sidecar;
        } else if scenario.work_from == WorkSource::Ingress && provider != Some(SIMULATED_PROVIDER)
        {
            let note = format!(
                "Traffic is simulated as {SIMULATED_PROVIDER:?} measures and limits it, whatever \
                 the policy's ingress."
            );
            self.notes.push(note);
        }
        if !scenario.has_ingress() && spec.queue_objective.is_none() {
            bail!(
                "{} has no queueObjective, and the scenario's work comes through no ingress",
                full_name(policy)
            );
        }
        let context = || format!("{} cannot be simulated", full_name(policy));
        scenario.validate().with_context(context)
    }
}
