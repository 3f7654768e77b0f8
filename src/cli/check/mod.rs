//! `unstarve check`

mod feasibility;
mod references;
mod results;
mod signals;
mod text;

use std::{path::PathBuf, process::ExitCode};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use self::references::Known;
use self::results::{CheckResults, Checked};
use super::flags::{ClusterArgs, PrometheusArgs};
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
        .map(|found| check(found, &args.namespace))
        .collect();
    let config = args.prometheus.load_if_given()?;
    let mut known = Known::in_files(&manifests.others, &args.namespace);
    let ClusterArgs {
        kubeconfig,
        context,
    } = &args.connection;
    if args.cluster || kubeconfig.is_some() || context.is_some() {
        let client = args.connection.client_in(None).await?;
        let valid = policies.iter().filter_map(|it| it.policy.as_ref());
        known.add_cluster(&client, valid).await?;
    }
    for checked in &mut policies {
        if let Some(policy) = &checked.policy {
            let (faults, warnings) = known.missing(policy);
            if !config.direct.probes() {
                checked.faults = feasibility::faults(&policy.spec);
            }
            checked.faults.extend(faults);
            checked.warnings.extend(warnings);
            checked.warnings.extend(known.hazards(policy));
            checked.valid = checked.faults.is_empty();
            checked.policy.take_if(|_| !checked.valid);
        }
        checked.sources = checked
            .policy
            .iter()
            .flat_map(|it| sources(it, &config))
            .collect();
    }
    // A configuration with no Prometheus leaves nothing to ask, unless the policy needs one.
    let asks = |checked: &&mut Checked| {
        let metrics = checked.policy.as_ref().map(|it| &it.spec.metrics);
        let needs_one = !config.direct.enabled || metrics.is_some_and(|it| it.needs_prometheus());
        args.prometheus.is_given() && (needs_one || !config.sources.is_empty())
    };
    stream::iter(policies.iter_mut().filter(asks))
        .map(Ok)
        .try_for_each_concurrent(POLICIES_AT_ONCE, |checked| {
            inspect(checked, &manifests.others, &args.prometheus)
        })
        .await?;
    let results = CheckResults {
        ok: manifests.unreadable.is_empty()
            && !policies.is_empty()
            && policies.iter().all(Checked::passes),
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

/// Where the operator would read the policy's signals, under this configuration.
fn sources(policy: &StarvationPolicy, config: &Config) -> Vec<SourceStatus> {
    let (spec, providers) = (&policy.spec, &config.providers);
    let ingress = spec.ingress.as_ref().map(|it| it.provider);
    let ingress = ingress.map(|it| (providers.get(it).series(), providers.describe_proxies(it)));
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

async fn inspect(
    checked: &mut Checked,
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

fn check(Manifest { file, object }: Manifest, default_namespace: &str) -> Checked {
    let metadata = |field| {
        object["metadata"][field]
            .as_str()
            .filter(|text| !text.is_empty())
    };
    let namespace = metadata("namespace")
        .unwrap_or(default_namespace)
        .to_owned();
    let name = metadata("name").unwrap_or_default().to_owned();
    let warnings = empty_fields(&object["spec"]);
    let (policy, faults) = match policy::admit(object) {
        Ok(mut policy) => {
            policy.metadata.namespace = Some(namespace.clone());
            (Some(policy), Vec::new())
        }
        Err(faults) => (None, faults),
    };
    Checked {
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

/// `rateLimit:` with nothing after it looks like `rateLimit: {}`, and means the opposite.
/// An empty `mode:`, as from a template's missing value, enforces.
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
