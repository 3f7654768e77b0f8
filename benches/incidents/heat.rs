//! A heat is a set of trials that run at the same time.

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;

use anyhow::Result;
use futures::future::join_all;

use crate::contender::Entry;
use crate::external_metrics::Adapter;
use crate::machine::CpuMeter;
use crate::result::Trial;
use crate::support::{Cluster, secs};

/// What the cluster and Prometheus take with no load.
const BASE_CORES: f64 = 0.12;
/// The time between the starts of trials, because new .NET pods take much CPU in their first
/// seconds.
const STAGGER_SECONDS: u32 = 13;

pub struct Heat(Vec<Entry>);

/// Divides the trials into heats that fit in `cores`. Long scenarios go first, so that they share
/// heats. A scenario's contenders stay together if they fit in one heat. Otherwise the last named
/// stay together, since they are the ones to compare.
pub fn pack(mut entries: Vec<Entry>, cores: f64) -> Vec<Heat> {
    entries.sort_by_key(|entry| Reverse(entry.scenario.duration()));
    let groups = entries.chunk_by(|a, b| a.scenario.name == b.scenario.name);
    let parts = groups.flat_map(|group| {
        first_fit(
            group.iter().rev().map(|entry| Heat(vec![entry.clone()])),
            cores,
        )
    });
    first_fit(parts, cores)
}

/// Adds each part to the first heat with room for it.
fn first_fit(parts: impl Iterator<Item = Heat>, cores: f64) -> Vec<Heat> {
    let mut heats: Vec<Heat> = Vec::new();
    for part in parts {
        let has_room = |heat: &&mut Heat| heat.cores() + part.cores() - BASE_CORES <= cores;
        match heats.iter_mut().find(has_room) {
            Some(heat) => heat.0.extend(part.0),
            None => heats.push(part),
        }
    }
    heats
}

impl Heat {
    fn cores(&self) -> f64 {
        BASE_CORES + self.0.iter().map(Entry::cores).sum::<f64>()
    }

    pub async fn run(
        &self,
        seed: u64,
        longest: Option<u32>,
        metrics: &Adapter,
        out: &Path,
    ) -> Result<Vec<Trial>> {
        let is_read = self.0.iter().any(Entry::reads_cadvisor);
        let label = format!("lab.local/scraped={is_read}");
        let arguments = ["label", "nodes", "--all", "--overwrite", &label];
        Cluster::lab()
            .kubectl(&arguments, "")
            .await
            .map_err(anyhow::Error::msg)?;
        let stages = join_all(self.0.iter().map(|entry| entry.set_up(metrics))).await;
        let cpu = CpuMeter::start();
        let plays = stages.iter().zip(0..).map(async |((stage, _), index)| {
            tokio::time::sleep(secs(index * STAGGER_SECONDS)).await;
            let seconds = stage.scenario.duration().min(longest.unwrap_or(u32::MAX));
            let load = stage.load(seed).until(secs(seconds));
            let (running, timeline) = stage.play(load).await;
            (seconds, running.finish().await, timeline)
        });
        let played = tokio::select! {
            played = join_all(plays) => played,
            never = show_progress(&cpu) => never,
        };

        let mut trials = Vec::new();
        for ((entry, (stage, operator)), (seconds, record, timeline)) in
            self.0.iter().zip(&stages).zip(played)
        {
            let events = stage.ns.list("Event").await;
            let lacked_room = events
                .iter()
                .any(|event| event["reason"] == "FailedScheduling");
            let trial = Trial::measure(
                entry,
                seed,
                seconds,
                &record,
                &timeline,
                cpu.peak(),
                lacked_room,
            );
            let path = trial.save(out)?;
            std::fs::write(path.with_extension("changes.txt"), timeline.to_string())?;
            if let Some(operator) = operator {
                std::fs::copy(operator.log_path(), path.with_extension("log"))?;
            }
            trials.push(trial);
        }
        Ok(trials)
    }
}

async fn show_progress(cpu: &CpuMeter) -> ! {
    let mut elapsed = 0;
    loop {
        tokio::time::sleep(secs(30)).await;
        elapsed += 30;
        println!("  {elapsed:>3} s, CPU {:.0}%", 100.0 * cpu.recent());
    }
}

impl fmt::Display for Heat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0[0].scenario.duration();
        let entries: Vec<_> = self.0.iter().map(Entry::to_string).collect();
        write!(
            f,
            "{seconds} s, about {:.2} cores: {}",
            self.cores(),
            entries.join(" ")
        )
    }
}
