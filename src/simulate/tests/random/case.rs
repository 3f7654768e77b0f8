//! A service, an incident and a policy, and how long the operator has to deal with them.

use crate::decide::Settings;
use crate::policy::{Seconds, StarvationPolicy};
use crate::simulate::scenario::{Period, Scenario, WorkSource};

pub const SCALE_IN_AFTER: Seconds = 60.0;

pub struct Case {
    pub scenario: Scenario,
    /// A manifest.
    pub policy: String,
    /// When the service is overloaded or at fault, if ever.
    pub cause: Option<Period>,
}

/// From a change to the operator's answer: a request must end, and a whole reading must show it.
/// The rest is for a failover.
pub fn reaction_time(scenario: &Scenario) -> Seconds {
    scenario.caller_timeout + 3.0 * scenario.interval() + 15.0
}

/// From one step of scaling to the next: the new pods must start and be measured.
pub fn step_time(scenario: &Scenario) -> Seconds {
    scenario.start_up + 2.0 * reaction_time(scenario)
}

/// From the end of the cause and of its backlog, until the limit is off and the replicas are back.
pub fn give_back_time(scenario: &Scenario) -> Seconds {
    2.0 * SCALE_IN_AFTER + 3.0 * reaction_time(scenario)
}

impl Case {
    pub fn settings(&self) -> Settings {
        let policy: StarvationPolicy = serde_yaml::from_str(&self.policy).unwrap();
        Settings::from(&policy.spec)
    }

    /// The same case with the operator's own sidecar in place of the ingress, if it has one.
    pub fn behind_sidecar(mut self) -> Self {
        if self.scenario.has_ingress() {
            self.scenario.work_from = WorkSource::Sidecar;
            self.policy =
                (self.policy.replace("Traefik", "PodProxy")).replace("by: Rate", "by: Auto");
        }
        self
    }

    /// The scenario's fields that are not at their defaults, one on each line.
    pub fn scenario_yaml(&self) -> String {
        let [own, usual] = [&self.scenario, &Scenario::default()]
            .map(|scenario| serde_json::to_value(scenario).unwrap());
        let fields = own.as_object().unwrap().iter();
        let fields = fields.filter(|(name, value)| usual[name] != **value);
        fields
            .map(|(name, value)| format!("{name}: {value}\n"))
            .collect()
    }
}
