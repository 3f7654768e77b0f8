//! The simulated service and its metrics against what real ones do.

use super::*;
use crate::policy::{Limit, Reading, Readings, Signal};
use crate::simulate::{monitor::Monitor, play, world::World};

/// What could be read at the end of each second, with no operator.
fn readings(scenario: &Scenario) -> Vec<Readings> {
    let (mut world, mut monitor) = (World::new(scenario), Monitor::new(scenario));
    let second = |_| {
        world.run_one_second();
        monitor.end_second(&world);
        monitor.read(&world).0
    };
    (0..scenario.duration as u32).map(second).collect()
}

fn whole(readings: &Readings, signal: Signal) -> Option<f64> {
    readings.since(signal, START).map(|sample| sample.value)
}

fn per_pod(readings: &Readings, signal: Signal) -> Vec<f64> {
    match &readings.signals[&signal] {
        Reading::PerPod(pods) => pods.values().map(|sample| sample.value).collect(),
        _ => Vec::new(),
    }
}

fn limited(scenario: &Scenario, kind: LimitKind, per_counter: u32) -> Simulation {
    let mut world = World::new(scenario);
    world.written_limit = Some(Limit { kind, per_counter });
    play(world, None)
}

#[test]
fn the_built_in_scenarios_are_valid() {
    for scenario in Scenario::built_in() {
        scenario.validate().unwrap();
    }
}

#[test]
fn with_no_autoscaler_it_is_within_three_points_of_real_pods() {
    let hung = scenario("{threads: 4, replicas: 4, load: [[0, 24]], stuckPod: [60, 400]}");
    for (scenario, measured) in [
        (built_in("spike"), 6.7),
        (built_in("slowdep"), 26.3),
        (built_in("fulldep"), 9.6),
        (built_in("elastic"), 3.3),
        (hung, 92.8),
    ] {
        let simulated = mean_good_percent(&scenario, run_unaided);
        assert!(
            (simulated - measured).abs() < 3.0,
            "{measured}: {simulated}"
        );
    }
}

#[test]
fn the_same_requests_come_whatever_the_operator_does_and_each_has_an_outcome() {
    let scenario = scenario(
        "{slowShare: 0.1, callSpread: 0.5, proxies: 3, rollouts: [90], livenessProbe: {},
          otherPaths: [{path: /heavy, load: [[0, 400]], call: [[0, 0.1]]}], threads: 80}",
    );
    let both = [
        run(&scenario, &scenario.default_settings()),
        run_unaided(&scenario),
    ];
    let sent = |frame: &Frame| (frame.traffic.requests, frame.traffic.attainable);
    assert!((both[0].frames.iter().map(sent)).eq(both[1].frames.iter().map(sent)));
    for totals in both.map(|simulation| simulation.totals) {
        assert_eq!(
            totals.good + totals.slow + totals.rejected + totals.failed,
            totals.requests
        );
    }
}

#[test]
fn a_cap_rejects_the_share_that_erlangs_formula_gives() {
    let scenario = scenario("{duration: 3000, load: [[0, 25]], threads: 50, callSpread: 1}");
    let (offered, cap) = (25.0 * 0.4, 10);
    let step = |loss: f64, slots: u32| offered * loss / (f64::from(slots) + offered * loss);
    let expected = (1..=cap).fold(1.0, step);
    let totals = limited(&scenario, LimitKind::Concurrency, cap).totals;
    let rejected = totals.rejected / totals.requests;
    assert!((rejected - expected).abs() < 0.01, "{rejected} {expected}");
}

#[test]
fn every_counter_allows_the_whole_number() {
    let scenario = scenario("{load: [[0, 200]], threads: 50, proxies: 3, routes: 2}");
    let served = limited(&scenario, LimitKind::Rate, 10).totals.good / scenario.duration;
    assert!((58.0..62.0).contains(&served), "{served}");
}

#[test]
fn throughput_is_that_of_the_threads_the_dependency_or_the_nodes_cpu() {
    for (yaml, capacity) in [
        ("load: [[0, 100]]", 40.0),
        ("{load: [[0, 5000]], threads: 500}", 2500.0),
        ("{load: [[0, 100]], dependencyConnections: 6}", 15.0),
        (
            "{load: [[0, 5000]], threads: 500, dependencyConnections: 400}",
            1000.0,
        ),
        (
            "{load: [[0, 100]], cpuWhenFull: 0.5, nodeCpu: [[0, 0.25]]}",
            20.0,
        ),
    ] {
        let scenario = Scenario {
            duration: 40.0,
            caller_timeout: 600.0,
            ..scenario(yaml)
        };
        let answered = traffic(&run_unaided(&scenario).frames[5..25]);
        let rate = (answered.good + answered.slow) / 20.0;
        assert!((rate / capacity - 1.0).abs() < 0.05, "{yaml}: {rate}");
    }
}

#[test]
fn starving_pods_fall_silent_and_the_ingress_counts_abandoned_requests() {
    let readings = readings(&scenario("scrapeInterval: 5"));
    assert_eq!(per_pod(&readings[55], Signal::Up), [1.0, 1.0]);
    assert!(whole(&readings[55], Signal::Latency).unwrap() < 0.6);
    let starving = &readings[82];
    assert_eq!(per_pod(starving, Signal::Up), [0.0, 0.0]);
    assert_eq!(starving.signals[&Signal::Queue], Reading::Empty);
    assert!(matches!(per_pod(starving, Signal::Cpu)[..], [..0.1, ..0.1]));
    assert!((whole(starving, Signal::Latency).unwrap() - 5.0).abs() < 1e-6);
    assert_eq!(whole(starving, Signal::Served), Some(0.0));
}

#[test]
fn a_liveness_probe_restarts_starved_pods_and_their_route_goes() {
    let scenario = built_in("restarts");
    let frames = run_unaided(&scenario).frames;
    assert_eq!((frames[59].restarts, frames[120].restarts), (0, 2));
    assert_eq!(frames[100].pools.ready, 0);
    let dropped = &readings(&scenario)[100];
    assert_eq!(dropped.signals[&Signal::Latency], Reading::Empty);
    assert!(dropped.routes.is_empty());
}

#[test]
fn paths_are_told_apart_only_with_router_metrics() {
    let mut scenario = built_in("mixed");
    scenario.scrape_interval = Some(5.0);
    let calm = &readings(&scenario)[50];
    let of = |path: &str, signal| calm.routes[path][&signal].value;
    let offered = of("/", Signal::Offered) + of("/cheap", Signal::Offered);
    assert!((offered - whole(calm, Signal::Offered).unwrap()).abs() < 1e-6);
    assert!(of("/cheap", Signal::Latency) < 0.2 && of("/", Signal::Latency) > 0.39);

    scenario.router_metrics = false;
    let calm = &readings(&scenario)[50];
    assert!(calm.routes.is_empty() && !calm.signals.contains_key(&Signal::Rejected));
}

#[test]
fn a_rate_spans_lost_scrapes_and_an_outage_fails_every_signal() {
    let lossy =
        "{load: [[0, 24]], scrapeInterval: 5, lostScrapes: 0.3, metricsOutages: [[200, 220]]}";
    let readings = readings(&scenario(lossy));
    let samples = readings
        .iter()
        .filter_map(|readings| readings.since(Signal::Offered, START));
    assert!(
        samples
            .clone()
            .any(|sample| sample.at - sample.from >= 10.0)
    );
    assert!(
        samples
            .clone()
            .all(|sample| (15.0..35.0).contains(&sample.value))
    );
    assert!(
        readings[210]
            .signals
            .values()
            .all(|reading| *reading == Reading::Failed)
    );
}

#[test]
fn a_rollout_keeps_the_service_whole_unless_a_quota_stops_it() {
    let frames = run_unaided(&scenario("{load: [[0, 24]], rollouts: [60]}")).frames;
    assert!(frames[70].is_rolling_out && !frames[120].is_rolling_out);
    assert!(
        frames
            .iter()
            .all(|frame| frame.pools.ready >= 2 && frame.traffic.failed == 0.0)
    );
    let blocked = run_unaided(&scenario("{load: [[0, 24]], rollouts: [60], podQuota: 2}"));
    assert!(blocked.frames[299].is_rolling_out);
}

#[test]
fn an_hpa_follows_requests_and_is_blind_to_threads() {
    let replicas = |hpa: &str| {
        let yaml = format!("{{load: [[60, 24], [300, 70]], duration: 400, hpa: {hpa}}}");
        run_unaided(&scenario(&yaml)).frames[399].wanted
    };
    assert_eq!(replicas("{metric: Requests, target: 15}"), 5);
    assert_eq!(replicas("{metric: Cpu, target: 0.7}"), 2);
}

#[test]
fn callers_try_as_often_as_they_are_told_to() {
    let scenario = scenario("{load: [[0, 10]], callerTimeout: 0.1, retries: 2}");
    let totals = run_unaided(&scenario).totals;
    assert!((totals.failed / totals.requests - 3.0).abs() < 0.01);
}

#[test]
fn a_bad_number_is_refused_by_its_name() {
    for (yaml, cause) in [
        (
            "livenessProbe: {periodSeconds: 0}",
            "livenessProbe.periodSeconds is 0",
        ),
        ("stuckPod: [60, 30]", "the end of stuckPod is 30"),
        ("podQuota: 1", "podQuota is 1"),
        ("hpa: {metric: Cpu, target: 0}", "hpa.target is 0"),
        (
            "otherPaths: [{path: /a, load: [], call: []}]",
            "otherPaths[0].load needs",
        ),
        (
            "otherPaths: [{path: /, load: [[0, 1]], call: [[0, 1]]}]",
            "/ is there twice",
        ),
    ] {
        let scenario: Scenario = serde_yaml::from_str(yaml).unwrap();
        let error = scenario.validate().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
