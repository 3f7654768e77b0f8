//! `unstarve simulate`

mod actions;
mod comparison;
mod setup;

use std::{path::PathBuf, process::ExitCode};

use serde_json::json;

use self::{comparison::Comparison, setup::Setup};
use super::{
    manifests::Manifests,
    output::{self, Format},
    reporting::ReportArgs,
};
use crate::report::text::{BOLD, DIM};
use crate::simulate::Scenario;

const NEXT_STEPS: &str =
    "Try --html FILE for charts, --list for other incidents, --help to use your own.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  unstarve simulate
  unstarve simulate elastic --html elastic.html
  unstarve simulate --print > mine.yaml    # then put in your own numbers
  unstarve simulate mine.yaml -f policy.yaml")]
pub struct Args {
    /// A built-in scenario, or a YAML file with your own numbers
    #[arg(default_value = "spike")]
    scenario: String,
    /// List the built-in scenarios
    #[arg(long, conflicts_with_all = ["scenario", "print", "files", "html"])]
    list: bool,
    /// Print the scenario's numbers, as a start for a file of your own
    #[arg(long, conflicts_with_all = ["files", "html"])]
    print: bool,
    /// The policy to simulate: a manifest, or - for standard input [default: one with both remedies]
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Which policy, if the files hold several: NAME or NAMESPACE/NAME
    #[arg(long, value_name = "NAME", requires = "files")]
    policy: Option<String>,
    #[command(flatten)]
    report: ReportArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.report.output.output;
    if args.list {
        list(format)?;
    } else if args.print {
        let scenario = setup::scenario(&args.scenario)?;
        match format {
            Format::Text => output::print(crate::io::yaml::to_string(&scenario)?)?,
            Format::Json => output::print_json(&scenario)?,
        }
    } else {
        let mut setup = Setup::new(setup::scenario(&args.scenario)?);
        if !args.files.is_empty() {
            setup.adopt(&Manifests::read(&args.files).one_policy(args.policy.as_deref())?)?;
        }
        let comparison = Comparison::run(setup);
        args.report.emit(&comparison.report(), comparison.json())?;
        // The result is repeated at the end, because the table may have scrolled off the screen.
        if format == Format::Text {
            let headline = comparison.headline();
            output::print(format!(
                "\n{BOLD}{headline}{BOLD:#}\n{DIM}{NEXT_STEPS}{DIM:#}\n"
            ))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(format: Format) -> anyhow::Result<()> {
    let scenarios = Scenario::built_in();
    if format == Format::Json {
        return output::print_json(&json!({ "scenarios": scenarios }));
    }
    let lines = scenarios.iter();
    let lines = lines.map(|scenario| format!("{:8} {}\n", scenario.name, scenario.about));
    output::print(lines.collect::<String>())
}
