//! Why a workload has fewer replicas than it needs, in words.

use super::actions::count_name;
use crate::{
    decide::{Plan, ServiceState, law::Shortfall},
    policy::{PolicyStatus, Reason, ReplicaCeiling, UnixTime},
};

const MAKE_ROOM: &str = "Add quota or nodes, or fix what keeps the pods from starting.";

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
            "{} is paused, so unstarve adds no replicas. Remove its annotation {annotation} to allow them.",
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
            format!(
                "The field manager {manager} lowered the replicas, so unstarve has paused scaling until {until}. Edit this policy to resume sooner."
            ),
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
        let message = format!(
            "The added pods cannot run: {}. {MAKE_ROOM}",
            obstacle.message.trim_end_matches('.')
        );
        return Some((Reason::PodsStuck, message));
    }
    if let Some(most) = plan.spent_budget {
        return Some((Reason::FleetBudget, over_budget(most) + "."));
    }
    Some(match plan.proposal()?.shortfall? {
        Shortfall::AtMaximum { needed, maximum } => (
            Reason::AtMaximum,
            at_maximum(needed, maximum, service.fleet.autoscaler.is_some()) + ".",
        ),
        Shortfall::PodsStuck { stuck } => (
            Reason::PodsStuck,
            format!(
                "{stuck} of the added pods did not become ready. See their events for the reason."
            ),
        ),
    })
}

/// Says that the replicas are at their maximum, and what to raise. The last full stop is left out.
pub fn at_maximum(needed: u32, maximum: u32, has_autoscaler: bool) -> String {
    let setting = match has_autoscaler {
        true => "scaling.maxReplicas and the autoscaler's maximum",
        false => "scaling.maxReplicas",
    };
    format!("The service needs {needed} replicas and may have only {maximum}. Raise {setting}")
}

/// Says that the operator's budget of `most` replicas is spent. The last full stop is left out.
pub fn over_budget(most: u32) -> String {
    format!(
        "The service needs more replicas, but all policies together may add only {most}. Raise the chart's maxAddedReplicas"
    )
}

fn describe_ceiling(ceiling: &ReplicaCeiling) -> String {
    let (replicas, until) = (ceiling.replicas, ceiling.until.0);
    let cause = (ceiling.cause.as_ref()).map_or(String::new(), |cause| {
        format!(": {:.600}", cause.trim_end_matches('.'))
    });
    match ceiling.after_rollout {
        Some(_) => format!(
            "A rollout had no room for its pods{cause}. unstarve removed the replicas above {replicas} to make room for the rollout. {MAKE_ROOM}"
        ),
        None => format!(
            "The replicas above {replicas} cannot run{cause}. unstarve removed them, and tries again at {until} or when a quota or this policy changes. {MAKE_ROOM}"
        ),
    }
}
