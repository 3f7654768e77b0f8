use serde_json::json;

use super::*;
use crate::policy::Verdict;
use crate::report::history::{html, json, terminal};

const DAY: Seconds = 86_400.0;
/// 2026-01-08T00:00:00Z
const NOW: UnixTime = UnixTime::from_secs(1_767_830_400.0);

fn ago(seconds: Seconds) -> Time {
    (NOW - seconds).into()
}

/// An episode of ten minutes.
fn episode(age: Seconds, mode: &str, more_totals: Value) -> Value {
    let mut totals = json!({
        "mode": mode, "countedUntil": ago(age - 900.0),
        "countedRejections": 0, "uncountedSeconds": 0, "addedReplicaSeconds": 0,
    });
    json_patch::merge(&mut totals, &more_totals);
    json!({
        "start": ago(age), "end": ago(age - 600.0), "verdict": "Starving", "peakReplicas": 2,
        "cause": "MoreTraffic", "totals": totals,
    })
}

/// An observed policy that is ready for `Enforce`, with `changes` merged in.
fn policy(name: &str, changes: Value) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "reason": "Observing", "message": "", "lastTransitionTime": ago(0.0)});
    let mut policy = json!({
        "metadata": {"namespace": "shop", "name": name, "creationTimestamp": ago(30.0 * DAY)},
        "spec": {"mode": "Observe", "scaling": {"maxReplicas": 6}},
        "status": {
            "verdict": "Healthy", "updatedAt": ago(5.0), "conditions": [ready],
            "sources": [{"source": "Probes", "signals": ["queueWait"]}],
        },
    });
    json_patch::merge(&mut policy, &changes);
    policy
}

fn week(policies: Vec<Value>, journals: Vec<(&str, PolicyJournal)>) -> History {
    let key = |name: &str| PolicyKey {
        namespace: "shop".into(),
        name: name.into(),
    };
    let journals = journals
        .into_iter()
        .map(|(name, journal)| (key(name), journal));
    let fleet = Fleet {
        namespace: None,
        size: policies.len(),
        policies,
    };
    assemble(&fleet, journals.collect(), &(NOW - 7.0 * DAY..NOW))
}

/// A journal whose verdict at each hour of the week is `verdict(hour)`.
fn journal(episodes: &[Value], verdict: impl Fn(u32) -> Option<Verdict>) -> PolicyJournal {
    let sample = |hour| (NOW - 7.0 * DAY + f64::from(hour) * 3600.0, verdict(hour));
    PolicyJournal {
        episodes: serde_json::from_value(json!(episodes)).unwrap(),
        verdicts: (0..168).map(sample).collect(),
    }
}

fn in_one_line(history: &History) -> String {
    let text = anstream::adapter::strip_str(&terminal::render(history)).to_string();
    assert!(
        text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn each_episode_has_its_cost_or_what_would_have_been_done_in_every_form() {
    let enforced = |name, episodes: Value| {
        policy(
            name,
            json!({"status": {"mode": "Enforce", "episodes": episodes}}),
        )
    };
    let counted = json!({"countedRejections": 1200, "addedReplicaSeconds": 840});
    let proposed =
        json!({"proposedReplicas": 5, "proposedLimit": {"kind": "Concurrency", "total": 16}});
    let mut observed = episode(DAY, "Observe", proposed);
    observed["routes"] = json!([{"name": "/<b>", "threads": 7, "hold": 1, "rate": 7}]);
    let policies = vec![
        enforced(
            "orders",
            json!([
                episode(9.0 * DAY, "Enforce", counted.clone()),
                episode(DAY, "Enforce", counted)
            ]),
        ),
        enforced(
            "search",
            json!([episode(DAY, "Enforce", json!({"uncountedSeconds": 300}))]),
        ),
        policy("cart", json!({"status": {"episodes": [observed]}})),
        policy("calm", json!({})),
    ];
    let history = week(policies, Vec::new());
    let (text, page) = (in_one_line(&history), html::render(&history));
    for expected in [
        "2026-01-01 00:00:00 to 2026-01-08 00:00:00 UTC",
        "3 of 4 policies had 3 episodes. Rejected requests: at least 1,200. Added replica-minutes: 14.",
        "Wed 7 Jan 00:00:00 UTC",
        "Rejected requests: 1,200. Added replica-minutes: 14.",
        "Rejected requests: unknown. Added replica-minutes: 0. The limit's rejections could not be counted for 5m.",
        "would have scaled to 5 replicas and limited the requests to 16 in flight.",
        "shop/calm, shop/cart",
    ] {
        assert!(
            text.contains(expected) && page.contains(expected),
            "no {expected} in {text}"
        );
    }
    assert!(text.contains("/<b> held") && page.contains("/&lt;b&gt; held"));
    let document = json::document(&history);
    let rejected =
        |index: usize| document["policies"][index]["episodes"][0]["rejectedRequests"].as_f64();
    assert_eq!([rejected(1), rejected(2)], [Some(1200.0), None]);
    assert_eq!(document["complete"], true);
}

#[test]
fn a_full_status_is_incomplete_unless_prometheus_has_the_time_before_it() {
    let all = [6.0, 5.0, 4.0, 3.0, 2.0, 1.0].map(|days| episode(days * DAY, "Observe", json!({})));
    let read = |journals| {
        let history = week(
            vec![policy("orders", json!({"status": {"episodes": all[1..]}}))],
            journals,
        );
        let is_noted = in_one_line(&history).contains("may be missing: shop/orders (Sat 3 Jan");
        assert_eq!(is_noted, history.policies[0].missing_before.is_some());
        (history.policies[0].episodes.len(), is_noted)
    };
    let since = |first| journal(&all, |hour| (hour >= first).then_some(Verdict::Healthy));
    assert_eq!(read(vec![]), (5, true));
    assert_eq!(read(vec![("orders", since(20))]), (6, true));
    assert_eq!(read(vec![("orders", since(0))]), (6, false));

    let between_samples = NOW - DAY + 60.0..NOW - DAY + 120.0;
    assert!(covers(&since(0), between_samples.clone()) && !covers(&since(160), between_samples));
}

#[test]
fn an_episode_that_nobody_follows_any_more_is_not_open() {
    let mut open = episode(DAY, "Enforce", json!({}));
    open["end"] = Value::Null;
    let abandoned = policy(
        "abandoned",
        json!({"status": {"updatedAt": ago(DAY - 60.0), "episodes": [open]}}),
    );
    let history = week(
        vec![abandoned],
        vec![("deleted", journal(&[open], |_| None))],
    );
    let lasted = |policy: &PolicyHistory| (policy.mode, policy.time_in_episodes(history.from, NOW));
    assert_eq!(
        Vec::from_iter(history.policies.iter().map(lasted)),
        [(None, 900.0), (Some(Mode::Observe), 60.0)]
    );
    assert!(in_one_line(&history).contains("later episodes are missing: shop/abandoned"));
}

#[test]
fn each_obstacle_to_enforce_is_found() {
    let with_episode = |episode: Value| json!({"status": {"episodes": [episode]}});
    let needing =
        |replicas: u32| with_episode(episode(DAY, "Observe", json!({"neededReplicas": replicas})));
    let not_ready = json!({"type": "Ready", "status": "False", "reason": "NoData", "message": "", "lastTransitionTime": ago(0.0)});
    let tenth = |verdict| {
        Some(journal(&[], |hour| {
            Some(if hour % 10 == 0 {
                verdict
            } else {
                Verdict::Healthy
            })
        }))
    };
    for (changes, journal, expected) in [
        (json!({}), None, ""),
        (json!({"status": null}), None, "Stale"),
        (
            json!({"status": {"conditions": [not_ready]}}),
            None,
            "NotReady",
        ),
        (
            json!({"metadata": {"creationTimestamp": ago(3600.0)}}),
            None,
            "TooNew",
        ),
        (json!({"spec": {"scaling": null}}), None, "NoRemedy"),
        (
            json!({"status": {"sources": [{"source": "None", "signals": ["queue"]}]}}),
            None,
            "WaitUnmeasured",
        ),
        (json!({"status": {"verdict": "Slow"}}), None, "OftenSlow"),
        (
            json!({"status": {"verdict": "Slow"}}),
            tenth(Verdict::Healthy),
            "",
        ),
        (json!({}), tenth(Verdict::Slow), "OftenSlow"),
        (json!({}), tenth(Verdict::Unknown), "OftenUnknown"),
        (
            with_episode(json!({"start": ago(DAY), "peakReplicas": 2})),
            None,
            "OftenStarved",
        ),
        (
            with_episode(json!({"start": ago(60.0), "peakReplicas": 2, "verdict": "NodeBound"})),
            None,
            "NodeBound",
        ),
        (needing(6), None, ""),
        (needing(7), None, "MaximumTooLow"),
        (
            json!({"spec": {"mode": "Enforce", "scaling": null}}),
            None,
            "",
        ),
    ] {
        let journals = Vec::from_iter(journal.map(|journal| ("orders", journal)));
        let history = week(vec![policy("orders", changes.clone())], journals);
        let reasons = history.policies[0]
            .obstacles
            .iter()
            .map(|obstacle| obstacle.reason);
        assert_eq!(Vec::from_iter(reasons).join(" "), expected, "{changes}");
    }
}
