//! Decides the replicas. They are the threads that the demand needs, divided by the threads of one
//! pod and by the target utilisation.

mod demand;
mod scale_in;
mod scale_out;

use serde::{Deserialize, Serialize};

use super::deadlines::Deadlines;
use super::dependency::Dependency;
use super::detect::Diagnosis;
use super::measure::{Facts, WARM_UP};
use super::{Shortfall, limit};
use crate::decide::ceiling::NODE_DEADLINE;
use crate::policy::{PodState, Seconds, UnixTime, Verdict};
use scale_in::TRIAL_GAP;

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
    raised_at: Option<UnixTime>,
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

#[derive(Clone, Copy, Debug, Default)]
pub struct Scaling {
    pub replicas: Option<u32>,
    pub shortfall: Option<Shortfall>,
}

impl Scaler {
    /// Decides the replicas of one pass. `for_eviction` is the count that is needed to start a
    /// replacement for a stuck pod before that pod is evicted.
    pub fn plan(
        &mut self,
        facts: &Facts,
        diagnosis: &Diagnosis,
        deadlines: &Deadlines,
        dependency: &Dependency,
        for_eviction: Option<u32>,
    ) -> Scaling {
        let (fleet, now) = (&facts.input.fleet, facts.now);
        let held = fleet.held();
        let elapsed = self.track_replicas(facts, diagnosis);
        // A workload that a person has scaled to zero stays there.
        let Some(settings) = facts.settings.scaling.as_ref().filter(|_| fleet.wanted > 0) else {
            self.needs.clear();
            return Scaling::default();
        };
        let is_at_max_rate =
            limit::reached_max_rate(facts).is_some() && facts.has_queue() == Some(false);
        let is_limiting_overload = diagnosis.overloaded_since.is_some() && diagnosis.is_shedding;
        let needs_more_pods = (diagnosis.is_overloaded || is_limiting_overload) && !is_at_max_rate;
        let may_scale_in = deadlines.allows_scale_in(facts.input, now) && fleet.ready() > 0;
        let mut needed = None;
        let replicas = if let Some(bound) = dependency.bound {
            // New pods serve less while they warm up, so they are not removed before that is over.
            let may_return = may_scale_in && now - bound.since > WARM_UP;
            self.note_need(held.min(bound.replicas), settings, facts);
            if may_return {
                bound.replicas.min(held)
            } else {
                held
            }
        } else if needs_more_pods {
            self.note_need(held, settings, facts);
            let cannot_help =
                diagnosis.is_blocked || diagnosis.shortage == Some(Verdict::NodeBound);
            let step = self.scale_out(
                facts,
                diagnosis,
                settings,
                dependency.has_unproven_pods(facts),
            );
            needed = step.filter(|_| !cannot_help).map(|step| step.needed);
            // An autoscaler must not take away pods that an overloaded service already has.
            step.filter(|_| !cannot_help)
                .map_or(held, |step| step.replicas.max(fleet.wanted).max(held))
        } else if may_scale_in {
            self.scale_in(facts, diagnosis, settings)
        } else {
            // The scale-in delay is paused, so that it later goes on from where it stopped.
            let waits = self.needs.iter_mut().filter_map(|need| need.until.as_mut());
            waits.for_each(|until| *until = (*until + elapsed).min(now));
            self.without_data(facts, deadlines)
        };

        let maximum = facts.most_replicas();
        let replicas = replicas
            .max(for_eviction.unwrap_or(0))
            .min(maximum)
            .max(facts.fewest_replicas());
        let stuck = fleet.wanted.saturating_sub(fleet.started().count() as u32)
            - self.pods_on_their_way(facts);
        let shortfall = match needed {
            _ if stuck > 0 && held > fleet.resting => Some(Shortfall::PodsStuck { stuck }),
            Some(needed) if needed > maximum && replicas >= maximum => {
                Some(Shortfall::AtMaximum { needed, maximum })
            }
            _ => None,
        };
        Scaling {
            replicas: (replicas != held).then_some(replicas),
            shortfall,
        }
    }

    /// Records how the replicas have changed since the last pass, and gives the time since that pass.
    fn track_replicas(&mut self, facts: &Facts, diagnosis: &Diagnosis) -> Seconds {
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
    fn pods_on_their_way(&self, facts: &Facts) -> u32 {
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
