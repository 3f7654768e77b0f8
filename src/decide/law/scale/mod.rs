//! Decides the replicas. They are the threads that the demand needs, divided by the threads of one
//! pod and by the target utilisation.

mod demand;
mod scale_in;
mod scale_out;
mod state;

pub use state::Scaler;

use super::chain::ChainFinding;
use super::deadlines::Deadlines;
use super::dependency::Dependency;
use super::detect::Diagnosis;
use super::measure::{Facts, WARM_UP};
use super::{Shortfall, limit};
use crate::policy::Verdict;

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
        chain: &ChainFinding,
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
            let cannot_help = diagnosis.is_blocked
                || chain.adds_no_pods
                || diagnosis.shortage == Some(Verdict::NodeBound);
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
}
