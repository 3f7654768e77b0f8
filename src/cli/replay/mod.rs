//! `unstarve replay`

pub(super) mod past;
mod pods;
mod ranking;
pub(super) mod when;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{bail, ensure};
use serde_json::json;

use self::{
    past::{DISCLAIMER, Replay},
    ranking::Ranking,
    when::TimeArg,
};
use super::flags::PrometheusArgs;
use super::manifests::Manifests;
use super::reporting::{ReportArgs, full_name};
use super::{manifest_routes, progress};
use crate::decide::Settings;
use crate::decide::law::Episode;

use crate::report::advice::{Eviction, Facts, advise};
use crate::report::{Clock, Report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  unstarve replay -f policy.yaml --prometheus-url http://localhost:9090 --from 7d
  unstarve replay -f policies/ --prometheus-url http://localhost:9090 --from 7d
  unstarve replay -f policy.yaml --prometheus-url http://localhost:9090 \\
      --from 2026-01-06T13:00:00Z --to 2026-01-06T15:00:00Z --html tuesday.html")]
pub struct Args {
    /// A manifest, a folder of them, or - for standard input. Routes among them show which Services to read
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Which policy, if the files hold several: NAME or NAMESPACE/NAME [default: rank them all]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// The namespace of a policy that names none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// The start: RFC 3339, or how long ago, such as 90m or 7d
    #[arg(long, value_name = "TIME", default_value = "24h")]
    #[arg(value_parser = TimeArg::parse, allow_hyphen_values = true)]
    from: TimeArg,
    /// The end, in the same forms
    #[arg(long, value_name = "TIME", default_value = "now")]
    #[arg(value_parser = TimeArg::parse, allow_hyphen_values = true)]
    to: TimeArg,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (from, to) = when::range(args.from, args.to)?;
    let manifests = Manifests::read(&args.files);
    if manifests.policies.len() > 1 && args.policy.is_none() {
        ensure!(
            args.report.html.is_none(),
            "--html shows one policy: choose it with --policy"
        );
        // A bad configuration is reported once here, and not again for each policy.
        args.prometheus.load()?;
        let ranking = Ranking::of(&manifests, &args.namespace, &args.prometheus, from..to).await;
        return ranking.emit(args.report.output.output);
    }
    let mut policy = manifests.one_policy(args.policy.as_deref())?;
    policy.metadata.namespace.get_or_insert(args.namespace);
    let source = args.prometheus.source_for(&policy)?;
    let backends = manifest_routes::backends(&policy, &manifests.others);
    let progress = progress::bar((to - from) as u64, "Reading");
    let replay = Replay::run(&source, &policy, &backends, from..to, &progress).await?;
    drop(progress);
    let (name, range) = (full_name(&policy), Clock::Utc.range(from, to));
    // Missing data is an error, because a report of no episodes would suggest a healthy service.
    if let Some(cause) = replay.why_no_verdict() {
        bail!("found nothing to replay for {name} from {range}: {cause}");
    }

    let last = replay.timeline.points.last();
    let advice = advise(&Facts {
        runtime: policy.spec.runtime,
        capacity: replay.record.capacity(),
        eviction: (policy.spec.eviction.as_ref()).map_or(Eviction::Off, |_| Eviction::On),
        takes_stacks: policy.spec.stacks.is_some(),
        replicas: last.and_then(|point| point.replicas),
        episodes: &replay.episodes,
        points: &replay.timeline.points,
        ..Facts::default()
    });
    let report = Report {
        title: format!("Replay of {name}"),
        summary: format!("From {range}, {}", outcome(&replay.episodes)),
        runtime: policy.spec.runtime,
        until: to,
        latency_objective: Settings::from(&policy.spec).latency_objective,
        advice,
        notes: [vec![DISCLAIMER.into()], replay.notes()].concat(),
        timeline: replay.timeline,
        episodes: replay.episodes,
        ..Report::default()
    };
    let head = json!({
        "namespace": policy.metadata.namespace,
        "name": policy.metadata.name,
        "from": Clock::Utc.json(from),
        "to": Clock::Utc.json(to),
    });
    args.report.emit(&report, head)?;
    Ok(ExitCode::SUCCESS)
}

fn outcome(episodes: &[Episode]) -> String {
    let Some(first) = episodes.first() else {
        return "this policy would not have fired.".into();
    };
    let (start, verdict) = (Clock::Utc.moment(first.start), first.verdict);
    match episodes.len() {
        1 => format!("this policy would have fired once: on {start}, as {verdict}."),
        many => {
            format!("this policy would have fired {many} times, first on {start}, as {verdict}.")
        }
    }
}
