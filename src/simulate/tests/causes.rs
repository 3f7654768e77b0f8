//! The cause that an episode is put down to.

use super::*;
use crate::decide::law::Episode;
use crate::policy::Cause::{self, MoreTraffic, SlowerRequests};

/// Constant traffic, and a table that is locked from 60 s to 100 s.
const LOCK: &str = "duration: 180, load: [[0, 24]],
    call: [[60, 0.4], [60, 40], [99, 1], [100, 0.4]]";

fn episodes(scenario: &Scenario) -> Vec<Episode> {
    run(scenario, &scenario.default_settings()).record.episodes
}

/// Describes each run in which an episode has another cause. If `is_plain`, a run must also have an
/// episode with this cause.
fn mistakes(scenario: &Scenario, cause: Cause, is_plain: bool) -> Vec<String> {
    let mistakes = seeds(scenario, 3).filter_map(|scenario| {
        let episodes = episodes(&scenario);
        let causes = Vec::from_iter(episodes.iter().filter_map(|episode| episode.cause));
        let is_wrong =
            causes.iter().any(|found| *found != cause) || (is_plain && causes.is_empty());
        is_wrong.then(|| format!("{}, seed {}: {episodes:?}", scenario.name, scenario.seed))
    });
    mistakes.collect()
}

#[test]
fn each_built_in_incident_is_put_down_to_its_cause() {
    let mut all = Vec::new();
    for (name, cause) in [
        ("spike", MoreTraffic),
        ("ceiling", MoreTraffic),
        ("fulldep", MoreTraffic),
        ("elastic", MoreTraffic),
        ("cpu", MoreTraffic),
        ("retries", MoreTraffic),
        ("restarts", MoreTraffic),
        ("ramp", MoreTraffic),
        ("mixed", MoreTraffic),
        ("slowdep", SlowerRequests),
        ("deadlock", SlowerRequests),
    ] {
        // Scrapes of silent pods may never show the service time.
        for is_direct in [true, false] {
            let scenario = Scenario {
                direct_reading: Some(is_direct),
                duration: 240.0,
                ..built_in(name)
            };
            all.extend(mistakes(&scenario, cause, is_direct));
        }
    }
    assert!(all.is_empty(), "{all:#?}");
}

#[test]
fn a_locked_table_is_never_put_down_to_traffic_though_callers_retry() {
    for more in ["retries: 0", "retries: 2", "callerTimeout: 60"] {
        let locked = scenario(&format!("{{name: '{more}', {LOCK}, {more}}}"));
        assert_eq!(mistakes(&locked, SlowerRequests, true), [""; 0]);
    }
}

#[test]
fn the_cause_names_its_route_and_figures() {
    let figures = episodes(&built_in("bulkhead"))[0].cause_figures.clone();
    let figures = figures.unwrap();
    assert_eq!(figures.route.as_deref(), Some("/"));
    assert!(
        (10.0..14.0).contains(&figures.usual) && (36.0..75.0).contains(&figures.measured),
        "{figures:?}"
    );
}

#[test]
fn a_route_that_completes_nothing_has_no_count_of_threads() {
    let cheap = "otherPaths: [{path: /cheap, load: [[0, 10]], call: [[0, 0.001]]}]";
    let mut locked = scenario(&format!("{{{LOCK}, {cheap}}}"));
    locked.duration = 90.0;
    let episode = &episodes(&locked)[0];
    let route = &episode.routes[0];
    assert_eq!((&*route.name, route.threads, route.hold), ("/", None, None));
}

#[test]
fn a_queue_worker_gets_the_cause_that_its_completions_show() {
    let incidents = [
        ("load: [[60, 24], [60, 70]]", MoreTraffic),
        (
            "load: [[0, 24]], call: [[60, 0.4], [60, 1.2]]",
            SlowerRequests,
        ),
    ];
    for source in ["Push", "Pull"] {
        for (incident, cause) in incidents {
            let worker = scenario(&format!(
                "{{name: {source}, workFrom: {source}, duration: 180, callerTimeout: 600, {incident}}}"
            ));
            assert_eq!(mistakes(&worker, cause, true), [""; 0]);
        }
    }
}

#[test]
fn the_queue_probe_alone_shows_no_cause() {
    let episodes = episodes(&built_in("internal"));
    assert_eq!(episodes[0].cause, None);
}
