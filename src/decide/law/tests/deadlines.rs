//! Nothing is held for good on poor evidence, however often the operator restarts.

use super::bad_data::{blank, mid_episode};
use super::*;

const MINUTE: Seconds = 60.0;

fn calm(rig: &mut Rig) {
    rig.healthy();
    rig.set_traffic(20.0, 20.0);
}

fn partial(rig: &mut Rig) {
    calm(rig);
    rig.seen.readings.partial = true;
}

fn from_the_future(rig: &mut Rig) {
    rig.now += 600.0;
    rig.starved_with_traffic();
    rig.now += -600.0;
}

/// Restarts every `period` minutes.
fn play_with_restarts(rig: &mut Rig, minutes: u32, period: u32, script: impl Fn(&mut Rig)) {
    for minute in 1..=minutes {
        rig.play(MINUTE, &script);
        if minute % period == 0 {
            rig.restart();
        }
    }
}

type Events<'a> = &'a dyn Fn(&mut Rig);

#[test]
fn a_limit_that_nothing_supports_goes_within_fifteen_minutes() {
    let scripts: [(&str, Events); 6] = [
        ("failed", &blank(Reading::Failed)),
        ("empty", &blank(Reading::Empty)),
        ("not a number", &|rig| rig.set(Signal::Latency, f64::NAN)),
        ("future", &from_the_future),
        ("partial", &partial),
        (
            "partial or failed",
            &|rig| match rig.now.as_secs() % 240.0 < 60.0 {
                true => partial(rig),
                false => blank(Reading::Failed)(rig),
            },
        ),
    ];
    for (name, script) in scripts {
        for period in [1, 8, 99] {
            let mut rig = mid_episode();
            rig.settings.scaling.as_mut().unwrap().scale_in_after = 3600.0;
            rig.seen.readings.signals.clear();
            rig.set(Signal::Latency, f64::NAN);
            play_with_restarts(&mut rig, 9, period, script);
            assert!(rig.limit().is_some(), "{name}, {period}");
            play_with_restarts(&mut rig, 6, period, script);
            rig.play(INTERVAL, script);
            assert_eq!(rig.limit(), None, "{name}, {period}");
        }
    }
}

#[test]
fn an_overload_that_partial_answers_show_keeps_its_limit() {
    let mut rig = mid_episode();
    rig.seen.readings.partial = true;
    let plans = rig.play(30.0 * MINUTE, Rig::starved_with_traffic);
    assert!(plans.iter().all(|plan| plan.limit.is_some()));
}

#[test]
fn a_standing_warning_or_canary_puts_off_scaling_in_for_ten_minutes_and_says_so() {
    let canary = |rig: &mut Rig| {
        calm(rig);
        rig.seen.fleet.rolling_out = true;
    };
    for (script, cause) in [(partial as fn(&mut Rig), "partial"), (canary, "revisions")] {
        let mut rig = mid_episode();
        let raised = rig.wanted();
        play_with_restarts(&mut rig, 9, 4, script);
        let message = rig.message();
        assert_eq!(rig.wanted(), raised);
        assert!(
            message.contains(cause) && message.contains("2 min more"),
            "{message}"
        );
        play_with_restarts(&mut rig, 9, 4, script);
        assert_eq!((rig.wanted(), rig.limit()), (4, None), "{cause}");
    }
}

#[test]
fn a_fault_that_comes_and_goes_does_not_keep_the_replicas() {
    let faults: [(Seconds, Events); 4] = [
        (INTERVAL, &partial),
        (5.0 * MINUTE, &partial),
        (30.0, &blank(Reading::Failed)),
        (MINUTE, &blank(Reading::Empty)),
    ];
    for (span, fault) in faults {
        let mut rig = mid_episode();
        let end = rig.now + 30.0 * MINUTE;
        while rig.now < end {
            rig.play(span, fault);
            rig.seen.readings.partial = false;
            rig.play(2.0 * INTERVAL, calm);
        }
        assert_eq!((rig.wanted(), rig.limit()), (4, None), "{span}");
    }
}

#[test]
fn restarts_more_frequent_than_scale_in_after_do_not_keep_the_replicas() {
    let mut rig = mid_episode();
    rig.settings.scaling.as_mut().unwrap().scale_in_after = 10.0 * MINUTE;
    let raised = rig.wanted();
    play_with_restarts(&mut rig, 10, 3, calm);
    assert_eq!(rig.wanted(), raised);
    play_with_restarts(&mut rig, 2, 3, calm);
    assert_eq!(rig.wanted(), 4);
}

#[test]
fn after_an_hour_without_data_replicas_go_back_in_steps_while_the_pods_are_ready() {
    let (mut rig, failed) = (mid_episode(), blank(Reading::Failed));
    let raised = rig.wanted();
    play_with_restarts(&mut rig, 60, 8, &failed);
    assert_eq!(rig.wanted(), raised);
    assert!(rig.message().contains("1 min more"), "{}", rig.message());
    let steps = replica_writes(&rig.play(4.0 * MINUTE, &failed));
    assert_eq!(steps, [raised * 3 / 4]);

    let set_all = |rig: &mut Rig, state| {
        (rig.seen.fleet.pods.iter_mut()).for_each(|pod| pod.state = state);
    };
    set_all(&mut rig, PodState::Unready);
    assert_no_action(&rig.play(20.0 * MINUTE, &failed));
    set_all(&mut rig, PodState::Ready);
    rig.play(30.0 * MINUTE, &failed);
    assert_eq!(rig.wanted(), 4);
    assert!(rig.last().explanation.calm && rig.memory.record.episodes[0].end.is_some());
}

#[test]
fn samples_from_the_future_are_named_and_do_not_make_later_ones_look_old() {
    let mut rig = mid_episode();
    rig.play(MINUTE, from_the_future);
    assert!(
        rig.message().contains("600 s in the future"),
        "{}",
        rig.message()
    );
    rig.play(5.0 * MINUTE, calm);
    assert_eq!((rig.wanted(), rig.limit()), (4, None));
}

#[test]
fn a_restart_does_not_turn_pods_that_were_never_scraped_into_evidence() {
    let mut rig = Rig::new();
    let unscraped = |latency| {
        move |rig: &mut Rig| {
            rig.set(Signal::Latency, latency);
            rig.set_pods(Signal::Up, |_, _| Some(0.0));
        }
    };
    rig.play(MINUTE, unscraped(0.1));
    rig.restart();
    rig.seen.readings.signals.insert(Signal::Up, Reading::Empty);
    rig.tick();
    rig.play(MINUTE, unscraped(5.0));
    assert_eq!(rig.last().verdict, Verdict::Slow);
    assert_no_action(&rig.plans);
}

#[test]
fn a_restart_after_a_useless_step_takes_no_other() {
    let mut rig = Rig::new();
    rig.play(MINUTE, Rig::healthy_with_traffic);
    while rig.seen.fleet.ready() == 4 {
        rig.play(INTERVAL, Rig::starved_with_traffic);
    }
    let tried = rig.wanted();
    rig.restart();
    let steps = replica_writes(&rig.play(10.0 * MINUTE, Rig::starved_with_traffic));
    assert!(steps.iter().all(|&step| step < tried), "{steps:?}");
    assert_eq!(rig.last().verdict, Verdict::DependencyBound);
}
