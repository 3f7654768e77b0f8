//! `unstarve explain`

mod episodes;
mod fleet;
mod freshness;
mod history;
mod readiness;
mod status;

use std::process::ExitCode;

use anyhow::{Context, bail};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::flags::{KubeArgs, PrometheusArgs};
use super::progress;
use super::replay::past::Replay;
use super::replay::when::{self, TimeArg};
use super::reporting::{ReportArgs, full_name};
use crate::decide::Settings;
use crate::decide::law::Record;
use crate::policy::{
    LimitWhen, PolicyKey, PolicySpec, Signal, StarvationPolicy, UnixTime, Verdict,
};
use crate::report::advice::{Facts, advise};
use crate::report::{LimitTotal, Point, Report};
use crate::{ingress, metrics};

const DEFAULT_SINCE: TimeArg = TimeArg::Ago(3.0 * 3600.0);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  unstarve explain -A
  unstarve explain -A --since 7d --prometheus-url http://localhost:9090 --html week.html
  unstarve explain orders -n shop
  unstarve explain orders -n shop --prometheus-url http://localhost:9090 --html orders.html")]
pub struct Args {
    /// The StarvationPolicy [default: a line for each in the namespace, the worst first]
    name: Option<String>,
    /// A line for each policy in every namespace, the worst first
    #[arg(short = 'A', long, conflicts_with_all = ["name", "namespace"])]
    all_namespaces: bool,
    /// How far back to look: a span such as 90m or 7d, or an RFC 3339 time. With no name, it lists
    /// the episodes since then, and says which policies are ready for Enforce [default: 3h]
    #[arg(long, value_name = "TIME", value_parser = TimeArg::parse)]
    since: Option<TimeArg>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    kube: KubeArgs,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (from, now) = when::range(args.since.unwrap_or(DEFAULT_SINCE), TimeArg::Ago(0.0))?;
    let client = args.kube.client().await?;
    let Some(name) = &args.name else {
        let fleet = fleet::Fleet::list(&client, args.all_namespaces).await?;
        if args.since.is_some() || args.report.html.is_some() || args.prometheus.is_given() {
            history::run(&fleet, from..now, &args.prometheus, &args.report).await?;
        } else {
            fleet.print(args.report.output.output)?;
        }
        return Ok(ExitCode::SUCCESS);
    };
    let policy = fetch(client.clone(), name).await?;
    let name = full_name(&policy);
    let Some(status) = &policy.status else {
        bail!("{name} has no status yet: is the operator running, and watching that namespace?");
    };
    let stale = freshness::staleness(status, now, freshness::count_policies(&client).await);
    let mut report = Report {
        title: name,
        verdict: Some(stale.map_or(status.verdict, |_| Verdict::Unknown)),
        summary: freshness::message(status, stale),
        table: status::table(&policy, status, now),
        routes: status::routes(status),
        runtime: policy.spec.runtime,
        actions: status.actions.clone(),
        until: now,
        latency_objective: Settings::from(&policy.spec).latency_objective,
        notes: status::notes(&policy, status),
        ..Report::default()
    };
    let record = Record::read(&status.record);
    report.episodes = episodes::episodes(status, &record);

    let history = if !has_latency_in_prometheus(&policy.spec) {
        let note = "There are no charts, because Prometheus does not scrape the sidecars. The \
                    dashboard shows the operator's own record of this service.";
        (report.notes).extend(args.prometheus.is_given().then(|| note.into()));
        Ok(())
    } else if args.prometheus.is_given() {
        add_history(&mut report, &args.prometheus, &policy, from).await
    } else {
        let hint = "Add `--prometheus-url URL` for charts, and for advice that rests on more than \
                    the latest reading.";
        report.notes.push(hint.into());
        Ok(())
    };

    let limit = policy.spec.rate_limit.as_ref();
    report.advice = advise(&Facts {
        runtime: policy.spec.runtime,
        verdict: report.verdict.unwrap_or_default(),
        capacity: record.capacity(),
        replicas: status::resting_replicas(status),
        limit_stands: limit.is_some_and(|limit| limit.when == LimitWhen::Always),
        episodes: &report.episodes,
        points: &report.timeline.points,
        latest: stale.is_none().then(|| status::latest(status)),
        namespace: policy.metadata.namespace.as_deref(),
        eviction: episodes::eviction(&policy, status),
        takes_stacks: policy.spec.stacks.is_some(),
    });
    let head = json!({
        "namespace": policy.metadata.namespace,
        "name": policy.metadata.name,
        "verdict": status.verdict,
        "message": status.message,
        "updatedAt": status.updated_at,
        "stale": stale.is_some(),
        "conditions": status.conditions,
        "mode": status.mode.unwrap_or(policy.spec.mode),
        "routes": status.routes,
        "replicas": status.replicas,
        "desiredReplicas": status.desired_replicas,
        "limit": status.limit,
        "capacity": status.capacity,
        "vitals": status.vitals,
    });
    args.report.emit(&report, head)?;
    // The error is returned only after the report, because a diagnosis without charts is still
    // useful.
    history.context("cannot read the history")?;
    Ok(ExitCode::SUCCESS)
}

/// False if only the operator's own sidecars measure the latency.
fn has_latency_in_prometheus(spec: &PolicySpec) -> bool {
    (spec.ingress.as_ref()).is_none_or(|own| ingress::series(own.provider).is_some())
        || spec.metrics.queries.contains_key(&Signal::Latency)
}

async fn fetch(client: kube::Client, name: &str) -> anyhow::Result<StarvationPolicy> {
    let namespace = client.default_namespace().to_owned();
    let api = Api::<StarvationPolicy>::default_namespaced(client);
    let context = || format!("cannot read the policy {namespace}/{name}");
    if let Some(policy) = api.get_opt(name).await.with_context(context)? {
        return Ok(policy);
    }
    match api.list_metadata(&Default::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => {
            bail!("this cluster has no StarvationPolicy resource: is unstarve installed?")
        }
        Ok(others) if !others.items.is_empty() => {
            let names: Vec<_> = others.iter().take(20).map(ResourceExt::name_any).collect();
            let names = names.join(", ");
            bail!("there is no policy {name} in the namespace {namespace}, which has {names}")
        }
        _ => bail!("there is no policy {name} in the namespace {namespace}; -n chooses another"),
    }
}

/// Adds a timeline of the workload's metrics, with the verdicts and limits that the operator
/// exported at each time.
async fn add_history(
    report: &mut Report,
    prometheus: &PrometheusArgs,
    policy: &StarvationPolicy,
    from: UnixTime,
) -> anyhow::Result<()> {
    let source = prometheus.source_for(policy)?;
    let progress = progress::bar((report.until - from) as u64, "Reading");
    let replay = Replay::run(&source, policy, &[], from..report.until, &progress).await?;
    if let Some(cause) = replay.why_no_verdict() {
        bail!("{cause}");
    }
    let journal = metrics::journal(&source, &PolicyKey::of(policy), from, report.until).await?;
    if journal.is_empty() {
        let note = "This Prometheus does not hold the operator's own metrics, so past limits are \
                    not shown, and past verdicts are worked out afresh.";
        report.notes.push(note.into());
    }
    let points = replay.timeline.points.iter().map(|point| {
        let entry = journal.at(point.at);
        Point {
            verdict: entry.verdict.unwrap_or(point.verdict),
            limit: entry.limit.map(|(kind, total)| LimitTotal { kind, total }),
            proposed_replicas: None,
            proposed_limit: None,
            ..*point
        }
    });
    // The timeline starts at the first data, so that the charts of a new service are not mostly
    // blank.
    let points =
        points.skip_while(|point| point.replicas.is_none() && point.verdict == Verdict::Unknown);
    report.timeline.points = points.collect();
    Ok(())
}
