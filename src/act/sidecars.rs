//! Gives the planned limit to the operator's own sidecars. It needs no undo record, because a sidecar
//! lifts a limit that is not renewed.

use crate::{
    decide::{Action, Observation, Plan},
    metrics::Source,
    policy::PolicyKey,
};

pub fn steer_sidecars(
    source: &dyn Source,
    policy: &PolicyKey,
    observation: &Observation,
    plan: &Plan,
) -> Option<Action> {
    // A plan that says nothing about the limit leaves the orders as they are.
    plan.limit?;
    let has_changed = source.steer(policy, plan.sidecar_orders(observation));
    has_changed.then_some(Action::LimitWritten)
}
