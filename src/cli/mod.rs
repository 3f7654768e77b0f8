//! Argument parsing, and one file per command.

mod check;
mod completions;
mod crd;
mod explain;
mod flags;
mod hazards;
mod listing;
mod manifest_routes;
mod manifests;
mod output;
mod progress;
mod release;
mod replay;
mod reporting;
mod run;
mod sidecar;
mod simulate;
mod suggest;

use std::{ffi::OsString, path::Path, process::ExitCode};

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::report::text::BAD;

/// Recognises thread-pool starvation, then adds replicas and limits traffic at the ingress.
#[derive(Parser)]
#[command(
    name = "unstarve",
    version,
    max_term_width = 100,
    after_help = "Exit status: 0 on success, 1 on failure, 2 for a mistake on the command line."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    Run(run::Args),
    /// Print a policy in Observe mode for each workload that has none
    Suggest(suggest::Args),
    /// Validate policy files, and show what their signals read
    Check(check::Args),
    /// Print the manifests that put HAProxy in front of each of a workload's pods, or take it away
    Sidecar(sidecar::Args),
    /// Watch an incident being handled, on a simulated service. Needs no cluster
    Simulate(simulate::Args),
    /// Show what a policy would have said about the past, or rank several. Needs a Prometheus, and no cluster
    Replay(replay::Args),
    /// Show a policy's live diagnosis, its recent episodes and advice for the code, or list all, the worst first
    Explain(explain::Args),
    /// With no operator running: lift limits, restore autoscalers' minimums and drop finalizers
    Release(release::Args),
    /// Print the StarvationPolicy CustomResourceDefinition
    Crd(crd::Args),
    /// Print a completion script for a shell
    #[command(visible_alias = "completion")]
    Completions(completions::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Suggest(args) => suggest::run(args).await,
            Self::Check(args) => check::run(args).await,
            Self::Sidecar(args) => sidecar::run(args).await,
            Self::Simulate(args) => simulate::run(args).await,
            Self::Replay(args) => replay::run(args).await,
            Self::Explain(args) => explain::run(args).await,
            Self::Run(args) => run::run(args).await,
            Self::Release(args) => release::run(args).await,
            Self::Crd(args) => crd::run(args).await,
            Self::Completions(args) => completions::run(args, Cli::command()).await,
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let command = parse(std::env::args_os().collect()).command;
    // This fails only if a provider is already installed, which does no harm.
    #[expect(deprecated, reason = "ring is the provider that kube is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = tokio::runtime::Runtime::new()
        .context("cannot start the async runtime")
        .and_then(|runtime| {
            let outcome = runtime.block_on(command.run());
            // A name lookup that hangs must not keep a finished command from exiting.
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|error| {
        anstream::eprintln!("{BAD}error:{BAD:#} {error:#}");
        ExitCode::FAILURE
    })
}

fn parse(arguments: Vec<OsString>) -> Cli {
    let mut command = Cli::command();
    let program = arguments.first().map(Path::new).and_then(Path::file_stem);
    if program.is_some_and(|program| program == "kubectl-unstarve") {
        command = command.bin_name("kubectl unstarve");
    }
    Cli::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}
