//! A caller whose dependency starves, and pods that all wait for something that they share.

use super::*;
use crate::decide::{StarvingDependency, WaitingCallers};
use crate::policy::BlockedBy;

fn inventory() -> BlockedBy {
    BlockedBy {
        name: "inventory".into(),
        namespace: "shop".into(),
    }
}

fn dependency(is_overloaded: bool) -> Option<StarvingDependency> {
    Some(StarvingDependency {
        policy: inventory(),
        is_overloaded,
    })
}

/// 100 requests a second are admitted, and `served` of them complete.
fn traffic(latency: Seconds, served: f64, wait: Option<Seconds>) -> impl Fn(&mut Rig) {
    move |rig| {
        rig.set(Signal::Latency, latency);
        rig.set(Signal::Admitted, 100.0);
        rig.set_traffic(100.0, served);
        rig.set_waits(|_| wait);
    }
}

fn calm(rig: &mut Rig) {
    traffic(0.1, 100.0, Some(0.0))(rig);
}

fn queueing(rig: &mut Rig) {
    traffic(3.0, 100.0, Some(2.0))(rig);
}

fn stopped(rig: &mut Rig) {
    traffic(5.0, 0.0, None)(rig);
}

fn caller() -> Rig {
    let mut rig = Rig::new();
    rig.settings.evictions_per_hour = Some(3);
    rig.seen.chain.has_dependencies = true;
    rig.play(120.0, calm);
    rig
}

#[test]
fn a_caller_is_limited_and_not_scaled_until_its_queue_outlasts_the_dependencys() {
    let mut rig = caller();
    // The dependency's status comes later than the caller's own overload.
    rig.play(10.0, queueing);
    assert_eq!(rig.last().verdict, Verdict::Starving);
    rig.seen.chain.starving = dependency(true);
    rig.play(60.0, queueing);
    assert_eq!(
        (rig.last().verdict, rig.last().blocked_by.clone()),
        (Verdict::DependencyBound, Some(inventory()))
    );
    assert!(rig.limit().is_some());
    assert!(
        rig.message().contains("shop/inventory"),
        "{}",
        rig.message()
    );

    rig.seen.chain.starving = None;
    rig.play(25.0, queueing);
    assert_eq!(rig.wanted(), 4);
    rig.play(15.0, queueing);
    assert_eq!(rig.last().blocked_by, None);
    assert!(rig.wanted() > 4);
}

#[test]
fn a_caller_whose_dependencies_are_healthy_is_scaled_after_the_grace() {
    let mut rig = caller();
    rig.play(25.0, queueing);
    assert_eq!(rig.last().verdict, Verdict::Starving);
    assert!(rig.wanted() > 4);
}

#[test]
fn a_caller_that_is_not_harmed_stays_healthy() {
    let mut rig = caller();
    rig.seen.chain.starving = dependency(true);
    let plans = rig.play(60.0, calm);
    assert_no_action(&plans);
    assert!(
        (plans.iter()).all(|plan| plan.verdict == Verdict::Healthy && plan.blocked_by.is_none())
    );
}

#[test]
fn a_late_caller_with_free_threads_is_limited_only_if_fewer_requests_would_help() {
    for is_overloaded in [true, false] {
        let mut rig = caller();
        rig.seen.chain.starving = dependency(is_overloaded);
        rig.play(15.0, traffic(3.0, 100.0, Some(0.0)));
        assert_eq!(rig.last().blocked_by, Some(inventory()));
        assert_eq!((rig.limit().is_some(), rig.wanted()), (is_overloaded, 4));
        // 300 requests are in flight, and 100 would meet the objective.
        assert!(rig.limit() < Some(100), "{:?}", rig.limit());
    }
}

#[test]
fn a_callers_limit_goes_once_its_requests_are_quick_whatever_the_dependency_still_says() {
    let mut rig = caller();
    rig.seen.chain.starving = dependency(true);
    rig.play(15.0, traffic(3.0, 100.0, Some(0.0)));
    let plans = rig.play(40.0, |rig| {
        calm(rig);
        rig.set(Signal::Offered, 200.0);
    });
    assert!(plans[0].limit.is_some());
    assert_eq!((rig.limit(), rig.wanted()), (None, 4));
}

#[test]
fn a_callers_pod_is_stuck_if_it_hangs_alone_and_not_if_all_wait_for_the_dependency() {
    let mut rig = caller();
    rig.seen.chain.starving = dependency(true);
    let plans = rig.play(300.0, stopped);
    assert!(plans.iter().all(|plan| plan.stuck.is_none()));

    let mut rig = caller();
    rig.seen.chain.starving = dependency(true);
    rig.play(15.0, |rig| {
        rig.set(Signal::Latency, 0.6);
        rig.set(Signal::Admitted, 100.0);
        rig.set_traffic(100.0, 75.0);
        rig.set_waits(|index| (index > 0).then_some(0.0));
    });
    let remedy = rig.last().stuck.clone().map(|stuck| stuck.remedy);
    assert_eq!(remedy, Some(StuckRemedy::Evict("pod-0".into())));
}

#[test]
fn pods_that_stop_together_are_blocked_on_a_dependency_and_only_later_stuck() {
    let mut rig = caller();
    rig.seen.chain.has_dependencies = false;
    rig.seen.chain.callers = Some(WaitingCallers {
        policy: inventory(),
        count: 1,
    });
    let plans = rig.play(100.0, stopped);
    assert!((plans.iter()).all(|plan| plan.stuck.is_none() && plan.replicas.is_none()));
    assert_eq!(
        (rig.last().verdict, &rig.last().blocked_by),
        (Verdict::DependencyBound, &None)
    );
    let message = rig.message();
    assert!(
        message.contains("blocked on a dependency") && message.contains("shop/inventory"),
        "{message}"
    );
    rig.play(40.0, stopped);
    assert_eq!(rig.last().verdict, Verdict::StuckPod);
}

#[test]
fn a_caller_that_runs_out_of_cpu_gets_pods_whatever_its_dependency_does() {
    let mut rig = caller();
    rig.seen.chain.starving = dependency(false);
    rig.play(40.0, |rig| {
        queueing(rig);
        rig.set_pods(Signal::Cpu, |_, _| Some(0.95));
    });
    assert_eq!(rig.last().verdict, Verdict::CpuBound);
    assert!(rig.wanted() > 4);
}

#[test]
fn a_caller_that_fails_quickly_while_its_dependency_rejects_names_that_dependency() {
    let mut rig = caller();
    let failing = traffic(0.1, 70.0, Some(0.0));
    rig.play(10.0, &failing);
    assert_eq!(rig.last().verdict, Verdict::Healthy);

    rig.seen.chain.starving = dependency(true);
    assert_no_action(&rig.play(30.0, &failing));
    assert_eq!(rig.last().blocked_by, Some(inventory()));
    let message = rig.message();
    assert!(message.starts_with("30% of requests fail."), "{message}");

    rig.seen.chain.starving = None;
    rig.play(5.0, calm);
    assert_eq!(rig.last().verdict, Verdict::Healthy);
}

#[test]
fn the_failures_that_a_caller_always_has_are_not_put_down_to_its_dependency() {
    let (mut rig, failing) = (Rig::new(), traffic(0.1, 90.0, Some(0.0)));
    rig.play(120.0, &failing);
    rig.seen.chain.starving = dependency(true);
    rig.play(30.0, &failing);
    assert_eq!(rig.last().verdict, Verdict::Healthy);
}
