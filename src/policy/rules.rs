//! The CEL rules and size limits in the CRD. Each function adds them to one node of the schema.
//!
//! Formats are checked by rules and not by `pattern`, because only a rule's message can say what to
//! write instead.

use schemars::{Schema, schema_for};
use serde_json::{Value, json};

use super::Signal;

const MAX_QUERY_CHARACTERS: usize = 4096;
const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

pub fn spec(schema: &mut Schema) {
    let queried = |signal| {
        format!(
            "has(self.metrics) && has(self.metrics.queries) && '{signal}' in self.metrics.queries"
        )
    };
    require(
        schema,
        "has(self.latencyObjective) || has(self.queueObjective)",
        "set latencyObjective (such as 2s), queueObjective (such as 500ms), or both",
    );
    require_at(
        schema,
        ".latencyObjective",
        &format!(
            "!has(self.latencyObjective) || has(self.ingress) || {}",
            queried(Signal::Latency)
        ),
        "nothing measures latency: set ingress or metrics.queries.latency, \
         or use queueObjective instead",
    );
    require_at(
        schema,
        ".latencyPercentile",
        "!has(self.latencyPercentile) || has(self.latencyObjective) && has(self.ingress)",
        "a percentile is read from the ingress's histogram: set latencyObjective and ingress, \
         or remove latencyPercentile",
    );
    require_at(
        schema,
        ".stacks",
        "!has(self.stacks) || has(self.runtime) && self.runtime in ['DotNet', 'Tomcat', 'Jetty']",
        "stacks are taken from the runtimes DotNet, Tomcat and Jetty: set runtime, or remove stacks",
    );
    require_at(
        schema,
        ".rateLimit",
        "!has(self.rateLimit) || has(self.ingress)",
        "there is nowhere to limit traffic: set ingress, or remove rateLimit",
    );
}

pub fn target_ref(schema: &mut Schema) {
    require_at(
        schema,
        ".kind",
        "self.apiVersion != 'apps/v1' || self.kind in ['Deployment', 'StatefulSet', 'ReplicaSet']",
        "in apps/v1 only Deployment, StatefulSet and ReplicaSet can be scaled: \
         for another kind with a scale subresource, set apiVersion too",
    );
}

pub fn ingress(schema: &mut Schema) {
    require_at(
        schema,
        ".routes",
        "!has(self.routes) || self.routes.all(a, has(a.path) == has(a.name) \
         || self.routes.exists_one(b, has(a.path) ? has(b.path) && a.path == b.path \
         : has(b.name) && a.name == b.name))",
        "a path or a name is listed twice: give each route one entry",
    );
}

pub fn route(schema: &mut Schema) {
    require(
        schema,
        "has(self.path) != has(self.name)",
        "set either path, or the name of a rule",
    );
}

pub fn scaling(schema: &mut Schema) {
    require_at(
        schema,
        ".minReplicas",
        "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas",
        "minReplicas must not be more than maxReplicas",
    );
}

pub fn rate_limit(schema: &mut Schema) {
    require_at(
        schema,
        ".minRequestsPerSecond",
        "!has(self.maxRequestsPerSecond) || self.minRequestsPerSecond <= self.maxRequestsPerSecond",
        "minRequestsPerSecond must not be more than maxRequestsPerSecond",
    );
}

pub fn duration(schema: &mut Schema) {
    schema.insert("maxLength".into(), json!(32));
    // `duration()` fails on a bad format or an overflow, and its error would hide the message.
    require(
        schema,
        "self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}(ms|s))?$') \
         ? duration(self) >= duration('1ms') && duration(self) <= duration('168h') : false",
        "must be a duration from 1ms to 168h with a unit of ms, s, m or h, such as 500ms or 1m30s",
    );
}

pub fn queries(schema: &mut Schema) {
    let names = signal_names();
    schema.insert("maxProperties".into(), json!(32));
    schema.insert(
        "additionalProperties".into(),
        json!({"type": "string", "minLength": 1, "maxLength": MAX_QUERY_CHARACTERS}),
    );
    let is_signal = format!("name in ['{}']", names.join("', '"));
    let advice = format!("is not a signal: use one of {}", names.join(", "));
    add(
        schema,
        json!({
            "rule": format!("self.all(name, {is_signal})"),
            "message": format!("a key {advice}"),
            "messageExpression": format!("self.filter(name, !({is_signal}))[0] + ' {advice}'"),
        }),
    );
}

/// The keys that `metrics.queries` takes.
fn signal_names() -> Vec<String> {
    let schema = schema_for!(Signal).to_value();
    let variants = schema["oneOf"].as_array().into_iter().flatten();
    variants
        .filter_map(|variant| variant["const"].as_str().map(String::from))
        .collect()
}

pub fn api_version(schema: &mut Schema) {
    shape(
        schema,
        253,
        "([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*",
        "must be a group and a version, such as apps/v1",
    );
}

pub fn kind(schema: &mut Schema) {
    shape(
        schema,
        63,
        "[A-Z][A-Za-z0-9]*",
        "must be a kind as a manifest spells it, such as Deployment",
    );
}

pub fn object_name(schema: &mut Schema) {
    shape(
        schema,
        253,
        &format!("{DNS_LABEL}([.]{DNS_LABEL})*"),
        "must be an object's name, with no kind or namespace: lower-case letters, digits, - and .",
    );
}

pub fn namespace(schema: &mut Schema) {
    shape(
        schema,
        63,
        DNS_LABEL,
        "must be a namespace's name: lower-case letters, digits and -",
    );
}

pub fn caller_namespaces(schema: &mut Schema) {
    let mut entry = schemars::json_schema!({"type": "string"});
    shape(
        &mut entry,
        63,
        &format!("([*]|{DNS_LABEL})"),
        "must be a namespace's name, or * for all namespaces",
    );
    schema.insert("items".into(), entry.to_value());
}

pub fn container_name(schema: &mut Schema) {
    shape(
        schema,
        63,
        DNS_LABEL,
        "must be a container's name: lower-case letters, digits and -",
    );
}

pub fn port(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({
        "x-kubernetes-int-or-string": true,
        "minimum": 1,
        "maximum": 65535,
        "maxLength": 15,
    })
}

pub fn source_name(schema: &mut Schema) {
    shape(
        schema,
        63,
        "[A-Za-z0-9][-A-Za-z0-9_.]*",
        "must be the name of a source in the operator's configuration, not an address",
    );
}

fn shape(schema: &mut Schema, max_length: usize, regex: &str, message: &str) {
    schema.insert("maxLength".into(), json!(max_length));
    require(schema, &format!("self.matches('^{regex}$')"), message);
}

fn require(schema: &mut Schema, rule: &str, message: &str) {
    add(schema, json!({"rule": rule, "message": message}));
}

pub fn require_at(schema: &mut Schema, field: &str, rule: &str, message: &str) {
    add(
        schema,
        json!({"rule": rule, "message": message, "fieldPath": field}),
    );
}

fn add(schema: &mut Schema, rule: Value) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations");
    if let Value::Array(rules) = rules.or_insert(json!([])) {
        rules.push(rule);
    }
}
