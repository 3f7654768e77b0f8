//! How many replicas to add in an overload, and when the next step may follow.

use super::demand::{DEMAND_SPAN, pods_by_throughput, pods_for_demand, whole_pods};
use super::state::{Scaler, Step};
use crate::decide::ScalingSettings;
use crate::decide::law::detect::Diagnosis;
use crate::decide::law::measure::{Facts, WARM_UP};
use crate::decide::law::statistics::{CALLER_TRIES, NOTABLE_CHANGE, mean};
use crate::policy::Verdict;

/// One step multiplies the pods by this factor at most, unless retries cannot explain the demand.
const MOST_GROWTH: f64 = 4.0;
/// Where the demand is not measured, a step adds this share of the pods, and at least two.
const DEFAULT_STEP: f64 = 0.5;

/// Neither count is bounded by `maxReplicas`.
#[derive(Clone, Copy, Debug)]
pub struct ScaleOut {
    /// The replicas to ask for now.
    pub replicas: u32,
    /// The replicas that the whole demand needs.
    pub needed: u32,
}

impl Scaler {
    /// Gives the largest of the counts that the demand, the growth of the wait and the CPU call for.
    /// Gives `None` while the pods of the last step have not been measured, or nothing calls for more.
    pub(super) fn scale_out(
        &mut self,
        facts: &Facts,
        diagnosis: &Diagnosis,
        settings: &ScalingSettings,
        has_unproven_pods: bool,
    ) -> Option<ScaleOut> {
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
            let is_short = (facts.has_queue() == Some(true) && !has_unproven_pods)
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
        // A starving service has too few pods, so an estimate that asks for no more has missed some demand.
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
        let by_default = (is_demand_hidden && !is_easing)
            .then(|| from + (from * DEFAULT_STEP).floor().max(2.0).min(from));
        let enough = self
            .enough_replicas
            .filter(|enough| *enough > step.from)
            .map(f64::from);
        let by_demand = by_demand.or_else(|| pods_by_throughput(facts, settings));
        let needed = [by_demand, by_growth, by_cpu, enough.or(by_default)]
            .into_iter()
            .flatten()
            .reduce(f64::max)?;

        // Pods are of no use beyond those that `maxRequestsPerSecond` can keep busy.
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
        // Retries count as demand, so only a part of a very large need is asked for at once.
        let most = (needed / CALLER_TRIES / NOTABLE_CHANGE)
            .clamp(MOST_GROWTH * from, 2.0 * MOST_GROWTH * from);
        Some(ScaleOut {
            replicas: whole_pods(needed.min(most), settings),
            needed: whole_pods(needed, settings),
        })
    }
}
