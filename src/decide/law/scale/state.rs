//! What the law remembers of its scale-outs and scale-ins.

use serde::{Deserialize, Serialize};

use crate::decide::ceiling::NODE_DEADLINE;
use crate::decide::law::detect::Diagnosis;
use crate::decide::law::measure::Facts;
use crate::policy::{PodState, Seconds, UnixTime};

/// The time between two trials of fewer replicas, which is long enough for a queue to show.
pub const TRIAL_GAP: Seconds = 30.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Scaler {
    /// The last scale-out, which is kept until its pods have been measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// The replicas that were needed in the last `scaleInAfter`. Each entry is larger than all later ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_in: Option<ScaleIn>,
    /// How many overloads in a row began soon after a scale-in.
    pub relapses: u32,
    /// The replicas that were enough before the last scale-in that an overload followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enough_replicas: Option<u32>,
    #[serde(skip)]
    last_pass: Option<(UnixTime, u32)>,
    #[serde(skip)]
    pub(super) raised_at: Option<UnixTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The replicas before the step. They bound the step, so a restart of the operator cannot double it.
    pub from: u32,
    /// When the last of the step's pods became ready or overdue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrived_at: Option<UnixTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub replicas: u32,
    /// When the need ended, or `None` while the need lasts.
    pub until: Option<UnixTime>,
}

/// The last time that replicas were given back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleIn {
    pub at: UnixTime,
    pub from: u32,
}

impl Scaler {
    /// Records how the replicas have changed since the last pass, and gives the time since that pass.
    pub(super) fn track_replicas(&mut self, facts: &Facts, diagnosis: &Diagnosis) -> Seconds {
        let (fleet, now) = (&facts.input.fleet, facts.now);
        let (last_at, last_held) = self
            .last_pass
            .replace((now, fleet.held()))
            .unwrap_or((now, fleet.held()));
        if fleet.held() < last_held {
            self.scale_in = Some(ScaleIn {
                at: now.floor(),
                from: last_held,
            });
            if self.enough_replicas.is_none_or(|enough| last_held < enough) {
                (self.relapses, self.enough_replicas) = (0, None);
            }
        }
        if fleet.held() > last_held || self.raised_at.is_none() {
            self.raised_at = Some(now);
        }
        let trial = self.scale_in.filter(|last| now - last.at < 2.0 * TRIAL_GAP);
        if let Some(trial) = trial.filter(|_| diagnosis.has_just_opened) {
            (self.relapses, self.enough_replicas) = (self.relapses + 1, Some(trial.from));
        }
        let has_arrived = self.pods_on_their_way(facts) == 0;
        self.step.take_if(|_| diagnosis.overloaded_since.is_none());
        if let Some(step) = &mut self.step {
            let has_begun = fleet.wanted > step.from;
            step.arrived_at =
                (has_arrived && has_begun).then(|| step.arrived_at.unwrap_or(now.floor()));
        }
        now - last_at
    }

    /// Counts the pods that were asked for, have not been ready yet, and are not overdue.
    pub(super) fn pods_on_their_way(&self, facts: &Facts) -> u32 {
        let fleet = &facts.input.fleet;
        let missing = fleet.wanted.saturating_sub(fleet.started().count() as u32);
        let deadline = NODE_DEADLINE + fleet.start_up.unwrap_or(0.0);
        let starting = (fleet.pods.iter())
            .filter(|pod| matches!(pod.state, PodState::Pending | PodState::Starting));
        let (timely, late): (Vec<_>, Vec<_>) =
            starting.partition(|pod| facts.now - pod.since < deadline);
        // Soon after a scale-out, pods that have not been created yet count too. Later they do not,
        // because a quota can stop pods from ever being created.
        match self.raised_at.is_some_and(|at| facts.now - at < deadline) {
            true => missing.saturating_sub(late.len() as u32),
            false => missing.min(timely.len() as u32),
        }
    }
}
