//! `unstarve suggest`

mod candidate;
mod dependencies;
mod document;
mod inventory;
mod numbers;
mod proxies;
mod routes;
mod runtime;
mod singleton;
mod suggestion;
mod survey;
#[cfg(test)]
mod tests;
mod workload;

use std::{process::ExitCode, time::Duration};

use anyhow::Context;
use indicatif::ProgressBar;
use serde_json::json;

use self::dependencies::ConfigMaps;
use self::inventory::Inventory;
use self::numbers::Basis;
use self::proxies::{PROVIDERS, ProxySettings};
use self::suggestion::Suggestion;
use super::flags::{KubeArgs, PrometheusArgs};
use super::output::{self, Format, OutputArgs};
use super::replay::when::{self, TimeArg};
use super::{listing, progress};
use crate::publish::units::count;
use crate::report::text::{BOLD, DIM, WARN, printable};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  unstarve suggest -n shop
  unstarve suggest -A --prometheus-url http://localhost:9090 > policies.yaml
  unstarve suggest -A | kubectl apply -f -")]
pub struct Args {
    /// Every namespace but the system's
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// With a Prometheus, how far back to look: a span such as 90m or 7d, or an RFC 3339 time
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = TimeArg::parse)]
    since: TimeArg,
    /// For how long to watch live traffic where there is no history, up to 10m. 0s reads no pod's page
    #[arg(long, value_name = "SPAN", default_value = "10s", value_parser = parse_look)]
    look: Duration,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    kube: KubeArgs,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

fn parse_look(text: &str) -> Result<Duration, &'static str> {
    match TimeArg::parse(text) {
        _ if text == "0" => Ok(Duration::ZERO),
        Ok(TimeArg::Ago(span @ ..=600.0)) => Ok(Duration::from_secs_f64(span)),
        _ => Err("expected a span of up to 10m, such as 30s"),
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (from, now) = when::range(args.since, TimeArg::Ago(0.0))?;
    let source = args.prometheus.default_source()?;
    let client = args.kube.client().await?;
    let namespace = (!args.all_namespaces).then(|| client.default_namespace());
    let history_steps = source.as_ref().map_or(0, |_| survey::HISTORY_STEPS);
    let progress = progress::bar(1 + history_steps + args.look.as_secs(), "Listing");

    let (inventory, settings) = futures::try_join!(
        Inventory::read(&client, namespace),
        ProxySettings::read(&client, args.prometheus.config.as_deref())
    )?;
    let (mut candidates, mut skipped) = candidate::find(&inventory, &settings, args.all_namespaces);
    let mut notes = inventory.notes.clone();
    progress.inc(1);
    if let Some(source) = source.filter(|_| !candidates.is_empty()) {
        progress.set_message("Reading the history");
        let history = survey::from_history(&mut candidates, &source, now - from, &progress);
        (history.await)
            .context("cannot read the history; try a shorter --since, or no Prometheus")?;
    }
    if !args.look.is_zero() {
        progress.set_message("Watching live traffic");
        let look = survey::from_pages(&mut candidates, &client, &settings, args.look);
        notes.extend(each_second(&progress, look).await);
    }

    let (config_maps, unread) = ConfigMaps::read(&client, &candidates).await;
    notes.extend(unread);
    dependencies::find(
        &mut candidates,
        &inventory,
        &config_maps,
        settings.direct.probes(),
    );

    let mut suggestions = Vec::new();
    for candidate in &candidates {
        match candidate.suggest(&inventory, settings.direct.probes()) {
            Ok(suggestion) => {
                notes.extend(suggestion.note.clone());
                suggestions.push(suggestion);
            }
            Err(why) => skipped.push((candidate.workload, why)),
        }
    }
    notes.extend(chart_notes(&suggestions, &inventory, &settings));
    drop(progress);
    match args.output.output {
        Format::Text => {
            let documents = suggestions
                .iter()
                .map(|suggestion| format!("---\n{}", suggestion.yaml));
            output::print(documents.collect::<String>())?;
        }
        Format::Json => {
            let items: Vec<_> = suggestions
                .iter()
                .map(|suggestion| &suggestion.object)
                .collect();
            output::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        }
    }
    skipped.sort_by_key(|(workload, _)| (workload.namespace(), workload.name()));
    for (workload, why) in &skipped {
        anstream::eprintln!("{DIM}skipped{DIM:#} {workload}: {}", printable(why));
    }
    for note in notes {
        anstream::eprintln!("{WARN}note:{WARN:#} {}", printable(note));
    }
    let summary = summary(&suggestions, skipped.len(), namespace);
    anstream::eprintln!("{BOLD}{}{BOLD:#}", printable(summary));
    Ok(ExitCode::SUCCESS)
}

/// Advances the progress bar each second while `work` runs.
async fn each_second<T>(progress: &ProgressBar, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(Duration::from_secs(1), &mut work).await {
            Ok(outcome) => return outcome,
            Err(_) => progress.inc(1),
        }
    }
}

/// Notes on the Helm values that the operator needs for these policies.
fn chart_notes(all: &[Suggestion], inventory: &Inventory, settings: &ProxySettings) -> Vec<String> {
    let mut notes = Vec::new();
    let mut need = |wanted: &dyn Fn(&Suggestion) -> bool, what: &str, value: String| {
        let users = all.iter().filter(|suggestion| wanted(suggestion)).count();
        let users = (users > 0).then(|| count(users, "workload"));
        notes.extend(users.map(|users| format!("for {users} {what}, the chart needs {value}")));
    };
    for provider in PROVIDERS
        .into_iter()
        .filter(|provider| !settings.is_enabled(*provider))
    {
        let value = format!(
            "providers.{}.enabled=true",
            crate::ingress::config_key(provider)
        );
        need(
            &|suggestion| suggestion.provider == Some(provider),
            &format!("behind {provider:?}"),
            value,
        );
    }
    need(
        &|suggestion| suggestion.object["spec"]["targetRef"]["kind"] == "Rollout",
        "of the kind Rollout",
        "rbac.extraTargets to hold {apiGroup: argoproj.io, resource: rollouts}".into(),
    );
    if !inventory.serves(listing::POLICIES) {
        notes.push("this cluster has no StarvationPolicy resource: install the chart first".into());
    }
    notes
}

fn summary(all: &[Suggestion], skipped: usize, namespace: Option<&str>) -> String {
    if let (Some(namespace), 0) = (namespace, all.len() + skipped) {
        return format!(
            "Found no workload in the namespace {namespace}; -n chooses another, and -A all."
        );
    }
    let bases = [(Basis::History, "from history"), (Basis::Guess, "guessed")];
    let parts = bases.into_iter().filter_map(|(basis, words)| {
        let count = all
            .iter()
            .filter(|suggestion| suggestion.basis == basis)
            .count();
        (count > 0).then(|| format!("{count} {words}"))
    });
    let objectives = match Vec::from_iter(parts).join(", ") {
        none if none.is_empty() => none,
        parts => format!(" Objectives: {parts}."),
    };
    let workloads = count(all.len(), "workload");
    format!("Suggested a policy for {workloads}, and skipped {skipped}.{objectives}")
}
