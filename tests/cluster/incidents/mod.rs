//! The whole product on real incidents: the Dockerfile's image, installed by the chart, guards the
//! .NET service under load. Pods that start take the whole machine for a while, which really slows
//! their neighbours, so `make test` runs each of these modules by itself.

mod calm;
mod chain;
mod culprits;
mod look_alikes;
mod overload;

use crate::support::{
    MIN_REPLICAS, Release, Running, Scenario, Setup, Stage, State, Tally, Timeline,
    assert_no_cause_but, secs,
};

/// Calm traffic after the scenario, for the operator to give everything back under.
const AFTERMATH: u32 = 180;

fn scenario(name: &str) -> Scenario {
    Scenario::named(name).unwrap()
}

fn shortened(scenario: Scenario) -> Scenario {
    Scenario {
        incident: 40..110,
        length: 115,
        ..scenario
    }
}

fn is_at_rest(state: &State) -> bool {
    state.wanted == u64::from(MIN_REPLICAS) && state.limit.is_none() && !state.is_alarmed()
}

/// Plays the scenario to its end, and leaves calm traffic running.
async fn play(stage: &Stage, runtime: Option<&str>) -> (Tally, Timeline, Running) {
    let scenario = &stage.scenario;
    stage
        .guard_with(&scenario.policy("Starving", runtime))
        .await;
    let load = stage.load(1).phase(scenario.calm_rate, secs(AFTERMATH));
    let (running, timeline) = stage.play(load).await;
    let tally = running.tally_until(secs(scenario.duration())).await;
    println!("{}: {tally}\n{timeline}", stage.ns);
    (tally, timeline, running)
}
