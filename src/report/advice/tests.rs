use super::*;
use crate::decide::law::{Capacity, Episode, Vitals};
use crate::policy::{BlockedFrame, Runtime, Seconds, UnixTime};
use crate::report::Point;

const HOUR: Seconds = 3600.0;

pub fn episode(start: UnixTime, peak_replicas: u32) -> Episode {
    Episode {
        start,
        end: Some(start + 60.0),
        verdict: Verdict::Starving,
        peak_replicas,
        peak_offered: None,
        peak_latency: None,
        ..Episode::default()
    }
}

fn about(topic: Topic, facts: Facts) -> Option<Advice> {
    advise(&facts)
        .into_iter()
        .find(|advice| advice.topic == topic)
}

fn from_points(topic: Topic, points: &[Point]) -> Option<Advice> {
    let facts = Facts {
        runtime: Some(Runtime::DotNet),
        points,
        ..Facts::default()
    };
    about(topic, facts)
}

fn from_episodes(topic: Topic, episodes: &[Episode]) -> Option<Advice> {
    let facts = Facts {
        episodes,
        ..Facts::default()
    };
    about(topic, facts)
}

/// Ten healthy points of two pods at 5% CPU, as changed by `edit`.
fn ten_points(edit: impl Fn(&mut Vitals)) -> Vec<Point> {
    let mut point = Point {
        verdict: Verdict::Healthy,
        ..Point::default()
    };
    (point.vitals.ready_pods, point.vitals.cpu) = (2, Some(0.05));
    edit(&mut point.vitals);
    vec![point; 10]
}

fn pool(threads: f64, in_flight: f64, queue: f64) -> Vec<Point> {
    ten_points(|vitals| {
        [vitals.threads, vitals.in_flight, vitals.queue] = [threads, in_flight, queue].map(Some)
    })
}

fn measured(per_pod: f64, measured: bool) -> Facts<'static> {
    Facts {
        capacity: Some(Capacity { per_pod, measured }),
        replicas: Some(4),
        ..Facts::default()
    }
}

#[test]
fn nothing_measured_is_nothing_said() {
    let facts = Facts {
        points: &ten_points(|_| {}),
        episodes: &[episode(UnixTime::EPOCH, 7)],
        ..measured(125.0, false)
    };
    assert!(advise(&facts).is_empty());
}

#[test]
fn a_service_that_breaks_at_30_000_a_minute_is_told_27_000() {
    let advice = about(Topic::BreakingPoint, measured(125.0, true)).unwrap();
    assert!(
        advice
            .finding
            .contains("500 requests a second (30,000 a minute)")
    );
    assert!(advice.action.contains("450 a second (27,000 a minute)"));
}

#[test]
fn a_bottleneck_behind_the_service_replaces_the_breaking_point_even_after_recovery() {
    let mut past = episode(UnixTime::EPOCH, 7);
    past.verdict = Verdict::DependencyBound;
    for (verdict, episodes) in [(past.verdict, vec![]), (Verdict::Healthy, vec![past])] {
        let facts = Facts {
            verdict,
            episodes: &episodes,
            ..measured(125.0, true)
        };
        let topics: Vec<_> = advise(&facts).iter().map(|advice| advice.topic).collect();
        assert_eq!(topics, [Topic::Dependency]);
    }
}

#[test]
fn blocking_is_blamed_for_idle_replicas_only_when_they_starved() {
    let mut episodes = [episode(UnixTime::EPOCH, 7)];
    episodes[0].cpu = Some(0.03);
    let advice = from_episodes(Topic::BlockingCost, &episodes).unwrap();
    assert!(advice.finding.contains("7 replicas at 3% CPU"));
    episodes[0].verdict = Verdict::CpuBound;
    assert!(from_episodes(Topic::BlockingCost, &episodes).is_none());
    assert!(from_episodes(Topic::Cpu, &episodes).is_some());
}

#[test]
fn a_trend_needs_three_episodes() {
    let finding = |episodes: &[(f64, u32)]| {
        let episodes: Vec<_> = episodes
            .iter()
            .map(|(h, n)| episode(UnixTime::EPOCH + h * HOUR, *n))
            .collect();
        from_episodes(Topic::Trend, &episodes).map(|advice| advice.finding)
    };
    assert_eq!(finding(&[(0.0, 4), (1.0, 12)]), None);
    assert_eq!(
        finding(&[(0.0, 4), (48.0, 4), (54.0, 4)]).unwrap(),
        "Episodes are coming back sooner (6h apart, down from 2d)."
    );
    assert_eq!(
        finding(&[(0.0, 4), (24.0, 6), (48.0, 9)]).unwrap(),
        "Episodes are coming back larger (9 replicas, up from 4)."
    );
    let steady = finding(&[(0.0, 7), (24.0, 6), (47.0, 8)]).unwrap();
    assert!(steady.contains("neither sooner nor larger"), "{steady}");
}

#[test]
fn threads_are_held_when_work_waits_for_them() {
    let advice = from_points(Topic::ThreadsHeld, &pool(16.0, 17.0, 30.0)).unwrap();
    assert!(
        advice
            .finding
            .starts_with("16 threads were held for 17 requests")
    );
    assert!(advice.action.contains("Task.Run") && advice.action.contains("dotnet-stack"));
}

#[test]
fn threads_are_held_when_the_pool_grows_with_the_requests() {
    let points = [pool(8.0, 4.0, 0.0), pool(104.0, 100.0, 0.0)].concat();
    let advice = from_points(Topic::ThreadsHeld, &points).unwrap();
    assert_eq!(advice.figures["threads"], 104.0);
}

#[test]
fn idle_computing_or_added_threads_are_not_held() {
    let mut computing = pool(16.0, 16.0, 30.0);
    (computing.iter_mut()).for_each(|point| point.vitals.cpu = Some(0.95));
    let mut more_pods = pool(80.0, 50.0, 0.0);
    (more_pods.iter_mut()).for_each(|point| point.vitals.ready_pods = 10);
    let quiet = || pool(16.0, 10.0, 0.0);
    let cases = [
        ("idle", quiet()),
        ("computing", computing),
        ("more pods", [quiet(), more_pods].concat()),
        ("async spike", [quiet(), pool(20.0, 200.0, 0.0)].concat()),
        ("async with a queue", pool(16.0, 200.0, 30.0)),
        ("a blip", [&quiet(), &pool(16.0, 16.0, 9.0)[..2]].concat()),
    ];
    for (case, points) in cases {
        assert!(from_points(Topic::ThreadsHeld, &points).is_none(), "{case}");
    }
}

#[test]
fn calls_are_counted_only_while_callers_are_served() {
    let calling = |calls, served| {
        ten_points(|vitals| (vitals.outbound_calls, vitals.served) = (Some(calls), served))
    };
    let advice = from_points(Topic::OutboundCalls, &calling(120.0, Some(24.0))).unwrap();
    assert_eq!(advice.figures["callsPerRequest"], 5.0);

    let mut overloaded = calling(40.0, Some(2.0));
    (overloaded.iter_mut()).for_each(|point| point.verdict = Verdict::Starving);
    let cases = [
        ("one call", calling(24.0, Some(24.0))),
        ("no traffic signal", calling(120.0, None)),
        ("background calls", calling(2.0, Some(0.1))),
        ("abandoned requests", overloaded),
    ];
    for (case, points) in cases {
        assert!(
            from_points(Topic::OutboundCalls, &points).is_none(),
            "{case}"
        );
    }
}

#[test]
fn without_a_history_one_reading_serves_if_it_is_plain_enough() {
    let topics = |verdict, served| {
        let mut point = pool(16.0, 16.0, 30.0)[0];
        point.verdict = verdict;
        (point.vitals.outbound_calls, point.vitals.served) = (Some(served * 5.0), Some(served));
        let facts = Facts {
            latest: Some(point),
            ..Facts::default()
        };
        advise(&facts)
            .iter()
            .map(|advice| advice.topic)
            .collect::<Vec<_>>()
    };
    assert_eq!(topics(Verdict::Healthy, 2.0), []);
    assert_eq!(topics(Verdict::Healthy, 24.0), [Topic::OutboundCalls]);
    assert_eq!(topics(Verdict::Starving, 24.0), [Topic::ThreadsHeld]);
}

#[test]
fn a_stuck_pod_gets_the_advice_that_fits_its_policy_and_none_on_overload() {
    let mut stuck = episode(UnixTime::EPOCH, 3);
    (stuck.verdict, stuck.stuck_pods) = (Verdict::StuckPod, vec!["catalog-1".into()]);
    let mut starved = episode(UnixTime::EPOCH, 7);
    starved.cpu = Some(0.03);
    let episodes = [starved, stuck];
    for (verdict, eviction, wanted) in [
        (
            Verdict::StuckPod,
            Eviction::Off,
            "PID`. To replace it: `kubectl delete pod -n shop catalog-1`. With `eviction",
        ),
        (
            Verdict::StuckPod,
            Eviction::NotEnforced,
            "only while it is enforced",
        ),
        (Verdict::StuckPod, Eviction::On, "one at a time"),
        (
            Verdict::StuckPod,
            Eviction::Refused("The budget b needs 3"),
            "The budget b needs 3. A PodDisruptionBudget",
        ),
        (Verdict::Healthy, Eviction::On, "a call with no timeout"),
    ] {
        let [advice] = &advise(&Facts {
            runtime: Some(Runtime::Gunicorn),
            namespace: Some("shop"),
            verdict,
            eviction,
            episodes: &episodes,
            points: &pool(12.0, 12.0, 295.0),
            ..measured(125.0, true)
        })[..] else {
            panic!("expected one piece of advice");
        };
        assert!(advice.action.contains(wanted), "{}", advice.action);
        assert!(advice.finding.contains("catalog-1") && advice.finding.contains("workers"));
        assert_eq!(
            advice.action.contains("delete"),
            verdict == Verdict::StuckPod
        );
    }
}

#[test]
fn advice_does_not_contradict_the_figures() {
    let slow = Facts {
        verdict: Verdict::Slow,
        latest: Some(pool(12.0, 1.2, 295.0)[0]),
        ..Facts::default()
    };
    assert!(
        !about(Topic::Slow, slow)
            .unwrap()
            .finding
            .contains("no sign")
    );

    let idle_workers = Facts {
        runtime: Some(Runtime::Gunicorn),
        points: &pool(20.0, 14.0, 30.0),
        ..Facts::default()
    };
    let finding = about(Topic::ThreadsHeld, idle_workers).unwrap().finding;
    assert!(
        finding.starts_with("Typically 14 of 20 workers were held"),
        "{finding}"
    );

    let serves_more = Facts {
        latest: Some(ten_points(|vitals| vitals.served = Some(39.0))[0]),
        ..measured(2.0, true)
    };
    assert!(about(Topic::BreakingPoint, serves_more).is_none());

    let mut past = [episode(UnixTime::EPOCH, 7)];
    (past[0].cpu, past[0].cause) = (Some(0.03), Some(Cause::SlowerRequests));
    let now_out_of_cpu = Facts {
        verdict: Verdict::CpuBound,
        episodes: &past,
        ..measured(2.0, true)
    };
    assert_eq!(
        Vec::from_iter(advise(&now_out_of_cpu).iter().map(|advice| advice.topic)),
        [Topic::Cpu]
    );
}

#[test]
fn stacks_take_the_place_of_the_hunt_for_the_call() {
    let mut episodes = [episode(UnixTime::EPOCH, 7)];
    let topics = |episodes: &[Episode]| {
        let facts = Facts {
            episodes,
            points: &pool(16.0, 16.0, 30.0),
            ..Facts::default()
        };
        Vec::from_iter(advise(&facts).iter().map(|advice| advice.topic))
    };
    assert_eq!(topics(&episodes), [Topic::ThreadsHeld]);
    episodes[0].blocked_in = vec![BlockedFrame {
        frame: "Quote.Fetch".into(),
        under: None,
        count: 8,
    }];
    assert_eq!(topics(&episodes), [Topic::BlockedIn]);
}
