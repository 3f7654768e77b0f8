//! When removing pods would cost requests, and how far the replicas may then fall.

use super::ceiling::PodSupply;

/// Why a count cannot be lowered at will.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScaleInConstraint {
    /// A rollout waits for pods that do not run. Kubernetes would shrink the old and the new
    /// revision in proportion, and so delete healthy pods while it keeps broken ones.
    UnfinishedRollout,
    /// The pods have no `preStop` pause, so each loses some requests as it stops. They go one at a
    /// time, which leaves `fewest` replicas for now.
    OnePodAtATime { fewest: u32 },
}

/// How a workload's pods stop.
#[derive(Clone, Copy)]
pub struct Shutdown {
    /// The pods have a `preStop` pause.
    pub has_pause: bool,
    /// A pod has been deleted, and may still be getting requests.
    pub is_under_way: bool,
}

impl ScaleInConstraint {
    /// The constraint for a workload whose `spec.replicas` is `replicas`. `None` if it may be scaled in
    /// freely.
    pub fn of(supply: &PodSupply, replicas: u32, shutdown: Shutdown) -> Option<Self> {
        let lacks_pods =
            !supply.are_all_ready || supply.refusal.is_some() || supply.existing < replicas;
        // A rollout that only lacks room is waiting for the added replicas to go.
        if supply.is_rolling_out && lacks_pods && !supply.lacks_only_room() {
            return Some(Self::UnfinishedRollout);
        }
        // Pods that have never been ready are deleted first, and have no requests to lose.
        let serving = supply.existing.saturating_sub(supply.waiting.len() as u32);
        let is_deletion_due = supply.existing > replicas && !supply.is_rolling_out;
        let may_go = u32::from(!shutdown.is_under_way && !is_deletion_due);
        let fewest = serving.min(replicas).saturating_sub(may_go);
        (!shutdown.has_pause).then_some(Self::OnePodAtATime { fewest })
    }
}
