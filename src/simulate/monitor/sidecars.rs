//! Reads of the operator's own sidecars.

use std::collections::BTreeMap;

use crate::metrics::{RouteCounts, SidecarTraffic};
use crate::policy::Readings;
use crate::simulate::world::World;

/// The counts of the last read, by the pod's number and the path.
#[derive(Default)]
pub struct SidecarReads(BTreeMap<(u32, usize), RouteCounts>);

impl SidecarReads {
    pub fn read(&mut self, world: &World, readings: &mut Readings) {
        let (span, mut routes) = (
            world.scenario.interval(),
            BTreeMap::<String, RouteCounts>::new(),
        );
        for pod in &world.deployment.pods {
            for (path, counts) in pod.sidecar.counts.iter().enumerate() {
                let earlier = self
                    .0
                    .insert((pod.number, path), *counts)
                    .unwrap_or_default();
                let sum = routes.entry(world.paths[path].path.clone()).or_default();
                *sum = sum.plus(counts.rates_since(earlier, span));
            }
        }
        let (from, at) = (world.now - span, world.now);
        SidecarTraffic { from, at, routes }.add_to(readings, |_| Some(world.scenario.objective));
    }
}
