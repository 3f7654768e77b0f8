//! What the operator has changed, as it is stored in the status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    LimitUndo, TargetRef, lenient,
    schemaless::{any_object, without_nulls},
};

/// Everything that is to be given back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    /// A raised replica count, or a raised minimum of an autoscaler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<ReplicasUndo>,
    /// What was created and attached at the ingress. Its layout is internal.
    #[serde(
        default,
        skip_serializing_if = "Value::is_null",
        serialize_with = "without_nulls"
    )]
    #[schemars(schema_with = "any_object")]
    pub limit: Value,
}

impl Undo {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What cannot be read is left out. The next limit adopts what the last one left.
    pub fn limit(&self) -> LimitUndo {
        lenient::read(&self.limit)
    }

    pub fn set_limit(&mut self, undo: &LimitUndo) {
        self.limit = match undo.is_empty() {
            true => Value::Null,
            false => serde_json::json!(undo),
        };
    }
}

/// A count that unstarve has raised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicasUndo {
    /// The workload.
    pub target: TargetRef,
    /// The autoscaler whose minimum was raised. Absent if the workload's replicas were written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<AutoscalerRef>,
    /// The count to return to. Absent if the autoscaler's minimum was not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<u32>,
    /// The policy's `scaling.minReplicas`. Giving back never goes below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<u32>,
    /// The count that unstarve wrote last.
    pub written: u32,
    /// The count before that, kept until the write is known to have succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacing: Option<u32>,
}

/// Another controller that sets the workload's replicas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AutoscalerRef {
    /// HorizontalPodAutoscaler or ScaledObject.
    pub kind: AutoscalerKind,
    /// Its name.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AutoscalerKind {
    HorizontalPodAutoscaler,
    ScaledObject,
}
