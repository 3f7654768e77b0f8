//! From the slots that are needed to a number of pods.

use crate::decide::ScalingSettings;
use crate::decide::law::parameters::TOLERANCE;

/// The pods that a load would keep wholly busy, and how busy a pod should be.
#[derive(Clone, Copy)]
pub struct Load {
    busy_pods: f64,
    target: f64,
    most: f64,
}

impl Load {
    pub fn new(busy_pods: f64, is_measured: bool, settings: &ScalingSettings) -> Self {
        let half_margin = settings.utilization.midpoint(1.0);
        // A lower bound on the slots has headroom of its own.
        let target = match is_measured {
            true => settings.utilization,
            false => half_margin,
        };
        Self {
            busy_pods,
            target,
            most: (target * TOLERANCE).min(half_margin),
        }
    }

    /// The count nearest to the target that is not too few.
    pub fn pods(self) -> u32 {
        ((self.busy_pods / self.target).round() as u32).max(self.fewest_pods())
    }

    pub fn fewest_pods(self) -> u32 {
        (self.busy_pods / self.most).ceil() as u32
    }
}
