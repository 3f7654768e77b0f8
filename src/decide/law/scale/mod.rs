//! The replicas: the threads that the demand needs, over those of a pod and the target utilisation.

mod demand;

use serde::{Deserialize, Serialize};

use super::deadlines::Deadlines;
use super::dependency::Dependency;
use super::detect::Diagnosis;
use super::measure::{Facts, WARM_UP};
use super::statistics::{CALLER_TRIES, NOTABLE_CHANGE, mean};
use super::{Shortfall, limit};
use crate::decide::ScalingSettings;
use crate::policy::{PodState, Seconds, UnixTime, Verdict};
use demand::{DEMAND_SPAN, pods_by_throughput, pods_for_demand, pods_to_keep, whole_pods};

/// One step multiplies the pods by no more, unless the need is beyond what retries explain.
const MOST_GROWTH: f64 = 4.0;
/// Where the demand cannot be seen, a step adds this share of the pods, and at least two.
const BLIND_STEP: f64 = 0.5;
/// Where the load cannot be seen, a scale-in tries this share fewer pods.
const TRIAL_STEP: f64 = 0.25;
/// The time between such trials, in which a queue can show.
const TRIAL_GAP: Seconds = 30.0;
/// With a load that seems to need all of the pods, a trial waits this many times `scaleInAfter`.
const TRIAL_WAITS: f64 = 3.0;
/// The time between trials with no data at all, in which only failing probes can stop the next one.
const BLIND_TRIAL_GAP: Seconds = 300.0;
/// Each scale-in that an overload follows lengthens the next wait by this factor, three times at most.
const RELAPSE_BACK_OFF: f64 = 3.0;
/// A pod may wait this long for a node, on top of its start-up time. A node autoscaler needs it.
const NODE_WAIT: Seconds = 300.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Scaler {
    /// The last rise in replicas, until its pods have shown what they serve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// The needs of the last `scaleInAfter`, each larger than all that follow it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_in: Option<ScaleIn>,
    /// Overloads in a row that began soon after a scale-in.
    pub relapses: u32,
    /// The replicas that were enough before the last of those scale-ins.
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
    /// The replicas that it started from. The step is bounded by them, so a restart cannot double it.
    pub from: u32,
    /// When no more of its pods were on their way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrived_at: Option<UnixTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub replicas: u32,
    /// `None` while it lasts.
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
    /// `for_eviction` is the count that lets a stuck pod be replaced before it goes.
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
        let elapsed = self.follow_count(facts, diagnosis);
        // A workload that a person has scaled to zero stays there.
        let Some(settings) = facts.settings.scaling.as_ref().filter(|_| fleet.wanted > 0) else {
            self.needs.clear();
            return Scaling::default();
        };
        let has_ceiling =
            limit::reached_ceiling(facts).is_some() && facts.has_queue() == Some(false);
        let is_held_back = diagnosis.overloaded_since.is_some() && diagnosis.is_shedding;
        let is_pressed = (diagnosis.is_overloaded || is_held_back) && !has_ceiling;
        let may_scale_in = deadlines.allows_scale_in(facts.input, now) && fleet.ready() > 0;
        let mut needed = None;
        let replicas = if let Some(bound) = dependency.bound {
            // Cold pods serve less, so they stay until they have had their chance.
            let may_return = may_scale_in && now - bound.since > WARM_UP;
            self.note_need(held.min(bound.replicas), settings, facts);
            if may_return {
                bound.replicas.min(held)
            } else {
                held
            }
        } else if is_pressed {
            self.note_need(held, settings, facts);
            let is_futile = diagnosis.is_blocked || diagnosis.shortage == Some(Verdict::NodeBound);
            let step = self.step_up(facts, diagnosis, settings, dependency.is_in_doubt(facts));
            needed = step.filter(|_| !is_futile).map(|step| step.1);
            // An autoscaler must not take away pods that an overloaded service already has.
            step.filter(|_| !is_futile)
                .map_or(held, |step| step.0.max(fleet.wanted).max(held))
        } else if may_scale_in {
            self.step_down(facts, diagnosis, settings)
        } else {
            // The wait for a scale-in is paused, and not begun again.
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

    /// Notes what has become of the count since the last pass, and gives the time since that pass.
    fn follow_count(&mut self, facts: &Facts, diagnosis: &Diagnosis) -> Seconds {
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

    /// The replicas to ask for now, whatever the maximum, and those that the whole demand needs.
    fn step_up(
        &mut self,
        facts: &Facts,
        diagnosis: &Diagnosis,
        settings: &ScalingSettings,
        is_in_doubt: bool,
    ) -> Option<(u32, u32)> {
        let fleet = &facts.input.fleet;
        let started = (fleet.wanted - self.pods_on_their_way(facts)).max(1);
        let mut step = *self.step.get_or_insert(Step {
            from: started,
            arrived_at: None,
        });
        let by_demand = pods_for_demand(facts, settings);
        if let Some(arrived_at) = step.arrived_at {
            // The next step waits until the new pods have been measured, and are full as well.
            let settled = arrived_at + facts.targets.objective.min(WARM_UP) + DEMAND_SPAN;
            let is_traffic_settled = facts.recent.is_none_or(|traffic| traffic.from > arrived_at);
            let is_measured =
                facts.measured_at().is_none_or(|at| at > settled) && is_traffic_settled;
            let is_short = (facts.has_queue() == Some(true) && !is_in_doubt)
                || facts.now - arrived_at > WARM_UP;
            if !is_measured || !is_short {
                return None;
            }
            step = *self.step.insert(Step {
                from: fleet.wanted,
                arrived_at: None,
            });
        }

        let from = f64::from(step.from);
        // Pods that starve are too few, so a figure that asks for no more has missed some demand.
        let is_too_low = |pods| diagnosis.is_starved && whole_pods(pods, settings) <= step.from;
        let is_demand_hidden = by_demand.is_none_or(is_too_low)
            || facts.input.limit_in_force().is_none()
            || facts
                .recent
                .is_none_or(|traffic| traffic.rejected().is_none());
        let are_all_old = fleet.started().count() as u32 <= step.from;
        let factors = facts.pods.iter().filter_map(|pod| pod.load_factor);
        let by_growth = mean(factors.map(|factor| factor.min(MOST_GROWTH)))
            .filter(|_| {
                diagnosis.is_starved && facts.input.limit_in_force().is_none() && are_all_old
            })
            .map(|factor| facts.ready() * factor / settings.utilization);
        let by_cpu = (diagnosis
            .resources
            .cpu
            .filter(|_| diagnosis.shortage == Some(Verdict::CpuBound) && are_all_old))
        .map(|cpu| from * cpu / settings.utilization);
        // A backlog that is being worked off needs no more pods.
        let is_easing = (facts.recent)
            .is_some_and(|traffic| traffic.wait_slope() < 0.0 && !traffic.is_steady())
            && facts.input.limit_in_force().is_none()
            || by_growth.is_some_and(|pods| pods < facts.ready());
        let blind = (is_demand_hidden && !is_easing)
            .then(|| from + (from * BLIND_STEP).floor().max(2.0).min(from));
        let enough = self
            .enough_replicas
            .filter(|enough| *enough > step.from)
            .map(f64::from);
        let by_demand = by_demand.or_else(|| pods_by_throughput(facts, settings));
        let needed = [by_demand, by_growth, by_cpu, enough.or(blind)]
            .into_iter()
            .flatten()
            .reduce(f64::max)?;

        let useful = facts
            .settings
            .limiting
            .as_ref()
            .and_then(|limit| limit.max_rate)
            .zip(facts.estimates.capacity());
        let useful = useful.filter(|_| facts.input.limiter.is_some());
        let needed = needed.min(useful.map_or(f64::MAX, |(rate, pod)| {
            rate / pod.per_pod / settings.utilization
        }));
        // Retries look like demand, so a far larger need is believed only in part.
        let most = (needed / CALLER_TRIES / NOTABLE_CHANGE)
            .clamp(MOST_GROWTH * from, 2.0 * MOST_GROWTH * from);
        Some((
            whole_pods(needed.min(most), settings),
            whole_pods(needed, settings),
        ))
    }

    /// Back down to the peak need of the last `scaleInAfter`.
    fn step_down(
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
            // The load that was healthy before needs no caution.
            Some(0) => peak,
            // Pools that were never seen full may be larger than the estimate.
            Some(pods) if pods >= held && is_stale && has_room => fewer(held).max(floor),
            Some(_) if is_due => peak.max(floor),
            // Only a trial shows whether fewer pods would do.
            None if is_due && has_room => fewer(held).max(peak).max(floor),
            _ => held,
        }
    }

    /// Past the deadline a quarter goes at a time, while most pods that have started are ready.
    fn without_data(&self, facts: &Facts, deadlines: &Deadlines) -> u32 {
        let fleet = &facts.input.fleet;
        let started = fleet
            .pods
            .iter()
            .filter(|pod| pod.state != PodState::Pending);
        let is_coping = 2 * fleet.ready() as usize > started.count();
        let is_due = deadlines.replicas_have_expired(facts.now)
            && self
                .scale_in
                .is_none_or(|last| facts.now - last.at >= BLIND_TRIAL_GAP);
        if is_due && is_coping {
            fewer(fleet.held())
        } else {
            fleet.held()
        }
    }

    /// Enters the present need, and gives the largest of the last `scaleInAfter`.
    fn note_need(&mut self, replicas: u32, settings: &ScalingSettings, facts: &Facts) -> u32 {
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

    /// Pods that were asked for, have not been ready yet, and are not overdue.
    fn pods_on_their_way(&self, facts: &Facts) -> u32 {
        let fleet = &facts.input.fleet;
        let missing = fleet.wanted.saturating_sub(fleet.started().count() as u32);
        let deadline = NODE_WAIT + fleet.start_up.unwrap_or(0.0);
        let starting = (fleet.pods.iter())
            .filter(|pod| matches!(pod.state, PodState::Pending | PodState::Starting));
        let (timely, late): (Vec<_>, Vec<_>) =
            starting.partition(|pod| facts.now - pod.since < deadline);
        // A quota stops pods from being created at all.
        match self.raised_at.is_some_and(|at| facts.now - at < deadline) {
            true => missing.saturating_sub(late.len() as u32),
            false => missing.min(timely.len() as u32),
        }
    }
}

fn fewer(replicas: u32) -> u32 {
    replicas - (f64::from(replicas) * TRIAL_STEP).ceil() as u32
}
