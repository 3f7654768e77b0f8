//! A reference to a workload, in the spec and in the undo record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::target_ref)]
pub struct TargetRef {
    /// The workload's API group and version, such as `argoproj.io/v1alpha1`.
    #[serde(default = "apps_v1")]
    #[schemars(transform = rules::api_version)]
    pub api_version: String,
    /// The workload's kind, such as `Deployment` or `StatefulSet`. Other kinds need the chart's
    /// `rbac.extraTargets`.
    #[schemars(transform = rules::kind)]
    pub kind: String,
    /// The workload's name.
    #[schemars(transform = rules::object_name)]
    pub name: String,
}

impl TargetRef {
    /// Whether both name one object, even if in different versions of its API.
    pub fn is_same_object(&self, other: &Self) -> bool {
        let [one, two] = [self, other].map(|target| target.api_version.split('/').next());
        (&self.name, &self.kind, one) == (&other.name, &other.kind, two)
    }
}

fn apps_v1() -> String {
    "apps/v1".into()
}
