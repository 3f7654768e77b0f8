//! Races unstarve against Kubernetes' own autoscaler on a real cluster. `make bench` runs it, and
//! `make demo` runs it with `--demo`.

mod chain;
mod chart;
mod contender;
mod demo;
mod external_metrics;
mod heat;
mod machine;
mod overhead;
mod report;
mod result;
#[path = "../../tests/cluster/support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use k8s_openapi::jiff::Timestamp;

use contender::Entry;
use result::Trial;

/// Plays incidents on the sample service, with the contenders side by side under the same load.
#[derive(Parser)]
#[command(name = "make bench ARGS=", after_help = contender::help())]
struct Options {
    /// What to run, as SCENARIO[,...][:CONTENDER[,...]].
    #[arg(default_value = "all")]
    entries: Vec<String>,

    /// Seeds the load.
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// Run everything this many times, each with the next seed, and report the median and range.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    runs: u64,

    /// End each load after this many seconds: a quick trial, or a shorter `calm`.
    #[arg(long)]
    seconds: Option<u32>,

    /// The CPU that one heat may be expected to use at its peak [default: 55% of the machine].
    #[arg(long)]
    cores: Option<f64>,

    /// Where the results go [default: target/bench/TIME].
    #[arg(long)]
    out: Option<PathBuf>,

    /// Only print the heats. Needs no cluster.
    #[arg(long)]
    plan: bool,

    /// Only write one report from the folders of earlier runs. Each seed counts as a run, and of
    /// two with one seed the later wins. Needs no cluster.
    #[arg(long, num_args = 1.., value_name = "FOLDER")]
    merge: Vec<PathBuf>,

    /// Show one rescue live, with the operator installed by the chart.
    #[arg(long)]
    demo: bool,

    /// Play the incidents of a call chain, with and without the operator.
    #[arg(long)]
    chain: bool,

    /// Only measure the memory and the latency that the sidecar adds to a pod.
    #[arg(long)]
    overhead: bool,

    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if options.demo {
        demo::run(options.seconds).await;
        return Ok(ExitCode::SUCCESS);
    }
    if options.chain {
        chain::run().await;
        return Ok(ExitCode::SUCCESS);
    }
    if options.overhead {
        overhead::run().await?;
        return Ok(ExitCode::SUCCESS);
    }
    let time = Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
    let default = support::repository().join("target/bench").join(time);
    let out = options.out.clone().unwrap_or(default);
    if !options.merge.is_empty() {
        report::write(&out, &Trial::load_all(&options.merge)?)?;
        return Ok(ExitCode::SUCCESS);
    }

    let entries = Entry::parse_all(&options.entries)?;
    let heats = heat::pack(entries, options.cores.unwrap_or(0.55 * machine::cores()));
    for (index, heat) in heats.iter().enumerate() {
        println!("Heat {}: {heat}", index + 1);
    }
    if options.plan {
        return Ok(ExitCode::SUCCESS);
    }

    std::fs::create_dir_all(&out)?;
    let metrics = external_metrics::Adapter::start().await;
    let mut trials = Vec::new();
    for seed in (0..options.runs).map(|run| options.seed.wrapping_add(run)) {
        for (index, heat) in heats.iter().enumerate() {
            println!(
                "Starting heat {} of {}, seed {seed}",
                index + 1,
                heats.len()
            );
            trials.extend(heat.run(seed, options.seconds, &metrics, &out).await?);
            report::write(&out, &trials)?;
        }
    }
    let void = trials.iter().filter(|trial| trial.is_void()).count();
    if void > 0 {
        eprintln!("{void} results are void, because the machine was full; lower --cores");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
