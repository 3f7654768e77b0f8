//! Decides which stuck pod is evicted, and when. Pods are evicted one at a time, within `maxPerHour`.

use serde::{Deserialize, Serialize};

use super::measure::Facts;
use super::{StuckPods, StuckRemedy};
use crate::policy::{PodState, Seconds, UnixTime};

const HOUR: Seconds = 3600.0;
/// An eviction whose pod is still there after this long has been refused.
const REFUSED_AFTER: Seconds = 15.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    pub pod: String,
    /// When the eviction was first asked for or, once it is done, when the pod went.
    pub at: UnixTime,
    pub is_done: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Evictions {
    /// The evictions of the last hour, oldest first. Each one is stored before it is made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Eviction>,
    /// The replicas that are needed because a stuck pod may be evicted only once another pod is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
}

impl Evictions {
    /// Decides the remedy for the `stuck` pods. No pod is evicted while `awaits_stacks`, because the
    /// stacks would be lost with the pod.
    pub fn plan(
        &mut self,
        facts: &Facts,
        stuck: &[String],
        awaits_stacks: bool,
    ) -> Option<StuckPods> {
        let (fleet, now) = (&facts.input.fleet, facts.now);
        // An eviction counts only once its pod has gone. If the pod restarts or recovers, the
        // eviction is forgotten.
        self.recent.retain_mut(|eviction| {
            if !eviction.is_done && !fleet.started().any(|pod| pod.name == eviction.pod) {
                (eviction.is_done, eviction.at) = (true, now.floor());
            }
            let is_unmeasured = !facts
                .pods
                .iter()
                .any(|measured| measured.pod.name == eviction.pod)
                && fleet.running().any(|pod| pod.name == eviction.pod);
            now - eviction.at < HOUR
                && (eviction.is_done || is_unmeasured || stuck.contains(&eviction.pod))
        });
        if stuck.is_empty() {
            self.replicas = None;
            return None;
        }
        Some(StuckPods {
            remedy: self.remedy(facts, stuck, awaits_stacks),
            pods: stuck.to_vec(),
        })
    }

    fn remedy(&mut self, facts: &Facts, stuck: &[String], awaits_stacks: bool) -> StuckRemedy {
        let (fleet, now) = (&facts.input.fleet, facts.now);
        let Some(most) = facts.settings.evictions_per_hour else {
            return StuckRemedy::NotAllowed;
        };
        let done = || self.recent.iter().filter(|eviction| eviction.is_done);
        if let Some(nth) = done().rev().nth(most.max(1) as usize - 1) {
            let left = HOUR - (now - nth.at);
            return StuckRemedy::BudgetSpent { left };
        }
        let have_all_started = fleet.started().count() as u32 >= fleet.wanted;
        let awaits_replacement = done().next().is_some() && !have_all_started;
        let pending = self
            .recent
            .iter()
            .find(|eviction| !eviction.is_done)
            .cloned();
        let is_refused = pending
            .as_ref()
            .is_some_and(|pending| now - pending.at > REFUSED_AFTER);

        // A ready pod still takes traffic, so it goes first. But a disruption budget that guards a
        // ready pod may still let an unready one go. Some other pod must stay ready.
        let candidates = fleet.running().filter(|pod| stuck.contains(&pod.name));
        let candidates = candidates.filter(|pod| {
            fleet.ready() > u32::from(pod.state == PodState::Ready)
                || fleet.running().count() > 1 && fleet.ready() == 0
        });
        let chosen = candidates.rev().max_by_key(|pod| {
            let is_pending = pending
                .as_ref()
                .is_some_and(|pending| pending.pod == pod.name);
            (
                is_refused && pod.state == PodState::Unready,
                is_pending,
                pod.state == PodState::Ready,
            )
        });
        if (is_refused || chosen.is_none()) && !awaits_replacement && have_all_started {
            self.replicas.get_or_insert(fleet.wanted + 1);
        }
        let Some(pod) = chosen.filter(|_| !awaits_replacement) else {
            return StuckRemedy::AwaitReplacement;
        };
        if awaits_stacks {
            return StuckRemedy::AwaitStacks;
        }
        if facts.input.enforcing && pending.is_none_or(|pending| pending.pod != pod.name) {
            self.recent.retain(|eviction| eviction.is_done);
            self.recent.push(Eviction {
                pod: pod.name.clone(),
                at: now.floor(),
                is_done: false,
            });
        }
        StuckRemedy::Evict(pod.name.clone())
    }
}
