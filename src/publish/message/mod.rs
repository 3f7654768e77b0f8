//! Writes a proposal as one sentence: the harm to callers, the evidence for its cause, and then the
//! action.

mod action;
mod cause;
mod harm;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::fmt;

use vocabulary::Vocabulary;

use crate::decide::{Plan, law::Proposal};
use crate::policy::Runtime;

/// Events allow 1,024 bytes, and a message may become one.
pub(super) const LONGEST_MESSAGE: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub evidence: String,
    pub action: String,
}

impl Message {
    #[cfg(test)]
    pub fn of(proposal: &Proposal) -> Self {
        Self::for_runtime(proposal, None)
    }

    /// Describes a proposal in the runtime's terms, such as "worker" for a thread.
    pub fn for_runtime(proposal: &Proposal, runtime: Option<Runtime>) -> Self {
        Self::new(proposal, runtime, None)
    }

    /// Describes a plan's proposal, or gives `None` if the plan has none.
    pub fn of_plan(plan: &Plan, runtime: Option<Runtime>) -> Option<Self> {
        Some(Self::new(plan.proposal()?, runtime, plan.spent_budget))
    }

    fn new(proposal: &Proposal, runtime: Option<Runtime>, spent_budget: Option<u32>) -> Self {
        let words = Vocabulary::of(runtime, &proposal.explanation);
        let mut clauses = harm::clauses(proposal, words);
        clauses.extend(cause::clauses(proposal, words));
        let mut evidence = clauses.join(", ");
        if let Some(first) = evidence.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        let action = action::describe(proposal, spent_budget);
        // If long names make the message too long, the evidence is cut and the action stays whole.
        let room = LONGEST_MESSAGE.saturating_sub(action.len() + "...; .".len());
        if evidence.len() > room {
            evidence.replace_range(evidence.floor_char_boundary(room).., "...");
        }
        Self { evidence, action }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}.", self.evidence, self.action)
    }
}
