//! The scaler: the slots that are needed, over those of a pod and the target utilisation.

mod rescue;
mod sizing;
mod steady;

use super::estimator::Feedback;
use super::limiter::Ceiling;
use super::record::ScaleIn;
use super::tick::Tick;
use super::{Record, Shortfall};
use steady::SteadyScaler;

#[derive(Clone, Copy, Debug, Default)]
pub struct ScalingProposal {
    pub replicas: Option<u32>,
    pub shortfall: Option<Shortfall>,
}

#[derive(Clone, Debug, Default)]
pub struct Scaler(SteadyScaler);

impl Scaler {
    pub fn plan(
        &mut self,
        tick: &Tick,
        record: &mut Record,
        feedback: Option<Feedback>,
        ceiling: Option<Ceiling>,
    ) -> ScalingProposal {
        note_scale_in(tick, record);
        let stored_quiet = record.deadlines.quiet_since.take();
        // A workload that a person has scaled to zero stays there.
        let settings = tick.settings.scaling.as_ref();
        let settings = settings.filter(|_| tick.input.fleet.wanted > 0);
        // Pods that the policy's own ceiling keeps idle go, even though the episode lasts.
        let is_steady = !record.phase.is_rescue() || (ceiling.is_some() && tick.evidence.is_fine());
        if settings.is_none() || !is_steady {
            self.0 = SteadyScaler::default();
            record.needs.clear();
        }
        let Some(settings) = settings else {
            return ScalingProposal::default();
        };
        let needed = if is_steady {
            self.0.resume(stored_quiet, tick, record);
            let needed = self.0.needed(tick, record, settings, ceiling);
            record.deadlines.quiet_since = self.0.quiet_since.filter(|_| tick.has_added_replicas());
            needed.map(|replicas| (replicas, replicas))
        } else {
            rescue::needed(tick, record, settings, feedback)
        };

        let (held, maximum, stuck) = (
            tick.replicas_held(),
            tick.most_replicas(),
            tick.pods_stuck(),
        );
        let step = needed.map_or(held, |(step, _)| step);
        let replicas = step.min(maximum).max(tick.fewest_replicas());
        let shortfall = match needed {
            _ if stuck > 0 && held > tick.input.fleet.resting => {
                Some(Shortfall::PodsStuck { stuck })
            }
            Some((_, needed)) if needed > maximum && replicas >= maximum => {
                Some(Shortfall::AtMaximum { needed, maximum })
            }
            _ => None,
        };
        ScalingProposal {
            replicas: (replicas != held).then_some(replicas),
            shortfall,
        }
    }
}

fn note_scale_in(tick: &Tick, record: &mut Record) {
    let Some(from) = (tick.changes.lowered_from).filter(|_| !record.episodes.is_empty()) else {
        return;
    };
    // Fewer than at the last relapse have held.
    if record.enough_replicas.is_none_or(|enough| from < enough) {
        (record.relapses, record.enough_replicas) = (0, None);
    }
    record.scale_in = Some(ScaleIn {
        at: tick.now.floor(),
        from,
        demand: tick.demand().or(tick.evidence.completed),
    });
}
