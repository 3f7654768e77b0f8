//! The operator's real decisions against a simulated service, in virtual time.

mod autoscaler;
mod callers;
mod chance;
mod dependency;
mod deployment;
mod monitor;
mod operator;
mod outcome;
mod pod;
mod pool;
mod proxy;
mod running;
mod scenario;
mod sidecar;
#[cfg(test)]
mod tests;
mod world;

pub use outcome::{Frame, Simulation, Totals};
pub use scenario::{START, Scenario, WorkSource};

use std::sync::Arc;

use crate::decide::Settings;
use operator::SimulatedOperator;
use world::World;

/// Runs a valid scenario under a policy.
pub fn run(scenario: &Scenario, settings: &Settings) -> Simulation {
    let world = World::new(scenario);
    let operator = SimulatedOperator::new(settings, &world);
    play(world, Some(operator))
}

/// Runs the scenario with the same requests and no operator.
pub fn run_unaided(scenario: &Scenario) -> Simulation {
    play(World::new(scenario), None)
}

fn play(mut world: World, mut operator: Option<SimulatedOperator>) -> Simulation {
    let mut paths = vec![Totals::default(); world.paths.len()];
    let mut add_to_paths = |traffic: &[Totals]| {
        for (sum, more) in paths.iter_mut().zip(traffic) {
            *sum = [*sum, *more].into_iter().sum();
        }
    };
    let (mut frames, no_proposal) = (Vec::new(), Arc::default());
    while world.now < START + world.scenario.duration {
        let traffic = world.run_one_second();
        add_to_paths(&traffic);
        if let Some(operator) = &mut operator {
            operator.end_second(&mut world);
        }
        let (deployment, operator) = (&world.deployment, operator.as_ref());
        frames.push(Frame {
            at: world.now,
            traffic: traffic.into_iter().sum(),
            wanted: deployment.wanted,
            minimum: (world.hpa.as_ref()).map_or(deployment.wanted, |hpa| hpa.minimum),
            limit: world.written_limit,
            pools: world.pools(),
            restarts: deployment.restarts,
            evictions: deployment.evictions,
            is_rolling_out: deployment.is_rolling_out(),
            proposal: Arc::clone(operator.map_or(&no_proposal, |operator| &operator.proposal)),
            is_scaling_limited: operator.is_some_and(|operator| operator.is_scaling_limited),
        });
    }
    add_to_paths(&world.drain());
    Simulation {
        totals: Totals {
            cost: frames.iter().map(|frame| f64::from(frame.wanted)).sum(),
            ..paths.iter().copied().sum()
        },
        frames,
        paths,
        record: operator
            .map(SimulatedOperator::into_record)
            .unwrap_or_default(),
    }
}
