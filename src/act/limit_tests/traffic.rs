//! Shows the planner some traffic, so that it can judge a limit.

use super::*;
use crate::{
    decide::{
        ChangeRecords, Fleet, IneffectiveLimit, LimiterState, Observation, PlannerMemory, Pod,
        Settings, decide,
    },
    policy::{Mode, PodState, Reading, Readings, Sample, Signal},
};

/// Lets time pass and reviews the last ten seconds, with one pod ready for so long, if at all.
pub fn watch(
    world: &mut World,
    after: Seconds,
    ready_for: Option<Seconds>,
    signals: &[(Signal, f64)],
) -> Option<IneffectiveLimit> {
    world.now += after;
    let (mut readings, mut fleet) = (Readings::default(), Fleet::default());
    readings.interval = 5.0;
    readings.signals.insert(Signal::Admitted, Reading::Empty);
    for &(signal, value) in signals {
        let (from, at) = (world.now - 10.0, world.now);
        let reading = Reading::Whole(Sample { value, from, at });
        readings.signals.insert(signal, reading);
    }
    fleet.pods.push(Pod {
        name: "orders-1".into(),
        state: ready_for.map_or(PodState::Unready, |_| PodState::Ready),
        since: world.now - ready_for.unwrap_or_default(),
    });
    let records = ChangeRecords {
        limit: world.undo.clone(),
        ..ChangeRecords::default()
    };
    let mut seen = Observation::without_cluster(
        world.now,
        Mode::Enforce,
        records,
        readings,
        fleet,
        LimiterState::default(),
    );
    seen.policy.generation = world.policy.metadata.generation.unwrap();
    seen.service.as_mut().unwrap().ingress = Some(world.inspect());
    let plan = decide(
        &Settings::from(&world.policy.spec),
        &seen,
        &mut PlannerMemory::default(),
    );
    world.undo = plan.records.limit;
    plan.ineffective
}
