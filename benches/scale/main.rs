//! The operator's cost and reaction time with many policies, on a real API server and a real
//! Prometheus. No pod runs: their objects are stored, and one exporter speaks for them all.

mod exporter;
mod fleet;
mod meters;
mod reaction;
#[path = "../../tests/cluster/support/mod.rs"]
mod support;

use std::{num::NonZeroUsize, process::ExitCode, time::Instant};

use clap::Parser;

use self::{exporter::Exporter, fleet::Fleet, meters::Meters, support::*};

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
    /// Seconds between scrapes
    #[arg(long, default_value_t = 15)]
    interval: u32,
    /// Seconds over which the healthy state is measured
    #[arg(long, default_value_t = 60)]
    window: u32,
    /// Cargo passes it
    #[arg(long = "bench", hide = true)]
    _bench: bool,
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
    say("waiting for Prometheus");
    let exporter = Exporter::start(&fleet, args.interval).await;

    say("starting the operator, and waiting until every policy is healthy");
    let (mut operator, address) = start_operator(&cluster);
    let meters = Meters::new(&operator, address, cluster.client().await);
    meters
        .until_settled(args.policies, secs(args.interval))
        .await;
    say("measuring the healthy state");
    let healthy = meters.measure(secs(args.window)).await;
    say("starving services");
    let starving = args.starving.min(args.policies);
    let reaction = reaction::measure(&cluster, &exporter, starving).await;
    let peak_mib = meters.peak_mib();

    say("replacing the operator");
    operator.terminate().await;
    let (successor, address) = start_operator(&cluster);
    let meters = Meters::new(&successor, address, cluster.client().await);
    let restart = meters.time_until_judged(args.policies).await;
    let peak_mib = peak_mib.max(meters.peak_mib());
    // The two share a log.
    let leases_lost = successor.log().matches("lost the lease").count() as f64;

    // The targets are those for 1,000 policies, and grow in proportion above that.
    let scale = (args.policies as f64 / 1000.0).max(1.0);
    let rows = [
        ("Resident memory, MiB", healthy.resident_mib, 80.0),
        ("Peak resident memory, MiB", peak_mib, 80.0),
        ("CPU, cores", healthy.cores, 0.1),
        ("Prometheus queries a second", healthy.queries, 10.0),
        ("API writes a second", healthy.writes, 2.0),
        ("Seconds to the first remedy, p99", reaction.first, 3.0),
        ("Times the lease was lost", leases_lost, 0.0),
    ];
    println!(
        "{} policies, scraped every {} s; {starving} starving",
        args.policies, args.interval
    );
    println!("{:<36}{:>10}{:>10}", "Measure", "Result", "Target");
    let mut missed = false;
    for (name, result, target) in rows {
        let (target, mark) = (
            target * scale,
            if result > target * scale {
                "  missed"
            } else {
                ""
            },
        );
        missed |= result > target;
        println!("{name:<36}{result:>10.3}{target:>10.1}{mark}");
    }
    for (name, result) in [
        ("Seconds to both remedies, p99", reaction.both),
        ("Seconds from a restart to verdicts", restart.as_secs_f64()),
        ("Prometheus's CPU, cores", healthy.prometheus_cores),
    ] {
        println!("{name:<36}{result:>10.3}");
    }
    ExitCode::from(u8::from(missed))
}

fn start_operator(cluster: &Cluster) -> (Process, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = cluster.command(unstarve());
    command.args(["run", "--leader-elect", "--listen", &address]);
    command.args(["--prometheus-url", &prometheus_url()]);
    command.envs(allocator_settings());
    (Process::spawn("operator", &mut command), address)
}

/// Those of the image.
fn allocator_settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../../Dockerfile").lines();
    let settings = lines.filter_map(|line| line.strip_prefix("ENV "));
    let settings = settings.flat_map(str::split_whitespace);
    settings
        .filter(|setting| setting.starts_with("MALLOC_"))
        .filter_map(|setting| setting.split_once('='))
}
