use super::*;
use crate::policy::Cause;

#[test]
fn lost_pods_are_the_cause_and_are_counted_in_the_message() {
    let mut rig = Rig::new();
    rig.settings.scaling = None;
    rig.play(60.0, Rig::healthy_with_traffic);
    rig.seen.fleet.pods.truncate(2);
    rig.play(20.0, |rig| {
        rig.set(Signal::Latency, 3.0);
        rig.set_traffic(100.0, 100.0);
        rig.set_waits(|_| Some(2.9));
    });
    assert_eq!(rig.memory.record.episodes[0].cause, Some(Cause::FewerPods));
    assert!(rig.message().contains("from 4 to 2"), "{}", rig.message());
}

#[test]
fn an_overload_with_no_calm_time_before_it_has_no_cause() {
    let mut rig = Rig::new();
    rig.play(120.0, Rig::starved_with_traffic);
    assert_eq!(rig.memory.record.episodes[0].cause, None);
}

#[test]
fn a_queue_with_no_known_rate_never_reads_as_no_wait() {
    let mut rig = Rig::new();
    rig.play(60.0, Rig::healthy);
    rig.play(30.0, |rig| {
        rig.healthy();
        rig.set_pods(Signal::Queue, |_, _| Some(200.0));
    });
    assert_eq!(rig.last().vitals.queue_wait, None);
}

#[test]
fn the_operators_own_scale_in_is_no_loss_of_pods() {
    let mut rig = Rig::new();
    rig.play(30.0, Rig::healthy_with_traffic);
    rig.settings.scaling.as_mut().unwrap().scale_in_after = 600.0;
    rig.scale(12, PodState::Ready);
    rig.play(300.0, Rig::healthy_with_traffic);
    rig.scale(4, PodState::Ready);
    rig.play(15.0, Rig::starved_with_traffic);
    assert_ne!(rig.memory.record.episodes[0].cause, Some(Cause::FewerPods));
}
