//! What is decided around the control law, which has tests of its own.

use super::*;
use crate::policy::{
    AutoscalerKind, AutoscalerRef, Mode, Readings, ReplicasUndo, Seconds, UnixTime, marks::Raised,
};

/// A workload that rests at 2 replicas and has been raised, with no metrics at all.
struct RaisedWorkload {
    observation: Observation,
    memory: PlannerMemory,
    floor: Option<u32>,
}

const START: UnixTime = UnixTime::from_secs(1_000_000.0);

fn obstacle(message: &str, is_lack_of_room: bool) -> Option<PodObstacle> {
    Some(PodObstacle {
        message: message.into(),
        is_lack_of_room,
    })
}

fn waiting(count: usize, is_scheduled: bool, obstacle: Option<PodObstacle>) -> Vec<WaitingPod> {
    vec![
        WaitingPod {
            created: START,
            is_scheduled,
            has_sound_revision: true,
            obstacle
        };
        count
    ]
}

impl RaisedWorkload {
    fn to(wanted: u32, supply: PodSupply) -> Self {
        let (fleet, limiter) = (Fleet::default(), LimiterState::default());
        let observation = Observation::without_cluster(
            START,
            Mode::Enforce,
            ChangeRecords::default(),
            Readings::default(),
            fleet,
            limiter,
        );
        let mut workload = Self {
            observation,
            memory: PlannerMemory::default(),
            floor: None,
        };
        workload.service().supply = supply;
        workload.set(
            wanted,
            Some(Raised {
                original: Some(2),
                floor: None,
                previous: 2,
                written: wanted,
                is_minimum: false,
            }),
        );
        workload
    }

    fn service(&mut self) -> &mut ServiceState {
        self.observation.service.as_mut().unwrap()
    }

    fn set(&mut self, value: u32, label: Option<Raised>) {
        let service = self.service();
        (service.count.value, service.count.label) = (value, label);
        (service.fleet.wanted, service.fleet.resting) = (value, value);
        self.observation.raised = Ok(vec![self.service().count.clone()]);
    }

    /// Carries out one pass a second for `span`, and returns the replicas at the end.
    fn after(&mut self, span: Seconds) -> u32 {
        let scaling = ScalingSettings {
            min_replicas: self.floor,
            max_replicas: 50,
            scale_in_after: 300.0,
            utilization: 0.8,
        };
        let settings = Settings {
            latency_objective: Some(1.0),
            scaling: Some(scaling),
            ..Settings::default()
        };
        for _ in 0..span as u32 {
            let plan = decide(&settings, &self.observation, &mut self.memory);
            for write in plan.counts {
                self.set(write.value, write.label);
            }
            self.observation.records = plan.records;
            self.observation.now += 1.0;
        }
        self.service().count.value
    }
}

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

#[test]
fn the_label_outranks_a_record_from_an_earlier_moment_but_not_a_persons_count() {
    let at = |wanted| {
        RaisedWorkload::to(
            wanted,
            PodSupply {
                existing: 20,
                ..PodSupply::default()
            },
        )
    };
    let mut restored = at(8);
    restored.observation.records.replicas = Some(ReplicasUndo {
        target: Default::default(),
        autoscaler: None,
        original: Some(2),
        floor: None,
        written: 4,
        replacing: None,
    });
    restored.after(1.0);
    let undo = restored.observation.records.replicas.unwrap();
    assert_eq!((undo.original, undo.written), (Some(2), 8));

    for (value, set_by) in [(8, SetBy::Other("helm".into())), (5, SetBy::Unknown)] {
        let mut theirs = at(8);
        (theirs.service().count.value, theirs.service().count.set_by) = (value, set_by);
        assert_eq!(theirs.after(2.0), value);
        assert_eq!(
            (
                theirs.service().count.label,
                theirs.observation.records.replicas
            ),
            (None, None)
        );
    }
}

fn ready(existing: u32) -> PodSupply {
    PodSupply {
        existing,
        are_all_ready: true,
        ..PodSupply::default()
    }
}

impl RaisedWorkload {
    fn constrain_scale_in(&mut self, limit: Option<ScaleInConstraint>) {
        self.service().count.scale_in_constraint = limit;
        self.observation.raised = Ok(vec![self.service().count.clone()]);
    }
}

#[test]
fn giving_back_stops_at_the_floor_also_when_only_the_label_is_left() {
    for (raised, floor, left) in [(8, Some(6), 6), (6, Some(6), 6), (8, None, 2)] {
        let mut workload = RaisedWorkload::to(raised, ready(raised));
        workload.floor = floor;
        workload.after(1.0);

        let mut orphan = workload.observation.clone();
        orphan.records = ChangeRecords::default();
        let writes = give_back(&orphan, GiveBackScope::Everything).counts;
        assert_eq!((writes[0].value, writes[0].label), (left, None));

        workload.observation.policy.mode = Mode::Observe;
        assert_eq!(workload.after(3.0), left);
        let label = workload.service().count.label;
        assert_eq!((label, workload.observation.records.replicas), (None, None));
    }
}

#[test]
fn a_floor_that_is_lowered_no_longer_keeps_its_replicas() {
    let mut workload = RaisedWorkload::to(6, ready(6));
    workload.floor = Some(6);
    workload.after(1.0);
    workload.floor = Some(3);
    workload.after(1.0);
    workload.observation.policy.mode = Mode::Observe;
    assert_eq!(workload.after(2.0), 3);
}

#[test]
fn replicas_wait_for_a_rollout_and_the_limit_does_not() {
    let mut workload = RaisedWorkload::to(8, ready(8));
    workload.constrain_scale_in(Some(ScaleInConstraint::UnfinishedRollout));
    assert_eq!(workload.after(2000.0), 8);
    workload.observation.policy.mode = Mode::Observe;
    assert_eq!(workload.after(5.0), 8);
    let plan = decide(
        &Settings::default(),
        &workload.observation,
        &mut workload.memory,
    );
    assert_eq!(plan.limit, Some(DesiredLimit::Released));

    workload.constrain_scale_in(Some(ScaleInConstraint::OnePodAtATime { fewest: 7 }));
    assert_eq!(workload.after(5.0), 7);
    workload.constrain_scale_in(None);
    assert_eq!(workload.after(2.0), 2);
    assert_eq!(workload.service().count.label, None);
}

#[test]
fn no_give_back_lowers_an_autoscalers_minimum_during_a_rollout() {
    for scope in [GiveBackScope::AllButPods, GiveBackScope::Everything] {
        let mut workload = RaisedWorkload::to(8, ready(8));
        workload.service().count.autoscaler = Some(AutoscalerBounds {
            reference: AutoscalerRef {
                kind: AutoscalerKind::HorizontalPodAutoscaler,
                name: "orders".into(),
            },
            field: "minReplicas",
            stated_minimum: Some(8),
            default_minimum: 1,
            maximum: 20,
            pause: None,
        });
        workload.constrain_scale_in(Some(ScaleInConstraint::UnfinishedRollout));
        let plan = give_back(&workload.observation, scope);
        assert!(plan.counts.is_empty());
        assert_eq!(plan.records.replicas.unwrap().written, 8);
        assert_eq!(plan.limit, Some(DesiredLimit::Released));

        workload.constrain_scale_in(None);
        let writes = give_back(&workload.observation, scope).counts;
        assert_eq!((writes[0].value, writes[0].label), (2, None));
    }
}

#[test]
fn a_scale_in_is_limited_only_where_it_would_cost_requests() {
    use ScaleInConstraint::{OnePodAtATime, UnfinishedRollout};
    let shutdown = |has_pause, is_under_way| Shutdown {
        has_pause,
        is_under_way,
    };
    let (paused, abrupt, stopping) = (
        shutdown(true, true),
        shutdown(false, false),
        shutdown(false, true),
    );
    let rolling = |supply| PodSupply {
        is_rolling_out: true,
        ..supply
    };
    let refused = |is_lack_of_room| PodSupply {
        refusal: obstacle("no", is_lack_of_room),
        ..ready(6)
    };
    let starting = PodSupply {
        waiting: waiting(2, true, None),
        are_all_ready: false,
        ..ready(6)
    };
    let down_to = |fewest| Some(OnePodAtATime { fewest });
    for (case, supply, shutdown, wanted) in [
        ("a pause", ready(6), paused, None),
        ("no pause", ready(6), abrupt, down_to(5)),
        ("a pod is stopping", ready(6), stopping, down_to(6)),
        ("a pod is about to stop", ready(7), abrupt, down_to(6)),
        (
            "pods that never served",
            starting.clone(),
            abrupt,
            down_to(3),
        ),
        (
            "new pods do not start",
            rolling(starting),
            paused,
            Some(UnfinishedRollout),
        ),
        (
            "new pods are denied",
            rolling(refused(false)),
            paused,
            Some(UnfinishedRollout),
        ),
        ("new pods lack room", rolling(refused(true)), paused, None),
        ("a healthy canary", rolling(ready(6)), paused, None),
    ] {
        assert_eq!(
            ScaleInConstraint::of(&supply, 6, shutdown),
            wanted,
            "{case}"
        );
    }
}
