//! Converts between typed objects and the JSON that is compared and patched.

use kube::{ResourceExt, core::DynamicObject};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::policy::{Problem, Reason, drop_nulls};

/// The fields that a type does not name. A spec is written back whole, so they must be kept.
pub type OtherFields = Map<String, Value>;

pub fn spec<T: DeserializeOwned + Default>(object: &DynamicObject) -> Result<T, Problem> {
    parse(object, &object.data["spec"])
}

/// Reads `part` of `object`.
pub fn parse<T: DeserializeOwned + Default>(
    object: &DynamicObject,
    part: &Value,
) -> Result<T, Problem> {
    let parsed: Result<Option<T>, _> = serde_path_to_error::deserialize(part);
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let kind = object.types.as_ref().map_or("object", |types| &types.kind);
        let message = format!(
            "{kind} {} cannot be read: {:.300}",
            object.name_any(),
            error.to_string()
        );
        Problem::new(Reason::RouteUnsuitable, message)
    })
}

/// The JSON of `value` as the API server stores it: a field that is `None` is absent.
pub fn without_nulls(value: &impl Serialize) -> Value {
    let mut value = json!(value);
    drop_nulls(&mut value);
    value
}

/// The merge patch from one value to another, if they differ. Null and absent are the same.
pub fn difference(from: &Value, to: &Value) -> Option<Value> {
    let Value::Object(fields) = to else {
        return (from != to).then(|| to.clone());
    };
    let dropped = from.as_object().into_iter().flat_map(Map::keys);
    let patch: Map<_, _> = (fields.keys().chain(dropped))
        .filter_map(|key| Some((key.clone(), difference(&from[key], &to[key])?)))
        .collect();
    (!patch.is_empty() || !from.is_object()).then_some(Value::Object(patch))
}

/// Whether `whole` has every value that `part` has.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(part)) => part.iter().all(|(key, v)| contains(&whole[key], v)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(w, p)| contains(w, p))
        }
        _ => whole == part,
    }
}
