//! What the control law stores in status, so that a successor decides as it would have.
//!
//! `phase` and `episodes` keep the layout of version 1, so that the release which wrote that
//! version carries an episode on after a rollback.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::deadlines::Deadlines;
use super::migration;
use crate::policy::{BlockedFrame, Cause, EpisodeRoute, Seconds, UnixTime, Verdict, lenient};

/// The part of memory that is stored in status before acting. It changes seldom outside an episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub version: u32,
    pub phase: Phase,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<Slots>,
    /// The threads of a pool that was exhausted and did not grow: the most slots that a pod can have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool_size: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual: Option<UsualHold>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried: Option<Carried>,
    /// The revision that `slots` were learned on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The last count of proxies that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxies: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<CounterTrim>,
    /// What the open episode has shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overload: Option<Overload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_in: Option<ScaleIn>,
    /// The needs of the last `scaleInAfter`, each larger than all that follow it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    /// Episodes in a row that began soon after pods were given back.
    pub relapses: u32,
    /// The replicas that were enough before the last of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enough_replicas: Option<u32>,
    /// The last few, oldest first. Only the last can be open.
    pub episodes: Vec<Episode>,
    #[serde(skip_serializing_if = "Deadlines::is_empty")]
    pub deadlines: Deadlines,
    /// Pods that missed scrapes while callers were fine, so that their silence is no sign.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unscraped_pods: BTreeSet<String>,
    /// Pods that were found stuck, and have shown no life since.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub stuck_pods: BTreeSet<String>,
    /// Those of the last hour, oldest first. Each is stored before it is made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evictions: Vec<Eviction>,
    /// The limit that the routes' numbers were worked out from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub divided: Option<DividedLimit>,
}

impl Record {
    /// As much of a stored record, of any version, as this release understands.
    pub fn read(stored: &Value) -> Self {
        lenient::read(&Self::migrated(stored))
    }

    /// A stored record in this version's layout, with whatever a later release has added.
    pub fn migrated(stored: &Value) -> Value {
        migration::migrated(stored)
    }

    pub fn capacity(&self) -> Option<Capacity> {
        let slots = self.slots?;
        let hold = self.overload.and_then(|overload| overload.hold);
        let usual = self.usual.as_ref().map(|usual| usual.seconds);
        Some(Capacity {
            per_pod: slots.per_pod / hold.or(slots.assumed_hold).or(usual)?,
            measured: slots.measured,
        })
    }

    pub fn bottleneck(&self) -> Option<DependencyBound> {
        self.overload?.bottleneck
    }

    /// What a successor cannot do without while a remedy is held. A change of it is stored at once.
    pub fn gist(&self) -> impl PartialEq + use<> {
        let findings = self.overload.map(|it| {
            let pods = it.before_step.map(|before| before.pods);
            (it.bottleneck, it.step, it.is_in_doubt, pods)
        });
        let is_measured = self.slots.is_some_and(|slots| slots.measured);
        (
            (self.deadlines, findings, is_measured),
            (self.scale_in, self.needs.first().copied()),
            (self.evictions.clone(), self.stuck_pods.clone()),
        )
    }

    /// Every moment in it. All of them are in the past.
    pub fn moments(&mut self) -> impl Iterator<Item = &mut UnixTime> {
        let recovery = match &mut self.phase {
            Phase::Recovery { since } => Some(since),
            _ => None,
        };
        let single = [
            recovery,
            self.slots.as_mut().map(|it| &mut it.at),
            self.usual.as_mut().map(|it| &mut it.at),
            self.carried.as_mut().map(|it| &mut it.at),
            self.counters.as_mut().map(|it| &mut it.at),
            self.scale_in.as_mut().map(|it| &mut it.at),
        ];
        let overload = self.overload.iter_mut().flat_map(|it| {
            [
                it.bottleneck.as_mut().map(|it| &mut it.since),
                it.step.as_mut().and_then(|it| it.arrived_at.as_mut()),
                it.overshoot.as_mut().map(|it| &mut it.at),
                it.last_point.as_mut().map(|it| &mut it.at),
            ]
        });
        let episodes = (self.episodes.iter_mut())
            .flat_map(|episode| [Some(&mut episode.start), episode.end.as_mut()]);
        let needs = self.needs.iter_mut().map(|need| need.until.as_mut());
        (episodes.chain(single).chain(overload).chain(needs))
            .flatten()
            .chain(self.evictions.iter_mut().map(|it| &mut it.at))
            .chain(self.deadlines.moments())
    }
}

impl Default for Record {
    fn default() -> Self {
        Self {
            version: migration::VERSION,
            phase: Phase::Calm,
            slots: None,
            pool_size: None,
            usual: None,
            carried: None,
            revision: None,
            proxies: None,
            counters: None,
            overload: None,
            scale_in: None,
            needs: Vec::new(),
            relapses: 0,
            enough_replicas: None,
            episodes: Vec::new(),
            deadlines: Deadlines::default(),
            unscraped_pods: BTreeSet::new(),
            stuck_pods: BTreeSet::new(),
            evictions: Vec::new(),
            divided: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all_fields = "camelCase")]
pub enum Phase {
    #[default]
    Calm,
    /// An episode is open.
    Rescue {
        /// The replicas that the step now under way started from. Steps are bounded against it,
        /// so a restart cannot double one.
        step_from: u32,
    },
    /// The workload copes again. The limit stays on while pods are given back.
    Recovery { since: UnixTime },
}

impl Phase {
    pub fn is_rescue(&self) -> bool {
        matches!(self, Self::Rescue { .. })
    }
}

/// How many requests one pod works on at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Slots {
    pub per_pod: f64,
    /// Seen with the pool full. Otherwise it is only the most that a pod was seen to use.
    pub measured: bool,
    /// The hold time that it was worked out with, if no usual one was known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assumed_hold: Option<Seconds>,
    /// When it was last borne out. [`UnixTime::EPOCH`] until a migrated record's first pass.
    #[serde(default)]
    pub at: UnixTime,
}

/// How long a request holds a slot in calm times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsualHold {
    pub seconds: Seconds,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub routes: BTreeMap<String, Seconds>,
    #[serde(default)]
    pub at: UnixTime,
}

/// The most load that a pod has coped with while no replicas were added.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Carried {
    pub per_pod: f64,
    pub unit: LoadUnit,
    pub at: UnixTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LoadUnit {
    InFlight,
    /// Work items finished a second, for a worker with no ingress.
    Completed,
}

/// Counters really in use at the proxies, over the number expected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterTrim {
    pub trim: f64,
    #[serde(default)]
    pub at: UnixTime,
}

/// What an episode has shown so far. It goes when the episode ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overload {
    /// How long a request holds a slot now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Seconds>,
    /// A latency that stayed put when the load in flight changed, and so was no queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tested_hold: Option<Seconds>,
    /// The threads of a pod whose pool was exhausted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<f64>,
    /// The pools have been exhausted, whether or not they could say how many threads they had.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_exhausted: bool,
    /// Something runs out before the threads do, so their number is not the slots'.
    pub has_spare_threads: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overshoot: Option<Overshoot>,
    /// The pools have grown, so what they served is not their limit.
    pub is_elastic: bool,
    /// What the next change of the load in flight is compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_point: Option<OperatingPoint>,
    /// The least load in flight at which more was seen to serve no more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saturation: Option<Saturation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// What the fleet served before pods were added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_step: Option<Throughput>,
    /// The added pods seem to have brought little, so no more are asked for until that is settled.
    pub is_in_doubt: bool,
    /// There was a moment when most pods had no room, so it is not just one pod's trouble.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_general: bool,
    /// Every pod was stuck at once, so a full pool may be what stops them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_deadlocked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bottleneck: Option<DependencyBound>,
}

/// Settled traffic through one fleet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatingPoint {
    pub at: UnixTime,
    pub pods: u32,
    pub throughput: f64,
    pub latency: Seconds,
    pub requests: f64,
    /// The number that was written to the proxy.
    pub limit: Option<u32>,
    /// More wanted in than was served in time.
    pub is_pressed: bool,
}

impl OperatingPoint {
    /// Little's law.
    pub fn in_flight(&self) -> f64 {
        self.throughput * self.latency
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saturation {
    pub pods: u32,
    pub in_flight: f64,
    pub throughput: f64,
}

/// A rise of the limit that had to be taken back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overshoot {
    pub at: UnixTime,
    /// The next rise stops at this total.
    pub most: f64,
    /// What it holds for.
    pub pods: f64,
    pub hold: Seconds,
    /// Before the rise.
    pub latency: Option<Seconds>,
}

/// The last rise in replicas.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub replicas: u32,
    /// When no more of its pods were on their way.
    pub arrived_at: Option<UnixTime>,
}

/// Requests a second that so many pods served, at least.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throughput {
    pub pods: u32,
    pub served: f64,
}

/// The finding that more replicas served no more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DependencyBound {
    pub since: UnixTime,
    /// The most that was served, and by how many pods.
    pub served: f64,
    pub tried_replicas: u32,
    /// The replicas that should serve as much.
    pub replicas: u32,
}

/// The last time that replicas were given back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleIn {
    pub at: UnixTime,
    pub from: u32,
    /// Requests a second, or a worker's work items.
    pub demand: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub replicas: u32,
    /// `None` while it lasts.
    pub until: Option<UnixTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    pub pod: String,
    /// When it was first asked for, and then when the pod went.
    pub at: UnixTime,
    pub is_done: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DividedLimit {
    pub total: f64,
    /// The threads that it stood for when it was set. The mix of routes changes with the limit.
    pub threads: f64,
    /// Set while they are steered by a quick route's wait, and the total follows from them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steered_per_pod: Option<f64>,
}

/// Requests a second that one pod can serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub per_pod: f64,
    /// Seen with the pool full. Otherwise it is only the most that was ever asked of a pod.
    pub measured: bool,
}

/// One stretch of overload, from its detection until the workload coped without help from a limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Episode {
    pub start: UnixTime,
    pub end: Option<UnixTime>,
    /// The cause that it was put down to.
    #[serde(default)]
    pub verdict: Verdict,
    pub peak_replicas: u32,
    pub peak_offered: Option<f64>,
    pub peak_latency: Option<Seconds>,
    /// Mean CPU share when it last had its most replicas.
    pub cpu: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Those that held the threads, the most first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<EpisodeRoute>,
    /// The threads, or slots, of all ready pods when `routes` were measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stuck_pods: Vec<String>,
    /// The law only carries these two: they come from the pods' stacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_in: Vec<BlockedFrame>,
    /// Set once stacks have been asked for: where they came from, or why there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stacks: Option<String>,
}
