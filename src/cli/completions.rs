//! `unstarve completions`

use std::process::ExitCode;

use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will load the script
    shell: Shell,
}

pub async fn run(args: Args, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // The script goes into a buffer first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "unstarve", &mut script);
    super::output::print(String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
