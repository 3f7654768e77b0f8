//! Fields of the status whose layout the CRD leaves open.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::Value;

pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// The API server keeps nulls where there is no schema, and `kubectl describe` prints each one.
/// Every release reads an absent field as it reads a null.
pub fn without_nulls<S: Serializer>(value: &Value, to: S) -> Result<S::Ok, S::Error> {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(prune);
            }
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    let mut value = value.clone();
    prune(&mut value);
    value.serialize(to)
}
