use super::*;

#[test]
fn pods_that_serve_no_more_are_returned_and_the_limit_is_kept() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.play(300.0, Rig::starved_with_traffic);
    assert!(replica_writes(&rig.plans)[0] > 4);
    assert_eq!(
        (rig.last().verdict, rig.wanted()),
        (Verdict::DependencyBound, 4)
    );
    assert!(rig.limit().is_some());
    assert_eq!(
        replica_writes(&rig.play(200.0, Rig::starved_with_traffic)),
        [0; 0]
    );
}

#[test]
fn pods_that_starve_while_they_warm_up_cause_no_chain_reaction() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy);
    rig.play(20.0, Rig::starved);
    rig.play(120.0, |rig| {
        let now = rig.now;
        let is_cold = |pod: &Pod| now - pod.since < 60.0;
        rig.healthy();
        rig.set_pods(Signal::Queue, |_, pod| {
            Some(if is_cold(pod) { 200.0 } else { 0.0 })
        });
        if rig.seen.fleet.pods.iter().any(is_cold) {
            rig.set(Signal::Latency, 3.0);
        }
    });
    assert_eq!(replica_writes(&rig.plans).into_iter().max(), Some(6));
}

#[test]
fn pods_that_never_come_are_reported_and_do_not_stop_scaling() {
    let mut rig = Rig::with_replicas(10);
    let with_ready = |ready: usize| {
        move |rig: &mut Rig| {
            for (index, pod) in rig.seen.fleet.pods.iter_mut().enumerate() {
                pod.state = match index {
                    _ if index < ready => PodState::Ready,
                    ..5 => PodState::Unready,
                    _ => PodState::Pending,
                };
            }
            rig.starved();
        }
    };
    rig.play(60.0, with_ready(5));
    rig.play(600.0, with_ready(0));
    let writes = replica_writes(&rig.plans);
    assert!(
        !writes.is_empty() && writes.is_sorted() && writes[0] > 10,
        "{writes:?}"
    );
    assert!(
        rig.plans
            .iter()
            .any(|plan| matches!(plan.shortfall, Some(Shortfall::PodsStuck { stuck: 5.. })))
    );
}

#[test]
fn a_service_that_needs_eight_pods_settles_there() {
    for with_traffic in [true, false] {
        let mut rig = Rig::new();
        let script = |rig: &mut Rig| {
            let capacity = 25.0 * f64::from(rig.seen.fleet.ready());
            let limited = rig.seen.limit_in_force().is_some();
            if capacity >= 200.0 || limited {
                rig.healthy()
            } else {
                rig.starved()
            }
            if with_traffic {
                rig.set_traffic(200.0, capacity.min(200.0));
                rig.set(
                    Signal::Admitted,
                    if limited { capacity.min(200.0) } else { 200.0 },
                );
            }
        };
        rig.play(3600.0, script);
        let later = rig.play(3600.0, script);
        assert!(
            later
                .iter()
                .filter(|plan| plan.verdict != Verdict::Healthy)
                .count()
                < later.len() / 20
                && (8..=10).contains(&rig.wanted()),
            "{with_traffic}: {:?}, {}",
            replica_writes(&rig.plans),
            rig.message()
        );
        // The pools are never seen full, so the only way to learn that fewer would do is to try, seldom.
        assert!(
            replica_writes(&later).len() <= 6,
            "{:?}",
            replica_writes(&rig.plans)
        );
    }
}

#[test]
fn a_scale_in_keeps_the_pods_that_the_load_needs_at_the_target_utilization() {
    let mut rig = Rig::new();
    rig.play(60.0, |rig| {
        rig.healthy();
        rig.set_traffic(40.0, 40.0);
    });
    rig.knows(2.5, true);
    rig.scale(12, PodState::Ready);
    rig.play(120.0, |rig| {
        rig.healthy();
        rig.set_traffic(140.0, 140.0);
    });
    assert_eq!(rig.wanted(), 7);
}

#[test]
fn a_rollout_causes_no_write_and_stops_a_scale_in() {
    let mut rig = Rig::new();
    rig.seen.fleet.rolling_out = true;
    rig.scale(5, PodState::Ready);
    rig.seen.fleet.wanted = 4;
    assert_no_action(&rig.play(300.0, Rig::healthy_with_traffic));

    rig.play(20.0, Rig::starved);
    assert_eq!(replica_writes(&rig.play(270.0, Rig::healthy)), [0; 0]);
    rig.seen.fleet.rolling_out = false;
    rig.play(900.0, Rig::healthy);
    assert_eq!(rig.wanted(), 4);
}

#[test]
fn a_restart_at_any_moment_neither_doubles_a_step_nor_scales_in() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy);
    rig.play(2.0 * INTERVAL, Rig::starved);
    rig.play(2.0 * INTERVAL, |rig| {
        rig.restart();
        rig.starved();
    });
    assert_eq!(replica_writes(&rig.plans), [6]);
    rig.play(55.0, Rig::healthy);
    rig.restart();
    assert_eq!(replica_writes(&rig.play(25.0, Rig::healthy)), [0; 0]);
}

#[test]
fn an_autoscalers_minimum_is_raised_within_its_maximum_and_restored() {
    let mut rig = Rig::new();
    rig.seen.fleet.autoscaler = Some(Autoscaler {
        minimum: 3,
        maximum: 5,
    });
    rig.seen.fleet.resting = 3;
    rig.play(START_UP, Rig::starved);
    assert_eq!(
        rig.last().shortfall,
        Some(Shortfall::AtMaximum {
            needed: 6,
            maximum: 5
        })
    );
    rig.play(600.0, Rig::healthy);
    let writes = replica_writes(&rig.plans);
    assert_eq!((writes.first(), writes.last()), (Some(&5), Some(&3)));
}

#[test]
fn a_count_that_a_person_set_is_kept_even_at_zero_or_over_the_maximum() {
    for replicas in [0, 30] {
        let mut rig = Rig::with_replicas(replicas);
        rig.play(120.0, Rig::starved);
        rig.play(600.0, Rig::healthy);
        assert_eq!(replica_writes(&rig.plans), [0; 0]);
    }
}

#[test]
fn a_healthy_workload_changes_nothing_that_is_stored_at_once() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    let stored = rig.memory.record.urgent_fields();
    rig.play(3600.0, |rig| {
        let wobble = 1.0 + 0.04 * rig.now.as_secs().sin();
        rig.healthy();
        rig.set(Signal::Latency, 0.1 * wobble);
        rig.set_traffic(100.0 * wobble, 100.0 * wobble);
    });
    assert!(rig.memory.record.urgent_fields() == stored);
}

#[test]
fn a_workers_next_step_follows_as_soon_as_the_last_has_shown() {
    let mut rig = Rig::new();
    (rig.settings.latency_objective, rig.settings.queue_objective) = (None, Some(0.5));
    let plans = rig.play(START_UP + 4.0 * INTERVAL, |rig| {
        rig.set_pods(Signal::Queue, |_, _| Some(100.0));
        rig.set_pods(Signal::Completed, |_, _| Some(10.0));
    });
    assert_eq!(replica_writes(&plans), [6, 9]);
}

#[test]
fn measured_slots_are_forgotten_after_a_day_or_with_their_revision() {
    type Change = fn(&mut Rig);
    let changes: [(Change, bool); 3] = [
        (|rig| rig.now += 12.0 * 3600.0, true),
        (|rig| rig.now += 26.0 * 3600.0, false),
        (|rig| rig.seen.revision = Some("next".into()), false),
    ];
    for (change, is_kept) in changes {
        let mut rig = Rig::new();
        rig.seen.revision = Some("first".into());
        rig.knows(4.0, true);
        rig.play(60.0, Rig::healthy_with_traffic);
        change(&mut rig);
        rig.play(60.0, Rig::healthy_with_traffic);
        let capacity = rig.memory.record.capacity().unwrap();
        let expected = if is_kept { 40.0 } else { 25.0 };
        assert_eq!(
            (capacity.per_pod.round(), capacity.measured),
            (expected, is_kept)
        );
    }
}

/// The readings of the cluster tests: they come each second, and no remedy moves them.
#[test]
fn at_readings_a_second_apart_it_acts_at_once_and_gives_back_within_a_minute() {
    let mut rig = Rig::with_replicas(2);
    rig.seen.readings.interval = 1.0;
    rig.settings.scaling.as_mut().unwrap().scale_in_after = 3.0;
    let play = |rig: &mut Rig, seconds, state: fn(&mut Rig), offered, served| {
        for _ in 0..seconds {
            rig.now += 1.0;
            state(rig);
            rig.set_traffic(offered, served);
            rig.set(Signal::Admitted, served);
            for reading in rig.seen.readings.signals.values_mut() {
                if let Reading::Whole(sample) = reading {
                    sample.from = sample.at;
                }
            }
            rig.tick();
        }
    };
    play(&mut rig, 3, Rig::healthy, 10.0, 10.0);
    play(&mut rig, 2, Rig::starved, 15.0, 10.0);
    assert!(rig.limit().is_some());
    play(&mut rig, 90, Rig::starved, 15.0, 10.0);
    assert_eq!(replica_writes(&rig.plans), [4]);
    play(&mut rig, 45, Rig::healthy, 2.0, 2.0);
    assert_eq!((rig.wanted(), rig.limit()), (2, None));
}

#[test]
fn pods_that_serve_nearly_all_of_the_demand_are_not_taken_for_a_full_dependency() {
    for (offered, is_bound) in [(118.0, false), (200.0, true)] {
        let mut rig = Rig::new();
        rig.settings.scaling.as_mut().unwrap().max_replicas = 6;
        rig.play(60.0, Rig::healthy_with_traffic);
        let plans = rig.play(120.0, |rig| {
            let served = if rig.seen.fleet.ready() > 4 {
                110.0
            } else {
                100.0
            };
            rig.set(Signal::Latency, 0.8);
            rig.set_waits(|_| Some(0.7));
            rig.set_traffic(offered, served);
        });
        let was_bound = plans.iter().any(|plan| plan.explanation.bound.is_some());
        assert_eq!((replica_writes(&plans)[0] > 4, was_bound), (true, is_bound));
    }
}

#[test]
fn a_starving_service_gets_pods_though_its_demand_reads_too_low() {
    let mut rig = Rig::new();
    rig.knows(50.0, true);
    rig.play(60.0, Rig::healthy_with_traffic);
    let plans = rig.play(15.0, |rig| {
        rig.starved();
        rig.set_traffic(20.0, 20.0);
    });
    assert_eq!(replica_writes(&plans), [6]);
}

#[test]
fn a_service_that_was_never_seen_calm_is_scaled_by_what_it_rejects() {
    let mut rig = Rig::new();
    let plans = rig.play(START_UP, |rig| {
        rig.starved();
        // A wait that is longer than the latency leaves the service time unknown.
        rig.set_pods(Signal::Queue, |_, _| Some(100.0));
        let is_limited = rig.seen.limit_in_force().is_some();
        rig.set_traffic(if is_limited { 300.0 } else { 100.0 }, 100.0);
    });
    let last = replica_writes(&plans).pop();
    assert!(
        last.is_some_and(|last| (13..=15).contains(&last)),
        "{last:?}"
    );
}

#[test]
fn an_autoscalers_minimum_is_raised_at_least_to_the_pods_that_run() {
    let mut rig = Rig::with_replicas(10);
    rig.seen.fleet.autoscaler = Some(Autoscaler {
        minimum: 2,
        maximum: 20,
    });
    rig.seen.fleet.resting = 2;
    for pod in &mut rig.seen.fleet.pods[2..] {
        (pod.state, pod.since) = (PodState::Starting, rig.now);
    }
    let plans = rig.play(15.0, Rig::starved);
    assert_eq!(replica_writes(&plans), [10]);
}
