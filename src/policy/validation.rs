//! The CRD's schema and rules, applied without an API server.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Resource,
    core::cel::{self, CompiledSchema},
};
use regex::Regex;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{
    Fault, PolicySpec, Problem, Reason, StarvationPolicy, definition::spec_schema,
    schemaless::drop_nulls, structure,
};

static SPEC_SCHEMA: LazyLock<Value> = LazyLock::new(spec_schema);
static SPEC_RULES: LazyLock<CompiledSchema> = LazyLock::new(|| cel::compile_schema(&SPEC_SCHEMA));

static MANIFEST_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    json!({
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {
            "apiVersion": {"enum": [StarvationPolicy::api_version(&())]},
            "kind": {"enum": [StarvationPolicy::kind(&())]},
            "metadata": settings.into_generator().into_root_schema_for::<ObjectMeta>(),
            "spec": *SPEC_SCHEMA,
            // The API server ignores the status in a manifest.
            "status": {},
        },
    })
});

/// Checks a stored policy, which may date from before a rule or have been stored without one.
pub fn validate(spec: &PolicySpec) -> Result<(), Problem> {
    let spec = json!(spec);
    let mut faults = Vec::new();
    structure::check(&SPEC_SCHEMA, &spec, "spec", &mut faults);
    if faults.is_empty() {
        faults = broken_rules(&spec);
    }
    if faults.is_empty() {
        return Ok(());
    }
    let faults: Vec<_> = faults.iter().map(Fault::to_string).collect();
    Err(Problem::new(Reason::InvalidSpec, faults.join("; ")))
}

/// The policy that `kubectl apply` would store for `manifest`, or why it would be refused.
pub fn admit(mut manifest: Value) -> Result<StarvationPolicy, Vec<Fault>> {
    let mut faults = Vec::new();
    structure::check(&MANIFEST_SCHEMA, &manifest, "", &mut faults);
    // As in the API server, the rules may assume that fields exist and have the right types.
    if !faults.is_empty() {
        return Err(faults);
    }
    manifest["status"] = Value::Null;
    drop_nulls(&mut manifest);
    faults.extend(bad_names(&manifest["metadata"]));
    faults.extend(broken_rules(&manifest["spec"]));
    if !faults.is_empty() {
        return Err(faults);
    }
    serde_path_to_error::deserialize(manifest).map_err(|error| {
        vec![Fault::new(
            error.path().to_string(),
            error.inner().to_string(),
        )]
    })
}

fn broken_rules(spec: &Value) -> Vec<Fault> {
    let errors = cel::validate_compiled(&SPEC_RULES, spec, None).err();
    let errors = errors.map(|errors| errors.into_vec()).unwrap_or_default();
    let mut faults: Vec<_> = errors
        .into_iter()
        .map(|error| match error.field_path.trim_start_matches('.') {
            "" => Fault::new("spec", error.message),
            path => Fault::new(format!("spec.{path}"), error.message),
        })
        .collect();
    faults.sort_by(|a, b| a.field.cmp(&b.field));
    faults
}

/// The API server's rules for any object's name, namespace, labels and annotations.
fn bad_names(metadata: &Value) -> Vec<Fault> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
        let domain = format!(r"{label}(\.{label})*");
        let word = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
        let (key, value) = (format!("({domain}/)?{word}"), format!("({word})?"));
        [label, &domain, &key, &value]
            .map(|pattern| Regex::new(&format!("^{pattern}$")).expect("a valid pattern"))
    });
    let [dns_label, dns_domain, key, label_value] = &*PATTERNS;
    let mut faults = Vec::new();
    let mut require = |holds: bool, field: &str, cause: &str| {
        if !holds {
            faults.push(Fault::new(format!("metadata.{field}"), cause));
        }
    };
    match metadata["name"].as_str() {
        Some(name) => require(
            name.len() <= 253 && dns_domain.is_match(name),
            "name",
            "must be at most 253 lower-case letters, digits, - and ., with a letter or digit at each end",
        ),
        None => require(metadata["generateName"].is_string(), "name", "is required"),
    }
    let namespace = metadata["namespace"].as_str().unwrap_or_default();
    require(
        namespace.is_empty() || namespace.len() <= 63 && dns_label.is_match(namespace),
        "namespace",
        "must be at most 63 lower-case letters, digits and -, with a letter or digit at each end",
    );
    let entries = |field: &str| metadata[field].as_object().into_iter().flatten();
    for (name, value) in entries("labels") {
        require(
            key.is_match(name) && label_value.is_match(value.as_str().unwrap_or_default()),
            &format!("labels.{name}"),
            "a label's name and value must each be at most 63 letters, digits, -, _ and .",
        );
    }
    for (name, _) in entries("annotations") {
        require(
            key.is_match(&name.to_lowercase()),
            &format!("annotations.{name}"),
            "an annotation's name must be at most 63 letters, digits, -, _ and .",
        );
    }
    faults
}
