//! Renders the chart with the real Helm, for the tests in this folder.

mod alerts;
mod examples;
mod network_policy;
mod rights;
mod values;

use std::{collections::BTreeSet, fs, process::Command};

use serde::Deserialize;
use serde_json::{Value, json};

fn run(command: &mut Command) -> Result<String, String> {
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    if output.status.success() {
        Ok(stdout)
    } else {
        Err(stdout + &stderr)
    }
}

fn helm(arguments: &[&str], values: &Value) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new("helm");
    helm.args(arguments)
        .args(["unstarve", "charts/unstarve", "--namespace=ops"]);
    run(helm.arg("--values").arg(file.path()))
}

struct Rendered(Vec<Value>);

impl Rendered {
    fn with(values: Value) -> Self {
        Self::by(&["template"], values)
    }

    fn by(arguments: &[&str], values: Value) -> Self {
        let text = helm(arguments, &values).unwrap();
        let documents = serde_yaml::Deserializer::from_str(&text);
        Self(
            documents
                .map(|document| Value::deserialize(document).unwrap())
                .collect(),
        )
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0
            .iter()
            .filter(|object| object["kind"] == kind)
            .collect()
    }

    fn pod(&self) -> &Value {
        &self.all("Deployment")[0]["spec"]["template"]["spec"]
    }

    fn config(&self) -> Value {
        let text = &self.all("ConfigMap")[0]["data"]["config.yaml"];
        serde_yaml::from_str(text.as_str().unwrap()).unwrap()
    }

    fn egress(&self) -> &[Value] {
        let rules = &self.all("NetworkPolicy")[0]["spec"]["egress"];
        rules.as_array().unwrap()
    }

    fn role_namespaces(&self) -> BTreeSet<&str> {
        let roles = self.all("Role").into_iter();
        roles
            .filter_map(|role| role["metadata"]["namespace"].as_str())
            .collect()
    }

    /// Every right of the operator's, such as `patch services`.
    fn rights(&self) -> BTreeSet<String> {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let mut rights = BTreeSet::new();
        let labels = |role: &Value| role["metadata"]["labels"].to_string();
        let own = self
            .0
            .iter()
            .filter(|role| !labels(role).contains("aggregate-to"));
        for rule in own.flat_map(|role| list(&role["rules"])) {
            for verb in list(&rule["verbs"]) {
                let right = |resource: Value| format!("{verb} {resource}").replace('"', "");
                rights.extend(list(&rule["resources"]).into_iter().map(right));
            }
        }
        rights
    }
}

fn only_providers(enabled: &[&str]) -> Value {
    let mut values = json!({});
    for provider in ["traefik", "envoyGateway", "istio", "ingressNginx"] {
        values["providers"][provider]["enabled"] = json!(enabled.contains(&provider));
    }
    values
}

/// The least that a release needs to be confined to `shop`.
fn confined() -> Value {
    json!({"namespaces": ["shop"], "providers": {"traefik": {"pods": {"namespace": "traefik"}}}})
}
