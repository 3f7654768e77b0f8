//! The simulator against measurements, and the control law against the simulator.

mod causes;
mod culprits;
mod flapping;
mod hard_cases;
mod incidents;
mod model;
mod random;
mod sidecar;

use super::{Frame, START, Scenario, Simulation, Totals, run, run_unaided};
use crate::decide::Settings;
use crate::policy::{LimitKind, Seconds, Verdict};

fn built_in(name: &str) -> Scenario {
    let mut all = Scenario::built_in().into_iter();
    all.find(|scenario| scenario.name == name).unwrap()
}

fn scenario(yaml: &str) -> Scenario {
    let scenario: Scenario = serde_yaml::from_str(yaml).unwrap();
    scenario.validate().unwrap();
    scenario
}

/// A policy for the built-in scenarios' service, with these remedies.
fn policy(remedies: &str) -> Settings {
    let spec = "targetRef: {kind: Deployment, name: orders}, latencyObjective: 2s";
    Settings::from(&serde_yaml::from_str(&format!("{{{spec}, {remedies}}}")).unwrap())
}

/// The seed moves the scrapes, and with them the moment of detection.
fn seeds(scenario: &Scenario, count: u64) -> impl Iterator<Item = Scenario> {
    (1..=count).map(|seed| Scenario {
        seed,
        ..scenario.clone()
    })
}

fn mean_good_percent(scenario: &Scenario, play: impl Fn(&Scenario) -> Simulation) -> f64 {
    const SEEDS: u64 = 6;
    let shares = seeds(scenario, SEEDS).map(|seeded| play(&seeded).totals.good_share().unwrap());
    100.0 * shares.sum::<f64>() / SEEDS as f64
}

fn first_with(simulation: &Simulation, verdict: Verdict) -> Option<Seconds> {
    let mut frames = simulation.frames.iter();
    let frame = frames.find(|frame| frame.proposal.verdict == verdict)?;
    Some(frame.at - START)
}

fn traffic(frames: &[Frame]) -> Totals {
    frames.iter().map(|frame| frame.traffic).sum()
}

fn most_replicas(frames: &[Frame]) -> u32 {
    frames.iter().map(|frame| frame.wanted).max().unwrap()
}

/// What all counters together really allow, if the limit is on requests in flight.
fn cap(frame: &Frame, scenario: &Scenario) -> Option<f64> {
    let limit = frame
        .limit
        .filter(|limit| limit.kind == LimitKind::Concurrency)?;
    let counters = match scenario.has_sidecar() {
        true => frame.pools.ready,
        false => scenario.counters(),
    };
    Some(f64::from(limit.per_counter) * f64::from(counters))
}
