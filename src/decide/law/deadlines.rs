//! How long a remedy is kept while data is missing or unreliable. The start times are stored, so a
//! restart of the operator does not reset them.

use serde::{Deserialize, Serialize};

use super::Input;
use crate::policy::{Reading, Seconds, UnixTime};

/// Without data, the limit of an overload goes after this long.
const LIMIT_LIFETIME: Seconds = 900.0;
/// Spare pods harm no caller, so without data they stay far longer than a limit does.
const REPLICAS_LIFETIME: Seconds = 3600.0;
/// Partial answers and mixed revisions delay a scale-in for this long at most.
const DOUBT_LIFETIME: Seconds = 600.0;
/// If the data is unreliable again within this time, the delay is not started anew.
const DOUBT_GAP: Seconds = 60.0;

/// Since when the data has been missing, and since when it has been unreliable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Deadlines {
    /// Since when the objective cannot be judged, because its samples are missing, old, in the future or not numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blind_since: Option<UnixTime>,
    /// Since when answers are partial, a query fails, or pods of several revisions run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubted_since: Option<UnixTime>,
    #[serde(skip)]
    last_doubted: Option<UnixTime>,
}

impl Deadlines {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn update(&mut self, input: &Input, has_no_data: bool, now: UnixTime) {
        let mut readings = input.readings.signals.values();
        let has_failure = readings.any(|reading| *reading == Reading::Failed);
        if input.readings.partial || has_failure || input.fleet.rolling_out {
            self.last_doubted = Some(now);
        }
        self.last_doubted.take_if(|at| now - *at > DOUBT_GAP);
        self.doubted_since = self.last_doubted.map(|_| self.doubted_since.unwrap_or(now));
        self.blind_since = has_no_data.then(|| self.blind_since.unwrap_or(now));
    }

    pub(super) fn limit_has_expired(&self, now: UnixTime) -> bool {
        left(self.blind_since, LIMIT_LIFETIME, now) == Some(0.0)
    }

    pub fn doubt_has_expired(&self, now: UnixTime) -> bool {
        self.doubt_left(now) == Some(0.0)
    }

    /// Whether the readings are reliable enough for a scale-in.
    pub(super) fn allows_scale_in(&self, input: &Input, now: UnixTime) -> bool {
        let is_doubted = input.readings.partial || input.fleet.rolling_out;
        self.blind_since.is_none() && (!is_doubted || self.doubt_has_expired(now))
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
        let all = [
            &mut self.blind_since,
            &mut self.doubted_since,
            &mut self.last_doubted,
        ];
        all.into_iter().flatten()
    }
}

fn left(since: Option<UnixTime>, lifetime: Seconds, now: UnixTime) -> Option<Seconds> {
    Some((since? + lifetime - now).max(0.0))
}
