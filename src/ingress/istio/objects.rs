//! The parts of Istio's objects that are read or written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    cluster::Kind,
    ingress::{json::OtherFields, pruning::kind},
};

const GROUP: &str = "networking.istio.io";
pub const SIDECAR: Kind = kind(GROUP, "v1", "Sidecar", "sidecars");
pub const DESTINATION_RULE: Kind = kind(GROUP, "v1", "DestinationRule", "destinationrules");

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SidecarSpec {
    pub workload_selector: Option<WorkloadSelector>,
    pub inbound_connection_pool: Option<ConnectionPool>,
    pub ingress: Option<Vec<PortSettings>>,
    #[serde(flatten)]
    other: OtherFields,
}

impl SidecarSpec {
    /// The labels of the pods that the Sidecar is for. `None` for the default of a namespace or of
    /// the mesh.
    pub fn selected(&self) -> Option<&Labels> {
        let labels = self.workload_selector.as_ref()?.labels.as_ref();
        labels.filter(|labels| !labels.is_empty())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkloadSelector {
    pub labels: Option<Labels>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PortSettings {
    pub connection_pool: Option<ConnectionPool>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ConnectionPool {
    pub http: Option<HttpPool>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpPool {
    /// Despite its name, this counts HTTP/1.1 requests too. 0 means no limit.
    pub http2_max_requests: Option<i64>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DestinationRuleSpec {
    pub host: String,
    pub workload_selector: Option<serde::de::IgnoredAny>,
    pub traffic_policy: Option<TrafficPolicy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrafficPolicy {
    pub connection_pool: Option<ConnectionPool>,
    pub port_level_settings: Vec<PortSettings>,
}
