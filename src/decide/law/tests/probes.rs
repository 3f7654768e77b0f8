//! The four rules, with queue probes and readings a second apart.

use super::*;
use crate::policy::{Cause, Limit};

/// Plays `script` and decides, once a second.
fn play(rig: &mut Rig, seconds: u32, script: impl Fn(&mut Rig)) -> Vec<Proposal> {
    rig.seen.readings.interval = 1.0;
    let first = rig.plans.len();
    for _ in 0..seconds {
        rig.now += 1.0;
        script(rig);
        rig.tick();
    }
    rig.plans[first..].to_vec()
}

fn traffic(rig: &mut Rig, latency: Seconds, admitted: f64, rejected: Option<f64>) {
    rig.seen.readings.signals.remove(&Signal::Rejected);
    let rates = [
        (Signal::Latency, latency),
        (Signal::Admitted, admitted),
        (Signal::Served, admitted),
    ];
    for (signal, value) in rates
        .into_iter()
        .chain(rejected.map(|rate| (Signal::Rejected, rate)))
    {
        let sample = Sample {
            value,
            from: rig.now - 1.0,
            at: rig.now,
        };
        rig.seen
            .readings
            .signals
            .insert(signal, Reading::Whole(sample));
    }
}

fn calm(rig: &mut Rig) {
    traffic(rig, 0.1, 100.0, Some(0.0));
    rig.set_waits(|_| Some(0.0));
}

fn queueing(rig: &mut Rig) {
    let rejected = rig.seen.limit_in_force().map_or(0.0, |_| 200.0);
    traffic(rig, 0.9, 160.0, Some(rejected));
    rig.set_waits(|_| Some(0.8));
}

fn in_an_episode() -> Rig {
    let mut rig = Rig::new();
    rig.settings.scaling = None;
    play(&mut rig, 60, calm);
    play(&mut rig, 8, queueing);
    assert_eq!(rig.last().verdict, Verdict::Starving);
    assert!(rig.limit().is_some());
    rig
}

#[test]
fn no_latency_and_no_rise_in_traffic_gets_a_remedy_while_the_probes_are_quick() {
    for when in [LimitWhen::Starving, LimitWhen::Always] {
        let mut rig = Rig::new();
        rig.limiting().when = when;
        play(&mut rig, 60, calm);
        let onset = rig.now;
        play(&mut rig, 300, |rig| {
            let age = rig.now - onset;
            traffic(rig, 0.1 + age, 100.0 + 10.0 * age, Some(0.0));
            rig.set_waits(|_| Some(0.001));
            rig.set_pods(Signal::Up, |_, _| Some(0.0));
        });
        assert_no_action(&rig.plans);
        assert_eq!(rig.last().verdict, Verdict::Slow);
        assert!(
            rig.message().contains("unstarve.io/probe-path"),
            "{}",
            rig.message()
        );
    }
}

#[test]
fn a_queue_that_the_probes_bypass_is_taken_from_the_runtime() {
    let mut rig = Rig::new();
    play(&mut rig, 60, calm);
    play(&mut rig, 5, |rig| {
        traffic(rig, 3.0, 160.0, Some(0.0));
        rig.set_waits(|_| Some(0.0));
        rig.set_pods(Signal::Queue, |_, _| Some(100.0));
    });
    assert_eq!(
        rig.last().explanation.queues.source,
        Some(WaitSource::Runtime)
    );
    assert!(rig.limit().is_some() && rig.wanted() > 4);
}

#[test]
fn a_limit_that_may_reject_for_idle_pods_rises_within_3_s_and_goes_within_15_s() {
    for by in [LimitBy::Auto, LimitBy::Concurrency, LimitBy::Rate] {
        for (when, rejected) in [
            (LimitWhen::Starving, Some(90.0)),
            (LimitWhen::Starving, None),
            (LimitWhen::Always, Some(90.0)),
            (LimitWhen::Always, None),
        ] {
            let mut rig = in_an_episode();
            (rig.limiting().by, rig.limiting().when) = (by, when);
            play(&mut rig, 20, queueing);
            let before: Option<Limit> = rig.seen.limit_in_force();
            let plans = play(&mut rig, 60, |rig| {
                let is_limited = rig.seen.limit_in_force().is_some();
                traffic(
                    rig,
                    0.1,
                    10.0,
                    if is_limited { rejected } else { Some(0.0) },
                );
                rig.set_waits(|_| Some(0.0));
            });
            let case = format!("{by:?}, {when:?}, {rejected:?}");
            let written = |second: usize| plans[second].limit.map(|limit| limit.written);
            // The first of these plans is made at the moment at which the queue has gone.
            let is_looser = written(3)
                .zip(before)
                .is_none_or(|(new, old)| new.kind != old.kind || new.per_counter > old.per_counter);
            assert!(is_looser, "{case}: {before:?}, then {:?}", written(3));
            assert!((14..60).all(|second| written(second).is_none()), "{case}");
        }
    }
}

#[test]
fn a_cap_that_streams_fill_gives_way_to_a_rate_for_the_next_overload_too() {
    let mut rig = in_an_episode();
    play(&mut rig, 10, |rig| {
        traffic(rig, 0.1, 5.0, Some(95.0));
        rig.set_waits(|_| Some(0.0));
    });
    play(&mut rig, 600, calm);
    rig.restart();
    play(&mut rig, 8, queueing);
    assert_eq!(rig.last().limit.unwrap().written.kind, LimitKind::Rate);
}

#[test]
fn rejections_that_cannot_be_counted_are_not_reported() {
    let mut rig = in_an_episode();
    play(&mut rig, 25, |rig| {
        traffic(rig, 0.4, 160.0, None);
        rig.set_waits(|_| Some(0.3));
    });
    let proposal = rig.last();
    assert_eq!(
        (
            proposal.verdict,
            proposal.vitals.rejected,
            proposal.explanation.rejected
        ),
        (Verdict::Shedding, None, None)
    );
}

#[test]
fn no_pod_is_added_while_nothing_completes() {
    for has_ingress in [true, false] {
        let mut rig = Rig::new();
        if !has_ingress {
            (rig.settings.latency_objective, rig.settings.queue_objective) = (None, Some(0.5));
        }
        let script = |served: f64, wait: Option<Seconds>| {
            move |rig: &mut Rig| {
                if has_ingress {
                    traffic(rig, wait.map_or(5.0, |wait| wait + 0.1), 100.0, Some(0.0));
                    rig.set(Signal::Served, served);
                }
                rig.set_waits(|_| wait);
            }
        };
        play(&mut rig, 60, script(100.0, Some(0.0)));
        let plans = play(&mut rig, 25, script(0.0, None));
        assert_eq!(replica_writes(&plans), [0; 0]);
        assert!(
            rig.message()
                .contains("until requests are seen to complete"),
            "{}",
            rig.message()
        );
    }
}

#[test]
fn a_policy_with_only_a_queue_objective_scales_out_and_back() {
    let mut rig = Rig::new();
    (rig.settings.latency_objective, rig.settings.queue_objective) = (None, Some(0.5));
    play(&mut rig, 10, |rig| rig.set_waits(|_| Some(0.0)));
    assert_eq!(rig.last().verdict, Verdict::Healthy);
    play(&mut rig, 5, |rig| rig.set_waits(|_| Some(2.0)));
    assert_eq!((rig.last().verdict, rig.wanted()), (Verdict::Starving, 6));
    rig.seen.readings.interval = INTERVAL;
    rig.play(200.0, |rig| rig.set_waits(|_| Some(0.0)));
    assert_eq!((rig.last().verdict, rig.wanted()), (Verdict::Healthy, 4));
}

#[test]
fn a_pause_of_two_seconds_is_no_overload() {
    let mut rig = Rig::new();
    play(&mut rig, 60, calm);
    play(&mut rig, 2, |rig| {
        traffic(rig, f64::NAN, 0.0, Some(0.0));
        rig.set_waits(|_| None);
    });
    play(&mut rig, 1, |rig| {
        traffic(rig, 0.9, 300.0, Some(0.0));
        rig.set_waits(|_| Some(0.0));
    });
    play(&mut rig, 30, calm);
    assert_no_action(&rig.plans);
}

#[test]
fn pods_are_probed_each_second_only_once_something_looks_wrong() {
    let mut rig = Rig::new();
    assert!(play(&mut rig, 60, calm).iter().all(|plan| !plan.is_urgent));
    play(&mut rig, 1, |rig| traffic(rig, 0.4, 100.0, Some(0.0)));
    assert!(rig.last().is_urgent);
    play(&mut rig, 15, calm);
    assert!(!rig.last().is_urgent);
}

#[test]
fn a_second_wait_that_the_probes_miss_does_not_turn_a_spike_into_a_slowdown() {
    let mut rig = Rig::new();
    rig.settings.scaling = None;
    play(&mut rig, 60, |rig| {
        traffic(rig, 0.4, 100.0, Some(0.0));
        rig.set_waits(|_| Some(0.0));
    });
    play(&mut rig, 30, |rig| {
        let rejected = rig.seen.limit_in_force().map_or(0.0, |_| 60.0);
        traffic(rig, 0.4 + 2.0 * 0.45, 160.0, Some(rejected));
        rig.set_waits(|_| Some(0.45));
    });
    let cause = rig.memory.record.episodes[0].cause;
    assert_eq!(cause, Some(Cause::MoreTraffic));
    let threads = rig.memory.record.estimates.threads.unwrap().per_pod;
    assert!((15.5..16.5).contains(&threads), "{threads}");
}

#[test]
fn pods_that_have_no_traffic_yet_do_not_lower_the_estimate_of_the_threads() {
    let mut rig = in_an_episode();
    play(&mut rig, 20, queueing);
    let threads = |rig: &Rig| rig.memory.record.estimates.threads.unwrap().per_pod;
    let before = threads(&rig);
    rig.scale(12, PodState::Ready);
    play(&mut rig, 2, queueing);
    assert!(threads(&rig) > 0.99 * before, "{}", threads(&rig));
}

#[test]
fn counted_arrivals_tell_a_surge_from_a_pause_before_any_request_ends() {
    for (lately, arrivals, is_surge) in [
        (100.0, 100.0, false),
        (500.0, 500.0, false),
        (100.0, 500.0, true),
    ] {
        let mut rig = Rig::new();
        rig.seen.readings.sidecar_wait = Some(0.0);
        for (seconds, rate) in [(300, 100.0), (15, lately)] {
            play(&mut rig, seconds, |rig| {
                traffic(rig, 0.1, rate, Some(0.0));
                rig.set(Signal::Offered, rate);
                rig.set_waits(|_| Some(0.0));
            });
        }
        play(&mut rig, 2, |rig| {
            traffic(rig, f64::NAN, 0.0, Some(0.0));
            rig.set(Signal::Offered, arrivals);
            rig.set_waits(|_| None);
        });
        assert_eq!(rig.limit().is_some(), is_surge, "{lately}, {arrivals}");
    }
}
