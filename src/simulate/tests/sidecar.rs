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
    const SEEDS: u64 = 4;
    let mut short = Vec::new();
    // The share is that of the last path, which is the cheap or the important one.
    for (name, starving, always) in [
        ("spike", 88.0, 90.0),
        ("slowdep", 93.0, 94.0),
        ("fulldep", 63.0, 64.0),
        ("elastic", 60.0, 60.0),
        ("mixed", 96.0, 99.0),
        ("priority", 96.0, 99.5),
        ("bursts", 89.5, 90.0),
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

#[test]
fn a_cap_that_is_far_under_unknown_threads_is_raised_in_growing_steps() {
    let growing = with_sidecar(Scenario {
        thread_growth: 1.0,
        duration: 100.0,
        ..built_in("elastic")
    });
    for scenario in seeds(&growing, 4) {
        let frames = rescued(&scenario, LimitWhen::Starving).frames;
        let caps = frames[68..86].iter().filter_map(|frame| frame.limit);
        let caps = Vec::from_iter(caps.map(|limit| limit.per_counter));
        assert!(caps.iter().any(|cap| *cap >= 2 * caps[0]), "{caps:?}");
    }
}

#[test]
fn the_backlog_of_an_overload_does_not_enlarge_the_standing_cap() {
    let burst = with_sidecar(scenario(
        "{load: [[60, 24], [60, 200], [72, 200], [72, 24]], maxReplicas: 2, duration: 110}",
    ));
    for scenario in seeds(&burst, 4) {
        let frames = run(&scenario, &settings(&scenario, LimitWhen::Always)).frames;
        let standing = frames[109].limit.unwrap().per_counter;
        assert!((8..=18).contains(&standing), "{standing}");
    }
}

#[test]
fn the_pods_that_a_short_burst_fills_are_kept_for_the_next_one() {
    for scenario in seeds(&incident("bursts"), 4) {
        let frames = rescued(&scenario, LimitWhen::Starving).frames;
        let fewest = frames[100..220].iter().map(|frame| frame.wanted).min();
        assert!(fewest >= Some(6), "seed {}: {fewest:?}", scenario.seed);
    }
}

#[test]
fn a_short_slowdown_does_not_send_more_pods_to_a_full_dependency() {
    let slowed = with_sidecar(Scenario {
        call: scenario("call: [[150, 0.4], [150, 1.2], [162, 1.2], [162, 0.4]]").call,
        ..built_in("fulldep")
    });
    for scenario in seeds(&slowed, 4) {
        let frames = rescued(&scenario, LimitWhen::Starving).frames;
        for pair in frames[145..205].windows(2) {
            assert_eq!(pair[1].proposal.verdict, Verdict::DependencyBound);
            assert!(pair[1].wanted <= pair[0].wanted, "seed {}", scenario.seed);
        }
    }
}
