//! What is carried from one pass to the next. Only the law's record has to be stored.

use super::{Revert, budget::BudgetMemory, ceiling::Stall, law, totals::Tally};
use crate::policy::UnixTime;

#[derive(Clone, Debug, Default)]
pub struct PlannerMemory {
    pub law: law::Memory,
    /// The last revert of the limit that was counted, so that the next pass does not count it
    /// again.
    pub(super) counted_revert: Option<Revert>,
    pub(super) stall: Option<Stall>,
    pub(super) budget: BudgetMemory,
    pub tally: Tally,
    pub(super) last_pass: Option<UnixTime>,
}

impl PlannerMemory {
    /// The memory of a new process that carries on from a stored record.
    pub fn resume(record: law::Record, stored_at: Option<UnixTime>) -> Self {
        Self {
            law: law::Memory::resume(record),
            last_pass: stored_at,
            ..Self::default()
        }
    }
}
