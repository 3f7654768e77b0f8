//! The control law against the built-in incidents.

use super::*;
use crate::decide::law::Shortfall;
use crate::policy::{LimitBy, LimitWhen};

fn rescued(scenario: &Scenario, when: LimitWhen) -> Simulation {
    let mut settings = scenario.default_settings();
    settings.limiting.as_mut().unwrap().when = when;
    run(scenario, &settings)
}

#[test]
fn each_incident_keeps_its_share_of_good_requests() {
    for (name, starving, always) in [
        ("spike", 87.0, 87.0),
        ("ceiling", 53.0, 53.0),
        ("slowdep", 91.5, 91.5),
        ("fulldep", 60.0, 60.0),
        ("elastic", 60.0, 60.0),
        ("restarts", 87.0, 87.0),
        ("retries", 86.5, 86.5),
        ("ramp", 97.0, 97.0),
        ("healthy", 100.0, 100.0),
    ] {
        for (when, least) in [(LimitWhen::Starving, starving), (LimitWhen::Always, always)] {
            let good = mean_good_percent(&built_in(name), |scenario| rescued(scenario, when));
            assert!(good >= least, "{name} {when:?}: {good}");
        }
    }
}

#[test]
fn the_queue_probe_alone_rescues_a_service_with_no_ingress_and_no_runtime() {
    for (name, least) in [("spike", 55.0), ("slowdep", 70.0)] {
        let internal = Scenario {
            work_from: crate::simulate::WorkSource::Service,
            pool_metrics: false,
            ..built_in(name)
        };
        let good = mean_good_percent(&internal, |scenario| {
            run(scenario, &scenario.default_settings())
        });
        assert!(good >= least, "{name}: {good}");
    }
}

#[test]
fn after_a_spike_websockets_do_not_use_up_the_limit() {
    for scenario in seeds(&built_in("websockets"), 6) {
        for when in [LimitWhen::Starving, LimitWhen::Always] {
            let good = traffic(&rescued(&scenario, when).frames[105..])
                .good_share()
                .unwrap();
            assert!(good >= 0.97, "{when:?}, seed {}: {good}", scenario.seed);
        }
    }
}

#[test]
fn long_polls_flow_while_the_route_beside_them_is_limited() {
    for (number_by_path, pool_metrics) in
        [(true, true), (true, false), (false, true), (false, false)]
    {
        let polls = Scenario {
            number_by_path,
            pool_metrics,
            ..built_in("longpolls")
        };
        for scenario in seeds(&polls, 4) {
            let Simulation { paths, record, .. } = run(&scenario, &scenario.default_settings());
            let case = format!(
                "{number_by_path}, {pool_metrics}, seed {}: {paths:?}",
                scenario.seed
            );
            assert!(paths[1].rejected <= 0.03 * paths[1].requests, "{case}");
            assert!(paths[0].good_share() > Some(0.45), "{case}");
            assert!(
                record.episodes[0]
                    .routes
                    .iter()
                    .all(|route| route.name == "/"),
                "{case}"
            );
        }
    }
}

#[test]
fn a_node_that_is_short_of_cpu_gets_no_more_pods() {
    let scenario = scenario(
        "{load: [[0, 24]], cpuWhenFull: 0.5, nodeCpu: [[60, 1], [60, 0.15]], sharedNode: true}",
    );
    let simulation = rescued(&scenario, LimitWhen::Starving);
    assert!(first_with(&simulation, Verdict::NodeBound).is_some());
    assert_eq!(most_replicas(&simulation.frames), 2);
}

#[test]
fn a_full_dependency_is_told_from_a_slow_one() {
    let bound_at = |name| {
        let simulation = rescued(&built_in(name), LimitWhen::Starving);
        first_with(&simulation, Verdict::DependencyBound)
    };
    assert!(bound_at("fulldep").is_some());
    assert_eq!(bound_at("slowdep"), None);
}

#[test]
fn burning_cpu_is_named_within_45_seconds() {
    let simulation = rescued(&built_in("cpu"), LimitWhen::Starving);
    let at = first_with(&simulation, Verdict::CpuBound).unwrap();
    assert!(at <= 60.0 + 45.0, "{at}");
}

#[test]
fn a_ceiling_says_how_many_replicas_were_needed() {
    let frames = rescued(&built_in("ceiling"), LimitWhen::Starving).frames;
    let needs = frames[120..210]
        .iter()
        .map(|frame| match frame.proposal.shortfall {
            Some(Shortfall::AtMaximum { needed, maximum: 3 }) => needed,
            other => panic!("{other:?} at {} s", frame.at - START),
        });
    let mut needs: Vec<_> = needs.collect();
    needs.sort_unstable();
    assert!((7..=8).contains(&needs[needs.len() / 2]), "{needs:?}");
}

#[test]
fn a_second_spike_goes_no_worse_than_the_first() {
    let (first, second): (Vec<_>, Vec<_>) = seeds(&built_in("twice"), 12)
        .map(|scenario| rescued(&scenario, LimitWhen::Starving).frames)
        .map(|frames| (traffic(&frames[..240]), traffic(&frames[240..])))
        .unzip();
    let [first, second] =
        [first, second].map(|totals| totals.into_iter().sum::<Totals>().good_share());
    assert!(
        second >= first.map(|share| share - 0.01),
        "{first:?}, then {second:?}"
    );
}

#[test]
fn fifty_slow_calls_at_once_need_three_pods_of_twenty_threads() {
    let scenario = scenario(
        "{duration: 1500, replicas: 1, threads: 20, call: [[0, 0.5]], load: [[60, 20], [60, 100]]}",
    );
    let frames = rescued(&scenario, LimitWhen::Starving).frames;
    let wanted: Vec<u32> = frames
        .iter()
        .step_by(30)
        .map(|frame| frame.wanted)
        .collect();
    assert!(
        frames[900..].iter().all(|frame| frame.wanted == 3),
        "{wanted:?}"
    );
}

#[test]
fn a_service_that_breaks_at_30000_a_minute_is_limited_to_a_little_less() {
    let scenario =
        scenario("{duration: 900, threads: 50, call: [[0, 0.2]], load: [[60, 300], [60, 700]]}");
    let mut settings = Settings {
        scaling: None,
        ..scenario.default_settings()
    };
    settings.limiting.as_mut().unwrap().by = LimitBy::Rate;
    let frames = run(&scenario, &settings).frames;
    let limits = frames[300..].iter().map(|frame| frame.limit.unwrap());
    let mut limits: Vec<u32> = limits.map(|limit| 60 * limit.per_counter).collect();
    limits.sort_unstable();
    let median = limits[limits.len() / 2];
    assert!((27_000..=30_000).contains(&median), "{median}");
}

#[test]
fn beside_an_hpa_its_minimum_is_raised_and_put_back() {
    let scenario = scenario("{duration: 900, hpa: {metric: Cpu, target: 0.7}}");
    let frames = rescued(&scenario, LimitWhen::Starving).frames;
    assert!(frames[180].minimum >= 6 && frames[180].pools.ready >= 6);
    assert_eq!((frames[899].minimum, frames[899].wanted), (2, 2));
}

#[test]
fn replicas_that_a_quota_refuses_are_given_back_with_a_reason() {
    let frames = rescued(&scenario("podQuota: 3"), LimitWhen::Starving).frames;
    assert_eq!(frames[180].wanted, 3);
    assert!(frames[180].is_scaling_limited);
}

#[test]
fn a_worker_gets_the_pods_that_its_jobs_need() {
    for source in ["Push", "Pull"] {
        let scenario = scenario(&format!(
            "{{workFrom: {source}, duration: 900, callerTimeout: 600, load: [[60, 24], [60, 70]]}}"
        ));
        let frames = run(&scenario, &scenario.default_settings()).frames;
        let good = traffic(&frames[600..]).good_share().unwrap();
        assert!(good > 0.9, "{source}: {good}");
    }
}
