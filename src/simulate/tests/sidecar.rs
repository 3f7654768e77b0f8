//! The control law with the operator's own sidecar, and no other proxy or runtime metrics.

use super::*;
use crate::decide::law::Record;
use crate::policy::LimitWhen;
use crate::simulate::{SimulatedOperator, WorkSource, World, play};

fn with_sidecar(scenario: Scenario) -> Scenario {
    Scenario {
        work_from: WorkSource::Sidecar,
        pool_metrics: false,
        ..scenario
    }
}

fn incident(name: &str) -> Scenario {
    with_sidecar(match name {
        "priority" => scenario(
            "{threads: 4, maxReplicas: 3, load: [[60, 6], [60, 60], [210, 60], [210, 6]],
              otherPaths: [{path: /pay, load: [[0, 6]], call: [[0, 0.4]]}]}",
        ),
        "bursts" => scenario(
            "{load: [[60, 24], [60, 120], [70, 120], [70, 24], [110, 24], [110, 120], [120, 120], [120, 24],
                     [160, 24], [160, 120], [170, 120], [170, 24], [210, 24], [210, 120], [220, 120], [220, 24]]}",
        ),
        name => built_in(name),
    })
}

fn settings(scenario: &Scenario, when: LimitWhen) -> Settings {
    let mut settings = scenario.default_settings();
    settings.routes = serde_yaml::from_str("[{path: /pay, priority: High}]").unwrap();
    settings.limiting.as_mut().unwrap().when = when;
    settings
}

/// With `Always`, the operator has learned the pools in an earlier run of the same incident.
fn rescued(scenario: &Scenario, when: LimitWhen) -> Simulation {
    let settings = settings(scenario, when);
    let first = run(scenario, &settings);
    if when == LimitWhen::Starving {
        return first;
    }
    let estimates = first.record.estimates;
    let record = Record {
        estimates,
        ..Record::default()
    };
    let world = World::new(scenario);
    let operator = SimulatedOperator::new(&settings, &world).resuming(record);
    play(world, Some(operator))
}

#[test]
fn each_incident_keeps_its_share_of_good_requests() {
    const SEEDS: u64 = 2;
    let mut short = Vec::new();
    // The share is that of the last path, which is the cheap or the important one.
    for (name, starving, always) in [
        ("spike", 88.0, 89.5),
        ("slowdep", 93.0, 93.5),
        ("fulldep", 61.0, 62.0),
        ("elastic", 60.0, 60.0),
        ("mixed", 96.0, 99.0),
        ("priority", 95.0, 99.0),
        ("bursts", 88.5, 89.5),
    ] {
        let incident = incident(name);
        for (when, least) in [(LimitWhen::Starving, starving), (LimitWhen::Always, always)] {
            let shares = seeds(&incident, SEEDS).map(|scenario| {
                let simulation = rescued(&scenario, when);
                simulation.paths.last().unwrap().good_share().unwrap()
            });
            let good = 100.0 * shares.sum::<f64>() / SEEDS as f64;
            short.extend((good < least).then(|| format!("{name} {when:?}: {good:.1}")));
        }
    }
    assert!(short.is_empty(), "{short:#?}");
}

#[test]
fn healthy_services_are_left_alone() {
    for case in [
        built_in("healthy"),
        scenario(
            "{load: [[0, 8]], otherPaths: [{path: /hub, requests: Stream, load: [[0, 2]], call: [[0, 600]]}]}",
        ),
        scenario(
            "{load: [[0, 8]], otherPaths: [{path: /poll, requests: Waiting, load: [[60, 0.3], [60, 4]], call: [[0, 20]]}]}",
        ),
    ] {
        let scenario = with_sidecar(case);
        let frames = rescued(&scenario, LimitWhen::Starving).frames;
        assert!(
            frames
                .iter()
                .all(|frame| frame.limit.is_none() && frame.wanted == scenario.replicas)
        );
    }
}

#[test]
fn a_standing_limit_rejects_nothing_while_streams_or_long_polls_stay_open() {
    for name in ["websockets", "longpolls"] {
        let frames = rescued(&incident(name), LimitWhen::Always).frames;
        assert_eq!(traffic(&frames[230..]).rejected, 0.0, "{name}");
        let spares_polls = frames[290].proposal.route_limits.contains_key("/poll");
        assert_eq!(spares_polls, name == "longpolls");
    }
}

#[test]
fn after_an_overload_a_standing_limit_holds_for_every_route_again() {
    let frames = rescued(&incident("priority"), LimitWhen::Always).frames;
    let [during, after] = [150, 290].map(|second| &frames[second].proposal);
    assert!(during.route_limits.contains_key("/pay"));
    assert!(after.limit.is_some() && after.route_limits.is_empty());
}
