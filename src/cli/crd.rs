//! `unstarve crd`

use std::process::ExitCode;

use super::output;
use crate::{io::yaml, policy};

#[derive(clap::Args)]
pub struct Args {
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let crd = policy::definition();
    match args.output {
        Format::Yaml => output::print(yaml::to_string(&crd)?)?,
        Format::Json => output::print_json(&crd)?,
    }
    Ok(ExitCode::SUCCESS)
}
