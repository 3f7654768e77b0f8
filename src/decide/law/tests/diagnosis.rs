use super::*;

fn after_health(script: impl Fn(&mut Rig)) -> Rig {
    let mut rig = Rig::new();
    rig.play(60.0, |rig| {
        rig.healthy();
        rig.set_pods(Signal::Memory, |_, _| Some(0.5));
    });
    assert_eq!(rig.last().verdict, Verdict::Healthy);
    rig.play(15.0, script);
    rig
}

#[test]
fn a_long_queue_with_idle_cpu_is_starving_and_the_message_has_the_readings() {
    let rig = after_health(Rig::starved);
    assert_eq!(rig.last().verdict, Verdict::Starving);
    for reading in ["Latency is 3 s", "wait 2.9 s for a thread", "CPU is at 15%"] {
        assert!(rig.message().contains(reading), "{}", rig.message());
    }
}

#[test]
fn the_resource_that_ran_out_is_named_and_gets_the_same_remedy() {
    for (signal, verdict) in [
        (Signal::Cpu, Verdict::CpuBound),
        (Signal::Memory, Verdict::MemoryBound),
    ] {
        let rig = after_health(|rig| {
            rig.starved();
            rig.set_pods(signal, |_, _| Some(0.95));
        });
        assert_eq!(rig.last().verdict, verdict);
        assert!(rig.wanted() > 4);
    }
}

#[test]
fn silent_metrics_pages_count_only_after_they_have_reported_a_queue() {
    for (last_queue, verdict) in [(0.0, Verdict::Slow), (200.0, Verdict::Starving)] {
        let mut rig = after_health(Rig::healthy);
        rig.play(INTERVAL, |rig| {
            rig.set(Signal::Latency, 2.0);
            rig.set_pods(Signal::Queue, |index, _| {
                Some(if index == 0 { last_queue } else { 0.0 })
            });
        });
        rig.play(30.0, |rig| {
            rig.set(Signal::Latency, 5.0);
            rig.set_pods(Signal::Up, |_, _| Some(0.0));
        });
        assert_eq!(rig.last().verdict, verdict);
    }
}

#[test]
fn memory_that_was_always_full_is_no_overload() {
    let mut rig = Rig::new();
    for latency in [0.1, 2.6] {
        rig.play(60.0, |rig| {
            rig.healthy_with_traffic();
            rig.set(Signal::Latency, latency);
            rig.set_pods(Signal::Memory, |_, _| Some(0.92));
        });
    }
    assert_eq!(rig.last().verdict, Verdict::Slow);
    assert_no_action(&rig.plans);
}

#[test]
fn exhausted_cpu_with_no_queue_gets_replicas_and_no_limit() {
    let rig = after_health(|rig| {
        rig.healthy_with_traffic();
        rig.set(Signal::Latency, 3.0);
        rig.set_pods(Signal::Cpu, |_, _| Some(0.95));
    });
    assert_eq!((rig.last().verdict, rig.limit()), (Verdict::CpuBound, None));
    assert!(rig.wanted() > 4);
}

#[test]
fn pods_that_never_answered_scrapes_are_no_evidence() {
    let mut rig = Rig::new();
    for latency in [0.1, 5.0] {
        rig.play(60.0, |rig| {
            rig.set(Signal::Latency, latency);
            rig.set_pods(Signal::Up, |_, _| Some(0.0));
        });
    }
    assert_eq!(rig.last().verdict, Verdict::Slow);
    assert_no_action(&rig.plans);
}

#[test]
fn the_silence_of_pods_on_a_dead_node_is_no_evidence() {
    let rig = after_health(|rig| {
        rig.healthy();
        rig.set(Signal::Latency, 3.0);
        rig.seen.fleet.pods[1..]
            .iter_mut()
            .for_each(|pod| pod.state = PodState::Gone);
        rig.set_pods(Signal::Up, |index, _| {
            Some(if index == 0 { 1.0 } else { 0.0 })
        });
    });
    assert_eq!(rig.last().verdict, Verdict::Slow);
}

#[test]
fn a_full_pool_stands_in_for_a_queue() {
    let rig = after_health(|rig| {
        rig.healthy();
        rig.set(Signal::Latency, 5.0);
        rig.set_pods(Signal::Busy, |_, _| Some(1.0));
    });
    assert_eq!(rig.last().verdict, Verdict::Starving);
}

#[test]
fn slowness_with_threads_to_spare_gets_no_remedy() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.play(600.0, |rig| {
        rig.healthy_with_traffic();
        rig.set(Signal::Latency, 3.0);
    });
    assert_eq!(rig.last().verdict, Verdict::Slow);
    assert_no_action(&rig.plans);
}

#[test]
fn one_hot_pod_is_named_and_the_fleet_is_left_alone() {
    for latency in [0.1, 3.0] {
        let mut rig = Rig::with_replicas(10);
        rig.play(300.0, |rig| {
            rig.healthy_with_traffic();
            rig.set(Signal::Latency, latency);
            rig.set_pods(Signal::Queue, |index, _| {
                Some(if index == 7 { 500.0 } else { 0.0 })
            });
        });
        assert_eq!(
            rig.message().contains("pod-7"),
            latency > 1.0,
            "{}",
            rig.message()
        );
        assert_no_action(&rig.plans);
    }
}

#[test]
fn an_hour_of_starvation_never_becomes_the_baseline() {
    let mut rig = after_health(Rig::starved);
    rig.play(3600.0, |rig| {
        rig.starved();
        rig.set(Signal::Latency, 5.0);
    });
    let record = &rig.memory.record;
    assert_eq!((record.episodes.len(), record.episodes[0].end), (1, None));
    assert!((rig.usual_service_time() - 0.1).abs() < 1e-9);
}

#[test]
fn a_worker_is_judged_by_its_queue() {
    let mut rig = Rig::new();
    (rig.settings.latency_objective, rig.settings.queue_objective) = (None, Some(0.5));
    let work = |queue: f64, completed: f64| {
        move |rig: &mut Rig| {
            rig.set_pods(Signal::Queue, |_, _| Some(queue));
            rig.set_pods(Signal::Completed, |_, _| Some(completed));
        }
    };
    rig.play(30.0, work(0.0, 0.0));
    assert_eq!(rig.last().verdict, Verdict::Healthy);
    assert_no_action(&rig.play(5.0, work(100.0, 10.0)));
    rig.play(15.0, work(100.0, 10.0));
    assert_eq!((rig.last().verdict, rig.wanted()), (Verdict::Starving, 6));
}

#[test]
fn observing_reports_the_same_step_and_learns_nothing_from_it() {
    let mut rig = Rig::new();
    rig.seen.enforcing = false;
    rig.play(60.0, Rig::healthy_with_traffic);
    let plans = rig.play(600.0, Rig::starved_with_traffic);
    assert!(rig.message().contains("would scale"), "{}", rig.message());
    assert_eq!(plans[10].limit, rig.last().limit);
    assert_eq!(rig.last().verdict, Verdict::Starving);
}

#[test]
fn pods_on_a_node_that_is_short_of_cpu_get_that_explanation_and_no_more_pods() {
    for (signal, words) in [
        (Signal::CpuWait, "wait for a CPU 95%"),
        (Signal::NodeCpu, "nodes' CPU is at 95%"),
    ] {
        let rig = after_health(|rig| {
            rig.starved();
            rig.set_pods(signal, |_, _| Some(0.95));
        });
        assert_eq!((rig.last().verdict, rig.wanted()), (Verdict::NodeBound, 4));
        assert!(rig.message().contains(words), "{}", rig.message());
    }
}

#[test]
fn pods_that_all_crash_with_no_measured_queue_get_no_remedy() {
    let rig = after_health(|rig| {
        (rig.seen.readings.signals.values_mut()).for_each(|reading| *reading = Reading::Empty);
        (rig.seen.fleet.pods[..4].iter_mut()).for_each(|pod| pod.state = PodState::Restarting);
    });
    assert_eq!((rig.last().verdict, rig.wanted()), (Verdict::Slow, 4));
}

#[test]
fn a_full_pool_that_sees_only_a_part_of_its_queue_is_starving() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.play(15.0, |rig| {
        rig.set(Signal::Latency, 3.0);
        rig.set_traffic(100.0, 100.0);
        rig.set_pods(Signal::Queue, |_, _| Some(3.0));
        rig.set_pods(Signal::Busy, |_, _| Some(1.0));
    });
    let wait = rig.last().vitals.queue_wait.unwrap();
    assert_eq!(rig.last().verdict, Verdict::Starving);
    assert!((2.8..3.0).contains(&wait), "{wait}");
}
