//! The API server's checks of a value against an OpenAPI schema, in words for people.
//!
//! A general JSON Schema validator is not enough, because the API server also refuses unknown
//! fields, treats null as absent, and refuses list entries with the same keys.

use serde_json::{Map, Value};

use super::Fault;

/// Adds to `faults` each way in which `value`, found at `path`, does not fit `schema`.
pub fn check(schema: &Value, value: &Value, path: &str, faults: &mut Vec<Fault>) {
    if let Some(cause) = mismatch(schema, value) {
        faults.push(Fault::new(path, cause));
        return;
    }
    match value {
        Value::Object(fields) => check_fields(schema, fields, path, faults),
        Value::Array(items) => check_items(schema, items, path, faults),
        _ => {}
    }
}

/// `"; did you mean X?"` if one of `known` is close to `written`, else nothing.
pub fn suggestion<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let written = written.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::jaro(&written, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!("; did you mean {name}?"))
        .unwrap_or_default()
}

fn mismatch(schema: &Value, value: &Value) -> Option<String> {
    if let Some(allowed) = schema["enum"].as_array()
        && !allowed.contains(value)
    {
        let names: Vec<_> = allowed.iter().filter_map(Value::as_str).collect();
        let hint = suggestion(value.as_str().unwrap_or_default(), names.iter().copied());
        let (names, found) = (names.join(", "), describe(value));
        return Some(format!("must be one of {names}, not {found}{hint}"));
    }
    wrong_type(schema, value).or_else(|| out_of_bounds(schema, value))
}

fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let either = (schema["x-kubernetes-int-or-string"] == true).then_some("either");
    let (fits, wanted) = match schema["type"].as_str().or(either)? {
        "either" => (
            value.is_i64() || value.is_string(),
            "a name or a whole number",
        ),
        "object" => (value.is_object(), "a mapping"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "a string"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (value.is_i64(), "a whole number"),
        _ => (value.is_number(), "a number"),
    };
    if fits {
        return None;
    }
    let fault = format!("must be {wanted}, not {}", describe(value));
    // A string's own rule says what it should look like, such as a duration with its unit.
    match schema["x-kubernetes-validations"][0]["message"].as_str() {
        Some(format) if schema["type"] == "string" => Some(format!("{fault}: it {format}")),
        _ => Some(fault),
    }
}

fn out_of_bounds(schema: &Value, value: &Value) -> Option<String> {
    let count = |count: usize| count as f64;
    let (size, least, most, unit) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        Value::String(text) => (
            count(text.chars().count()),
            "minLength",
            "maxLength",
            " characters",
        ),
        Value::Array(items) => (count(items.len()), "minItems", "maxItems", " entries"),
        Value::Object(fields) => (
            count(fields.len()),
            "minProperties",
            "maxProperties",
            " entries",
        ),
        Value::Null | Value::Bool(_) => return None,
    };
    let verb = if value.is_number() { "be" } else { "have" };
    match (schema[least].as_f64(), schema[most].as_f64()) {
        (Some(1.0), _) if size == 0.0 && !value.is_number() => Some("must not be empty".into()),
        (Some(least), _) if size < least => {
            Some(format!("must {verb} at least {least}{unit}, not {size}"))
        }
        (_, Some(most)) if size > most => {
            Some(format!("must {verb} at most {most}{unit}, not {size}"))
        }
        _ => None,
    }
}

fn check_fields(schema: &Value, fields: &Map<String, Value>, path: &str, faults: &mut Vec<Fault>) {
    let at = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
    let required = schema["required"].as_array().into_iter().flatten();
    for name in required.filter_map(Value::as_str) {
        if fields.get(name).is_none_or(Value::is_null) {
            faults.push(Fault::new(at(name), "is required"));
        }
    }
    let known = schema["properties"].as_object();
    for (name, value) in fields {
        let field = known.and_then(|known| known.get(name));
        match (field.or(schema.get("additionalProperties")), known) {
            (Some(_), _) if value.is_null() => {}
            (Some(field), _) => check(field, value, &at(name), faults),
            (None, Some(_)) => faults.push(Fault::new(at(name), unknown(name, schema, path))),
            (None, None) => {}
        }
    }
}

fn unknown(name: &str, parent: &Value, path: &str) -> String {
    let siblings = parent["properties"].as_object().into_iter().flatten();
    // A line that is indented too little lands beside the field that it belongs in.
    let mut homes = siblings
        .clone()
        .filter(|(_, s)| s["properties"].get(name).is_some());
    let hint = match (homes.next(), homes.next()) {
        (Some((home, _)), None) => {
            format!(
                "; it belongs in {}",
                format!("{path}.{home}").trim_start_matches('.')
            )
        }
        _ => suggestion(name, siblings.map(|(sibling, _)| sibling.as_str())),
    };
    format!("unknown field{hint}")
}

fn check_items(schema: &Value, items: &[Value], path: &str, faults: &mut Vec<Fault>) {
    let keys = schema["x-kubernetes-list-map-keys"].as_array();
    for (index, item) in items.iter().enumerate() {
        let path = format!("{path}[{index}]");
        check(&schema["items"], item, &path, faults);
        let Some(keys) = keys else { continue };
        let keys = keys.iter().filter_map(Value::as_str);
        let same = |other: &Value| keys.clone().all(|key| other.get(key) == item.get(key));
        if let Some(first) = items[..index].iter().position(same) {
            faults.push(Fault::new(path, format!("is a duplicate of entry {first}")));
        }
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Object(_) => "a mapping".into(),
        Value::Array(_) => "a list".into(),
        Value::String(text) if text.len() > 64 => "a long string".into(),
        scalar => scalar.to_string(),
    }
}
