//! `unstarve sidecar`

mod manifest;
mod network_policies;
mod obstacles;
mod operator;
mod plan;
mod port;
mod target;
mod template;
#[cfg(test)]
mod tests;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use serde_json::Value;

use self::{
    plan::Request,
    target::{Reference, Target},
    template::Installed,
};
use super::{flags::KubeArgs, output};
use crate::{
    io::yaml,
    report::text::{WARN, printable},
};

/// The official image, of a release with long-term support.
const DEFAULT_IMAGE: &str = "haproxy:3.2";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  unstarve sidecar deployment/inventory -n shop | kubectl apply -f -
  unstarve sidecar deployment/inventory -n shop --remove | kubectl apply -f -
  unstarve sidecar --write-config chart/files/unstarve-proxy")]
pub struct Args {
    /// deployment/NAME, statefulset/NAME or rollout/NAME
    #[arg(value_name = "KIND/NAME", value_parser = Reference::parse, required_unless_present = "write_config")]
    workload: Option<Reference>,
    /// HAProxy's image [default: the sidecar's present one, or haproxy:3.2]
    #[arg(long, value_name = "IMAGE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// The pod's port that serves plain HTTP or gRPC, by name or number [default: the one that its Services use]
    #[arg(long, value_name = "PORT")]
    port: Option<String>,
    /// Who may set the limit: a fully qualified DNS name, or an IP address [default: the sidecar's present one, or the chart's headless Service]
    #[arg(long, value_name = "NAME_OR_IP", value_parser = operator::parse)]
    operator: Option<String>,
    /// Print the manifests even if a NetworkPolicy would keep callers from the sidecar
    #[arg(long)]
    ignore_network_policies: bool,
    /// Print the manifests that take the sidecar away
    #[arg(long, conflicts_with_all = ["image", "port", "operator", "ignore_network_policies"])]
    remove: bool,
    /// Only write the sidecar's configuration files to a folder, for Helm or Kustomize. Needs no cluster
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["workload", "image", "port", "operator", "ignore_network_policies", "remove"])]
    write_config: Option<PathBuf>,
    #[command(flatten)]
    kube: KubeArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(reference) = &args.workload else {
        let folder = args.write_config.expect("clap requires one of the two");
        write_config(&folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        return Ok(ExitCode::SUCCESS);
    };
    let client = args.kube.client().await?;
    let target = Target::read(&client, reference).await?;
    let mut notes = Vec::new();
    let plan = if args.remove {
        plan::remove(&target).with_context(|| format!("cannot take the sidecar from {target}"))?
    } else {
        let present = Installed::find(target.template());
        let (image, operator) = present.map(|found| (found.image, found.operator)).unzip();
        let operator = match args.operator.or(operator) {
            Some(operator) => operator,
            None => operator::find(&client, &mut notes).await?,
        };
        let request = Request {
            image: args.image.or(image).unwrap_or(DEFAULT_IMAGE.into()),
            port: args.port,
            operator,
            ignores_network_policies: args.ignore_network_policies,
        };
        plan::add(&target, &request).with_context(|| format!("{target} cannot get the sidecar"))?
    };
    for manifest in &plan.manifests {
        output::print(format!("---\n{}", yaml::to_string(manifest)?))?;
    }
    for note in notes.into_iter().chain(plan.notes) {
        anstream::eprintln!("{WARN}note:{WARN:#} {}", printable(note));
    }
    Ok(ExitCode::SUCCESS)
}

fn write_config(folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut files = template::config_files().into_iter();
    files.try_for_each(|(name, text)| fs::write(folder.join(name), text))
}

/// Fails, with the reason, if the pods of `template` cannot get the sidecar. `services` are those
/// that select the pods.
pub fn check_possible(template: &Value, services: &[&Value]) -> anyhow::Result<()> {
    obstacles::check_pod(template)?;
    port::choose(template, services, None).map(drop)
}
