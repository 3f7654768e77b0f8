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
        ("spike", 80.0, 88.0),
        ("ceiling", 49.0, 53.0),
        ("slowdep", 75.0, 85.0),
        ("fulldep", 50.0, 58.0),
        ("elastic", 60.0, 60.0),
        ("ramp", 95.0, 95.0),
        ("healthy", 100.0, 100.0),
    ] {
        for (when, least) in [(LimitWhen::Starving, starving), (LimitWhen::Always, always)] {
            let good = mean_good_percent(&built_in(name), |scenario| rescued(scenario, when));
            assert!(good >= least, "{name} {when:?}: {good}");
        }
    }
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
        .map(|it| match it.proposal.shortfall {
            Some(Shortfall::AtMaximum { needed, maximum: 3 }) => needed,
            other => panic!("{other:?} at {} s", it.at - START),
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
    let [first, second] = [first, second].map(|it| it.into_iter().sum::<Totals>().good_share());
    assert!(second >= first, "{first:?}, then {second:?}");
}

#[test]
fn fifty_slow_calls_at_once_need_three_pods_of_twenty_threads() {
    let scenario = scenario(
        "{duration: 1500, replicas: 1, threads: 20, call: [[0, 0.5]], load: [[60, 20], [60, 100]]}",
    );
    let frames = rescued(&scenario, LimitWhen::Starving).frames;
    let wanted: Vec<u32> = frames.iter().step_by(30).map(|it| it.wanted).collect();
    assert!(frames[900..].iter().all(|it| it.wanted == 3), "{wanted:?}");
}

#[test]
fn a_service_that_breaks_at_30000_a_minute_is_limited_to_about_27000() {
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
    assert!((26_000..=28_000).contains(&median), "{median}");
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
