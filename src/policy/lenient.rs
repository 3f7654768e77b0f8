//! Reads what a later release has stored, and carries what was not understood into the next write.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

/// The fields that say which thing an object is: a condition, an episode, a held object, a phase.
const IDENTITY: [&str; 5] = ["type", "start", "kind", "name", "role"];
/// Objects that are left out when nothing known is in them, which is not to remove them.
const CONTAINERS: [&str; 4] = ["/undo", "/undo/limit", "/overrides", "/record/deadlines"];

/// Leaves out each value that cannot be read, and then whatever cannot do without it.
pub fn read<T: DeserializeOwned + Default>(stored: &Value) -> T {
    if let Ok(whole) = T::deserialize(stored) {
        return whole;
    }
    let mut rest = stored.clone();
    loop {
        let path: Vec<Segment> = match serde_path_to_error::deserialize(&rest) {
            Ok(readable) => return readable,
            Err(error) => error.path().iter().cloned().collect(),
        };
        if !remove_deepest(&mut rest, &path) {
            return T::default();
        }
    }
}

fn remove_deepest(value: &mut Value, path: &[Segment]) -> bool {
    match (value, path) {
        (Value::Object(fields), [Segment::Map { key }, below @ ..]) => {
            (fields.get_mut(key)).is_some_and(|field| remove_deepest(field, below))
                || fields.remove(key).is_some()
        }
        (Value::Array(items), [Segment::Seq { index }, below @ ..]) if *index < items.len() => {
            if !remove_deepest(&mut items[*index], below) {
                items.remove(*index);
            }
            true
        }
        _ => false,
    }
}

/// Whether `understood` holds all that `stored` does.
pub fn is_whole(stored: &Value, understood: &Value) -> bool {
    match (stored, understood) {
        (Value::Null, _) => true,
        (Value::Object(fields), Value::Object(_)) => {
            (fields.iter()).all(|(name, field)| is_whole(field, &understood[name]))
        }
        (Value::Array(all), Value::Array(known)) => {
            all.len() == known.len() && all.iter().zip(known).all(|(a, b)| is_whole(a, b))
        }
        _ => is_same(stored, understood),
    }
}

/// Adds to the status `new` what the status `stored` has beyond `understood`, which is what was
/// read of it. What `new` has changed or removed stays so.
pub fn carry_over(stored: &Value, understood: &Value, new: &mut Value) {
    carry(stored, understood, new, "");
}

/// Null stands for a value that is absent.
fn carry(stored: &Value, understood: &Value, new: &mut Value, path: &str) {
    if is_whole(stored, understood) {
        return;
    }
    if is_same(new, understood) {
        return new.clone_from(stored);
    }
    match stored {
        Value::Object(fields) => {
            let is_same_thing = understood.is_object()
                && new.is_object()
                && has_same_identity(stored, understood)
                && has_same_identity(understood, new);
            if is_same_thing || CONTAINERS.contains(&path) {
                carry_fields(fields, understood, new, path);
            }
        }
        Value::Array(items) => carry_items(items, understood, new, path),
        _ => {}
    }
}

fn carry_fields(stored: &Map<String, Value>, understood: &Value, new: &mut Value, path: &str) {
    for (name, field) in stored {
        let mut carried = new[name].clone();
        carry(
            field,
            &understood[name],
            &mut carried,
            &format!("{path}/{name}"),
        );
        if !carried.is_null() && (new.is_object() || new.is_null()) {
            new[name] = carried;
        }
    }
}

fn carry_items(stored: &[Value], understood: &Value, new: &mut Value, path: &str) {
    let mut items = new.as_array().cloned().unwrap_or_default();
    // Reading keeps the order, and only leaves items out.
    let mut known = understood.as_array().into_iter().flatten().peekable();
    for (index, item) in stored.iter().enumerate() {
        let is_read_as = |read: &&Value| match has_identity(read) {
            true => has_same_identity(item, read),
            false => is_whole(read, item),
        };
        if let Some(read) = known.next_if(is_read_as) {
            let is_successor = |it: &&mut Value| match has_identity(read) {
                true => has_same_identity(it, read),
                false => is_same(it, read),
            };
            if let Some(successor) = items.iter_mut().find(is_successor) {
                carry(item, read, successor, path);
            }
        } else if !(items.iter())
            .any(|it| it == item || (has_identity(it) && has_same_identity(it, item)))
        {
            items.insert(index.min(items.len()), item.clone());
        }
    }
    if !items.is_empty() {
        *new = items.into();
    }
}

fn has_identity(value: &Value) -> bool {
    IDENTITY.iter().any(|name| !value[name].is_null())
}

/// A field that only one of them has is one that the other's release does not know.
fn has_same_identity(a: &Value, b: &Value) -> bool {
    (IDENTITY.iter())
        .all(|name| a[name].is_null() || b[name].is_null() || is_same(&a[name], &b[name]))
}

/// The API server writes 2.0 as 2.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => a == b,
    }
}
