//! Why a policy is not ready, in words.

use super::{actions::count_name, units::count as count_of};
use crate::{
    decide::{Assessment, IneffectiveLimit, Observation, Plan, ReplicaCount, ServiceState},
    policy::{Override, Overrides, Problem, Reason, Signal, UnixTime},
};

/// Finds why the policy is not ready. Of several problems, the most serious is returned.
pub fn problem(observation: &Observation, plan: &Plan) -> Option<Problem> {
    let (proposal, service) = match (&plan.assessment, &observation.service) {
        (Assessment::Made(proposal), Ok(service)) => (proposal, service),
        (Assessment::Impossible(problem), _) => return Some(problem.clone()),
        _ => return None,
    };
    let at_the_ingress = || match service.ingress.as_ref()? {
        Ok(ingress) => ingress.problem.clone(),
        Err(problem) => Some(problem.clone()),
    };
    contested(&plan.records.overrides, &service.count, observation.now)
        .or_else(|| service.metrics.problem.clone())
        .or_else(at_the_ingress)
        .or_else(|| plan.ineffective.map(ineffective))
        .or_else(|| {
            proposal
                .blind_to
                .map(|signal| missing_signal(signal, service))
        })
}

/// Reports a field manager that keeps reverting the replicas or the limit.
fn contested(overrides: &Overrides, count: &ReplicaCount, now: UnixTime) -> Option<Problem> {
    let is_contested = |last: &&Override| last.is_in_force(now) && last.reverts > 0;
    let (last, subject, remedy) = if let Some(last) =
        overrides.replicas.as_ref().filter(is_contested)
    {
        let (object, field) = count_name(count);
        let remedy = format!(
            "To end the conflict, remove {field} from the manifest, and set scaling.minReplicas in this policy instead"
        );
        (last, format!("spec.{field} of {object}"), remedy)
    } else {
        let remedy = "Name a Service or an Ingress whose manifest does not set the middlewares annotation, or stop the tool from correcting drift between syncs";
        (
            overrides.limit.as_ref().filter(is_contested)?,
            "the limit".into(),
            remedy.into(),
        )
    };
    let message = format!(
        "The field manager {} has reverted {subject} {}. unstarve makes no further change there until {} or an edit of this policy. {remedy}.",
        last.manager,
        count_of(last.reverts as usize, "time"),
        last.hands_off_until.0
    );
    Some(Problem::new(Reason::Contested, message))
}

fn ineffective(
    IneffectiveLimit {
        limit,
        passing,
        advice,
    }: IneffectiveLimit,
) -> Problem {
    let message = format!(
        "The limit of {limit} has no effect: the proxy lets {passing:.0} through and rejects almost none. {advice}."
    );
    Problem::new(Reason::LimitIneffective, message)
}

/// Reports the signal without which there can be no verdict.
fn missing_signal(signal: Signal, service: &ServiceState) -> Problem {
    let gap = service.metrics.gaps.get(&signal);
    let cause = gap.map_or("its samples are missing, too old or not numbers", |gap| gap);
    let message = format!(
        "There is no usable reading of {signal}: {cause}. unstarve cannot judge the service without one. Run `unstarve check` to see where the signal comes from."
    );
    Problem::new(Reason::NoData, message)
}
