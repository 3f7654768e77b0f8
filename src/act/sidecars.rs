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
    plan.limit?;
    let limiter = observation
        .service
        .as_ref()
        .ok()
        .and_then(|service| service.limiter());
    let orders = limiter.and_then(|limiter| plan.sidecar_orders(limiter));
    source.steer(policy, orders).then_some(Action::LimitWritten)
}
