//! Why a workload has fewer replicas than it needs, in words.

use super::actions::count_name;
use crate::{
    decide::{Plan, ServiceState, law::Shortfall},
    policy::{PolicyStatus, Reason, ReplicaCeiling, UnixTime},
};

/// Finds the reason and message of the `ScalingLimited` condition. Of several causes, the most
/// serious is returned.
pub fn cause(
    status: &PolicyStatus,
    plan: &Plan,
    service: &ServiceState,
    now: UnixTime,
) -> Option<(Reason, String)> {
    if let Some(annotation) = service.count.pause() {
        let message = format!(
            "{} is paused by its annotation {annotation}, so no replicas are added",
            count_name(&service.count).0
        );
        return Some((Reason::AutoscalerPaused, message));
    }
    if let Some(last) = status
        .overrides
        .replicas
        .as_ref()
        .filter(|last| last.is_in_force(now))
    {
        let reason = match last.reverts {
            0 => Reason::ManualScale,
            _ => Reason::Contested,
        };
        let (manager, until) = (&last.manager, last.hands_off_until.0);
        return Some((
            reason,
            format!("{manager} has lowered the count, which stands until {until}"),
        ));
    }
    if let Some(ceiling) = &status.replica_ceiling {
        return Some((Reason::PodsStuck, describe_ceiling(ceiling)));
    }
    if let Some(obstacle) = service
        .supply
        .obstacle()
        .filter(|_| status.undo.replicas.is_some())
    {
        let message = format!("pods that were asked for cannot run: {}", obstacle.message);
        return Some((Reason::PodsStuck, message));
    }
    if let Some(most) = plan.spent_budget {
        let message = format!(
            "more replicas are needed, and the operator's maxAddedReplicas lets all policies together add only {most}"
        );
        return Some((Reason::FleetBudget, message));
    }
    Some(match plan.proposal()?.shortfall? {
        Shortfall::AtMaximum { needed, maximum } => (
            Reason::AtMaximum,
            format!("{needed} replicas are needed, and the maximum is {maximum}"),
        ),
        Shortfall::PodsStuck { stuck } => (
            Reason::PodsStuck,
            format!("{stuck} of the pods asked for have not become ready: see their events"),
        ),
    })
}

fn describe_ceiling(ceiling: &ReplicaCeiling) -> String {
    let ReplicaCeiling {
        replicas, until, ..
    } = ceiling;
    let cause = ceiling
        .cause
        .as_deref()
        .unwrap_or("see the events of the workload and its pods");
    match ceiling.after_rollout {
        Some(_) => format!(
            "replicas above {replicas} were given back to make room for the rollout: {cause}"
        ),
        None => format!(
            "replicas above {replicas} cannot run and were given back; more are asked for when a quota or this policy changes, or at {}: {cause}",
            until.0
        ),
    }
}
