//! The labels of `unstarve_policy_diagnosis`. Alerts read them in their annotations, so that a change
//! of cause does not make a firing alert resolve and fire again. A policy has one such series.

use super::units::short;
use crate::decide::law::Proposal;
use crate::policy::{ConditionType::ScalingLimited, PolicyStatus};

/// Names and values. What is not known has no label.
pub type Labels = Vec<(&'static str, String)>;

pub fn labels(status: &PolicyStatus, proposal: &Proposal) -> Labels {
    let facts = &proposal.explanation;
    let open = status.episodes.last().filter(|last| last.end.is_none());
    let route = (facts.cause_figures.as_ref())
        .and_then(|figures| figures.route.as_ref())
        .or(open.and_then(|episode| Some(&episode.routes.first()?.name)))
        .or(facts.late_route.as_ref());
    let stuck_pod = proposal.stuck.as_ref().and_then(|stuck| stuck.pods.first());
    let scaling_limit = (status.reason(ScalingLimited)).filter(|_| status.is_true(ScalingLimited));
    let blocker = status.blocked_by.as_ref();
    let all = [
        ("verdict", Some(status.verdict.to_string())),
        ("cause", facts.cause.map(|cause| format!("{cause:?}"))),
        ("route", route.map(|route| short(route))),
        ("stuck_pod", stuck_pod.cloned()),
        ("scaling_limit", scaling_limit.map(|why| why.to_string())),
        (
            "blocked_by_namespace",
            blocker.map(|other| other.namespace.clone()),
        ),
        ("blocked_by_policy", blocker.map(|other| other.name.clone())),
    ];
    let known = all.into_iter();
    known
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}
