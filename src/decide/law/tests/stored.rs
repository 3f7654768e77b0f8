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
        "version": 2,
        "phase": {"name": "Rescue", "stepFrom": 2},
        "slots": {"perPod": 2.5, "measured": false, "at": 0.0},
        "usual": {"seconds": 0.1, "at": 0.0},
        "counters": {"trim": 2.0, "at": 0.0},
        "overload": {
            "hasSpareThreads": false, "isElastic": false, "isInDoubt": false,
            "beforeStep": {"pods": 4, "served": 100.0},
            "bottleneck": {"since": 9960.0, "served": 100.0, "triedReplicas": 8, "replicas": 6},
        },
        "relapses": 1,
        "deadlines": old["deadlines"],
        "unscrapedPods": old["unscrapedPods"],
        "episodes": old["episodes"],
    });
    let record = Record::read(&old);
    assert_eq!(json!(record), expected);
    assert_eq!(record.capacity().map(|it| it.per_pod), Some(25.0));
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

/// The first release reads its record strictly, and starts afresh if that fails.
#[test]
fn the_first_release_can_read_the_phase_and_the_episodes() {
    #[derive(serde::Deserialize, Debug, PartialEq)]
    #[serde(tag = "name", rename_all_fields = "camelCase")]
    enum FirstPhase {
        Calm,
        Rescue {
            step_from: u32,
            bound: Option<Value>,
        },
        Recovery {
            since: f64,
        },
    }
    let mut rig = Rig::new();
    let mut phases = Vec::new();
    for (span, script) in [
        (60.0, Rig::healthy_with_traffic as fn(&mut Rig)),
        (200.0, Rig::starved_with_traffic),
        (30.0, Rig::healthy_with_traffic),
    ] {
        rig.play(span, script);
        let stored = json!(rig.memory.record);
        phases.push(serde_json::from_value::<FirstPhase>(stored["phase"].clone()).unwrap());
        let first = first_version();
        let shared = stored.as_object().unwrap().keys();
        let shared: Vec<_> = shared.filter(|name| first.get(name).is_some()).collect();
        let unchanged = ["version", "phase", "relapses", "episodes", "deadlines"];
        assert!(shared.iter().all(|name| unchanged.contains(&name.as_str())));
        for episode in stored["episodes"].as_array().unwrap() {
            let mut fields = first["episodes"][0].as_object().unwrap().keys();
            assert!(fields.all(|name| episode.get(name).is_some()));
        }
    }
    use FirstPhase::*;
    assert!(matches!(
        phases[..],
        [Calm, Rescue { bound: None, .. }, Recovery { .. }]
    ));
}
