//! The administrator's configuration file.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::{
    ingress::Providers,
    metrics::{DirectConfig, SourceConfig},
};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The Prometheus servers that policies may name.
    #[serde(deserialize_with = "sources")]
    pub sources: BTreeMap<String, SourceConfig>,
    pub direct: DirectConfig,
    pub providers: Providers,
    /// False makes every policy behave as in Observe mode.
    pub enforce: bool,
    /// The most replicas that all policies together hold above their resting counts.
    pub max_added_replicas: Option<u32>,
    /// The keys of the labels that are copied from a policy to its metrics.
    pub metric_labels: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sources: BTreeMap::new(),
            direct: DirectConfig::default(),
            providers: Providers::default(),
            enforce: true,
            max_added_replicas: None,
            metric_labels: Vec::new(),
        }
    }
}

/// Reads `sources`. The section, or an entry of it, may be left blank for `--prometheus-url` to
/// fill.
fn sources<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, SourceConfig>, D::Error> {
    let entries = Option::<BTreeMap<String, Option<SourceConfig>>>::deserialize(from)?;
    let fill = |(name, source): (_, Option<_>)| (name, source.unwrap_or_default());
    Ok(entries.into_iter().flatten().map(fill).collect())
}
