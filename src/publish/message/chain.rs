//! The part of a message that tells a service's place in a call chain.

use crate::decide::law::Proposal;
use crate::policy::Verdict;

pub fn clauses(proposal: &Proposal) -> Vec<String> {
    let facts = &proposal.explanation;
    if let Some(dependency) = &proposal.blocked_by {
        return vec![format!(
            "requests are blocked on a dependency: {dependency} is the deepest starving service of the call chain"
        )];
    }
    let is_blocked = facts.have_all_stopped && proposal.verdict == Verdict::DependencyBound;
    let blocked = is_blocked.then(|| {
        "all pods stopped together, so requests are blocked on a dependency, such as a locked table".into()
    });
    let callers = proposal.blocked_callers().map(|callers| {
        let waiting = match callers.count {
            1 => "1 other service waits".into(),
            count => format!("{count} other services wait"),
        };
        format!(
            "this service, {}, is the deepest starving one of the call chain, and {waiting} for it",
            callers.policy
        )
    });
    blocked.into_iter().chain(callers).collect()
}
