//! Services that mislead a control law, each with the right outcome.

use super::*;
use crate::publish::Message;

const BOTH_REMEDIES: &str = "scaling: {maxReplicas: 12, scaleInAfter: 60s}, rateLimit: {}";

#[test]
fn a_cheap_and_a_slow_path_are_no_full_dependency() {
    for scenario in seeds(&built_in("mixed"), 6) {
        let (simulation, seed) = (run(&scenario, &scenario.default_settings()), scenario.seed);
        let blamed = first_with(&simulation, Verdict::DependencyBound);
        assert_eq!(blamed, None, "seed {seed}");
        let incident = &simulation.frames[60..210];
        assert!(
            incident.is_sorted_by_key(|frame| frame.wanted),
            "seed {seed}"
        );
        // By then the first backlog is gone and the third pod is ready.
        for frame in &incident[60..] {
            let cap = cap(frame, &scenario).unwrap();
            assert!(cap >= frame.pools.slots.into(), "seed {seed}: {cap}");
        }
    }
}

#[test]
fn scaling_reaches_the_need_though_starved_pods_fail_probes_and_return() {
    let flapping = scenario("{duration: 900, load: [[60, 24], [60, 400]]}");
    for scenario in seeds(&flapping, 2) {
        let frames = run(&scenario, &policy("scaling: {maxReplicas: 60}")).frames;
        let most = most_replicas(&frames);
        assert!(most >= 25, "seed {}: {most}", scenario.seed);
    }
}

#[test]
fn a_pool_that_would_catch_up_for_callers_who_wait_is_not_made_worse() {
    let patient = scenario(
        "{duration: 700, load: [[200, 6], [200, 70], [400, 70], [400, 6]], call: [[0, 1]],
          threads: 4, threadGrowth: 0.5, replicas: 6, maxReplicas: 6, callerTimeout: 30,
          scrapeInterval: 30}",
    );
    for scenario in seeds(&patient, 6) {
        let with = run(&scenario, &scenario.default_settings()).totals;
        let [with, without] =
            [with, run_unaided(&scenario).totals].map(|totals| totals.good / totals.requests);
        let seed = scenario.seed;
        assert!(with >= without - 0.02, "seed {seed}: {with} < {without}");
    }
}

#[test]
fn a_users_ceiling_gets_no_more_pods_than_it_can_use_and_is_named() {
    let lasting = "{duration: 1200, load: [[60, 24], [60, 120]]}";
    let roomy = "{duration: 900, threads: 100, load: [[0, 50]], call: [[0, 0.04]]}";
    for (yaml, limit, needed) in [
        (lasting, "{maxRequestsPerSecond: 36}", 3),
        (roomy, "{when: Always, maxRequestsPerSecond: 40}", 2),
    ] {
        let settings = policy(&format!("scaling: {{maxReplicas: 12}}, rateLimit: {limit}"));
        let frames = run(&scenario(yaml), &settings).frames;
        let most = most_replicas(&frames);
        assert!(most <= needed, "{limit}: {most}");
        let message = Message::of(&frames.last().unwrap().proposal).to_string();
        assert!(message.contains("maxRequestsPerSecond"), "{message}");
    }
}

#[test]
fn traffic_under_a_users_ceiling_is_left_alone() {
    let scenario = scenario("{duration: 900, threads: 100, load: [[0, 50]], call: [[0, 0.04]]}");
    let settings = policy(
        "scaling: {maxReplicas: 12},
         rateLimit: {when: Always, by: Concurrency, maxRequestsPerSecond: 100}",
    );
    let simulation = run(&scenario, &settings);
    assert_eq!(most_replicas(&simulation.frames), 2);
    assert_eq!(simulation.totals.rejected, 0.0);
}

#[test]
fn one_slow_minute_teaches_no_breaking_point() {
    let strained = scenario(
        "{duration: 2400, threads: 500, load: [[60, 50], [400, 100], [1000, 100], [2400, 300]],
          call: [[300, 0.4], [320, 1.0], [360, 1.0], [370, 0.4]]}",
    );
    for scenario in seeds(&strained, 4) {
        let frames = run(&scenario, &policy(BOTH_REMEDIES)).frames;
        assert_eq!(most_replicas(&frames[1000..]), 2, "seed {}", scenario.seed);
    }
}

#[test]
fn a_few_slow_requests_to_a_quiet_service_are_no_episode() {
    let quiet = scenario(
        "{duration: 3600, threads: 100, poolMetrics: false, load: [[0, 0.3]], call: [[0, 0.8]],
          slowShare: 0.2, callerTimeout: 30, scrapeInterval: 15}",
    );
    for scenario in seeds(&quiet, 6) {
        let Simulation { frames, record, .. } = run(&scenario, &policy(BOTH_REMEDIES));
        assert_eq!(record.episodes.len(), 0, "seed {}", scenario.seed);
        assert!(
            frames
                .iter()
                .all(|frame| frame.wanted == 2 && frame.limit.is_none())
        );
    }
}

#[test]
fn pods_that_all_restart_are_rescued() {
    let restarting = scenario(
        "{duration: 900, load: [[120, 24], [120, 120]],
          readinessProbe: {periodSeconds: 2}, livenessProbe: {periodSeconds: 2}}",
    );
    for remedies in [BOTH_REMEDIES, "scaling: {maxReplicas: 12}"] {
        for scenario in seeds(&restarting, 4) {
            let Simulation { frames, record, .. } = run(&scenario, &policy(remedies));
            let case = format!("{remedies}, seed {}", scenario.seed);
            assert!(
                record
                    .episodes
                    .iter()
                    .any(|episode| episode.start - START < 200.0),
                "{case}"
            );
            let good = traffic(&frames[600..]).good_share().unwrap();
            assert!(good > 0.9, "{case}: {good}");
        }
    }
}

#[test]
fn the_last_known_count_of_proxies_stands_while_it_cannot_be_read() {
    for failovers in ["[]", "[170]"] {
        let scenario = scenario(&format!(
            "{{proxies: 6, threads: 24, call: [[0, 1.2]], objective: 4, callerTimeout: 10,
               maxReplicas: 2, metricsOutages: [[150, 200]], load: [[60, 24], [60, 120]],
               failovers: {failovers}}}"
        ));
        let frames = run(&scenario, &scenario.default_settings()).frames;
        let before = cap(&frames[148], &scenario).unwrap();
        for frame in &frames[150..] {
            let (now, at) = (cap(frame, &scenario).unwrap(), frame.at - START);
            let is_near = (before / 2.0..=before * 2.0).contains(&now);
            assert!(is_near, "{failovers}: {before}, and {now} at {at} s");
        }
    }
}

#[test]
fn a_rate_limit_settles_on_a_pool_that_started_its_threads_only_at_the_onset() {
    for failovers in ["[]", "[75]"] {
        let sudden = scenario(&format!(
            "{{load: [[70, 0.15], [70, 160]], call: [[0, 0.7]], threads: 16, replicas: 3,
               failovers: {failovers}}}"
        ));
        for scenario in seeds(&sudden, 6) {
            let frames = run(&scenario, &policy("rateLimit: {by: Rate}")).frames;
            let (capacity, last) = (3.0 * 16.0 / 0.7, &frames[200..]);
            let served = traffic(last).good / last.len() as f64;
            let seed = scenario.seed;
            assert!(
                served > 0.75 * capacity,
                "{failovers}, seed {seed}: {served}"
            );
        }
    }
}

#[test]
fn a_backlog_that_ends_in_a_wave_is_not_reported_as_demand() {
    let spike = Scenario {
        direct_reading: Some(true),
        ..built_in("spike")
    };
    for scenario in seeds(&spike, 6) {
        let frames = run(&scenario, &scenario.default_settings()).frames;
        let facts = frames.iter().map(|frame| &frame.proposal.explanation);
        let demands = facts
            .filter(|explanation| explanation.shedding)
            .filter_map(|explanation| explanation.demand);
        let most = demands.reduce(f64::max).unwrap();
        assert!(most < 1.5 * 120.0, "seed {}: {most}", scenario.seed);
    }
}
