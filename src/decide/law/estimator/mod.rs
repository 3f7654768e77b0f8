//! The estimator: the only writer of slots and hold times.

mod calm;
mod overload;

pub use calm::CalmEstimator;
pub use overload::{Feedback, learn as learn_in_overload};

use super::parameters::{ESTIMATE_LIFETIME, NOTABLE_CHANGE};
use super::{Input, Record};
use crate::policy::UnixTime;

/// Drops what is too old, or was learned of another revision. An episode keeps what it began with,
/// for want of better.
pub fn forget(input: &Input, record: &mut Record, now: UnixTime) {
    let is_expired = |at: &mut UnixTime| {
        if *at == UnixTime::EPOCH {
            *at = now.floor();
        }
        now - *at > ESTIMATE_LIFETIME
    };
    let is_calm = !record.phase.is_rescue();
    record.slots.take_if(|it| is_expired(&mut it.at) && is_calm);
    record.usual.take_if(|it| is_expired(&mut it.at) && is_calm);
    record
        .carried
        .take_if(|it| is_expired(&mut it.at) && is_calm);
    record.counters.take_if(|it| is_expired(&mut it.at));

    record.pool_size.take_if(|size| {
        record
            .slots
            .is_none_or(|it| it.per_pod > *size * NOTABLE_CHANGE)
    });

    if input.revision.is_some() && input.revision != record.revision && is_calm {
        if record.revision.is_some() {
            // The old figure serves the limit until the new pods have shown theirs.
            record.slots.take_if(|_| !input.fleet.rolling_out);
            if let Some(slots) = &mut record.slots {
                slots.measured = false;
                return;
            }
        }
        record.revision.clone_from(&input.revision);
    }
}
