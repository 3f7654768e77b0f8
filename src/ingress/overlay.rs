//! Changes to a user's object that can be taken off again, whatever the user edits meanwhile.
//!
//! The earlier values go into an annotation in the same write as the change, so the two can never
//! disagree, and a value that someone else has set since is recognised and kept.

use std::collections::BTreeMap;

use kube::{ResourceExt, core::DynamicObject};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::json::{self, contains, difference};
use crate::policy::{Limit, LimitKind, Problem};

pub type Annotations = BTreeMap<String, String>;

/// The limit that an object holds, such as `12 in flight`. A stored format.
const LIMIT: &str = "unstarve.io/limit";
/// An [`Overlay`] as JSON. A stored format.
const UNDO: &str = "unstarve.io/undo";
/// The name of the objects that are created for the policy which made the change. A stored format.
const HOLDER: &str = "unstarve.io/holder";

/// Two merge patches: to what the user had, and to what the operator wrote.
#[derive(Serialize, Deserialize)]
struct Overlay {
    before: Value,
    after: Value,
}

/// The parts of an object that are ever written: its annotations and its spec.
pub fn view(object: &DynamicObject) -> Value {
    json!({"metadata": {"annotations": object.annotations()}, "spec": object.data["spec"]})
}

/// Annotates `view` with the limit that the object holds.
pub fn annotate_limit(view: &mut Value, limit: Option<Limit>) {
    view["metadata"]["annotations"][LIMIT] = json!(limit.map(|limit| limit.to_string()));
}

pub fn name_holder(view: &mut Value, own_name: &str) {
    view["metadata"]["annotations"][HOLDER] = json!(own_name);
}

/// The holder that a changed object names. The outer `None` means that the object is unchanged, and
/// the inner one that the first release changed it, which named no holder.
pub fn holder(object: &DynamicObject) -> Option<Option<String>> {
    let annotations = object.annotations();
    let is_changed = [LIMIT, UNDO, HOLDER]
        .iter()
        .any(|key| annotations.contains_key(*key));
    is_changed.then(|| annotations.get(HOLDER).cloned())
}

pub fn annotated_limit(object: &DynamicObject) -> Option<Limit> {
    let (number, unit) = object.annotations().get(LIMIT)?.split_once(' ')?;
    let kind = match unit {
        "in flight" => LimitKind::Concurrency,
        "a second" => LimitKind::Rate,
        _ => return None,
    };
    let per_counter = number.parse().ok().filter(|number| *number > 0)?;
    Some(Limit { kind, per_counter })
}

/// The view of `object` after `tighten` has changed the user's original spec. `tighten` returns the
/// limit that then applies, which is the user's own if that is tighter.
pub fn with_spec<T: Serialize + DeserializeOwned + Default>(
    object: &DynamicObject,
    tighten: impl FnOnce(&mut T) -> Limit,
) -> Result<Value, Problem> {
    let original = original(object);
    let mut spec = json::parse(object, &original["spec"])?;
    let limit = tighten(&mut spec);
    let mut wanted = original.clone();
    wanted["spec"] = json::without_nulls(&spec);
    Ok(with_undo(&original, wanted, limit))
}

/// The view of `object` after `tighten` has changed the user's original annotations.
pub fn with_annotations(
    object: &DynamicObject,
    tighten: impl FnOnce(&mut Annotations) -> Limit,
) -> Value {
    let original = original(object);
    let mut annotations = original_annotations(object);
    let limit = tighten(&mut annotations);
    let mut wanted = original.clone();
    wanted["metadata"]["annotations"] = json!(annotations);
    with_undo(&original, wanted, limit)
}

pub fn original_annotations(object: &DynamicObject) -> Annotations {
    Annotations::deserialize(&original(object)["metadata"]["annotations"]).unwrap_or_default()
}

fn with_undo(original: &Value, mut wanted: Value, limit: Limit) -> Value {
    let overlay = Overlay {
        before: difference(&wanted, original).unwrap_or(json!({})),
        after: difference(original, &wanted).unwrap_or(json!({})),
    };
    wanted["metadata"]["annotations"][UNDO] = json!(json!(overlay).to_string());
    annotate_limit(&mut wanted, Some(limit));
    wanted
}

/// The view of `object` without the operator's changes.
pub fn original(object: &DynamicObject) -> Value {
    let mut view = view(object);
    if let Some(Overlay { before, after }) = overlay(object) {
        for path in ["/metadata/annotations", "/spec"] {
            if let (Some(current), Some(after)) = (view.pointer_mut(path), after.pointer(path)) {
                let restored =
                    unmerge(current, before.pointer(path).unwrap_or(&Value::Null), after);
                if restored.is_object() {
                    *current = restored;
                }
            }
        }
    }
    if let Some(annotations) = view["metadata"]["annotations"].as_object_mut() {
        annotations.retain(|key, _| ![LIMIT, UNDO, HOLDER].contains(&key.as_str()));
    }
    view
}

/// Whether all that the operator wrote to `object` is still there.
pub fn is_intact(object: &DynamicObject) -> bool {
    overlay(object).is_some_and(|overlay| contains(&view(object), &overlay.after))
}

fn overlay(object: &DynamicObject) -> Option<Overlay> {
    serde_json::from_str(object.annotations().get(UNDO)?).ok()
}

/// Puts `before` back wherever `current` still holds `after`.
fn unmerge(current: &Value, before: &Value, after: &Value) -> Value {
    match (current, after) {
        (Value::Object(current), Value::Object(after)) => {
            let restore = |(key, value): (&String, &Value)| {
                let value = match after.get(key) {
                    Some(written) => unmerge(value, &before[key], written),
                    None => value.clone(),
                };
                (!value.is_null()).then(|| (key.clone(), value))
            };
            let restored: Map<_, _> = current.iter().filter_map(restore).collect();
            match restored.is_empty() && before.is_null() {
                true => Value::Null,
                false => Value::Object(restored),
            }
        }
        _ if current == after => before.clone(),
        // The user has edited the list since. Each element that the operator wrote is exchanged for
        // the element that it replaced.
        (Value::Array(current), Value::Array(after)) => {
            let before = before.as_array().map_or(&[][..], Vec::as_slice);
            let mut replaced = before.iter().filter(|item| !after.contains(item));
            let restore = |item| match after.contains(item) && !before.contains(item) {
                true => replaced.next(),
                false => Some(item),
            };
            current.iter().filter_map(restore).cloned().collect()
        }
        _ => current.clone(),
    }
}
