//! The report of `check`, for a person.

use std::fmt::{Display, Formatter, Result};

use super::results::{CheckResults, CheckedPolicy};
use super::signals::{SignalLine, SignalReport, SignalUnit};

use crate::policy::{Reason, Signal};
use crate::publish::units;
use crate::report::text::{BAD, BOLD, DIM, GOOD, WARN, printable};

impl Display for CheckResults {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for checked in &self.policies {
            write!(f, "{checked}")?;
        }
        for unreadable in &self.unreadable {
            writeln!(f, "{BAD}error:{BAD:#} {}", printable(unreadable))?;
        }
        let valid = self.policies.iter().filter(|checked| checked.valid).count();
        match self.policies.len() {
            0 if !self.unreadable.is_empty() => return Ok(()),
            0 => write!(f, "{BAD}error:{BAD:#} found no StarvationPolicy")?,
            all => write!(f, "{valid} valid, {} invalid", all - valid)?,
        }
        let passing = self
            .policies
            .iter()
            .filter(|checked| checked.passes())
            .count();
        if passing < valid {
            write!(f, "; {} cannot be measured", valid - passing)?;
        }
        match self.skipped {
            0 => writeln!(f),
            1 => writeln!(f, "; skipped 1 object of another kind"),
            skipped => writeln!(f, "; skipped {skipped} objects of other kinds"),
        }
    }
}

impl Display for CheckedPolicy {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (style, state) = if self.valid {
            (GOOD, "valid")
        } else {
            (BAD, "invalid")
        };
        let name = if self.name.is_empty() {
            "(no name)"
        } else {
            &self.name
        };
        let policy = printable(format!("{}: {}/{name}", self.file, self.namespace));
        writeln!(f, "{policy} is {style}{state}{style:#}")?;
        for fault in &self.faults {
            writeln!(f, "  {}", printable(fault))?;
        }
        for warning in &self.warnings {
            writeln!(f, "  {WARN}warning:{WARN:#} {}", printable(warning))?;
        }
        for source in &self.sources {
            let signals: Vec<_> = source.signals.iter().map(Signal::to_string).collect();
            let every = source
                .interval
                .iter()
                .map(|interval| format!(", every {interval}"));
            let every: String = every.collect();
            let heading = format!("  From {:?}{every}: {}", source.source, signals.join(", "));
            writeln!(f, "{}", heading.trim_end())?;
            if let Some(message) = &source.message {
                writeln!(f, "    {DIM}{}{DIM:#}", printable(message))?;
            }
        }
        match &self.inspection {
            Some(inspection) => writeln!(f, "{inspection}"),
            None => Ok(()),
        }
    }
}

impl Display for SignalReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        // If the source has failed, every signal is empty for the same reason, so only the problem
        // is shown.
        let source_has_failed = self.problem.iter().any(|problem| {
            matches!(
                problem.reason,
                Reason::SourceNotFound
                    | Reason::SourceNotAllowed
                    | Reason::SourceUnavailable
                    | Reason::SourceUnauthorized
            )
        });
        if !source_has_failed && !self.signals.is_empty() {
            write!(f, "  Pods found: {}", self.pods.len())?;
            if let Some(interval) = self.scrape_interval_seconds {
                write!(f, ". Scrape interval: {interval} s")?;
            }
            if let Some(family) = self.runtime_family {
                write!(f, ". Runtime metrics: {family}")?;
            }
            writeln!(
                f,
                ".\n  {BOLD}SIGNAL            VALUE       AGE     PODS{BOLD:#}"
            )?;
            for line in &self.signals {
                write_line(f, line, self.pods.len())?;
            }
        }
        if self.partial {
            writeln!(
                f,
                "  {WARN}warning:{WARN:#} the source says that an answer may be incomplete"
            )?;
        }
        if let Some(problem) = &self.problem {
            writeln!(
                f,
                "  {BAD}{}:{BAD:#} {}",
                problem.reason,
                printable(&problem.message)
            )?;
        }
        Ok(())
    }
}

fn write_line(f: &mut Formatter<'_>, line: &SignalLine, pods: usize) -> Result {
    write!(f, "  {:<18}", line.signal.to_string())?;
    if let (Some(value), Some(age)) = (line.value, line.age_seconds) {
        let value = match SignalUnit::of(line.signal) {
            SignalUnit::Seconds => units::duration(value),
            SignalUnit::Share => units::percent(value),
            SignalUnit::PerSecond => units::rate(value),
            SignalUnit::Count => units::number(value),
        };
        let age = units::span(age);
        let coverage = line
            .pods_reporting
            .map(|reporting| format!("{reporting} of {pods}"));
        writeln!(
            f,
            "{value:<11} {age:<7} {}",
            coverage.as_deref().unwrap_or("-")
        )?;
    } else {
        let why = line.why_empty.as_deref().unwrap_or("no series matches");
        writeln!(f, "{WARN}empty:{WARN:#} {}", printable(why))?;
    }
    // The query keeps its line breaks, because a PromQL comment runs to the end of its line.
    for part in line.query.iter().flat_map(|query| query.lines()) {
        writeln!(f, "    {DIM}{}{DIM:#}", printable(part))?;
    }
    Ok(())
}
