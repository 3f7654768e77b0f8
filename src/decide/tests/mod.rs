//! What is decided around the control law, which has tests of its own.

mod ceiling;
mod giving_back;
mod totals;

use super::*;
use crate::policy::{Mode, Readings, Seconds, UnixTime, marks::Raised};

/// A workload that rests at 2 replicas and has been raised, with no metrics at all.
struct RaisedWorkload {
    observation: Observation,
    memory: PlannerMemory,
    floor: Option<u32>,
}

const START: UnixTime = UnixTime::from_secs(1_000_000.0);

fn obstacle(message: &str, is_lack_of_room: bool) -> Option<PodObstacle> {
    Some(PodObstacle {
        message: message.into(),
        is_lack_of_room,
    })
}

fn waiting(count: usize, is_scheduled: bool, obstacle: Option<PodObstacle>) -> Vec<WaitingPod> {
    vec![
        WaitingPod {
            created: START,
            is_scheduled,
            has_sound_revision: true,
            obstacle
        };
        count
    ]
}

impl RaisedWorkload {
    fn to(wanted: u32, supply: PodSupply) -> Self {
        let (fleet, limiter) = (Fleet::default(), LimiterState::default());
        let observation = Observation::without_cluster(
            START,
            Mode::Enforce,
            ChangeRecords::default(),
            Readings::default(),
            fleet,
            limiter,
        );
        let mut workload = Self {
            observation,
            memory: PlannerMemory::default(),
            floor: None,
        };
        workload.service().supply = supply;
        workload.set(
            wanted,
            Some(Raised {
                original: Some(2),
                floor: None,
                previous: 2,
                written: wanted,
                is_minimum: false,
                outdated_manifest: None,
            }),
        );
        workload
    }

    fn service(&mut self) -> &mut ServiceState {
        self.observation.service.as_mut().unwrap()
    }

    fn set(&mut self, value: u32, label: Option<Raised>) {
        let service = self.service();
        (service.count.value, service.count.label) = (value, label);
        (service.fleet.wanted, service.fleet.resting) = (value, value);
        self.observation.raised = Ok(vec![self.service().count.clone()]);
    }

    /// Carries out one pass a second for `span`, and returns the replicas at the end.
    fn after(&mut self, span: Seconds) -> u32 {
        let scaling = ScalingSettings {
            min_replicas: self.floor,
            max_replicas: 50,
            scale_in_after: 300.0,
            utilization: 0.8,
        };
        let settings = Settings {
            latency_objective: Some(1.0),
            scaling: Some(scaling),
            ..Settings::default()
        };
        for _ in 0..span as u32 {
            let plan = decide(&settings, &self.observation, &mut self.memory);
            for write in plan.counts {
                self.set(write.value, write.label);
            }
            self.observation.records = plan.records;
            self.observation.now += 1.0;
        }
        self.service().count.value
    }
}
