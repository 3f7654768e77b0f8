//! What the control law stores in status, so that a successor decides as it would have.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::deadlines::Deadlines;
use super::dependency::Dependency;
use super::evict::Evictions;
use super::limit::LimitRecord;
use super::measure::Estimates;
use super::scale::Scaler;
use super::{Capacity, Episode, migration};
use crate::policy::{Seconds, UnixTime, lenient};

/// Each step of the law has a field of its own, which no other step changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub version: u32,
    pub estimates: Estimates,
    /// When the open overload began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overloaded_since: Option<UnixTime>,
    #[serde(skip_serializing_if = "Deadlines::is_empty")]
    pub deadlines: Deadlines,
    pub dependency: Dependency,
    pub limit: LimitRecord,
    pub scaling: Scaler,
    pub evictions: Evictions,
    /// The last few episodes, oldest first. Only the last one can be open.
    pub episodes: Vec<Episode>,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            version: migration::VERSION,
            estimates: Estimates::default(),
            overloaded_since: None,
            deadlines: Deadlines::default(),
            dependency: Dependency::default(),
            limit: LimitRecord::default(),
            scaling: Scaler::default(),
            evictions: Evictions::default(),
            episodes: Vec::new(),
        }
    }
}

impl Record {
    /// As much of a stored record, of any version, as can be read.
    pub fn read(stored: &Value) -> Self {
        lenient::read(&Self::migrated(stored))
    }

    /// A stored record in this version's layout.
    pub fn migrated(stored: &Value) -> Value {
        migration::migrated(stored)
    }

    /// The queue probe's shortest round trip in a stored record, if it was measured on this revision.
    pub fn round_trip(stored: &Value, revision: Option<&str>) -> Option<Seconds> {
        let estimates = &stored["estimates"];
        (estimates["roundTrip"].as_f64()).filter(|_| estimates["revision"].as_str() == revision)
    }

    pub fn capacity(&self) -> Option<Capacity> {
        self.estimates.capacity()
    }

    /// The fields that the next leader needs while a remedy is in force. A change of one of them is
    /// stored at once.
    pub fn urgent_fields(&self) -> impl PartialEq + use<> {
        let baseline_pods = self.dependency.baseline.map(|baseline| baseline.pods);
        let peak_need = self.scaling.needs.first();
        (
            (self.deadlines, self.dependency.bound, baseline_pods),
            (
                self.limit.grown_routes.clone(),
                self.limit.streams_seen_at.is_some(),
            ),
            (self.scaling.step, self.scaling.scale_in),
            peak_need.map(|need| (need.replicas, need.until.is_some())),
            self.evictions.clone(),
        )
    }

    /// Every moment in the record. All of them are in the past.
    pub fn moments(&mut self) -> impl Iterator<Item = &mut UnixTime> {
        let scaling = &mut self.scaling;
        let single = [
            self.overloaded_since.as_mut(),
            self.estimates
                .threads
                .as_mut()
                .map(|threads| &mut threads.at),
            self.dependency.bound.as_mut().map(|bound| &mut bound.since),
            self.limit.streams_seen_at.as_mut(),
            scaling
                .step
                .as_mut()
                .and_then(|step| step.arrived_at.as_mut()),
            scaling.scale_in.as_mut().map(|scale_in| &mut scale_in.at),
        ];
        let episodes = (self.episodes.iter_mut())
            .flat_map(|episode| [Some(&mut episode.start), episode.end.as_mut()]);
        let needs = scaling.needs.iter_mut().map(|need| need.until.as_mut());
        (episodes.chain(single).chain(needs))
            .flatten()
            .chain(
                self.evictions
                    .recent
                    .iter_mut()
                    .map(|eviction| &mut eviction.at),
            )
            .chain(self.deadlines.moments())
    }
}
