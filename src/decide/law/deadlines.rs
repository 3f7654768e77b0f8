//! How long a remedy is held on poor evidence. The clocks are stored, so a restart resets none.

use serde::{Deserialize, Serialize};

use crate::policy::{Seconds, UnixTime};

/// An emergency limit goes when nothing has shown the need for it for this long.
const LIMIT_LIFETIME: Seconds = 900.0;
/// A fault that has lasted this long is how things are, and no longer puts off giving back.
const DOUBT_LIFETIME: Seconds = 600.0;
/// One that recurs within this time has not ended.
const DOUBT_GAP: Seconds = 60.0;
/// Spare pods harm no caller, so without data they stay far longer than a limit does.
const REPLICAS_LIFETIME: Seconds = 3600.0;

/// When each wait began. One that is not running is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Deadlines {
    /// The objective cannot be judged: its samples are missing, old, in the future or not numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blind_since: Option<UnixTime>,
    /// Answers are partial, a query fails, or revisions are mixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubted_since: Option<UnixTime>,
    #[serde(skip)]
    last_doubted: Option<UnixTime>,
    /// Nothing shows an overload, and no sound reading shows a recovery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsupported_since: Option<UnixTime>,
    /// Added replicas have been waiting out `scaleInAfter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_since: Option<UnixTime>,
}

/// Which of the clocks the present evidence keeps running.
pub struct Flaws {
    pub is_blind: bool,
    pub is_doubted: bool,
    pub is_unsupported: bool,
}

impl Deadlines {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn note(&mut self, flaws: Flaws, now: UnixTime) {
        let run = |clock: &mut Option<UnixTime>, is_running: bool| {
            *clock = is_running.then(|| clock.unwrap_or(now));
        };
        run(&mut self.blind_since, flaws.is_blind);
        run(&mut self.unsupported_since, flaws.is_unsupported);
        if flaws.is_doubted {
            self.last_doubted = Some(now);
        }
        self.last_doubted.take_if(|at| now - *at > DOUBT_GAP);
        run(&mut self.doubted_since, self.last_doubted.is_some());
    }

    pub(super) fn limit_has_expired(&self, now: UnixTime) -> bool {
        let mut clocks = [self.blind_since, self.unsupported_since].into_iter();
        clocks.any(|since| left(since, LIMIT_LIFETIME, now) == Some(0.0))
    }

    pub fn doubt_has_expired(&self, now: UnixTime) -> bool {
        self.doubt_left(now) == Some(0.0)
    }

    pub(super) fn replicas_have_expired(&self, now: UnixTime) -> bool {
        self.replicas_left(now) == Some(0.0)
    }

    pub(super) fn doubt_left(&self, now: UnixTime) -> Option<Seconds> {
        left(self.doubted_since, DOUBT_LIFETIME, now)
    }

    pub(super) fn replicas_left(&self, now: UnixTime) -> Option<Seconds> {
        left(self.blind_since, REPLICAS_LIFETIME, now)
    }

    pub(super) fn moments(&mut self) -> impl Iterator<Item = &mut UnixTime> {
        [
            &mut self.blind_since,
            &mut self.doubted_since,
            &mut self.last_doubted,
            &mut self.unsupported_since,
            &mut self.quiet_since,
        ]
        .into_iter()
        .flatten()
    }
}

fn left(since: Option<UnixTime>, lifetime: Seconds, now: UnixTime) -> Option<Seconds> {
    Some((since? + lifetime - now).max(0.0))
}
