//! `unstarve check`

mod dependencies;
mod feasibility;
mod references;
mod results;
mod signals;
mod text;

use std::{path::PathBuf, process::ExitCode};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use self::dependencies::PolicyIndex;
use self::references::ObjectIndex;
use self::results::{CheckResults, CheckedPolicy};
use super::flags::{ClusterArgs, PrometheusArgs};
use super::listing::Fields;
use super::manifest_routes;
use super::manifests::{Manifest, Manifests};
use super::output::{self, Format, OutputArgs};
use super::reporting::ingress_preset;
use crate::controller::Config;
use crate::metrics;
use crate::policy::{self, Fault, Problem, SourceName, SourceStatus, StarvationPolicy};

const POLICIES_AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  unstarve check -f policy.yaml
  helm template shop ./chart | unstarve check -f -
  unstarve check -f policy.yaml --cluster
  unstarve check -f policy.yaml --prometheus-url http://localhost:9090")]
pub struct Args {
    /// A manifest, a folder of them, or - for standard input. Routes among them show which Services to read
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The namespace of policies that name none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// Also look up the objects that policies name. --context and --kubeconfig imply it
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: ClusterArgs,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let manifests = Manifests::read(&args.files);
    let policies = manifests.policies.into_iter();
    let mut policies: Vec<_> = policies
        .map(|manifest| validate(manifest, &args.namespace))
        .collect();
    let config = args.prometheus.load_if_given()?;
    let mut objects = ObjectIndex::in_files(&manifests.others, &args.namespace);
    let valid = policies
        .iter()
        .filter_map(|checked| checked.policy.as_ref());
    let mut dependencies = PolicyIndex::in_files(valid.clone());
    if args.cluster || args.connection.kubeconfig.is_some() || args.connection.context.is_some() {
        let client = args.connection.client_in(None).await?;
        objects.add_cluster(&client, valid.clone()).await?;
        dependencies.add_cluster(&client, valid).await?;
    }
    for checked in &mut policies {
        let warnings = checked
            .policy
            .iter()
            .flat_map(|policy| dependencies.warnings(policy));
        checked.warnings.extend(warnings);
        check_surroundings(checked, &objects, &config);
    }
    // If the configuration has no Prometheus and the policy needs none, there is nothing to query.
    let should_query = |checked: &&mut CheckedPolicy| {
        let metrics = checked.policy.as_ref().map(|policy| &policy.spec.metrics);
        let needs_one =
            !config.direct.enabled || metrics.is_some_and(|metrics| metrics.needs_prometheus());
        args.prometheus.is_given() && (needs_one || !config.sources.is_empty())
    };
    stream::iter(policies.iter_mut().filter(should_query))
        .map(Ok)
        .try_for_each_concurrent(POLICIES_AT_ONCE, |checked| {
            inspect(checked, &manifests.others, &args.prometheus)
        })
        .await?;
    let results = CheckResults {
        ok: manifests.unreadable.is_empty()
            && !policies.is_empty()
            && policies.iter().all(CheckedPolicy::passes),
        policies,
        unreadable: manifests.unreadable,
        skipped: manifests.others.len(),
    };
    match args.output.output {
        Format::Text => output::print(&results)?,
        Format::Json => output::print_json(&results)?,
    }
    Ok(ExitCode::from(u8::from(!results.ok)))
}

/// Checks a valid policy against the objects that it names and the operator's configuration.
fn check_surroundings(checked: &mut CheckedPolicy, objects: &ObjectIndex, config: &Config) {
    let Some(policy) = &checked.policy else {
        return;
    };
    if !config.direct.probes() {
        checked
            .faults
            .extend(feasibility::unmeasured_queue(&policy.spec));
    }
    let (faults, warnings) = objects.missing(policy);
    checked.faults.extend(faults);
    checked.warnings.extend(warnings);
    checked.warnings.extend(objects.hazards(policy));
    checked.valid = checked.faults.is_empty();
    match checked.valid {
        true => checked.sources = sources(policy, config),
        false => checked.policy = None,
    }
}

/// Where the operator would read the policy's signals, under this configuration.
fn sources(policy: &StarvationPolicy, config: &Config) -> Vec<SourceStatus> {
    let (spec, providers) = (&policy.spec, &config.providers);
    let ingress = spec.ingress.as_ref().map(|ingress| ingress.provider);
    let ingress = ingress.map(|name| {
        (
            providers.get(name).series(),
            providers.describe_proxies(name),
        )
    });
    let mut sources = match config.direct.enabled {
        true => metrics::forecast(config.direct, spec, ingress),
        false => Vec::new(),
    };
    if spec.metrics.needs_prometheus() || !config.sources.is_empty() {
        let name = spec
            .metrics
            .source
            .as_deref()
            .unwrap_or(metrics::DEFAULT_SOURCE);
        let message = format!(
            "The chart's sources.{name}.url. It also gives any other signal that it has fresher, or alone"
        );
        let own = spec.metrics.queries.keys().copied();
        sources.push(SourceStatus::new(
            SourceName::Prometheus,
            own,
            None,
            Some(message),
        ));
    }
    sources
}

/// Queries the policy's signals in Prometheus.
async fn inspect(
    checked: &mut CheckedPolicy,
    others: &[Value],
    prometheus: &PrometheusArgs,
) -> anyhow::Result<()> {
    if let Some(policy) = &checked.policy {
        let backends = manifest_routes::backends(policy, others);
        checked.inspection = Some(match prometheus.source_for(policy) {
            Ok(source) => metrics::inspect(&source, policy, ingress_preset(policy), &backends)
                .await
                .into(),
            Err(error) => error.downcast::<Problem>()?.into(),
        });
    }
    Ok(())
}

/// Validates one manifest as the API server would.
fn validate(manifest: Manifest, default_namespace: &str) -> CheckedPolicy {
    let namespace = manifest.namespace_or(default_namespace).to_owned();
    let Manifest { file, object } = manifest;
    let name = object.name().to_owned();
    let warnings = empty_fields(&object["spec"]);
    let (policy, faults) = match policy::admit(object) {
        Ok(mut policy) => {
            policy.metadata.namespace = Some(namespace.clone());
            (Some(policy), Vec::new())
        }
        Err(faults) => (None, faults),
    };
    CheckedPolicy {
        file,
        namespace,
        name,
        valid: faults.is_empty(),
        faults,
        warnings,
        sources: Vec::new(),
        inspection: None,
        policy,
    }
}

/// Warns of fields that are null. `rateLimit:` with nothing after it looks like `rateLimit: {}`,
/// but turns the limit off. An empty `mode:`, as a template's missing value gives, means `Enforce`.
fn empty_fields(spec: &Value) -> Vec<Fault> {
    let effects = [
        ("mode", "the policy is enforced; write Observe or Enforce"),
        (
            "rateLimit",
            "traffic is never limited; write {} to allow it",
        ),
        ("eviction", "no pod is ever evicted; write {} to allow it"),
        (
            "scaling",
            "replicas are never added; set maxReplicas to allow it",
        ),
    ];
    effects
        .into_iter()
        .filter(|(field, _)| spec.get(field).is_some_and(Value::is_null))
        .map(|(field, effect)| {
            Fault::new(format!("spec.{field}"), format!("is empty, so {effect}"))
        })
        .collect()
}
