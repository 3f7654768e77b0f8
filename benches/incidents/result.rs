//! What is measured of a trial, and its files.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::contender::Entry;
use crate::support::{Record, State, Tally, Timeline, secs};

pub const STEP_SECONDS: u32 = 5;
/// A step with this percentage of good requests counts as recovered.
const RECOVERED_PERCENT: f64 = 90.0;
const MAX_BUSY: f64 = 0.95;
const MAX_LAG: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub scenario: String,
    pub contender: String,
    #[serde(default = "first_seed")]
    pub seed: u64,
    /// The share of the machine's CPU in use at the heat's peak.
    pub busy: f64,
    /// A pod found no room on the node, because the heat's pods had requested all of its CPU.
    #[serde(default)]
    pub lacked_room: bool,
    pub rounds: Vec<Round>,
    pub steps: Vec<Step>,
}

fn first_seed() -> u64 {
    1
}

/// One incident, with the calm around it. Times are in seconds from its onset.
#[derive(Serialize, Deserialize)]
pub struct Round {
    pub tally: Tally,
    /// The requests that went to the scenario's second path, if it has one.
    pub beside: Option<Tally>,
    /// Wanted replicas × seconds.
    pub cost: f64,
    /// The time until the first added replica or alarming verdict.
    pub detected: Option<f64>,
    /// The time until the first added replica or change of the limit.
    pub first_write: Option<f64>,
    /// The time until the step from which every step counts as recovered.
    pub recovered: Option<u32>,
    pub replica_writes: usize,
    pub limit_writes: usize,
    /// Each change of verdict.
    pub verdicts: Vec<(f64, String)>,
    /// The incident's last message of the condition `ScalingLimited`.
    pub scaling_limited: Option<String>,
}

/// The requests that were due from `start`, and the state as the step ended.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub start: u32,
    pub tally: Tally,
    pub state: State,
}

impl Trial {
    pub fn measure(
        entry: &Entry,
        seed: u64,
        seconds: u32,
        record: &Record,
        timeline: &Timeline,
        busy: f64,
        lacked_room: bool,
    ) -> Self {
        let scenario = &entry.scenario;
        let starts = (0..seconds).step_by(STEP_SECONDS as usize);
        let steps: Vec<_> = starts
            .map(|start| Step::measure(start, record, timeline))
            .collect();
        let rounds = (0..seconds).step_by(scenario.length as usize).map(|start| {
            let period = start..seconds.min(start + scenario.length);
            let incident = start + scenario.incident.start..start + scenario.incident.end;
            let beside = scenario.beside.map(|(path, _)| record.of_path(path));
            Round::measure(period, incident, &steps, (record, beside), timeline)
        });
        Self {
            scenario: scenario.name.into(),
            contender: entry.name.clone(),
            seed,
            busy,
            lacked_room,
            rounds: rounds.collect(),
            steps,
        }
    }

    pub fn is_void(&self) -> bool {
        let is_late = self.rounds.iter().any(|round| round.tally.lag > MAX_LAG);
        self.busy > MAX_BUSY || self.lacked_room || is_late
    }

    /// Writes the trial as JSON and its steps as text, and gives the former's path.
    pub fn save(&self, folder: &Path) -> Result<PathBuf> {
        let mut name = format!("{}-{}", self.scenario, self.contender);
        if self.seed != first_seed() {
            name += &format!("-seed{}", self.seed);
        }
        let path = folder.join(name + ".json");
        std::fs::write(&path, serde_json::to_string(self)?)?;
        let lines: Vec<_> = self.steps.iter().map(Step::to_string).collect();
        std::fs::write(
            path.with_extension("txt"),
            format!("{}\n{}\n", Step::HEADING, lines.join("\n")),
        )?;
        Ok(path)
    }

    /// The trials in these folders. A later one replaces an earlier of its seed, unless it is void.
    pub fn load_all(folders: &[PathBuf]) -> Result<Vec<Self>> {
        let mut trials: Vec<Self> = Vec::new();
        for folder in folders {
            for file in folder
                .read_dir()
                .with_context(|| folder.display().to_string())?
            {
                let path = file?.path();
                if path.extension().is_none_or(|extension| extension != "json") {
                    continue;
                }
                let trial: Self = serde_json::from_slice(&std::fs::read(&path)?)
                    .with_context(|| path.display().to_string())?;
                let same = |seen: &&mut Self| {
                    (&seen.scenario, &seen.contender, seen.seed)
                        == (&trial.scenario, &trial.contender, trial.seed)
                };
                match trials.iter_mut().find(same) {
                    Some(_) if trial.is_void() => {}
                    Some(seen) => *seen = trial,
                    None => trials.push(trial),
                }
            }
        }
        Ok(trials)
    }
}

impl Round {
    fn measure(
        period: Range<u32>,
        incident: Range<u32>,
        steps: &[Step],
        (record, beside): (&Record, Option<Record>),
        timeline: &Timeline,
    ) -> Self {
        let (onset, end) = (secs(incident.start), secs(period.end));
        let since_onset = |at: &Duration| at.as_secs_f64() - onset.as_secs_f64();
        let states = timeline.during(secs(period.start)..end);
        let changes = || {
            states
                .iter()
                .zip(&states[1..])
                .map(|((_, old), (at, new))| (at, old, new))
        };

        let ends = states[1..].iter().map(|(at, _)| *at).chain([end]);
        let spans = states.iter().zip(ends);
        let reaction = changes()
            .find(|(at, old, new)| **at >= onset && (new.wanted > old.wanted || new.is_alarmed()));
        let first_write = changes().find(|(at, old, new)| {
            **at >= onset && (new.wanted > old.wanted || new.limit != old.limit)
        });
        let last_bad = steps.iter().rfind(|step| {
            (incident.start..period.end).contains(&step.start)
                && step.tally.percent(step.tally.good) < RECOVERED_PERCENT
        });
        let recovered_at = last_bad.map_or(incident.start, |step| step.start + STEP_SECONDS);
        let mut in_incident = timeline.during(onset..secs(incident.end)).into_iter().rev();
        Self {
            tally: record.during(secs(period.start)..end),
            beside: beside.map(|record| record.during(secs(period.start)..end)),
            cost: spans
                .map(|((from, state), to)| state.wanted as f64 * (to - *from).as_secs_f64())
                .sum(),
            detected: reaction.map(|(at, ..)| since_onset(at)),
            first_write: first_write.map(|(at, ..)| since_onset(at)),
            recovered: (recovered_at < period.end).then(|| recovered_at - incident.start),
            replica_writes: changes()
                .filter(|(_, old, new)| old.wanted != new.wanted)
                .count(),
            limit_writes: changes()
                .filter(|(_, old, new)| old.limit != new.limit)
                .count(),
            verdicts: changes()
                .filter(|(_, old, new)| old.verdict != new.verdict)
                .filter_map(|(at, _, new)| Some((since_onset(at), new.verdict.clone()?)))
                .collect(),
            scaling_limited: in_incident.find_map(|(_, state)| state.scaling_limited),
        }
    }
}

impl Step {
    const HEADING: &str = "time offered  good  slow reject  fail latency   pods  limit         verdict          message";

    pub fn measure(start: u32, record: &Record, timeline: &Timeline) -> Self {
        let end = secs(start + STEP_SECONDS);
        Self {
            start,
            tally: record.during(secs(start)..end),
            state: timeline.at(end),
        }
    }

    /// One of the step's counts, as requests a second.
    pub fn rate(count: u32) -> f64 {
        f64::from(count) / f64::from(STEP_SECONDS)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            start,
            tally,
            state,
        } = self;
        let [offered, good, slow, rejected, failed] = [
            tally.offered(),
            tally.good,
            tally.slow,
            tally.rejected,
            tally.failed,
        ]
        .map(Self::rate);
        let latency = tally
            .latency
            .map_or("-".into(), |mean| format!("{:.2}s", mean.as_secs_f64()));
        write!(
            f,
            "{start:>4} {offered:>7.0} {good:>5.0} {slow:>5.0} {rejected:>6.0} {failed:>5.0} {latency:>7}  {state}"
        )
    }
}
