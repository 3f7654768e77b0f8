//! Workloads of any kind, reduced to the little that a decision needs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{ObjectMeta, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::{
    cache::index,
    managed_fields::{count_setter, has_traces, manifest, raised},
    raw::RawObject,
};
use crate::policy::marks::{Manifest, RAISED_LABEL, Raised};

pub struct WorkloadSummary {
    pub uid: Box<str>,
    pub version: u64,
    /// Known only for the built-in kinds. Any other kind gives its count through its scale
    /// subresource.
    pub replicas: Option<u32>,
    pub selector: Option<Selector>,
    /// The field manager that set the replicas.
    pub manager: Option<String>,
    pub manifest: Option<Manifest>,
    pub raised: Option<Raised>,
    /// Why its controller cannot create pods, such as a quota.
    pub failure: Option<String>,
    /// Some pods are not of the newest revision, which may have no pods yet.
    pub is_rolling_out: bool,
    /// False for a kind that has no pod template.
    pub has_shutdown_pause: bool,
    /// The workload's namespace and name, if it bears the operator's label or its `managedFields`
    /// show the operator.
    pub marked: Option<Box<(String, String)>>,
}

/// Loosely typed, because a custom kind may give these names other meanings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FullWorkload {
    metadata: ObjectMeta,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Value,
    selector: Value,
    template: Value,
}

impl WorkloadSummary {
    pub fn reduce(raw: &RawObject, is_built_in: bool) -> serde_json::Result<Self> {
        let FullWorkload {
            metadata,
            spec,
            status,
        } = raw.parse()?;
        let selector = LabelSelector::deserialize(&spec.selector).ok();
        let selector = selector.and_then(|labels| Selector::try_from(labels).ok());
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let mut failures = conditions.filter(|condition| condition["type"] == "ReplicaFailure");
        let replicas = u32::deserialize(&spec.replicas).ok();
        // The built-in kinds leave out a count of zero.
        let updated = status["updatedReplicas"]
            .as_u64()
            .or(is_built_in.then_some(0));
        let is_labelled = metadata
            .labels
            .iter()
            .any(|all| all.contains_key(RAISED_LABEL));
        let place = || Box::new((raw.namespace().into(), raw.name().into()));
        Ok(Self {
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            version: raw.version(),
            replicas: replicas.filter(|_| is_built_in),
            selector: selector.filter(|selector| !selector.selects_all()),
            manager: count_setter(&metadata, "replicas", replicas).map(str::to_owned),
            manifest: manifest(&metadata, "replicas"),
            raised: raised(&metadata),
            failure: failures.find_map(|failure| Some(failure["message"].as_str()?.to_owned())),
            is_rolling_out: updated
                .zip(status["replicas"].as_u64())
                .is_some_and(|(new, all)| new < all),
            has_shutdown_pause: has_shutdown_pause(&spec.template),
            marked: (is_labelled || has_traces(&metadata)).then(place),
        })
    }

    pub fn index_keys(&self) -> Vec<&str> {
        Vec::from_iter(self.marked.as_ref().map(|_| index::MARKED))
    }
}

/// Whether a template's pods keep serving while the proxies learn of their deletion. That takes a
/// `preStop` hook on the container that gets the requests, which is the first one with a port.
pub fn has_shutdown_pause(template: &Value) -> bool {
    let containers = &template["spec"]["containers"];
    let mut all = containers.as_array().into_iter().flatten();
    let server = all.find(|container| container["ports"][0].is_object());
    server.unwrap_or(&containers[0])["lifecycle"]["preStop"].is_object()
        && template["spec"]["terminationGracePeriodSeconds"] != 0
}
