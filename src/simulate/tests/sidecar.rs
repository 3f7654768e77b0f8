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
    const SEEDS: u64 = 3;
    let mut short = Vec::new();
    // The share is that of the last path, which is the cheap or the important one.
    for (name, starving, always) in [
        ("spike", 88.0, 91.0),
        ("slowdep", 93.0, 95.0),
        ("fulldep", 61.0, 65.0),
        ("elastic", 60.0, 65.0),
        ("mixed", 96.0, 99.5),
        ("priority", 96.0, 99.5),
        ("bursts", 89.0, 91.0),
    ] {
        let incident = incident(name);
        for (when, least) in [(LimitWhen::Starving, starving), (LimitWhen::Always, always)] {
            let shares = seeds(&incident, SEEDS).map(|scenario| {
                let simulation = rescued(&scenario, when);
                simulation.paths.last().unwrap().good_share().unwrap()
            });
            let good = 100.0 * shares.sum::<f64>() / SEEDS as f64;
            println!("{name} {when:?}: {good:.1}");
            short.extend((good < least).then(|| format!("{name} {when:?}: {good:.1}")));
        }
    }
    assert!(short.is_empty(), "{short:#?}");
}

#[test]
fn trace() {
    let Ok(name) = std::env::var("TRACE") else {
        return;
    };
    let when = if std::env::var("ALWAYS").is_ok() {
        LimitWhen::Always
    } else {
        LimitWhen::Starving
    };
    let seed = std::env::var("SEED").map_or(1, |s| s.parse().unwrap());
    let simulation = rescued(&Scenario { seed, ..incident(&name) }, when);
    for f in &simulation.frames {
        let (t, p) = (f.traffic, &f.proposal);
        println!(
            "{:3} req {:3} good {:3} rej {:3} want {} ready {} slots {} q {} lim {:?} T {:?} spared {:?} {} lat {:.2?} wait {:.2?}",
            f.at - START,
            t.requests,
            t.good,
            t.rejected,
            f.wanted,
            f.pools.ready,
            f.pools.slots,
            f.pools.queued,
            f.limit.map(|l| l.per_counter),
            p.queue_ms,
            p.route_limits.keys(),
            p.verdict,
            p.vitals.latency,
            p.vitals.queue_wait
        );
    }
}
