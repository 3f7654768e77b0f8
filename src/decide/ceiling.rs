//! The replica ceiling, which gives back added replicas that cannot start or that block a rollout.

use crate::policy::{ReplicaCeiling, Seconds, UnixTime};

/// How long a refusal to create a pod must last, since a quota may still count a pod that has just
/// been deleted.
const REFUSAL_DEADLINE: Seconds = 10.0;
/// How long a rollout may wait for a node before room is made for it.
const ROLLOUT_NODE_DEADLINE: Seconds = 30.0;
/// How long a workload whose pods are all ready may lack further pods with no reason given.
const SILENT_REFUSAL_DEADLINE: Seconds = 60.0;
/// How long a pod may wait for a node. This leaves time for a node autoscaler.
pub(super) const NODE_DEADLINE: Seconds = 300.0;
/// How long a scheduled pod may take to become ready: a Deployment's default
/// `progressDeadlineSeconds`.
const START_DEADLINE: Seconds = 600.0;
/// A ceiling expires after this long, because the operator cannot see when others free up room.
const LIFETIME: Seconds = 1800.0;

/// Which of the workload's pods exist and run, and what holds up the others.
#[derive(Clone, Debug, Default)]
pub struct PodSupply {
    /// The number of pods that are not terminating.
    pub existing: u32,
    pub are_all_ready: bool,
    pub any_terminating: bool,
    pub is_rolling_out: bool,
    /// The pods that have never been ready.
    pub waiting: Vec<WaitingPod>,
    /// Why the workload's controller cannot create pods.
    pub refusal: Option<PodObstacle>,
    /// Describes a quota that is used up. A StatefulSet does not report when a quota stops it.
    pub exhausted_quota: Option<String>,
    /// A digest of the namespace's quotas, if they are known.
    pub quotas: Option<String>,
    /// The revision of the newest pod.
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

/// What keeps a pod from being created, scheduled or started.
#[derive(Clone, Debug)]
pub struct PodObstacle {
    /// The message of the controller, the scheduler or the kubelet.
    pub message: String,
    /// The obstacle would go away if there were fewer pods, as with a quota or full nodes.
    pub is_lack_of_room: bool,
}

/// A period in which neither the wanted replicas nor the number of pods has changed.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    since: UnixTime,
    wanted: u32,
    existing: u32,
}

/// The finding that some of the wanted replicas cannot run.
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

    fn shortage(&self, wanted: u32, stalled_for: Seconds, now: UnixTime) -> Option<Shortage> {
        let shortage = |fitting, blocks_rollout, cause: Option<&PodObstacle>| {
            Some(Shortage {
                fitting,
                blocks_rollout,
                cause: cause.cloned(),
            })
        };
        let deadline = if self.refusal.is_some() {
            REFUSAL_DEADLINE
        } else {
            ROLLOUT_NODE_DEADLINE
        };
        if self.is_rolling_out && self.lacks_only_room() && stalled_for >= deadline {
            let unplaced = self.waiting.iter().filter(|pod| !pod.is_scheduled).count();
            return shortage(
                wanted.min(self.existing - unplaced as u32),
                true,
                self.obstacle(),
            );
        }
        // Pods of a revision that has never been ready do not count during a rollout. That rollout
        // would be just as stuck with fewer replicas, and healthy pods would be deleted.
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
        let deadline = match (&self.refusal, &quota) {
            (Some(_), _) if !self.is_rolling_out => REFUSAL_DEADLINE,
            (None, Some(_)) if self.are_all_ready => REFUSAL_DEADLINE,
            (None, None) if self.are_all_ready => SILENT_REFUSAL_DEADLINE,
            _ => return None,
        };
        let cause = self.refusal.as_ref().or(quota.as_ref());
        shortage(self.existing, false, cause)
            .filter(|_| wanted > self.existing && stalled_for >= deadline)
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
pub fn relax(ceiling: &mut Option<ReplicaCeiling>, supply: &PodSupply, now: UnixTime) {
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

/// Updates `stall`, and returns how long the workload has made no progress towards `wanted`
/// replicas. A pod that is starting or terminating counts as progress.
pub fn stalled_for(
    stall: &mut Option<Stall>,
    supply: &PodSupply,
    wanted: u32,
    now: UnixTime,
) -> Seconds {
    let is_starting = supply
        .waiting
        .iter()
        .any(|pod| pod.is_scheduled && !pod.is_overdue(now));
    let existing = supply.existing;
    stall.take_if(|stall| {
        let has_changed = (stall.wanted, stall.existing) != (wanted, existing);
        has_changed || stall.since > now || is_starting || supply.any_terminating
    });
    let new = Stall {
        since: now,
        wanted,
        existing,
    };
    now - stall.get_or_insert(new).since
}

/// Lowers the ceiling if some of the `wanted` replicas cannot start, or block a rollout. The ceiling
/// never goes below the `resting` replicas.
pub fn lower(
    ceiling: &mut Option<ReplicaCeiling>,
    supply: &PodSupply,
    resting: u32,
    wanted: u32,
    stalled_for: Seconds,
    now: UnixTime,
) {
    let Some(Shortage {
        fitting,
        blocks_rollout,
        cause,
    }) = supply.shortage(wanted, stalled_for, now)
    else {
        return;
    };
    // A rollout creates a new pod before it removes an old one, so it gets a tenth of the replicas
    // as room, and at least one.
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
    let is_lack_of_room = cause.as_ref().is_some_and(|cause| cause.is_lack_of_room);
    *ceiling = Some(ReplicaCeiling {
        replicas,
        after_rollout: before
            .or(Some(fitting.max(resting)))
            .filter(|_| blocks_rollout),
        cause: cause.map(|cause| cause.message),
        quotas: supply.quotas.clone(),
        revision: supply.revision.clone().filter(|_| !is_lack_of_room),
        until: (now + LIFETIME).into(),
    });
}
