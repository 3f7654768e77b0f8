//! The replica ceiling: what happens when added pods cannot run.

use super::*;

#[test]
fn replicas_that_cannot_come_go_after_a_wait_that_suits_the_cause() {
    let existing = |existing| PodSupply {
        existing,
        ..PodSupply::default()
    };
    let ready = PodSupply {
        are_all_ready: true,
        ..existing(5)
    };
    for (cause, supply, wait) in [
        (
            "a quota",
            PodSupply {
                refusal: obstacle("quota", true),
                ..existing(5)
            },
            10.0,
        ),
        (
            "a webhook",
            PodSupply {
                refusal: obstacle("denied", false),
                ..existing(5)
            },
            10.0,
        ),
        (
            "a silent quota",
            PodSupply {
                exhausted_quota: Some("q".into()),
                ..ready.clone()
            },
            10.0,
        ),
        ("a silent controller", ready, 60.0),
        (
            "no node",
            PodSupply {
                waiting: waiting(3, false, obstacle("cpu", true)),
                ..existing(8)
            },
            300.0,
        ),
        (
            "no start",
            PodSupply {
                waiting: waiting(3, true, None),
                ..existing(8)
            },
            600.0,
        ),
    ] {
        let mut workload = RaisedWorkload::to(8, supply);
        assert_eq!(
            (workload.after(wait - 1.0), workload.after(3.0)),
            (8, 5),
            "{cause}"
        );
    }
}

#[test]
fn a_blocked_rollout_gets_room_step_by_step_but_never_from_the_users_own_replicas() {
    let blocked = PodSupply {
        existing: 5,
        is_rolling_out: true,
        refusal: obstacle("quota", true),
        ..PodSupply::default()
    };
    let mut workload = RaisedWorkload::to(8, blocked);
    assert_eq!(workload.after(12.0), 4);
    workload.service().supply.any_terminating = true;
    assert_eq!(workload.after(60.0), 4, "the room is about to come");
    workload.service().supply.any_terminating = false;
    assert_eq!((workload.after(12.0), workload.after(100.0)), (3, 2));

    workload.service().supply = PodSupply {
        existing: 2,
        ..PodSupply::default()
    };
    workload.after(1.0);
    assert_eq!(
        workload
            .observation
            .records
            .ceiling
            .as_ref()
            .unwrap()
            .replicas,
        5
    );
}

#[test]
fn a_broken_release_costs_no_sound_pod() {
    let mut broken = waiting(4, true, obstacle("ImagePullBackOff", false));
    broken
        .iter_mut()
        .for_each(|pod| pod.has_sound_revision = false);
    let rollout = PodSupply {
        is_rolling_out: true,
        ..PodSupply::default()
    };
    for supply in [
        PodSupply {
            existing: 9,
            waiting: broken.clone(),
            refusal: obstacle("quota", true),
            ..rollout.clone()
        },
        PodSupply {
            existing: 10,
            waiting: broken,
            ..rollout.clone()
        },
        PodSupply {
            existing: 6,
            are_all_ready: true,
            refusal: obstacle("PodSecurity", false),
            ..rollout
        },
    ] {
        assert_eq!(RaisedWorkload::to(8, supply).after(800.0), 8);
    }
}

#[test]
fn a_ceiling_stands_until_something_changes() {
    type Change = fn(&mut RaisedWorkload);
    let changes: [(Change, bool); 5] = [
        (|workload| workload.memory = PlannerMemory::default(), false),
        (|workload| workload.service().supply.quotas = None, false),
        (
            |workload| workload.service().supply.quotas = Some("larger".into()),
            true,
        ),
        (
            |workload| workload.observation.policy.is_edited = true,
            true,
        ),
        (|workload| workload.observation.now += 1800.0, true),
    ];
    for (index, (change, is_lifted)) in changes.into_iter().enumerate() {
        let quotas = Some("small".into());
        let mut workload = RaisedWorkload::to(
            8,
            PodSupply {
                existing: 5,
                refusal: obstacle("quota", true),
                quotas,
                ..PodSupply::default()
            },
        );
        workload.after(60.0);
        change(&mut workload);
        workload.after(1.0);
        assert_eq!(
            workload.observation.records.ceiling.is_none(),
            is_lifted,
            "{index}"
        );
    }
}
