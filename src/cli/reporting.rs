//! What `simulate`, `replay` and `explain` share: naming a policy, and putting out a report.

use std::path::PathBuf;

use anyhow::Context;
use kube::ResourceExt;
use serde::Serialize;

use super::output::{self, Format, OutputArgs};
use crate::ingress;
use crate::metrics::IngressPreset;
use crate::policy::StarvationPolicy;
use crate::report::history::{self, History};
use crate::report::{Report, html, json, terminal};

#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub output: OutputArgs,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

impl ReportArgs {
    /// Prints the report, and writes the web page if one was asked for. `head` holds the JSON
    /// fields that only this command has.
    pub fn emit(&self, report: &Report, head: impl Serialize) -> anyhow::Result<()> {
        // The report is printed first, so that a long replay is not lost if the file cannot be
        // written.
        match self.output.output {
            Format::Text => output::print(terminal::render(report))?,
            Format::Json => output::print_json(&json::document(report, head))?,
        }
        self.write_page(|| html::render(report))
    }

    /// Like [`Self::emit`], for the history of many policies.
    pub fn emit_history(&self, report: &History) -> anyhow::Result<()> {
        match self.output.output {
            Format::Text => output::print(history::terminal::render(report))?,
            Format::Json => output::print_json(&history::json::document(report))?,
        }
        self.write_page(|| Ok(history::html::render(report)))
    }

    fn write_page(&self, render: impl FnOnce() -> anyhow::Result<String>) -> anyhow::Result<()> {
        if let Some(path) = &self.html {
            std::fs::write(path, render()?)
                .with_context(|| format!("cannot write {}", path.display()))?;
            anstream::eprintln!("Wrote {}", path.display());
        }
        Ok(())
    }
}

pub fn full_name(policy: &StarvationPolicy) -> String {
    match policy.namespace() {
        Some(namespace) => format!("{namespace}/{}", policy.name_any()),
        None => policy.name_any(),
    }
}

/// The series that the policy's ingress exports.
pub fn ingress_preset(policy: &StarvationPolicy) -> Option<&'static IngressPreset> {
    ingress::series(policy.spec.ingress.as_ref()?.provider)
}
