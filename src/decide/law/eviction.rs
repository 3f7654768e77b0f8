//! Which stuck pod goes, and when: one at a time, within the hourly budget.

use super::parameters::LONGEST_WINDOW;
use super::record::Eviction;
use super::tick::Tick;
use super::{Record, StuckPods, StuckRemedy};
use crate::policy::{PodState, Seconds};

const HOUR: Seconds = 3600.0;

pub fn plan(tick: &Tick, record: &mut Record) -> Option<StuckPods> {
    follow(tick, record);
    let pods = &tick.evidence.stuck.pods;
    let Some(first) = pods.first() else {
        let pods = tick.evidence.stuck.leaving.clone();
        let remedy = StuckRemedy::AwaitReplacement;
        return (!pods.is_empty()).then_some(StuckPods { pods, remedy });
    };
    Some(StuckPods {
        remedy: remedy(tick, record, first),
        pods: pods.clone(),
    })
}

/// An eviction counts from when its pod goes. One that was refused until the pod recovered does not.
fn follow(tick: &Tick, record: &mut Record) {
    let now = tick.now.floor();
    record.evictions.retain_mut(|eviction| {
        if eviction.is_done {
            return now - eviction.at < HOUR;
        }
        if record.stuck_pods.contains(&eviction.pod) {
            return true;
        }
        // A StatefulSet's new pod has the old one's name.
        let mut pods = tick.input.fleet.running();
        let has_stayed = pods.any(|pod| pod.name == eviction.pod && pod.since < eviction.at);
        (eviction.is_done, eviction.at) = (true, now);
        !has_stayed
    });
}

fn remedy(tick: &Tick, record: &mut Record, first: &str) -> StuckRemedy {
    let Some(most) = tick.settings.evictions_per_hour else {
        return StuckRemedy::NotAllowed;
    };
    if let Some(pending) = record.evictions.iter_mut().find(|it| !it.is_done) {
        // A disruption budget that guards a ready pod may still let an unready one go.
        let mut unready =
            (tick.input.fleet.pods.iter()).filter(|pod| pod.state == PodState::Unready);
        let is_refused = tick.now - pending.at > LONGEST_WINDOW
            && !unready.clone().any(|pod| pod.name == pending.pod);
        if let Some(other) = unready.find(|pod| tick.evidence.stuck.pods.contains(&pod.name))
            && is_refused
            && tick.input.enforcing
        {
            (pending.pod, pending.at) = (other.name.clone(), tick.now.floor());
        }
        return match tick.evidence.stuck.pods.contains(&pending.pod) {
            true => StuckRemedy::Evict(pending.pod.clone()),
            false => StuckRemedy::AwaitReplacement,
        };
    }
    if let Some(nth) = record.evictions.iter().rev().nth(most.max(1) as usize - 1) {
        let left = HOUR - (tick.now - nth.at);
        return StuckRemedy::BudgetSpent { left };
    }
    let fleet = &tick.input.fleet;
    let have_started = fleet.started().count() as u32 >= fleet.wanted;
    if !record.evictions.is_empty() && !have_started {
        return StuckRemedy::AwaitReplacement;
    }
    // One that still takes traffic does the more harm.
    let mut ready = fleet.pods.iter().filter(|pod| pod.state == PodState::Ready);
    let ready = ready.find(|pod| tick.evidence.stuck.pods.contains(&pod.name));
    let pod = ready.map_or(first, |pod| &pod.name).to_owned();
    if tick.input.enforcing {
        record.evictions.push(Eviction {
            pod: pod.clone(),
            at: tick.now.floor(),
            is_done: false,
        });
    }
    StuckRemedy::Evict(pod)
}
