//! Gives back the replicas that cannot come, and makes room for a rollout that they would block.

use crate::policy::{ReplicaCeiling, Seconds, UnixTime};

/// How long a refusal to create a pod must last. A pod that has just gone may still count.
const REFUSAL: Seconds = 10.0;
/// How long a rollout may wait for a node before room is made for it.
const ROLLOUT_WITHOUT_NODE: Seconds = 30.0;
/// How long a controller with nothing to wait for may create no pod without saying why.
const SILENT_REFUSAL: Seconds = 60.0;
/// Long enough for a node autoscaler.
const NODE_DEADLINE: Seconds = 300.0;
/// A Deployment's default `progressDeadlineSeconds`.
const START_DEADLINE: Seconds = 600.0;
/// Room that others have freed does not show, so a ceiling is tried again after this long.
const LIFETIME: Seconds = 1800.0;

/// How the workload's pods are coming along.
#[derive(Clone, Debug, Default)]
pub struct PodSupply {
    /// Without those that are terminating.
    pub existing: u32,
    pub are_all_ready: bool,
    pub any_terminating: bool,
    pub is_rolling_out: bool,
    /// Those that have never been ready.
    pub waiting: Vec<WaitingPod>,
    /// Why the workload's controller cannot create pods.
    pub refusal: Option<PodObstacle>,
    /// Names a quota that is used up. A StatefulSet does not say when one stops it.
    pub exhausted_quota: Option<String>,
    /// A digest of the namespace's quotas, if they are known.
    pub quotas: Option<String>,
    /// Of the newest pod.
    pub revision: Option<String>,
}

#[derive(Clone, Debug)]
pub struct WaitingPod {
    pub created: UnixTime,
    pub is_scheduled: bool,
    /// Other pods of its revision have been ready, so its template is not at fault.
    pub has_sound_revision: bool,
    pub obstacle: Option<PodObstacle>,
}

#[derive(Clone, Debug)]
pub struct PodObstacle {
    /// In the cluster's own words.
    pub message: String,
    /// Fewer pods would remove it, as with a quota or full nodes.
    pub is_lack_of_room: bool,
}

/// Since when the replicas wanted and the pods that exist have stood still, and at which counts.
pub type Standstill = Option<(UnixTime, (u32, u32))>;

struct Shortage {
    /// The replicas that run, or soon will.
    fitting: u32,
    blocks_rollout: bool,
    cause: Option<PodObstacle>,
}

impl PodSupply {
    /// Why pods that were asked for do not run, if the cluster refuses or cannot place them.
    pub fn obstacle(&self) -> Option<&PodObstacle> {
        let mut unplaced = self.waiting.iter().filter(|pod| !pod.is_scheduled);
        self.refusal
            .as_ref()
            .or(unplaced.find_map(|pod| pod.obstacle.as_ref()))
    }

    /// Whether pods wait for room, and no pod of a new revision has room and yet fails to start.
    pub(super) fn lacks_only_room(&self) -> bool {
        let is_unproven = |pod: &WaitingPod| pod.is_scheduled && !pod.has_sound_revision;
        self.obstacle().is_some_and(|cause| cause.is_lack_of_room)
            && !self.waiting.iter().any(is_unproven)
    }

    fn shortage(&self, wanted: u32, still_for: Seconds, now: UnixTime) -> Option<Shortage> {
        let shortage = |fitting, blocks_rollout, cause: Option<&PodObstacle>| {
            Some(Shortage {
                fitting,
                blocks_rollout,
                cause: cause.cloned(),
            })
        };
        let patience = if self.refusal.is_some() {
            REFUSAL
        } else {
            ROLLOUT_WITHOUT_NODE
        };
        if self.is_rolling_out && self.lacks_only_room() && still_for >= patience {
            let unplaced = self.waiting.iter().filter(|pod| !pod.is_scheduled).count();
            return shortage(
                wanted.min(self.existing - unplaced as u32),
                true,
                self.obstacle(),
            );
        }
        // With fewer replicas a broken release would be just as stuck, and sound pods would go.
        let stuck = self.waiting.iter().filter(|pod| pod.is_overdue(now));
        let stuck: Vec<_> = stuck
            .filter(|pod| pod.has_sound_revision || !self.is_rolling_out)
            .collect();
        if !stuck.is_empty() {
            let fitting = wanted.min(self.existing.saturating_sub(stuck.len() as u32));
            return shortage(
                fitting,
                false,
                stuck.iter().find_map(|pod| pod.obstacle.as_ref()),
            );
        }
        let quota = self.exhausted_quota.clone().map(|message| PodObstacle {
            message,
            is_lack_of_room: true,
        });
        let patience = match (&self.refusal, &quota) {
            (Some(_), _) if !self.is_rolling_out => REFUSAL,
            (None, Some(_)) if self.are_all_ready => REFUSAL,
            (None, None) if self.are_all_ready => SILENT_REFUSAL,
            _ => return None,
        };
        let cause = self.refusal.as_ref().or(quota.as_ref());
        shortage(self.existing, false, cause)
            .filter(|_| wanted > self.existing && still_for >= patience)
    }
}

impl WaitingPod {
    fn is_overdue(&self, now: UnixTime) -> bool {
        now - self.created
            >= if self.is_scheduled {
                START_DEADLINE
            } else {
                NODE_DEADLINE
            }
    }
}

/// Lifts or raises the ceiling if its cause may be gone.
pub fn review(ceiling: &mut Option<ReplicaCeiling>, supply: &PodSupply, now: UnixTime) {
    let is_settled = !supply.is_rolling_out && !supply.any_terminating;
    let differs =
        |old: &Option<String>, new: &Option<String>| old.is_some() && new.is_some() && old != new;
    ceiling.take_if(|ceiling| {
        // More than its lifetime is left only if a clock has been set back.
        !(0.0..=LIFETIME).contains(&(UnixTime::from(&ceiling.until) - now))
            || differs(&ceiling.quotas, &supply.quotas)
            || (is_settled && differs(&ceiling.revision, &supply.revision))
    });
    if let Some(ceiling) = ceiling {
        ceiling.quotas = ceiling.quotas.take().or(supply.quotas.clone());
        if let Some(replicas) = ceiling.after_rollout.take_if(|_| is_settled) {
            ceiling.replicas = replicas;
        }
    }
}

/// Lowers the ceiling if some of the `wanted` replicas, which unstarve has raised from `resting`,
/// cannot come or are in a rollout's way.
pub fn lower(
    ceiling: &mut Option<ReplicaCeiling>,
    supply: &PodSupply,
    (resting, wanted): (u32, u32),
    standstill: &mut Standstill,
    now: UnixTime,
) {
    let is_starting = supply
        .waiting
        .iter()
        .any(|pod| pod.is_scheduled && !pod.is_overdue(now));
    let counts = (wanted, supply.existing);
    standstill.take_if(|(since, before)| {
        *before != counts || *since > now || is_starting || supply.any_terminating
    });
    let (since, _) = *standstill.get_or_insert((now, counts));
    let Some(Shortage {
        fitting,
        blocks_rollout,
        cause,
    }) = supply.shortage(wanted, now - since, now)
    else {
        return;
    };
    // A rollout needs room for a new pod before it removes an old one. A large one takes a tenth.
    let room = if blocks_rollout {
        (fitting / 10).max(1)
    } else {
        0
    };
    let replicas = fitting.saturating_sub(room).max(resting);
    if ceiling
        .as_ref()
        .is_some_and(|ceiling| ceiling.replicas <= replicas)
    {
        return;
    }
    let before = ceiling.as_ref().and_then(|ceiling| ceiling.after_rollout);
    let is_lack_of_room = cause.as_ref().is_some_and(|it| it.is_lack_of_room);
    *ceiling = Some(ReplicaCeiling {
        replicas,
        after_rollout: before
            .or(Some(fitting.max(resting)))
            .filter(|_| blocks_rollout),
        cause: cause.map(|it| it.message),
        quotas: supply.quotas.clone(),
        revision: supply.revision.clone().filter(|_| !is_lack_of_room),
        until: (now + LIFETIME).into(),
    });
}
