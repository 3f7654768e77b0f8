//! Reads a stored status, so that one damaged value does not lose the undo records beside it.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

/// Parses `stored`, leaving out each value that cannot be parsed. If a struct requires such a
/// value, the struct is left out too.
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
