//! The CustomResourceDefinition, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Map, Value, json};

use super::StarvationPolicy;

/// The definition to install.
pub fn definition() -> Value {
    let mut crd = json!(StarvationPolicy::crd());
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let status = &mut root["properties"]["status"];
    status["description"] = json!("What the operator last saw and did. Only it writes here.");
    // The status shares types with the spec. Their rules are removed here, because no rule may keep
    // an undo record from being saved.
    visit(status, &|node| {
        drop(node.remove("x-kubernetes-validations"))
    });
    visit(root, &tidy);
    crd
}

/// The schema of `spec`, with its rules.
pub(super) fn spec_schema() -> Value {
    definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
}

/// Removes the traces of Rust from one node of the schema: a doc comment's line breaks, because
/// `kubectl explain` wraps the text again, and unsigned formats, which the API server warns of.
fn tidy(node: &mut Map<String, Value>) {
    if let Some(Value::String(text)) = node.get_mut("description") {
        let paragraphs: Vec<_> = text.split("\n\n").map(|p| p.replace('\n', " ")).collect();
        *text = paragraphs.join("\n\n");
    }
    if node
        .get("format")
        .and_then(Value::as_str)
        .is_some_and(|format| format.starts_with("uint"))
    {
        node.remove("format");
    }
    for bound in ["minimum", "maximum"] {
        if let Some(number) = node.get(bound).and_then(Value::as_f64)
            && number.fract() == 0.0
        {
            node[bound] = json!(number as i64);
        }
    }
}

fn visit(value: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    if let Value::Object(node) = value {
        change(node);
        node.values_mut().for_each(|child| visit(child, change));
    }
}
