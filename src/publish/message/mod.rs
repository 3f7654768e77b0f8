//! Writes a proposal in plain sentences: what is wrong, what unstarve does about it, and what the
//! reader should do. A figure that was not measured is left out.

mod action;
mod advice;
mod cause;
mod chain;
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

/// Each part consists of whole sentences, and only `evidence` is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub evidence: String,
    pub action: String,
    pub advice: String,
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
        let mut evidence = harm::clauses(proposal, words);
        evidence.extend(chain::clauses(proposal));
        evidence.extend(cause::clauses(proposal, words));
        let mut message = Self {
            evidence: sentences(&evidence),
            action: action::describe(proposal),
            advice: sentences(&advice::clauses(proposal, words, spent_budget)),
        };
        // If long names make the message too long, the last sentences of the evidence are left out.
        while message.to_string().len() > LONGEST_MESSAGE && evidence.len() > 1 {
            evidence.pop();
            message.evidence = sentences(&evidence);
        }
        message
    }

    /// Whether the text of an earlier message tells of the same action as this message.
    pub(super) fn has_action_of(&self, earlier: &str) -> bool {
        match self.action.is_empty() {
            true => !earlier.contains(&format!(". {} ", action::SUBJECT)),
            false => earlier.contains(&self.action),
        }
    }
}

/// Gives each clause a capital letter and a full stop.
fn sentences(clauses: &[String]) -> String {
    let sentence = |clause: &String| {
        let mut sentence = format!("{clause}.");
        if let Some(first) = sentence.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        sentence
    };
    Vec::from_iter(clauses.iter().map(sentence)).join(" ")
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.evidence)?;
        let rest = [&self.action, &self.advice].into_iter();
        rest.filter(|part| !part.is_empty())
            .try_for_each(|part| write!(f, " {part}"))
    }
}
