//! How unstarve yields when somebody else overwrites a remedy.

use super::replicas::Overwrite;
use crate::policy::{Override, Overrides, Seconds, UnixTime};

/// A deploy may reset a field once or twice. A third revert indicates a GitOps tool's sync loop.
const REVERTS_TOLERATED: u32 = 2;
/// The first back-off after too many reverts. It doubles with each further revert.
const FIRST_BACK_OFF: Seconds = 120.0;
pub const LONGEST_BACK_OFF: Seconds = 1800.0;
/// How long no replica is added after a person has lowered the count, however starved the service
/// is.
const BACK_OFF_AFTER_PERSON: Seconds = 300.0;
/// How long after a back-off the reverts still count.
const REVERTS_REMEMBERED_FOR: Seconds = 1800.0;
/// The field managers of `kubectl scale`, `kubectl edit` and k9s.
const INTERACTIVE_MANAGERS: [&str; 3] = ["kubectl", "kubectl-edit", "k9s"];

pub fn forget_old(overrides: &mut Overrides, now: UnixTime) {
    for last in [&mut overrides.replicas, &mut overrides.limit] {
        last.take_if(|last| now > UnixTime::from(&last.hands_off_until) + REVERTS_REMEMBERED_FOR);
    }
}

/// Counts a revert by `manager`, and backs off if there have been too many.
pub fn note_revert(last: &mut Option<Override>, manager: String, now: UnixTime) {
    let reverts = last
        .as_ref()
        .map_or(0, |last| last.reverts)
        .saturating_add(1);
    let pause = match reverts.checked_sub(REVERTS_TOLERATED + 1) {
        Some(doublings) => LONGEST_BACK_OFF.min(FIRST_BACK_OFF * f64::from(doublings).exp2()),
        None => 0.0,
    };
    *last = Some(Override {
        manager,
        reverts,
        hands_off_until: (now + pause).into(),
    });
}

/// Backs off after somebody has lowered a raised count. A count that was raised further needs no
/// back-off, and simply becomes the resting replicas.
pub fn note_overwrite(last: &mut Option<Override>, overwrite: Overwrite, now: UnixTime) {
    if !overwrite.lowered {
        return;
    }
    // Deploy tools write the whole object, and so always leave the name of their field manager. A
    // write with no name is therefore taken for a person's.
    let manager = match overwrite.manager {
        Some(manager)
            if overwrite.put_back && !INTERACTIVE_MANAGERS.contains(&manager.as_str()) =>
        {
            return note_revert(last, manager, now);
        }
        manager => manager.unwrap_or_else(|| "unknown".into()),
    };
    *last = Some(Override {
        manager,
        reverts: 0,
        hands_off_until: (now + BACK_OFF_AFTER_PERSON).into(),
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_offs_start_at_the_third_revert_and_double_up_to_half_an_hour() {
        let (mut overrides, mut pauses) = (Overrides::default(), Vec::new());
        let mut now = UnixTime::from_secs(1000.0);
        for _ in 0..8 {
            note_revert(&mut overrides.limit, "flux".into(), now);
            let until = UnixTime::from(&overrides.limit.as_ref().unwrap().hands_off_until);
            pauses.push(until - now);
            now = until + 1.0;
            forget_old(&mut overrides, now);
        }
        assert_eq!(
            pauses,
            [0.0, 0.0, 120.0, 240.0, 480.0, 960.0, 1800.0, 1800.0]
        );
        forget_old(&mut overrides, now + 1800.0);
        assert!(overrides.is_empty());
    }
}
