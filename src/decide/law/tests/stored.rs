//! The record across releases.

use serde_json::{Value, json};

use super::*;

fn first_version() -> Value {
    json!({
        "version": 1,
        "phase": {"name": "Rescue", "stepFrom": 2, "bound": {
            "since": 9960.0, "served": 100.0, "triedReplicas": 8, "replicas": 6, "enough": 8, "settled": false}},
        "capacity": {"perPod": 25.0, "measured": true},
        "capacityLatency": 0.1,
        "baselineLatency": 0.1,
        "counterTrim": 2.0,
        "relapses": 1,
        "plateau": {"pods": 8, "served": 100.0, "samples": 3},
        "earlierPlateau": {"pods": 4, "served": 100.0, "samples": 0},
        "deadlines": {"doubtedSince": 9990.0},
        "unscrapedPods": ["pod-0"],
        "episodes": [{"start": 9869.0, "end": null, "verdict": "DependencyBound", "peakReplicas": 8,
            "peakOffered": 200.0, "peakLatency": 5.0, "cpu": 0.03}],
    })
}

#[test]
fn every_field_of_the_first_version_is_migrated() {
    let old = first_version();
    let expected = json!({
        "version": 3,
        "estimates": {
            "whole": {"serviceTime": 0.1, "usualServiceTime": 0.1, "calmSeconds": 0.0},
            "threads": {"perPod": 2.5, "measured": false, "at": 0.0},
        },
        "overloadedSince": 9869.0,
        "deadlines": old["deadlines"],
        "dependency": {
            "baseline": {"pods": 4, "served": 100.0, "serviceTime": 0.1},
            "bound": {"since": 9960.0, "served": 100.0, "triedReplicas": 8, "replicas": 6},
        },
        "limit": {},
        "scaling": {"step": {"from": 2}, "relapses": 1},
        "evictions": {},
        "episodes": old["episodes"],
    });
    let record = Record::read(&old);
    assert_eq!(json!(record), expected);
    assert_eq!(
        record.capacity().map(|capacity| capacity.per_pod),
        Some(25.0)
    );
    assert_eq!(Record::migrated(&expected), expected);
}

#[test]
fn the_first_versions_fields_are_migrated_under_any_number() {
    let mut rolled_back = first_version();
    rolled_back["version"] = 2.into();
    assert_eq!(Record::read(&rolled_back), Record::read(&first_version()));
}

#[test]
fn an_episode_of_the_first_version_is_carried_on_and_given_back_whole() {
    let mut rig = Rig::new();
    rig.scale(6, PodState::Ready);
    rig.seen.limiter.as_mut().unwrap().in_force = Some(crate::policy::Limit {
        kind: LimitKind::Concurrency,
        per_counter: 12,
    });
    rig.memory = Memory::resume(Record::read(&first_version()));
    let plans = rig.play(120.0, Rig::starved_with_traffic);
    assert!(plans.iter().all(|plan| plan.limit.is_some()));
    assert_eq!(
        (rig.last().verdict, rig.wanted()),
        (Verdict::DependencyBound, 6)
    );
    rig.play(600.0, |rig| {
        rig.healthy();
        rig.set_traffic(50.0, 50.0);
    });
    let record = &rig.memory.record;
    assert_eq!((rig.wanted(), rig.limit()), (4, None));
    assert!(matches!(&record.episodes[..], [only] if only.end.is_some()));
    assert!(
        record
            .estimates
            .threads
            .is_some_and(|slots| slots.at > UnixTime::EPOCH)
    );
}

#[test]
fn every_finding_and_clock_of_the_second_version_is_migrated() {
    let episodes = json!([{"start": 9869.0, "end": null, "verdict": "DependencyBound", "peakReplicas": 8,
        "peakOffered": 200.0, "peakLatency": 5.0, "cpu": 0.03, "cause": "MoreTraffic", "threads": 32.0,
        "routes": [{"name": "/quote", "threads": 30.0, "usualHold": 0.1, "hold": 0.3, "usualRate": 20.0, "rate": 200.0}],
        "stuckPods": ["pod-3"], "stacks": "from pod-3"}]);
    let bound = json!({"since": 9960.0, "served": 100.0, "triedReplicas": 8, "replicas": 6});
    let evictions = json!([{"pod": "pod-3", "at": 9950.0, "isDone": true}]);
    let needs = json!([{"replicas": 6, "until": 9990.0}, {"replicas": 5, "until": null}]);
    let old = json!({
        "version": 2,
        "phase": {"name": "Rescue", "stepFrom": 4},
        "slots": {"perPod": 8.0, "measured": true, "at": 9900.0},
        "poolSize": 8.0,
        "usual": {"seconds": 0.1, "routes": {"/quote": 0.2}, "at": 9800.0},
        "carried": {"perPod": 3.0, "unit": "InFlight", "at": 9800.0},
        "revision": "orders-5d9",
        "proxies": 3.0,
        "overload": {"hold": 0.3, "hasSpareThreads": false, "isElastic": false, "isInDoubt": false,
            "step": {"replicas": 8, "arrivedAt": 9900.0}, "beforeStep": {"pods": 4, "served": 100.0}, "bottleneck": bound},
        "scaleIn": {"at": 9970.0, "from": 8, "demand": 200.0},
        "needs": needs, "relapses": 2, "enoughReplicas": 7, "episodes": episodes, "evictions": evictions,
        "deadlines": {"blindSince": 9980.0, "doubtedSince": 9990.0},
    });
    let expected = json!({
        "version": 3,
        "estimates": {
            "whole": {"serviceTime": 0.3, "usualServiceTime": 0.1, "calmSeconds": 0.0},
            "routes": {"/quote": {"serviceTime": 0.2, "usualServiceTime": 0.2, "calmSeconds": 0.0}},
            "threads": old["slots"], "reportedThreads": 8.0, "healthyLoad": 3.0, "proxies": 3.0,
            "revision": "orders-5d9",
        },
        "overloadedSince": 9869.0,
        "deadlines": old["deadlines"],
        "dependency": {"baseline": {"pods": 4, "served": 100.0, "serviceTime": 0.3}, "bound": bound},
        "limit": {},
        "scaling": {"step": {"from": 4, "arrivedAt": 9900.0}, "needs": needs,
            "scaleIn": {"at": 9970.0, "from": 8}, "relapses": 2, "enoughReplicas": 7},
        "evictions": {"recent": evictions},
        "episodes": episodes,
    });
    assert_eq!(json!(Record::read(&old)), expected);
    assert_eq!(json!(Record::read(&expected)), expected);
}

#[test]
fn a_successor_is_given_the_round_trip_of_the_same_revision_only() {
    let mut rig = Rig::new();
    rig.seen.revision = Some("first".into());
    rig.seen.readings.shortest_round_trip = Some(0.002);
    rig.play(INTERVAL, Rig::healthy);
    let stored = json!(rig.memory.record);
    assert_eq!(Record::round_trip(&stored, Some("first")), Some(0.002));
    assert_eq!(Record::round_trip(&stored, Some("next")), None);
}
