//! Giving replicas back, and yielding to the counts that others set.

use super::*;
use crate::policy::{AutoscalerKind, AutoscalerRef, ReplicasUndo, marks::Manifest};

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

impl RaisedWorkload {
    /// A workload that is being given back one pod at a time, and has got from 5 replicas to 4.
    fn scaling_in() -> Self {
        let mut workload = Self::to(5, ready(5));
        workload.after(1.0);
        workload.observation.policy.mode = Mode::Observe;
        workload.constrain_scale_in(Some(ScaleInConstraint::OnePodAtATime { fewest: 4 }));
        assert_eq!(workload.after(3.0), 4);
        workload
    }

    /// Records the step from 4 replicas to 3, as a pass does whose write then meets a conflict.
    fn record_step(&mut self) {
        let undo = self.observation.records.replicas.as_mut().unwrap();
        (undo.written, undo.replacing) = (3, Some(4));
    }

    fn apply_on_client_side(&mut self, count: u32, fingerprint: u32) {
        self.service().count.manifest = Some(Manifest { count, fingerprint });
        self.constrain_scale_in(None);
    }
}

#[test]
fn a_declared_count_stands_wherever_in_a_step_the_deploy_lands() {
    type Moment = fn(&mut RaisedWorkload);
    fn label_step(workload: &mut RaisedWorkload, value: u32) {
        workload.record_step();
        let label = workload.service().count.label.map(|label| Raised {
            previous: 4,
            written: 3,
            ..label
        });
        workload.set(value, label);
    }
    let moments: [(&str, Moment); 4] = [
        ("between two steps", |_| {}),
        ("after the undo record", RaisedWorkload::record_step),
        ("after the label", |workload| label_step(workload, 4)),
        ("after the count", |workload| label_step(workload, 3)),
    ];
    for (moment, reach) in moments {
        for (mode, has_status) in [
            (Mode::Observe, true),
            (Mode::Enforce, true),
            (Mode::Enforce, false),
        ] {
            let mut workload = RaisedWorkload::scaling_in();
            reach(&mut workload);
            workload.apply_on_client_side(4, 1);
            workload.observation.policy.mode = mode;
            (workload.observation.records.replicas).take_if(|_| !has_status);
            let case = format!("{moment}, {mode:?}, {has_status}");
            assert_eq!(workload.after(3.0), 4, "{case}");
            assert_eq!(workload.service().count.label, None, "{case}");
            assert_eq!(
                workload.observation.records,
                ChangeRecords::default(),
                "{case}"
            );
        }
    }
}

#[test]
fn a_server_side_apply_stands_although_the_next_step_is_recorded() {
    let mut workload = RaisedWorkload::scaling_in();
    workload.record_step();
    workload.service().count.set_by = SetBy::Other("helm".into());
    workload.constrain_scale_in(None);
    assert_eq!(workload.after(3.0), 4);
    assert_eq!(workload.observation.records, ChangeRecords::default());
}

#[test]
fn a_count_that_is_declared_as_a_scale_out_passes_it_is_returned_to() {
    let mut workload = RaisedWorkload::to(8, ready(8));
    workload.apply_on_client_side(4, 1);
    assert_eq!(workload.after(2.0), 8);
    workload.observation.policy.mode = Mode::Observe;
    assert_eq!(workload.after(2.0), 4);
}

#[test]
fn a_manifest_from_before_a_scale_down_by_hand_counts_only_once_it_is_applied_again() {
    for (fingerprint, left) in [(1, 2), (2, 4)] {
        let mut workload = RaisedWorkload::to(2, ready(2));
        workload.set(2, None);
        workload.apply_on_client_side(4, 1);
        workload.floor = Some(4);
        assert_eq!(workload.after(2.0), 4);
        workload.apply_on_client_side(4, fingerprint);
        workload.floor = None;
        workload.after(1.0);
        workload.observation.policy.mode = Mode::Observe;
        assert_eq!(workload.after(2.0), left);
    }

    // The label of an earlier release does not say that the manifest is outdated.
    let mut workload = RaisedWorkload::to(4, ready(4));
    workload.apply_on_client_side(10, 1);
    assert_eq!(workload.after(2.0), 4);
    workload.observation.policy.mode = Mode::Observe;
    assert_eq!(workload.after(2.0), 2);
}
