use super::*;

fn verdicts(plans: &[Proposal]) -> Vec<Verdict> {
    let mut verdicts = Vec::from_iter(plans.iter().map(|plan| plan.verdict));
    verdicts.dedup();
    verdicts
}

/// Requests arrive, and none of them is timed.
fn only_streams(rig: &mut Rig) {
    rig.set(Signal::Latency, f64::NAN);
    rig.set_traffic(5.0, 5.0);
}

#[test]
fn quick_probes_keep_a_service_of_streams_healthy_for_good() {
    let mut rig = Rig::new();
    rig.play(3600.0, |rig| {
        only_streams(rig);
        rig.set_waits(|_| Some(0.0));
    });
    assert_eq!(verdicts(&rig.plans), [Verdict::Healthy]);
    assert!(rig.plans.iter().all(|plan| plan.blind_to.is_none()));
}

#[test]
fn gaps_between_timed_requests_change_neither_verdict_nor_readiness_until_they_last() {
    let mut rig = Rig::new();
    for _ in 0..10 {
        rig.play(INTERVAL, Rig::healthy_with_traffic);
        rig.play(120.0, only_streams);
    }
    assert_eq!(verdicts(&rig.plans), [Verdict::Healthy]);
    assert!(rig.plans.iter().all(|plan| plan.blind_to.is_none()));

    rig.play(900.0, only_streams);
    let last = rig.last();
    assert_eq!(
        (last.verdict, last.blind_to),
        (Verdict::Unknown, Some(Signal::Latency))
    );
}

#[test]
fn a_service_that_keeps_turning_slow_stays_slow_until_it_has_been_quick_for_five_minutes() {
    use Verdict::{Healthy, Slow};
    let mut rig = Rig::new();
    for _ in 0..10 {
        rig.play(30.0, Rig::healthy_with_traffic);
        rig.play(15.0, |rig| {
            rig.healthy_with_traffic();
            rig.set(Signal::Latency, 1.5);
        });
    }
    rig.play(290.0, Rig::healthy_with_traffic);
    assert_eq!(verdicts(&rig.plans), [Healthy, Slow, Healthy, Slow]);
    assert!(rig.message().contains("repeatedly"), "{}", rig.message());
    rig.play(15.0, Rig::healthy_with_traffic);
    assert_eq!(rig.last().verdict, Healthy);
}
