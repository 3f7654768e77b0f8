//! What the operator has changed, as it is stored in the status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    LimitUndo, TargetRef, lenient,
    limit_undo::HeldObject,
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

    /// Parses the limit's undo record. A damaged value is left out; the next limit then adopts any
    /// object that the last one left behind.
    pub fn limit(&self) -> LimitUndo {
        let mut undo: LimitUndo = lenient::read(&self.limit);
        // Earlier releases stored GRPCRoutes and the Middlewares of groups in a list of their own.
        let route_objects: Vec<HeldObject> = lenient::read(&self.limit["routeObjects"]);
        undo.objects.extend(route_objects);
        undo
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_two_lists_that_an_earlier_release_stored_become_one() {
        let since = "2026-01-01T00:00:00.000000Z";
        let [middleware, route] = [("Middleware", "Created"), ("GRPCRoute", "Attached")].map(
            |(kind, role)| json!({"kind": kind, "name": "a", "role": role, "stage": "InPlace", "since": since}),
        );
        let limit = json!({"objects": [middleware], "routeObjects": [route], "byRoute": true});
        let mut undo = Undo {
            replicas: None,
            limit,
        };
        undo.set_limit(&undo.limit());
        let stored = json!({"objects": [middleware, route], "byRoute": true});
        assert_eq!(json!(undo), json!({"limit": stored}));
    }
}
