//! Stuck pods, and the budget for evicting them.

use super::*;

/// The first `count` pods are silent, and their share of the callers times out.
fn hanging(count: usize) -> impl Fn(&mut Rig) {
    move |rig| {
        let share = count as f64 / rig.seen.fleet.pods.len() as f64;
        rig.set(Signal::Latency, 0.1 + 2.0 * share);
        rig.set(Signal::Admitted, 100.0);
        rig.set_traffic(100.0, 100.0 * (1.0 - share));
        rig.set_pods(Signal::Up, |index, _| Some(f64::from(index >= count)));
        rig.set_pods(Signal::Queue, |index, _| (index >= count).then_some(0.0));
        rig.set_pods(Signal::Threads, |index, _| (index >= count).then_some(8.0));
    }
}

fn calm_rig(evictions_per_hour: u32) -> Rig {
    let mut rig = Rig::with_replicas(8);
    rig.settings.evictions_per_hour = Some(evictions_per_hour);
    rig.play(120.0, hanging(0));
    rig
}

fn remedy(rig: &Rig) -> Option<StuckRemedy> {
    rig.last().stuck.clone().map(|stuck| stuck.remedy)
}

fn evict(pod: &str) -> Option<StuckRemedy> {
    Some(StuckRemedy::Evict(pod.into()))
}

fn replace_first_pod(rig: &mut Rig) {
    rig.seen.fleet.pods.remove(0);
    rig.scale(8, PodState::Starting);
}

#[test]
fn the_next_pod_goes_once_the_last_ones_replacement_is_ready() {
    let mut rig = calm_rig(3);
    assert_no_action(&rig.play(30.0, hanging(2)));
    assert_eq!(
        (rig.last().verdict, remedy(&rig)),
        (Verdict::StuckPod, evict("pod-0"))
    );
    replace_first_pod(&mut rig);
    rig.play(15.0, hanging(1));
    assert_eq!(remedy(&rig), Some(StuckRemedy::AwaitReplacement));
    rig.play(10.0, hanging(1));
    assert_eq!(remedy(&rig), evict("pod-1"));
}

#[test]
fn the_hourly_budget_survives_a_restart() {
    let mut rig = calm_rig(1);
    rig.play(30.0, hanging(2));
    replace_first_pod(&mut rig);
    rig.play(60.0, hanging(1));
    rig.restart();
    rig.play(3500.0, hanging(1));
    let spent = remedy(&rig);
    assert!(
        matches!(spent, Some(StuckRemedy::BudgetSpent { left }) if left < 60.0),
        "{spent:?}"
    );
    rig.play(60.0, hanging(1));
    assert_eq!(remedy(&rig), evict("pod-1"));
}

#[test]
fn an_eviction_that_is_refused_until_the_pod_recovers_costs_no_budget() {
    let mut rig = calm_rig(1);
    rig.play(600.0, hanging(1));
    assert_eq!(
        (remedy(&rig), rig.memory.record.evictions.recent.len()),
        (evict("pod-0"), 1)
    );
    rig.play(30.0, hanging(0));
    assert_eq!((rig.last().verdict, remedy(&rig)), (Verdict::Healthy, None));
    assert_eq!(rig.memory.record.evictions.recent, []);
    assert!(rig.memory.record.episodes[0].end.is_some());
}

#[test]
fn a_pod_that_only_misses_scrapes_is_not_stuck_though_another_later_is() {
    let mut rig = calm_rig(3);
    let unscraped = |rig: &mut Rig, hung| {
        hanging(hung)(rig);
        rig.set_pods(Signal::Up, |index, _| {
            Some(f64::from(index >= hung && index != 7))
        });
    };
    let plans = rig.play(300.0, |rig| unscraped(rig, 0));
    assert!(plans.iter().all(|plan| plan.stuck.is_none()));
    rig.play(60.0, |rig| unscraped(rig, 1));
    assert_eq!(rig.last().stuck.as_ref().unwrap().pods, ["pod-0"]);
}

#[test]
fn a_silent_pod_that_burns_cpu_or_gets_more_than_its_share_is_overloaded() {
    let burning = |rig: &mut Rig| rig.set_pods(Signal::Cpu, |index, _| Some(f64::from(index == 0)));
    let favoured = |rig: &mut Rig| rig.set_traffic(100.0, 50.0);
    for overload in [burning, favoured] {
        let plans = calm_rig(3).play(300.0, |rig| {
            hanging(1)(rig);
            overload(rig);
        });
        assert!(plans.iter().all(|plan| plan.stuck.is_none()));
    }
}

#[test]
fn a_pool_that_reports_and_finishes_nothing_is_stuck() {
    let mut rig = calm_rig(3);
    rig.play(30.0, |rig| {
        hanging(1)(rig);
        rig.set_pods(Signal::Up, |_, _| Some(1.0));
        rig.set_pods(Signal::Busy, |index, _| {
            Some(if index == 0 { 1.0 } else { 0.2 })
        });
        rig.set_pods(Signal::Completed, |index, _| {
            Some(if index == 0 { 0.0 } else { 12.5 })
        });
    });
    assert_eq!(remedy(&rig), evict("pod-0"));
}

#[test]
fn a_pool_that_finishes_work_again_is_not_stuck_though_nothing_says_that_it_is_up() {
    let mut rig = calm_rig(3);
    for hung in [1, 0] {
        rig.play(30.0, |rig| {
            hanging(hung)(rig);
            rig.seen.readings.signals.remove(&Signal::Up);
            rig.set_pods(Signal::Busy, |index, _| {
                Some(if index < hung { 1.0 } else { 0.2 })
            });
            rig.set_pods(Signal::Completed, |index, _| {
                Some(if index < hung { 0.0 } else { 12.5 })
            });
        });
        assert_eq!(rig.last().stuck.iter().count(), hung);
    }
}

#[test]
fn an_unready_pod_takes_the_turn_of_a_ready_one_whose_eviction_is_refused() {
    let mut rig = calm_rig(3);
    rig.play(30.0, hanging(2));
    rig.seen.fleet.pods[1].state = PodState::Unready;
    rig.play(90.0, hanging(2));
    assert_eq!(
        (remedy(&rig), rig.memory.record.evictions.recent.len()),
        (evict("pod-1"), 1)
    );
}
