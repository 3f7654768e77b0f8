//! Advice on the pod, the route or the call that caused an episode.

use std::collections::BTreeMap;

use super::facts::{Advice, Eviction, Facts, Topic};
use crate::policy::Verdict;
use crate::{publish::units::listed, report::story};

pub fn stuck_pod(facts: &Facts) -> Option<Advice> {
    let is_now = facts.verdict == Verdict::StuckPod;
    // The stuck pod's episode need not be the last, because replacing the pod can open another
    // episode.
    let mut episodes = facts.episodes.iter();
    let episode = episodes
        .rfind(|episode| episode.verdict == Verdict::StuckPod || !episode.stuck_pods.is_empty());
    if !is_now && episode.is_none() {
        return None;
    }
    let pods = episode.map_or(&[][..], |episode| &episode.stuck_pods);
    let who = match pods {
        [] => "A pod".into(),
        [only] => format!("The pod {only}"),
        several => format!("The pods {}", listed(several.to_vec())),
    };
    let state = match (is_now, pods.len() > 1) {
        (true, false) => "is stuck",
        (true, true) => "are stuck",
        (false, false) => "was stuck earlier",
        (false, true) => "were stuck earlier",
    };
    let why = format!(
        "Less traffic does not free such a pod's {}, so a limit or more replicas cannot cure it.",
        facts.words().threads
    );
    let automate = "With `eviction: {}` in the policy and `eviction.enabled` in the chart, unstarve evicts such a pod.";
    let by_hand = format!(
        "`kubectl delete pod {}{}`",
        facts
            .namespace
            .map_or(String::new(), |namespace| format!("-n {namespace} ")),
        pods.last().map_or("NAME", String::as_str)
    );
    let dump = match facts.blocked_in() {
        Some(_) => String::new(),
        None => format!(
            "First see where it hangs: {}. ",
            facts.runtime_advice().dump_threads
        ),
    };
    let action = match (is_now, facts.eviction) {
        (true, Eviction::Off) => format!("{dump}To replace it: {by_hand}. {automate}"),
        (true, Eviction::NotEnforced) => format!(
            "{dump}To replace it: {by_hand}. The policy evicts only while it is enforced, and not suspended."
        ),
        (true, Eviction::Refused(refusal)) => format!(
            "{}. A PodDisruptionBudget that refuses (`kubectl get pdb`) needs another ready pod, or a \
             looser budget. {dump}To replace it regardless: {by_hand}.",
            refusal.replace('`', "'").trim_end_matches('.'),
        ),
        (true, Eviction::On) => format!(
            "unstarve evicts stuck pods one at a time, up to `eviction.maxPerHour`. {dump}To replace it sooner: {by_hand}."
        ),
        (false, eviction) => format!(
            "Look for a call with no timeout, or for a deadlock. {}{}",
            facts.how_to_see_stacks(),
            if eviction == Eviction::Off {
                automate
            } else {
                ""
            }
        ),
    };
    Some(Advice {
        topic: Topic::StuckPod,
        finding: format!("{who} {state}. {why}"),
        action: action.trim_end().into(),
        figures: BTreeMap::new(),
    })
}

pub fn blocked_in(facts: &Facts) -> Option<Advice> {
    let frame = facts
        .blocked_in()
        .filter(|_| !facts.lacks_cpu_or_memory())?;
    Some(Advice {
        topic: Topic::BlockedIn,
        finding: format!("{}.", story::blocked(frame, Some(facts.words()))),
        action: format!(
            "That is the call to fix. {}",
            facts.runtime_advice().avoid_blocking
        ),
        figures: BTreeMap::from([("threads", frame.count.into())]),
    })
}

pub fn route(facts: &Facts) -> Option<Advice> {
    let episode = facts
        .episodes
        .last()
        .filter(|_| facts.is_about_the_pool())?;
    let (route, pool) = (episode.routes.first()?, episode.threads?);
    let held = story::held(route, Some(pool), facts.words())?;
    let threads = route.threads?;
    (threads > pool / 2.0).then(|| Advice {
        topic: Topic::Route,
        finding: format!(
            "The route {} held about {held} early in the episode.",
            route.name
        ),
        action:
            "Put a timeout on what it calls. To protect other routes, serve it from a Deployment \
                 of its own, or give it `priority: Low` in `ingress.routes`."
                .into(),
        figures: BTreeMap::from([("held", threads), ("threads", pool)]),
    })
}
