//! What is carried from one pass to the next. Only the law's record has to be stored.

use super::{Revert, budget::BudgetMemory, ceiling::Standstill, law};
use crate::policy::UnixTime;

#[derive(Clone, Debug, Default)]
pub struct PlannerMemory {
    pub law: law::Memory,
    pub(super) counted_revert: Option<Revert>,
    pub(super) standstill: Standstill,
    pub(super) standing: BudgetMemory,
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
