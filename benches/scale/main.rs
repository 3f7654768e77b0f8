//! The operator's cost and reaction time with many policies, on a real API server. No pod runs:
//! their objects are stored, and this program answers for them, directly or through Prometheus.

mod direct;
mod exporter;
mod fleet;
mod meters;
mod reaction;
mod report;
#[path = "../../tests/cluster/support/mod.rs"]
mod support;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Instant,
};

use clap::Parser;
use k8s_openapi::api::{core::v1::Service, networking::v1::Ingress};
use serde_json::json;

use self::{
    direct::Pages, exporter::Exporter, fleet::Fleet, meters::Meters, report::Report, support::*,
};

#[derive(Parser)]
#[command(name = "make bench-scale", bin_name = "make bench-scale ARGS=")]
struct Args {
    /// Each has 5 pods
    #[arg(long, default_value_t = 1000)]
    policies: usize,
    /// How many policies share a namespace
    #[arg(long, default_value = "10")]
    per_namespace: NonZeroUsize,
    /// How many services starve at once
    #[arg(long, default_value_t = 100)]
    starving: usize,
    /// The size of each proxy's page; it grows if the policies' services need more
    #[arg(long, default_value_t = 5.0, conflicts_with = "prometheus")]
    page_megabytes: f64,
    /// Read Prometheus alone, in place of the proxies and the pods
    #[arg(long)]
    prometheus: bool,
    /// Seconds between Prometheus's scrapes
    #[arg(long, default_value_t = 15, requires = "prometheus")]
    interval: u32,
    /// Seconds over which the healthy state is measured [default: 35, or 60 with --prometheus]
    #[arg(long)]
    window: Option<u32>,
    /// Cargo passes it
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

enum Source {
    Direct(Arc<Pages>),
    Prometheus(Exporter),
}

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::parse();
    let started = Instant::now();
    let say = |step: &str| eprintln!("[{:4.0} s] {step}", started.elapsed().as_secs_f64());
    let namespaces = args.policies.div_ceil(args.per_namespace.get());
    let fleet = Fleet::of(args.policies, namespaces);

    say("starting an API server");
    let server = ApiServer::start().await;
    let cluster = server.cluster();
    say("storing the workloads, pods, routes and policies");
    fleet.store(&cluster).await;
    say("serving their metrics");
    let (source, pause, window) = if args.prometheus {
        let exporter = Exporter::start(&fleet, args.interval).await;
        (Source::Prometheus(exporter), args.interval, 60)
    } else {
        fleet.store_proxies(&cluster).await;
        let pages = Pages::serve(&fleet, &cluster, (args.page_megabytes * 1e6) as usize).await;
        // Long enough for two reads of every calm pod.
        (Source::Direct(pages), 2, 35)
    };

    say("starting the operator, and waiting until every policy is healthy");
    let config = write_config(&source);
    let (mut operator, address) = start_operator(&cluster, &config);
    let meters = Meters::new(&operator, address, cluster.client().await);
    meters.until_settled(args.policies, secs(pause)).await;
    say("measuring the healthy state");
    if let Source::Direct(pages) = &source {
        pages.take_rates();
    }
    let healthy = meters.measure(secs(args.window.unwrap_or(window))).await;
    say("starving services");
    let starving = args.starving.min(args.policies);
    // The targets are those for 1,000 policies, and grow in proportion above that.
    let scale = (args.policies as f64 / 1000.0).max(1.0);
    let mut report = Report::default();
    let (mib, cores, reaction) = match &source {
        Source::Direct(pages) => {
            report.add_reads(pages);
            let starve = async { pages.starve(starving) };
            let reaction = reaction::measure::<Service>(&cluster, starving, starve).await;
            report.add("Seconds to the first remedy, p99", reaction.first);
            (120.0, 0.25, reaction)
        }
        Source::Prometheus(exporter) => {
            report.add("Seconds between scrapes", args.interval.into());
            report.add("Prometheus's CPU, cores", healthy.prometheus_cores);
            report.check("Prometheus queries a second", healthy.queries, 10.0 * scale);
            // With no pod to show Traefik's version, the limit goes on the Ingress.
            let starve = exporter.starve(starving);
            let reaction = reaction::measure::<Ingress>(&cluster, starving, starve).await;
            report.check(
                "Seconds to the first remedy, p99",
                reaction.first,
                3.0 * scale,
            );
            (80.0, 0.1, reaction)
        }
    };
    let peak_mib = meters.peak_mib();

    say("replacing the operator");
    operator.terminate().await;
    let (successor, address) = start_operator(&cluster, &config);
    let meters = Meters::new(&successor, address, cluster.client().await);
    let restart = meters.time_until_judged(args.policies).await;
    let peak_mib = peak_mib.max(meters.peak_mib());
    // The first operator and its successor write to the same log.
    let leases_lost = successor.log().matches("lost the lease").count() as f64;
    say("done");

    report.add("Seconds to both remedies, p99", reaction.both);
    report.add("Seconds from a restart to verdicts", restart.as_secs_f64());
    report.check("Resident memory, MiB", healthy.resident_mib, mib * scale);
    report.check("Peak resident memory, MiB", peak_mib, mib * scale);
    report.check("CPU, cores", healthy.cores, cores * scale);
    report.check("API writes a second", healthy.writes, 2.0 * scale);
    report.check("Times the lease was lost", leases_lost, 0.0);
    print!("{} policies; {starving} starving\n{report}", args.policies);
    ExitCode::from(u8::from(report.has_missed()))
}

fn write_config(source: &Source) -> PathBuf {
    let config = match source {
        Source::Direct(_) => json!({}),
        Source::Prometheus(_) => {
            json!({"direct": {"enabled": false}, "sources": {"default": {"url": prometheus_url()}}})
        }
    };
    let file = lab_dir().join("operator.json");
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

fn start_operator(cluster: &Cluster, config: &Path) -> (Process, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = cluster.command(unstarve());
    command.args(["run", "--leader-elect", "--listen", &address]);
    command.arg("--config").arg(config);
    command.envs(allocator_settings());
    (Process::spawn("operator", &mut command), address)
}

/// The allocator's settings, as in the operator's image.
fn allocator_settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../../Dockerfile").lines();
    let settings = lines.filter_map(|line| line.strip_prefix("ENV "));
    let settings = settings.flat_map(str::split_whitespace);
    settings
        .filter(|setting| setting.starts_with("MALLOC_"))
        .filter_map(|setting| setting.split_once('='))
}
