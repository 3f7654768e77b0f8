use super::*;

pub fn mid_episode() -> Rig {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.play(40.0, Rig::starved_with_traffic);
    assert!(rig.wanted() > 4 && rig.limit().is_some());
    rig
}

pub fn blank(reading: Reading) -> impl Fn(&mut Rig) {
    move |rig| {
        rig.seen
            .readings
            .signals
            .values_mut()
            .for_each(|old| *old = reading.clone())
    }
}

#[test]
fn without_data_replicas_hold_and_the_limit_stays_then_goes() {
    for reading in [Reading::Empty, Reading::Failed] {
        let mut rig = mid_episode();
        let cut = rig.limit().unwrap();
        let mut plans = rig.play(120.0, blank(reading.clone()));
        assert_eq!(
            (rig.last().verdict, rig.last().blind_to),
            (Verdict::Unknown, Some(Signal::Latency))
        );
        assert!(rig.limit() >= Some(cut));
        plans.extend(rig.play(1800.0, blank(reading)));
        assert_eq!(replica_writes(&plans), [0; 0]);
        assert_eq!(
            (rig.limit(), rig.memory.record.episodes[0].end),
            (None, None)
        );

        assert_eq!(
            rig.play(600.0, Rig::healthy_with_traffic)
                .iter()
                .find_map(|plan| plan.limit),
            None
        );
        assert_eq!(rig.wanted(), 4);
    }
}

#[test]
fn a_reading_that_is_not_a_number_is_unknown() {
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0] {
        let mut rig = Rig::new();
        rig.play(60.0, |rig| {
            rig.healthy_with_traffic();
            rig.set(Signal::Latency, value);
        });
        assert_eq!(rig.last().verdict, Verdict::Unknown);
        assert_no_action(&rig.plans);
    }
}

#[test]
fn no_latency_is_idle_only_if_nothing_arrives_and_nothing_waits() {
    for (offered, queue, verdict) in [
        (Some(0.0), Some(0.0), Verdict::Healthy),
        (None, Some(0.0), Verdict::Unknown),
        (Some(0.0), None, Verdict::Unknown),
        (Some(0.0), Some(200.0), Verdict::Starving),
    ] {
        let mut rig = Rig::new();
        rig.play(15.0, |rig| {
            rig.set(Signal::Latency, f64::NAN);
            rig.set_traffic(offered.unwrap_or(f64::NAN), offered.unwrap_or(f64::NAN));
            rig.set_pods(Signal::Queue, |_, _| queue);
        });
        assert_eq!(rig.last().verdict, verdict, "{offered:?} {queue:?}");
    }
}

#[test]
fn a_pool_with_room_is_idle_though_it_reports_no_queue() {
    let mut rig = Rig::new();
    rig.play(15.0, |rig| {
        rig.set(Signal::Latency, f64::NAN);
        rig.set_traffic(0.0, 0.0);
        rig.set_pods(Signal::Queue, |_, _| None);
        rig.set_pods(Signal::Busy, |_, _| Some(0.0));
    });
    assert_eq!(rig.last().verdict, Verdict::Healthy);
}

#[test]
fn no_answers_do_not_prove_that_nothing_arrives() {
    let mut rig = Rig::new();
    rig.play(15.0, |rig| {
        rig.set(Signal::Latency, f64::NAN);
        rig.set(Signal::Served, 0.0);
    });
    assert_eq!(rig.last().verdict, Verdict::Unknown);
}

#[test]
fn a_deleted_pods_queue_does_not_count() {
    let mut rig = Rig::new();
    rig.play(60.0, |rig| {
        rig.healthy();
        rig.set(Signal::Latency, 3.0);
        let ghost = Sample {
            value: 500.0,
            from: rig.now,
            at: rig.now,
        };
        let Some(Reading::PerPod(queues)) = rig.seen.readings.signals.get_mut(&Signal::Queue)
        else {
            unreachable!()
        };
        queues.extend((0..9).map(|index| (format!("deleted-{index}"), ghost)));
    });
    assert_eq!(
        (rig.last().verdict, rig.last().vitals.queue),
        (Verdict::Slow, Some(0.0))
    );
}

#[test]
fn samples_four_minutes_old_are_unknown_at_any_scrape_interval() {
    for interval in [5.0, 60.0] {
        let mut rig = Rig::new();
        rig.seen.readings.interval = interval;
        rig.starved();
        rig.now += 240.0;
        rig.tick();
        assert_eq!(rig.last().verdict, Verdict::Unknown);
        assert!(rig.message().contains("240 s old"), "{}", rig.message());
    }
}

#[test]
fn a_dip_after_an_outage_is_no_ground_for_scaling_in() {
    let mut rig = mid_episode();
    let busy = |rate: f64| {
        move |rig: &mut Rig| {
            rig.healthy();
            rig.set_traffic(rate, rate);
        }
    };
    rig.play(140.0, busy(200.0));
    let held = rig.wanted();
    rig.play(120.0, blank(Reading::Failed));
    rig.play(20.0, busy(20.0));
    rig.play(30.0, busy(200.0));
    assert_eq!(rig.wanted(), held);
}

#[test]
fn a_passing_partial_answer_neither_ends_an_episode_nor_teaches() {
    let mut rig = mid_episode();
    let slots = rig.memory.record.estimates.threads;
    rig.seen.readings.partial = true;
    let plans = rig.play(590.0, |rig| {
        rig.healthy();
        rig.set_traffic(5.0, 5.0);
    });
    assert_eq!(replica_writes(&plans), [0; 0]);
    assert_eq!(
        (
            rig.memory.record.estimates.threads,
            rig.memory.record.episodes[0].end
        ),
        (slots, None)
    );
}

#[test]
fn one_odd_rate_moves_nothing_and_teaches_nothing() {
    for (odd, measured) in [(50_000.0, false), (50_000.0, true), (0.0, true)] {
        let mut rig = Rig::new();
        rig.knows(4.0, measured);
        for rate in [
            100.0, 100.0, odd, 100.0, 100.0, 100.0, 100.0, odd, 100.0, 100.0,
        ] {
            rig.play(INTERVAL, |rig| {
                rig.healthy();
                rig.set_traffic(rate, rate);
            });
        }
        assert_no_action(&rig.plans);
        assert_eq!(rig.memory.record.estimates.threads.unwrap().per_pod, 4.0);
    }
}

#[test]
fn one_odd_latency_triggers_nothing() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.play(INTERVAL, |rig| {
        rig.healthy_with_traffic();
        rig.set(Signal::Latency, 30.0);
    });
    rig.play(60.0, Rig::healthy_with_traffic);
    assert!(
        rig.plans
            .iter()
            .all(|plan| plan.verdict == Verdict::Healthy)
    );
    assert_no_action(&rig.plans);
}
