//! `unstarve release`

use std::{fmt::Write, process::ExitCode, time::Duration};

use anyhow::Context;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{
    flags::ClusterArgs,
    output::{self, Format, OutputArgs},
};
use crate::{
    controller::{self, Released, Selection},
    report::text::{BAD, GOOD, printable},
};

const STOP_DEADLINE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["name", "all"]))]
pub struct Args {
    /// The policy
    name: Option<String>,
    /// Every policy in the namespaces, and whatever deleted ones have left behind
    #[arg(long)]
    all: bool,
    /// The namespace; may be repeated [default: the context's]
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespaces: Vec<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["namespaces", "name"])]
    all_namespaces: bool,
    /// First scale the operator to zero and wait for it to stop, or it would act again
    #[arg(long, value_name = "NAMESPACE/DEPLOYMENT", value_parser = namespaced_name)]
    stop_operator: Option<(String, String)>,
    /// Do nothing while an operator renews this Lease. Otherwise lift only the emergency limits
    #[arg(long, value_name = "NAMESPACE/LEASE", value_parser = namespaced_name, requires = "all", conflicts_with_all = ["name", "stop_operator"])]
    if_lease_expired: Option<(String, String)>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.output.output;
    let client = args.cluster.client().await?;
    if let Some((namespace, name)) = &args.stop_operator {
        let context = || format!("cannot stop the operator {namespace}/{name}");
        let stopped = tokio::time::timeout(STOP_DEADLINE, stop(&client, namespace, name)).await;
        stopped.with_context(context)?.with_context(context)?;
    }
    let mut namespaces = args.namespaces;
    if namespaces.is_empty() && !args.all_namespaces {
        namespaces.push(client.default_namespace().to_owned());
    }
    let place = match namespaces.as_slice() {
        [] => "any namespace".to_owned(),
        some => format!("namespace {}", some.join(", ")),
    };
    let mut selection = args
        .name
        .as_deref()
        .map_or(Selection::All, Selection::Named);
    if let Some((namespace, name)) = &args.if_lease_expired {
        let expired = controller::has_expired(client.clone(), namespace, name).await;
        if !expired.with_context(|| format!("cannot read the Lease {namespace}/{name}"))? {
            return report(
                &[],
                "An operator is running, so nothing was released",
                format,
            );
        }
        selection = Selection::EmergencyLimits;
    }
    let if_none = match selection {
        Selection::EmergencyLimits => format!("No emergency limit in {place}"),
        _ => format!("No policy in {place}"),
    };
    let released = controller::release(client, namespaces, selection).await?;
    if let Some(name) = args.name.filter(|_| released.is_empty()) {
        anyhow::bail!("there is no StarvationPolicy {name} in {place}");
    }
    report(&released, &if_none, format)
}

/// Prints what was released, or the sentence `if_none`. Fails if a policy could not be released.
fn report(released: &[Released], if_none: &str, format: Format) -> anyhow::Result<ExitCode> {
    match format {
        Format::Json => output::print_json(&json!({"policies": released}))?,
        Format::Text if released.is_empty() => output::print(format!("{if_none}.\n"))?,
        Format::Text => output::print(describe(released)?)?,
    }
    let failed = released.iter().any(|policy| policy.error.is_some());
    Ok(ExitCode::from(u8::from(failed)))
}

/// Scales the operator's Deployment to zero, and waits until none of its pods runs.
async fn stop(client: &kube::Client, namespace: &str, name: &str) -> kube::Result<()> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), namespace);
    let zero = Patch::Merge(json!({"spec": {"replicas": 0}}));
    let scale = match deployments
        .patch_scale(name, &PatchParams::default(), &zero)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => {
            anstream::eprintln!(
                "warning: there is no Deployment {namespace}/{name}, so no operator was stopped"
            );
            return Ok(());
        }
        scale => scale?,
    };
    let selector = scale.status.and_then(|status| status.selector);
    let running = ListParams::default()
        .labels(&selector.unwrap_or_default())
        .fields("status.phase=Running");
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    while !pods.list_metadata(&running).await?.items.is_empty() {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

fn describe(released: &[Released]) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for policy in released {
        write!(text, "{}/{} ", policy.namespace, policy.name)?;
        if policy.stray {
            write!(text, "(its policy is gone) ")?;
        }
        match &policy.error {
            None => writeln!(text, "{GOOD}released{GOOD:#}")?,
            Some(error) => writeln!(text, "{BAD}not released:{BAD:#} {}", printable(error))?,
        }
        for note in &policy.notes {
            writeln!(text, "  {}", printable(note))?;
        }
    }
    Ok(text)
}

pub(super) fn namespaced_name(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('/') {
        Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => {
            Ok((namespace.into(), name.into()))
        }
        _ => Err("expected a namespace and a name, with a slash between them"),
    }
}
