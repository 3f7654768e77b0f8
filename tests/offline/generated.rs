//! Files that are generated from the policy's types. `make generate` rewrites them.

use std::{fmt::Write, fs};

use serde_json::Value;

use crate::support::{repository, unstarve};

const REFERENCE_START: &str = "<!-- Generated from the CRD by `make generate`. -->\n";

fn assert_current(path: &str, wanted: &str) {
    let file = repository().join(path);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&file, wanted).unwrap();
    }
    let found = fs::read_to_string(file).unwrap();
    assert!(found == wanted, "{path} is out of date: run make generate");
}

fn schema() -> Value {
    let mut crd: Value = serde_json::from_str(&unstarve(&["crd", "-o", "json"]).stdout).unwrap();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

struct Field<'a> {
    path: String,
    schema: &'a Value,
    required: bool,
}

/// Every field under `schema`, each parent before its children and required fields first.
fn fields<'a>(schema: &'a Value, prefix: &str) -> Vec<Field<'a>> {
    let required = |name: &str| {
        let names = schema["required"].as_array();
        names.is_some_and(|names| names.contains(&name.into()))
    };
    let mut children: Vec<_> = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .collect();
    children.sort_by_key(|(name, _)| (!required(name), *name));
    let mut all = Vec::new();
    for (name, schema) in children {
        let path = format!("{prefix}{name}");
        let below = match schema.get("items") {
            Some(items) => fields(items, &format!("{path}[].")),
            None => fields(schema, &format!("{path}.")),
        };
        let required = required(name);
        all.push(Field {
            path,
            schema,
            required,
        });
        all.extend(below);
    }
    all
}

fn kind_of(schema: &Value) -> String {
    if let Some(values) = schema["enum"].as_array() {
        let names = values.iter().filter_map(Value::as_str);
        return names
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
            .join(", ");
    }
    let kind = match schema["type"].as_str() {
        Some("array") => "list",
        Some("object") if schema.get("additionalProperties").is_some() => "map",
        kind => kind.unwrap_or("any"),
    };
    let bound = |of_number, of_list| schema.get(of_number).or(schema.get(of_list));
    match (bound("minimum", "minItems"), bound("maximum", "maxItems")) {
        (Some(least), Some(most)) => format!("{kind}, {least} to {most}"),
        _ => kind.into(),
    }
}

fn meaning(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default();
    text.replace("\n\n", " ").replace('|', "\\|")
}

fn reference(schema: &Value) -> String {
    let (spec, status) = (
        &schema["properties"]["spec"],
        &schema["properties"]["status"],
    );
    let mut page =
        String::from("\n## Spec\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
    for Field {
        path,
        schema,
        required,
    } in fields(spec, "")
    {
        let default = match schema.get("default") {
            Some(default) => format!("`{}`", default.to_string().trim_matches('"')),
            None if required => "required".into(),
            None => String::new(),
        };
        writeln!(
            page,
            "| `{path}` | {} | {default} | {} |",
            kind_of(schema),
            meaning(schema)
        )
        .unwrap();
    }
    page += "\n## Status\n\n| Field | Type | Meaning |\n|---|---|---|\n";
    for Field { path, schema, .. } in fields(status, "") {
        // Conditions have the shape of every Kubernetes condition.
        if !path.starts_with("conditions[].") {
            writeln!(
                page,
                "| `{path}` | {} | {} |",
                kind_of(schema),
                meaning(schema)
            )
            .unwrap();
        }
    }
    page
}

#[test]
fn the_crd_and_the_charts_copy_match_the_types() {
    let crd = unstarve(&["crd"]).stdout;
    assert_current("crds/starvationpolicies.unstarve.io.yaml", &crd);
    assert_current("charts/unstarve/files/crd.yaml", &crd);
}

#[test]
fn the_policy_reference_matches_the_crd() {
    let page = fs::read_to_string(repository().join("docs/policy.md")).unwrap();
    let (introduction, _) = page.split_once(REFERENCE_START).expect("the marker");
    let wanted = format!("{introduction}{REFERENCE_START}{}", reference(&schema()));
    assert_current("docs/policy.md", &wanted);
}

#[test]
fn every_field_is_described_for_kubectl_explain() {
    let schema = schema();
    let all = fields(&schema, "");
    assert!(
        all.iter()
            .any(|field| field.path == "spec.ingress.targetRefs[].kind")
    );
    let bare = all.iter().filter(|field| meaning(field.schema).is_empty());
    let bare: Vec<_> = bare.map(|field| &field.path).collect();
    assert!(bare.is_empty(), "these fields need a doc comment: {bare:?}");
}

/// A keyword that `unstarve check` does not know would let it pass what the API server refuses.
#[test]
fn the_spec_uses_only_keywords_that_check_applies() {
    let known = "additionalProperties default description enum items maxItems maxLength \
        maxProperties maximum minItems minLength minimum nullable properties required type \
        x-kubernetes-int-or-string x-kubernetes-list-map-keys x-kubernetes-list-type \
        x-kubernetes-validations";
    let schema = schema();
    for field in fields(&schema["properties"]["spec"], "") {
        for (keyword, value) in field.schema.as_object().unwrap() {
            // Every JSON number is a double, so that format refuses nothing.
            let is_known = known.split_whitespace().any(|word| word == keyword)
                || keyword == "format" && value == "double";
            assert!(is_known, "{} uses {keyword}", field.path);
        }
    }
}
