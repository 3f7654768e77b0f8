//! Stuck pods, and the budget for evicting them.

use super::*;

/// The first `count` pods answer no probe, and their share of the callers times out.
fn hanging(count: usize) -> impl Fn(&mut Rig) {
    move |rig| {
        let share = count as f64 / rig.seen.fleet.pods.len() as f64;
        rig.set(Signal::Latency, 0.1 + 2.0 * share);
        rig.set(Signal::Admitted, 100.0);
        rig.set_traffic(100.0, 100.0 * (1.0 - share));
        rig.set_waits(|index| (index >= count).then_some(0.0));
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
    assert_no_action(&rig.play(15.0, hanging(2)));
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
    rig.play(15.0, hanging(2));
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
    rig.settings.scaling = None;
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
fn a_silent_pod_that_burns_cpu_is_working() {
    let plans = calm_rig(3).play(300.0, |rig| {
        hanging(1)(rig);
        rig.set_pods(Signal::Cpu, |index, _| {
            Some(if index == 0 { 1.0 } else { 0.1 })
        });
    });
    assert!(plans.iter().all(|plan| plan.stuck.is_none()));
}

#[test]
fn a_pod_with_long_jobs_is_given_the_time_that_the_policy_names() {
    let mut rig = calm_rig(3);
    rig.settings.evict_after = Some(90.0);
    assert!(
        rig.play(90.0, hanging(1))
            .iter()
            .all(|plan| plan.stuck.is_none())
    );
    rig.play(10.0, hanging(1));
    assert_eq!(remedy(&rig), evict("pod-0"));
}

#[test]
fn a_refused_eviction_costs_no_budget_though_the_pod_restarts() {
    let mut rig = calm_rig(1);
    rig.play(15.0, hanging(1));
    rig.seen.fleet.pods[0].state = PodState::Restarting;
    rig.play(10.0, hanging(0));
    assert_eq!(rig.memory.record.evictions.recent, []);
}

#[test]
fn a_refused_eviction_gets_one_more_replica_and_only_one() {
    let mut rig = calm_rig(3);
    let plans = rig.play(600.0, hanging(1));
    assert_eq!(
        (replica_writes(&plans), remedy(&rig)),
        (vec![9], evict("pod-0"))
    );
}

#[test]
fn the_only_pod_is_evicted_only_once_another_is_ready() {
    for (may_scale, state) in [
        (true, PodState::Ready),
        (false, PodState::Ready),
        (false, PodState::Unready),
    ] {
        let mut rig = Rig::with_replicas(1);
        rig.settings.evictions_per_hour = Some(3);
        rig.settings.scaling.as_mut().unwrap().min_replicas = None;
        rig.settings.scaling.take_if(|_| !may_scale);
        rig.play(60.0, hanging(0));
        rig.seen.fleet.pods[0].state = state;
        for _ in 0..30 {
            rig.play(INTERVAL, hanging(1));
            let has_replacement = rig.seen.fleet.running().count() > 1;
            assert_eq!(
                remedy(&rig) == evict("pod-0"),
                has_replacement,
                "{may_scale}"
            );
        }
        assert_eq!(rig.wanted() > 1, may_scale);
    }
}

#[test]
fn an_eviction_waits_for_the_stacks() {
    let mut rig = calm_rig(3);
    rig.settings.takes_stacks = true;
    rig.play(15.0, hanging(1));
    let episode_start = rig.memory.record.episodes[0].start;
    for (is_running, expected) in [
        (true, Some(StuckRemedy::AwaitStacks)),
        (false, evict("pod-0")),
    ] {
        let (origin, blocked_in) = ("from pod-0".to_owned(), Vec::new());
        rig.seen.stacks = Some(crate::decide::StackReport {
            episode_start,
            origin,
            blocked_in,
            is_running,
        });
        rig.tick();
        assert_eq!(remedy(&rig), expected);
    }
    assert_eq!(
        rig.memory.record.episodes[0].stacks.as_deref(),
        Some("from pod-0")
    );
}

#[test]
fn a_pool_that_reports_and_finishes_nothing_is_stuck() {
    let mut rig = calm_rig(3);
    rig.play(30.0, |rig| {
        hanging(1)(rig);
        rig.seen.readings.probes.clear();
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
fn a_pool_that_finishes_work_again_is_not_stuck() {
    let mut rig = calm_rig(3);
    for hung in [1, 0] {
        rig.play(30.0, |rig| {
            hanging(hung)(rig);
            rig.seen.readings.probes.clear();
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

#[test]
fn a_pod_gets_the_time_that_the_backlog_of_a_heavy_overload_takes() {
    for (admitted, is_evicted) in [(200.0, true), (1500.0, false)] {
        let mut rig = calm_rig(3);
        (rig.settings.scaling, rig.settings.limiting) = (None, None);
        rig.play(10.0, |rig| {
            rig.set(Signal::Latency, 5.0);
            rig.set(Signal::Admitted, admitted);
            rig.set_traffic(admitted, 50.0);
            rig.set_waits(|index| (index > 0).then_some(5.0));
        });
        rig.play(60.0, hanging(1));
        assert_eq!(remedy(&rig) == evict("pod-0"), is_evicted, "{admitted}");
        // No backlog of this overload lasts so long.
        rig.play(120.0, hanging(1));
        assert_eq!(remedy(&rig), evict("pod-0"), "{admitted}");
    }
}
