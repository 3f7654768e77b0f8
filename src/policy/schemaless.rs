//! Fields of the status whose layout the CRD leaves open.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::Value;

pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Serialises `value` without its null fields. The API server keeps nulls where there is no schema,
/// and `kubectl describe` would print each one.
pub fn without_nulls<S: Serializer>(value: &Value, to: S) -> Result<S::Ok, S::Error> {
    let mut value = value.clone();
    drop_nulls(&mut value);
    value.serialize(to)
}

/// Removes every field whose value is null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
