//! The `direct` section of the configuration.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DirectConfig {
    pub enabled: bool,
    /// The time between two reads of a proxy, and of a pod while its service is in trouble.
    #[serde(deserialize_with = "interval")]
    pub interval: Duration,
    /// Whether queue probes are sent.
    pub probe: bool,
}

impl DirectConfig {
    pub fn probes(&self) -> bool {
        self.enabled && self.probe
    }
}

impl Default for DirectConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            interval: Duration::from_secs(1),
            probe: true,
        }
    }
}

fn interval<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let interval = Duration::from(kube::core::Duration::deserialize(from)?);
    match (Duration::from_millis(250)..=Duration::from_secs(60)).contains(&interval) {
        true => Ok(interval),
        false => Err(D::Error::custom(
            "direct.interval must be from 250ms to 60s",
        )),
    }
}
