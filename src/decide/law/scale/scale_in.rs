//! How many of the added replicas to keep after an overload.

use super::demand::pods_to_keep;
use super::state::{Need, Scaler, TRIAL_GAP};
use crate::decide::ScalingSettings;
use crate::decide::law::deadlines::Deadlines;
use crate::decide::law::detect::Diagnosis;
use crate::decide::law::measure::Facts;
use crate::policy::{PodState, Seconds, UnixTime};

/// Where the load is not measured, a trial removes this share of the pods to see whether the rest cope.
const TRIAL_STEP: f64 = 0.25;
/// If the load seems to need all of the pods, a trial waits this many times `scaleInAfter`.
const TRIAL_WAITS: f64 = 3.0;
/// The time between two trials while there is no data. Only unready pods can stop the next trial then.
const NO_DATA_TRIAL_GAP: Seconds = 300.0;
/// If an overload follows a scale-in, the next scale-in waits this many times as long. This is
/// repeated three times at most.
const RELAPSE_BACK_OFF: f64 = 3.0;

impl Scaler {
    /// Gives the highest need of the last `scaleInAfter`, or fewer replicas when a trial is due.
    pub(super) fn scale_in(
        &mut self,
        facts: &Facts,
        diagnosis: &Diagnosis,
        settings: &ScalingSettings,
    ) -> u32 {
        let held = facts.input.fleet.held();
        let Some(estimate) = pods_to_keep(facts, diagnosis, settings) else {
            return held;
        };
        if self.needs.is_empty() {
            self.note_need(held, settings, facts);
        }
        let peak = self.note_need(estimate.unwrap_or(0).min(held), settings, facts);
        let is_past_relapse = self.enough_replicas.is_some_and(|enough| held <= enough);
        let gap = match estimate {
            _ if is_past_relapse => {
                settings.scale_in_after * RELAPSE_BACK_OFF.powi(self.relapses.min(3) as i32)
            }
            Some(_) => 0.0,
            None => settings.scale_in_after.min(TRIAL_GAP),
        };
        let changes = self
            .scale_in
            .map(|last| last.at)
            .into_iter()
            .chain(self.raised_at);
        let unchanged_for = facts.now - changes.reduce(UnixTime::max).unwrap_or_default();
        let is_due = unchanged_for >= gap;
        let is_measured = facts
            .estimates
            .threads
            .is_some_and(|threads| threads.measured);
        let is_stale =
            !is_measured && is_due && unchanged_for >= TRIAL_WAITS * settings.scale_in_after;
        let floor = self
            .enough_replicas
            .filter(|_| !is_past_relapse)
            .unwrap_or(0);
        let mut working = facts
            .pods
            .iter()
            .filter(|measured| !diagnosis.stuck_pods.contains(&measured.pod.name));
        let has_room = facts.has_queue() != Some(true)
            && working.all(|measured| measured.wait < facts.targets.starved);
        match estimate {
            // The resting replicas have carried this load before, so there is no need for a trial.
            Some(0) => peak,
            // Pools that were never seen full may be larger than the estimate.
            Some(pods) if pods >= held && is_stale && has_room => fewer(held).max(floor),
            Some(_) if is_due => peak.max(floor),
            // Only a trial shows whether fewer pods would do.
            None if is_due && has_room => fewer(held).max(peak).max(floor),
            _ => held,
        }
    }

    /// Keeps the replicas until data has been missing for too long. From then on a quarter of them go
    /// at a time, while most of the pods that have started are ready.
    pub(super) fn without_data(&self, facts: &Facts, deadlines: &Deadlines) -> u32 {
        let fleet = &facts.input.fleet;
        let started = fleet
            .pods
            .iter()
            .filter(|pod| pod.state != PodState::Pending);
        let is_coping = 2 * fleet.ready() as usize > started.count();
        let is_due = deadlines.replicas_have_expired(facts.now)
            && self
                .scale_in
                .is_none_or(|last| facts.now - last.at >= NO_DATA_TRIAL_GAP);
        if is_due && is_coping {
            fewer(fleet.held())
        } else {
            fleet.held()
        }
    }

    /// Records the replicas that are needed now, and gives the highest need of the last `scaleInAfter`.
    pub(super) fn note_need(
        &mut self,
        replicas: u32,
        settings: &ScalingSettings,
        facts: &Facts,
    ) -> u32 {
        let (held, now) = (facts.input.fleet.held(), facts.now);
        if held <= facts.fewest_replicas() {
            self.needs.clear();
            return replicas;
        }
        self.needs.retain(|need| {
            need.replicas > replicas
                && need
                    .until
                    .is_none_or(|until| now - until < settings.scale_in_after)
        });
        for need in &mut self.needs {
            need.until.get_or_insert(now.floor());
        }
        self.needs.push(Need {
            replicas,
            until: None,
        });
        self.needs[0].replicas.min(held)
    }
}

/// The replicas that one trial leaves.
fn fewer(replicas: u32) -> u32 {
    replicas - (f64::from(replicas) * TRIAL_STEP).ceil() as u32
}
