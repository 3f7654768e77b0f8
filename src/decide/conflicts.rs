//! How unstarve yields when somebody else overwrites a remedy.

use super::replicas::Overwrite;
use crate::policy::{Override, Overrides, Seconds, UnixTime};

/// One deployment may well reset a field once or twice. A third time it is a sync loop.
const REVERTS_TOLERATED: u32 = 2;
/// Doubled at each further revert.
const FIRST_BACK_OFF: Seconds = 120.0;
pub const LONGEST_BACK_OFF: Seconds = 1800.0;
/// How long a count that a person has lowered stands, however starved the service.
const MANUAL_RESPITE: Seconds = 300.0;
/// How long after a back-off the reverts still count.
const REMEMBERED: Seconds = 1800.0;
/// The field managers of `kubectl scale`, `kubectl edit` and k9s.
const BY_HAND: [&str; 3] = ["kubectl", "kubectl-edit", "k9s"];

pub fn forget_old(overrides: &mut Overrides, now: UnixTime) {
    for last in [&mut overrides.replicas, &mut overrides.limit] {
        last.take_if(|last| now > UnixTime::from(&last.hands_off_until) + REMEMBERED);
    }
}

pub fn note_revert(last: &mut Option<Override>, manager: String, now: UnixTime) {
    let reverts = last
        .as_ref()
        .map_or(0, |last| last.reverts)
        .saturating_add(1);
    let pause = match reverts.checked_sub(REVERTS_TOLERATED + 1) {
        Some(relapses) => LONGEST_BACK_OFF.min(FIRST_BACK_OFF * f64::from(relapses).exp2()),
        None => 0.0,
    };
    *last = Some(Override {
        manager,
        reverts,
        hands_off_until: (now + pause).into(),
    });
}

/// A count that somebody has raised further calls for no restraint: it is simply the new floor.
pub fn note_overwrite(last: &mut Option<Override>, overwrite: Overwrite, now: UnixTime) {
    if !overwrite.lowered {
        return;
    }
    // Tools that deploy write the object itself, and so always leave their name.
    let manager = match overwrite.manager {
        Some(manager) if overwrite.put_back && !BY_HAND.contains(&manager.as_str()) => {
            return note_revert(last, manager, now);
        }
        manager => manager.unwrap_or_else(|| "unknown".into()),
    };
    *last = Some(Override {
        manager,
        reverts: 0,
        hands_off_until: (now + MANUAL_RESPITE).into(),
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
