//! Moments and spans of time, as different types.

use std::ops::{Add, AddAssign, Sub};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
    jiff::Timestamp,
};
use serde::{Deserialize, Serialize};

/// A span of time.
pub type Seconds = f64;

/// A moment on a wall clock. It is stored as seconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnixTime(f64);

impl UnixTime {
    pub const EPOCH: Self = Self(0.0);

    pub const fn from_secs(since_epoch: Seconds) -> Self {
        Self(since_epoch)
    }

    pub const fn as_secs(self) -> Seconds {
        self.0
    }

    pub fn now() -> Self {
        Self(Timestamp::now().as_duration().as_secs_f64())
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    /// Rounds down to a whole second.
    pub fn floor(self) -> Self {
        Self(self.0.floor())
    }

    pub fn total_cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl Add<Seconds> for UnixTime {
    type Output = Self;

    fn add(self, span: Seconds) -> Self {
        Self(self.0 + span)
    }
}

impl AddAssign<Seconds> for UnixTime {
    fn add_assign(&mut self, span: Seconds) {
        self.0 += span;
    }
}

impl Sub<Seconds> for UnixTime {
    type Output = Self;

    fn sub(self, span: Seconds) -> Self {
        Self(self.0 - span)
    }
}

impl Sub for UnixTime {
    type Output = Seconds;

    fn sub(self, earlier: Self) -> Seconds {
        self.0 - earlier.0
    }
}

impl From<&Time> for UnixTime {
    fn from(time: &Time) -> Self {
        Self(time.0.as_second() as f64)
    }
}

/// Drops the fraction of a second, as a round trip through the API server would.
impl From<UnixTime> for Time {
    fn from(moment: UnixTime) -> Self {
        Self(Timestamp::from_second(moment.0 as i64).unwrap_or_default())
    }
}

impl From<&MicroTime> for UnixTime {
    fn from(time: &MicroTime) -> Self {
        Self(time.0.as_millisecond() as f64 / 1e3)
    }
}

impl From<UnixTime> for MicroTime {
    fn from(moment: UnixTime) -> Self {
        Self(Timestamp::from_millisecond((moment.0 * 1e3) as i64).unwrap_or_default())
    }
}
