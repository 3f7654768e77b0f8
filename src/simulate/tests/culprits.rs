//! Incidents with one culprit: a slow route, or a stuck pod.

use super::*;
use crate::decide::law::StuckRemedy;
use crate::policy::Cause;

const SLOW_QUOTE: &str = "load: [[0, 3]], call: [[60, 0.5], [60, 6], [210, 6], [210, 0.5]],
    otherPaths: [{path: /item, load: [[0, 36]], call: [[0, 0.005]]}], threads: 4, replicas: 3,
    maxReplicas: 3, callerTimeout: 10, busyMetric: true, limitByPath: true, directReading: true";

fn guarded(scenario: &Scenario) -> Simulation {
    run(scenario, &scenario.default_settings())
}

fn good_percent_of(path: usize, scenario: &Scenario, settings: &Settings) -> f64 {
    mean_good_percent(scenario, |scenario| {
        let simulation = run(scenario, settings);
        Simulation {
            totals: simulation.paths[path],
            ..simulation
        }
    })
}

fn with_routes(routes: &str) -> Settings {
    policy(&format!(
        "scaling: {{maxReplicas: 3}}, rateLimit: {{}},
         ingress: {{provider: Traefik, targetRefs: [], routes: {routes}}}"
    ))
}

fn evictions(simulation: &Simulation) -> u32 {
    simulation.frames.last().unwrap().evictions
}

#[test]
fn a_cheap_route_is_spared_whether_or_not_it_has_a_number_of_its_own() {
    for (number_by_path, least) in [(false, 95.0), (true, 95.5)] {
        let scenario = Scenario {
            number_by_path,
            ..built_in("bulkhead")
        };
        let settings = scenario.default_settings();
        let [slow, cheap] = [0, 1].map(|path| good_percent_of(path, &scenario, &settings));
        let case = format!("{number_by_path}: {slow} and {cheap}");
        assert!(cheap >= least && slow >= 47.0, "{case}");
    }
}

#[test]
fn a_route_that_turns_slow_leaves_threads_free_and_is_named() {
    let scenario = scenario(&format!("{{{SLOW_QUOTE}, eviction: true}}"));
    let good = good_percent_of(1, &scenario, &scenario.default_settings());
    assert!(good >= 70.0, "{good}");
    for scenario in seeds(&scenario, 6) {
        let simulation = guarded(&scenario);
        let episode = &simulation.record.episodes[0];
        assert_eq!(episode.cause, Some(Cause::SlowerRequests), "{episode:?}");
        let [route] = &episode.routes[..] else {
            panic!("{episode:?}");
        };
        assert_eq!(route.name, "/");
        assert!(
            route.usual_hold < Some(0.6) && (5.0..9.0).contains(&route.hold.unwrap()),
            "{route:?}"
        );
        assert_eq!(evictions(&simulation), 0, "seed {}", scenario.seed);
    }
}

#[test]
fn the_lower_priority_is_rejected_first() {
    let scenario = scenario(
        "{load: [[60, 4], [60, 60], [210, 60], [210, 4]], threads: 4, directReading: true,
          otherPaths: [{path: /pay, load: [[0, 16]], call: [[0, 0.4]]}], replicas: 3,
          limitByPath: true, numberByPath: true}",
    );
    let [high, even, low] = ["High", "Normal", "Low"].map(|priority| {
        let settings = with_routes(&format!("[{{path: /pay, priority: {priority}}}]"));
        good_percent_of(1, &scenario, &settings)
    });
    assert!(
        high >= 93.0 && high >= even && low < 60.0,
        "{high}, {even}, {low}"
    );
}

#[test]
fn a_route_is_judged_by_its_own_objective_and_left_out_of_the_policys() {
    let scenario = scenario(
        "{load: [[0, 5]], call: [[100, 0.1], [100, 0.6]], threads: 100, callerTimeout: 30,
          otherPaths: [{path: /reports, load: [[0, 4]], call: [[0, 8]]}], directReading: true}",
    );
    let slow_at = |routes| first_with(&run(&scenario, &with_routes(routes)), Verdict::Slow);
    assert!(slow_at("[]").is_some_and(|at| at < 60.0));
    assert_eq!(slow_at("[{path: /reports, latencyObjective: 20s}]"), None);

    let both = "[{path: /reports, latencyObjective: 20s}, {path: /, latencyObjective: 300ms}]";
    assert!(slow_at(both).is_some_and(|at| (100.0..115.0).contains(&at)));
    let frames = run(&scenario, &with_routes(both)).frames;
    let explanation = &frames[200].proposal.explanation;
    assert_eq!(explanation.late_route.as_deref(), Some("/"));
    assert_eq!(explanation.latency_objective, Some(0.3));
}

#[test]
fn a_percentile_sees_the_slow_tenth_that_the_mean_hides() {
    let scenario = scenario("{load: [[0, 20]], call: [[0, 0.6]], slowShare: 0.1, threads: 100}");
    for (percentile, is_missed) in [
        ("", false),
        ("latencyPercentile: 80", false),
        ("latencyPercentile: 97", true),
    ] {
        let simulation = run(&scenario, &policy(percentile));
        let slow_at = first_with(&simulation, Verdict::Slow);
        assert_eq!(slow_at.is_some(), is_missed, "{percentile}");
    }
}

#[test]
fn a_hung_pod_is_evicted_once_and_its_peers_are_left_alone() {
    for (replicas, least) in [(4, 98.5), (12, 99.4)] {
        let mut hung = Scenario {
            replicas,
            ..built_in("hung")
        };
        hung.load.0[0].1 = 5.0 * f64::from(replicas);
        assert!(mean_good_percent(&hung, guarded) >= least);
        for scenario in seeds(&hung, 6) {
            let simulation = guarded(&scenario);
            let case = format!("{replicas} pods, seed {}", scenario.seed);
            assert_eq!(evictions(&simulation), 1, "{case}");
            assert_eq!(most_replicas(&simulation.frames), replicas, "{case}");
            assert!(
                simulation.frames.iter().all(|frame| frame.limit.is_none()),
                "{case}"
            );
            let episode = &simulation.record.episodes[0];
            assert_eq!((episode.verdict, episode.cause), (Verdict::StuckPod, None));
            assert!(
                episode.stuck_pods == ["pod-1"] && episode.end.is_some(),
                "{case}"
            );
        }
    }
}

#[test]
fn without_eviction_a_hung_pod_is_only_named_also_by_a_successor() {
    let simulation = guarded(&Scenario {
        eviction: false,
        failovers: vec![120.0],
        ..built_in("hung")
    });
    assert_eq!(
        (evictions(&simulation), simulation.record.episodes.len()),
        (0, 1)
    );
    for frame in &simulation.frames[150..] {
        let stuck = frame.proposal.stuck.as_ref().unwrap();
        assert_eq!(
            (&*stuck.pods[0], &stuck.remedy),
            ("pod-1", &StuckRemedy::NotAllowed)
        );
    }
}

#[test]
fn pods_that_all_deadlock_are_replaced_one_at_a_time_and_stay_alive() {
    assert!(mean_good_percent(&built_in("deadlock"), guarded) >= 65.0);
    for scenario in seeds(&built_in("deadlock"), 6) {
        let (frames, seed) = (guarded(&scenario).frames, scenario.seed);
        let evicted = frames
            .windows(2)
            .filter(|pair| pair[1].evictions > pair[0].evictions);
        let moments: Vec<_> = evicted.map(|pair| pair[1].at - START).collect();
        assert!((1..=2).contains(&moments.len()), "seed {seed}: {moments:?}");
        assert!(
            moments
                .windows(2)
                .all(|pair| pair[1] - pair[0] >= scenario.start_up)
        );
        assert_eq!(frames[299].pools.deadlocked, 0, "seed {seed}");
        // A real pool deadlocks the moment that it fills, so two pods' cap stays under one's threads.
        let cap = frames[200].limit.map(|limit| limit.per_counter);
        let has_room = cap.is_some_and(|cap| cap < scenario.threads);
        assert!(moments.len() < 2 || has_room, "seed {seed}: {cap:?}");
        assert_eq!(
            frames[299].proposal.verdict,
            Verdict::Healthy,
            "seed {seed}"
        );
    }
}

#[test]
fn pods_that_are_overloaded_or_work_off_a_backlog_are_never_evicted() {
    let overloads = Scenario::built_in()
        .into_iter()
        .filter(|scenario| !scenario.eviction);
    for (scenario, direct_reading) in
        overloads.flat_map(|scenario| [(scenario.clone(), true), (scenario, false)])
    {
        let scenario = Scenario {
            direct_reading: Some(direct_reading),
            ..scenario
        };
        for limits in [true, false] {
            let mut settings = scenario.default_settings();
            settings.evictions_per_hour = Some(3);
            settings.limiting.take_if(|_| !limits);
            let stuck_at = first_with(&run(&scenario, &settings), Verdict::StuckPod);
            assert_eq!(
                stuck_at, None,
                "{}, {direct_reading}, {limits}",
                scenario.name
            );
        }
    }
}

#[test]
fn a_low_route_that_is_late_by_itself_keeps_the_threads_that_nobody_else_needs() {
    let scenario = scenario(
        "{load: [[0, 10]], call: [[60, 0.4], [60, 3]], threads: 8, replicas: 3, callerTimeout: 10,
          otherPaths: [{path: /pay, load: [[0, 4]], call: [[0, 0.5]]}], directReading: true,
          limitByPath: true, numberByPath: true}",
    );
    let frames = run(
        &scenario,
        &with_routes("[{path: /, priority: Low, latencyObjective: 2s}]"),
    )
    .frames;
    let busy: u32 = frames[200..].iter().map(|frame| frame.pools.busy).sum();
    assert!(busy >= 100 * 12, "{busy}");
}

#[test]
fn pools_that_grow_behind_a_full_dependency_are_not_stuck() {
    for reading in [
        "directReading: true",
        "scrapeInterval: 5",
        "scrapeInterval: 15",
    ] {
        let swollen = scenario(&format!(
            "{{duration: 600, load: [[78, 8], [78, 60], [400, 60], [400, 8]], call: [[0, 0.16]],
               threads: 2, threadGrowth: 1, dependencyConnections: 8, replicas: 3,
               callerTimeout: 2.7, {reading}}}"
        ));
        let settings = policy("eviction: {}, scaling: {maxReplicas: 15}");
        for scenario in seeds(&swollen, 3) {
            let evicted = evictions(&run(&scenario, &settings));
            assert_eq!(evicted, 0, "{reading}, seed {}", scenario.seed);
        }
    }
}

#[test]
fn a_hung_pod_is_evicted_though_its_pool_grows() {
    let hung = Scenario {
        thread_growth: 1.0,
        ..built_in("hung")
    };
    for scenario in seeds(&hung, 6) {
        let frames = guarded(&scenario).frames;
        let evicted = [120, 299].map(|second| frames[second].evictions);
        assert_eq!(evicted, [1, 1], "seed {}", scenario.seed);
    }
}
