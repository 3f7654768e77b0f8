//! Corrects stored times when the clock goes back, so that no delay or deadline is prolonged. The
//! clock may have been set back, or a new leader's clock may be behind the old leader's.

use std::mem;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{ChangeRecords, PlannerMemory, conflicts::LONGEST_BACK_OFF, law};
use crate::policy::{Seconds, UnixTime};

/// Smaller differences are ignored, because stored times are rounded and no two nodes agree
/// exactly.
const TOLERANCE: Seconds = 1.0;

/// Moves every remembered time back by as much as the clock has gone back since the last pass.
pub fn correct_for_step_back(
    now: UnixTime,
    records: &mut ChangeRecords,
    memory: &mut PlannerMemory,
) {
    let step = memory.last_pass.replace(now).map(|last| last - now);
    let step = step.filter(|&step| step > TOLERANCE);
    if step.is_some() {
        // The sample history is dropped, since every new sample would seem older than those in it.
        memory.law = law::Memory::resume(mem::take(&mut memory.law.record));
        memory.budget = Default::default();
    }
    let step = step.unwrap_or(0.0);
    for moment in memory.law.record.moments() {
        *moment = no_later(*moment - step, now);
    }
    move_records_back(records, step, now);
}

/// Moves the times in `records` back by `step`. Even with a `step` of 0, no start is left after
/// `now`, and no back-off has more than its longest length left.
pub fn move_records_back(records: &mut ChangeRecords, step: Seconds, now: UnixTime) {
    // Returns how far the time was moved. A time that does not move is not rewritten, because
    // rounding would make the status look changed.
    let move_back = |time: &mut MicroTime| {
        let old = UnixTime::from(&*time);
        let new = no_later(old - step, now);
        if new != old {
            *time = new.into();
        }
        old - new
    };
    let limit = &mut records.limit;
    for held in &mut limit.objects {
        move_back(&mut held.since);
    }
    if let Some(check) = &mut limit.check {
        move_back(&mut check.since);
    }
    if let Some(withdrawal) = &mut limit.withdrawal {
        let moved = move_back(&mut withdrawal.at);
        if moved > 0.0 {
            withdrawal.retry_at = (UnixTime::from(&withdrawal.retry_at) - moved).into();
        }
    }
    let overrides = [
        &mut records.overrides.replicas,
        &mut records.overrides.limit,
    ];
    for last in overrides.into_iter().flatten() {
        let until = UnixTime::from(&last.hands_off_until) - step;
        last.hands_off_until = no_later(until, now + LONGEST_BACK_OFF).into();
    }
}

fn no_later(moment: UnixTime, latest: UnixTime) -> UnixTime {
    if moment > latest + TOLERANCE {
        latest
    } else {
        moment
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::{
        Override,
        limit_undo::{Role, Stage, Withdrawal},
    };

    const NOW: UnixTime = UnixTime::from_secs(1_000_000.0);

    /// What is stored `age` seconds after everything happened, if the clock then reads `now`.
    fn stored(now: UnixTime, age: Seconds, back_off: Seconds) -> (ChangeRecords, law::Record) {
        let (mut records, then) = (ChangeRecords::default(), now - age);
        let key = ("Middleware", "orders", Role::Created);
        records.limit.set_stage(key, Stage::InPlace, then);
        records.limit.withdrawal = Some(Withdrawal {
            cause: String::new(),
            breakage: None,
            at: then.into(),
            retry_at: (then + 600.0).into(),
            generation: 1,
            failed: Vec::new(),
        });
        records.overrides.limit = Some(Override {
            manager: "flux".into(),
            reverts: 3,
            hands_off_until: (then + back_off).into(),
        });
        let record = law::Record::read(&json!({
            "phase": {"name": "Recovery", "since": then},
            "episodes": [{"start": then, "end": then, "verdict": "Starving", "peakReplicas": 4}],
            "deadlines": {"blindSince": then, "doubtedSince": then, "unsupportedSince": then, "quietSince": then},
        }));
        assert_eq!(record.deadlines.blind_since, Some(then));
        (records, record)
    }

    fn corrected(
        (mut records, record): (ChangeRecords, law::Record),
        last_pass: Option<UnixTime>,
    ) -> (ChangeRecords, law::Record) {
        let mut memory = PlannerMemory::resume(record, last_pass);
        correct_for_step_back(NOW, &mut records, &mut memory);
        (records, memory.law.record)
    }

    #[test]
    fn every_wait_has_as_long_left_after_a_step_back_as_before() {
        for step in [0.0, 30.0, 600.0, 86_400.0] {
            let after = corrected(stored(NOW + step, 100.0, 240.0), Some(NOW + step));
            assert_eq!(after, stored(NOW, 100.0, 240.0), "{step}");
        }
    }

    #[test]
    fn after_a_step_of_unknown_size_no_wait_exceeds_its_full_length() {
        let after = corrected(stored(NOW + 86_400.0, 100.0, 240.0), None);
        assert_eq!(after, stored(NOW, 0.0, LONGEST_BACK_OFF));
    }
}
