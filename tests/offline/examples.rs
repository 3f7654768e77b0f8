//! What a user who copies an example may rely on.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::Value;

use crate::support::{repository, unstarve};

/// The objects of each example whose file name starts with `prefix`.
fn examples(prefix: &str) -> BTreeMap<String, Vec<Value>> {
    let mut examples = BTreeMap::new();
    for entry in fs::read_dir(repository().join("examples")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if name.starts_with(prefix) && name.ends_with(".yaml") {
            let text = fs::read_to_string(&path).unwrap();
            let documents = serde_yaml::Deserializer::from_str(&text);
            let objects = documents.map(|document| Value::deserialize(document).unwrap());
            examples.insert(name.to_owned(), objects.collect());
        }
    }
    assert!(!examples.is_empty());
    examples
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {objects:?}"))
}

#[test]
fn every_example_is_listed_and_only_observes() {
    let list = fs::read_to_string(repository().join("examples/README.md")).unwrap();
    for (file, objects) in examples("") {
        assert!(list.contains(&format!("({file})")), "{file} is not listed");
        for policy in objects
            .iter()
            .filter(|object| object["kind"] == "StarvationPolicy")
        {
            assert_eq!(policy["spec"]["mode"], "Observe", "{file}");
        }
    }
}

#[test]
fn every_runtimes_objects_fit_together() {
    for (file, objects) in examples("runtime-") {
        let [workload, service, ingress, policy] =
            ["Deployment", "Service", "Ingress", "StarvationPolicy"]
                .map(|kind| of_kind(&objects, kind));
        let (pod, policy) = (&workload["spec"]["template"], &policy["spec"]);
        let service_name = &service["metadata"]["name"];
        let backend = &ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"];
        for (reference, referent) in [
            (&policy["targetRef"]["name"], &workload["metadata"]["name"]),
            (&policy["ingress"]["targetRefs"][0]["name"], service_name),
            (&backend["service"]["name"], service_name),
            (&service["spec"]["selector"], &pod["metadata"]["labels"]),
        ] {
            assert_eq!(reference, referent, "{file}");
        }
        let port = &pod["metadata"]["annotations"]["prometheus.io/port"];
        let declared = format!(r#""containerPort":{}"#, port.as_str().unwrap());
        assert!(pod["spec"].to_string().contains(&declared), "{file}");
        // Each deploy would otherwise take the added replicas away.
        assert!(workload["spec"]["replicas"].is_null(), "{file}");
    }
}

#[test]
fn every_runtime_stops_gracefully_and_has_no_probe_in_its_callers_queue() {
    for (file, objects) in examples("runtime-") {
        let pod = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"];
        let served = &of_kind(&objects, "Service")["spec"]["ports"][0]["targetPort"];
        let grace = pod["terminationGracePeriodSeconds"].as_u64();
        assert!(grace > Some(30), "{file}");
        for container in pod["containers"].as_array().unwrap() {
            assert!(container["lifecycle"]["preStop"].is_object(), "{file}");
            for probe in [&container["readinessProbe"], &container["livenessProbe"]] {
                for port in [&probe["httpGet"]["port"], &probe["tcpSocket"]["port"]] {
                    assert!(port != served && !port.is_number(), "{file}");
                }
            }
        }
    }
}

#[test]
fn the_settings_that_are_shown_as_comments_are_valid() {
    for file in ["runtime-dotnet.yaml", "runtime-tomcat.yaml"] {
        let mut text = fs::read_to_string(repository().join("examples").join(file)).unwrap();
        for field in ["stacks:", "eviction:"] {
            let comment = format!("\n  # {field}");
            assert!(text.contains(&comment), "{file} lacks {field}");
            text = text.replace(&comment, &format!("\n  {field}"));
        }
        let policy = tempfile::NamedTempFile::new().unwrap();
        fs::write(&policy, text).unwrap();
        let outcome = unstarve(&["check", "-f", policy.path().to_str().unwrap()]);
        assert_eq!(outcome.code, 0, "{file}: {}", outcome.stdout);
    }
}

#[test]
fn the_windows_example_has_the_exporters_configuration() {
    let objects = &examples("runtime-")["runtime-dotnet-framework.yaml"];
    let embedded = of_kind(objects, "ConfigMap")["data"]["config.yaml"].as_str();
    let file = fs::read_to_string(repository().join("examples/windows-exporter/config.yaml"));
    let parse = |text: &str| serde_yaml::from_str::<Value>(text).unwrap();
    assert_eq!(parse(embedded.unwrap()), parse(&file.unwrap()));
}
