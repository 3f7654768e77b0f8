//! The results as Markdown tables and charts.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use crate::chart;
use crate::contender::NAMES;
use crate::result::{Round, Trial};
use crate::support::{Scenario, Tally};

/// Writes `results.md` and a chart for each scenario, and prints the former.
pub fn write(folder: &Path, trials: &[Trial]) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut contenders: Vec<&str> = trials
        .iter()
        .map(|trial| trial.contender.as_str())
        .collect();
    contenders.sort_by_key(|name| {
        (
            NAMES
                .iter()
                .position(|known| known == name)
                .unwrap_or(usize::MAX),
            *name,
        )
    });
    contenders.dedup();

    let mut summary = heading(&[&["Scenario"], &contenders[..]].concat());
    let mut writes = summary.clone();
    let mut details = heading(&[
        "Scenario",
        "Contender",
        "Seed",
        "Good",
        "Slow",
        "Rejected",
        "Failed",
        "Cost",
        "Detected",
        "First write",
        "Recovered",
        "Replica writes",
        "Limit writes",
        "Lag",
        "CPU",
    ]);
    let mut notes = String::new();
    for scenario in Scenario::all() {
        let runs = |name: &&str| {
            let is_run = |t: &&Trial| t.scenario == scenario.name && t.contender == *name;
            trials.iter().filter(is_run).collect()
        };
        let columns: Vec<Vec<&Trial>> = contenders.iter().map(runs).collect();
        let Some(rounds) = columns
            .iter()
            .flatten()
            .map(|trial| trial.rounds.len())
            .max()
        else {
            continue;
        };
        let typical: Vec<_> = columns.iter().filter_map(|runs| typical(runs)).collect();
        chart::draw(
            &folder.join(format!("{}.svg", scenario.name)),
            &scenario,
            &typical,
        )?;
        for index in 0..rounds {
            let label = match scenario.rounds {
                1 => format!("`{}`", scenario.name),
                _ => format!("`{}` {}", scenario.name, index + 1),
            };
            let mut cells = vec![label.clone()];
            let mut write_cells = cells.clone();
            for runs in &columns {
                write_cells.push(writes_cell(runs, index));
                cells.push(summary_cell(&scenario, runs, index));
                for trial in runs {
                    if let Some(round) = trial.rounds.get(index) {
                        details += &detail_row(&label, trial, round);
                        notes += &note(&label, trial, round);
                    }
                }
            }
            summary += &row(&cells);
            writes += &row(&write_cells);
        }
    }

    let text = format!(
        "Good requests, with the cost in replica-seconds. Several runs give the median, and the range in square brackets:\n\n{summary}\n\
         From the onset to the first added replica or change of the limit, and the number of writes to either:\n\n{writes}\n\
         Times count from the onset. Lag is the generator's, at the 99th percentile; CPU is the machine's busiest 30 s.\n\n\
         {details}\n{notes}"
    );
    std::fs::write(folder.join("results.md"), &text)?;
    println!(
        "\n{text}\nTimelines, logs and charts are in {}",
        folder.display()
    );
    Ok(())
}

/// The runs to report. Void runs count only if there are no others.
fn counted<'a>(runs: &[&'a Trial]) -> Vec<&'a Trial> {
    let are_all_void = runs.iter().all(|trial| trial.is_void());
    let runs = runs.iter().copied();
    runs.filter(|trial| are_all_void || !trial.is_void())
        .collect()
}

fn good_percent(tally: Tally) -> f64 {
    tally.percent(tally.good)
}

/// The run with the median share of good requests.
fn typical<'a>(runs: &[&'a Trial]) -> Option<&'a Trial> {
    let good = |trial: &Trial| -> f64 {
        trial
            .rounds
            .iter()
            .map(|round| good_percent(round.tally))
            .sum()
    };
    let mut runs = counted(runs);
    runs.sort_by(|a, b| good(a).total_cmp(&good(b)));
    runs.get(runs.len() / 2).copied()
}

fn median_and_range(
    values: impl Iterator<Item = f64>,
    digits: usize,
    unit: &str,
) -> Option<String> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let (least, most, count) = (values.first()?, values.last()?, values.len());
    let median = values[(count - 1) / 2].midpoint(values[count / 2]);
    Some(match count {
        1 => format!("{median:.digits$}{unit}"),
        _ => format!("{median:.digits$}{unit} [{least:.digits$}–{most:.digits$}]"),
    })
}

fn summary_cell(scenario: &Scenario, runs: &[&Trial], round: usize) -> String {
    let counted = counted(runs);
    let rounds = || counted.iter().filter_map(|trial| trial.rounds.get(round));
    let good = median_and_range(rounds().map(|round| good_percent(round.tally)), 1, "%");
    let cost = median_and_range(rounds().map(|round| round.cost), 0, "");
    let Some((good, cost)) = good.zip(cost) else {
        return String::new();
    };
    let mut cell = format!("{good} ({cost})");
    let beside = rounds().filter_map(|round| round.beside.map(good_percent));
    if let Some(((path, _), good)) = scenario.beside.zip(median_and_range(beside, 1, "%")) {
        write!(cell, "; `{path}` {good}").unwrap();
    }
    if counted[0].is_void() {
        cell += " VOID";
    } else if runs.len() > 1 {
        write!(cell, "; {} of {} runs valid", counted.len(), runs.len()).unwrap();
    }
    cell
}

fn writes_cell(runs: &[&Trial], round: usize) -> String {
    let counted = counted(runs);
    let rounds = || counted.iter().filter_map(|trial| trial.rounds.get(round));
    let counts = || rounds().map(|round| (round.replica_writes + round.limit_writes) as f64);
    let Some(count) = median_and_range(counts(), 0, "") else {
        return String::new();
    };
    match median_and_range(rounds().filter_map(|round| round.first_write), 1, " s") {
        Some(first) => format!("{first} ({count})"),
        None if counts().all(|count| count == 0.0) => "no write".into(),
        None => format!("– ({count})"),
    }
}

fn detail_row(label: &str, trial: &Trial, round: &Round) -> String {
    let tally = &round.tally;
    let shares = [tally.good, tally.slow, tally.rejected, tally.failed];
    let time =
        |seconds: Option<f64>| seconds.map_or("–".into(), |seconds| format!("{seconds:.0} s"));
    let void = if trial.is_void() { " VOID" } else { "" };
    let seed = format!("{}{void}", trial.seed);
    let mut cells = vec![label.into(), trial.contender.clone(), seed];
    cells.extend(shares.map(|count| format!("{:.1}%", tally.percent(count))));
    cells.extend([
        format!("{:.0}", round.cost),
        time(round.detected),
        round
            .first_write
            .map_or("–".into(), |seconds| format!("{seconds:.1} s")),
        time(round.recovered.map(f64::from)),
        round.replica_writes.to_string(),
        round.limit_writes.to_string(),
        format!("{} ms", tally.lag.as_millis()),
        format!("{:.0}%", 100.0 * trial.busy),
    ]);
    row(&cells)
}

fn note(label: &str, trial: &Trial, round: &Round) -> String {
    if round.verdicts.is_empty() {
        return String::new();
    }
    let verdicts = round
        .verdicts
        .iter()
        .map(|(at, verdict)| format!("{verdict} at {at:.0} s"));
    let mut note = format!(
        "- {label}, {}, seed {}: {}.",
        trial.contender,
        trial.seed,
        verdicts.collect::<Vec<_>>().join(", ")
    );
    if let Some(message) = &round.scaling_limited {
        write!(note, " ScalingLimited: {message}").unwrap();
    }
    note + "\n"
}

fn heading(names: &[&str]) -> String {
    format!(
        "| {} |\n|{}\n",
        names.join(" | "),
        "---|".repeat(names.len())
    )
}

fn row(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}
