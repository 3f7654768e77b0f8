//! How an object differs from its twin in a namespace with no operator.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What may differ through no act of the operator's.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    /// An autoscaler has had the Deployment `orders`. The lab's has no metrics, and never scales in.
    pub replicas: bool,
    /// The last deploy was of saved manifests, and kubectl's copy of those has the limit in it.
    pub last_applied: bool,
    /// Who owns which field.
    pub ownership: bool,
}

/// One line for each value that differs.
pub fn differences(operated: &Value, control: &Value, tolerance: Tolerance) -> Vec<String> {
    let mut lines = Vec::new();
    let [operated, control] = [operated, control].map(|object| comparable(object, tolerance));
    compare("", Some(&operated), Some(&control), &mut lines);
    lines
}

fn compare(path: &str, operated: Option<&Value>, control: Option<&Value>, lines: &mut Vec<String>) {
    if let (Some(Value::Object(operated)), Some(Value::Object(control))) = (operated, control) {
        for key in operated
            .keys()
            .chain(control.keys())
            .collect::<BTreeSet<_>>()
        {
            compare(
                &format!("{path}/{key}"),
                operated.get(key),
                control.get(key),
                lines,
            );
        }
    } else if operated != control {
        let [operated, control] =
            [operated, control].map(|v| v.map_or("absent".into(), Value::to_string));
        lines.push(format!(
            "{path} is {operated}, and with no operator {control}"
        ));
    }
}

fn comparable(object: &Value, tolerance: Tolerance) -> Value {
    let namespace = object["metadata"]["namespace"].as_str().expect("an object");
    let text = object.to_string().replace(namespace, "NAMESPACE");
    let mut object: Value = serde_json::from_str(&text).unwrap();
    let tolerates_replicas = tolerance.replicas
        && object["kind"] == "Deployment"
        && object["metadata"]["name"] == "orders";

    remove(&mut object, &["status"]);
    remove(&mut object["spec"], &["clusterIP", "clusterIPs"]);
    if tolerates_replicas {
        remove(&mut object["spec"], &["replicas"]);
    }
    let metadata = &mut object["metadata"];
    remove(
        metadata,
        &["uid", "resourceVersion", "generation", "creationTimestamp"],
    );
    // The Deployment controller skips a revision that it was too slow to see.
    remove(
        &mut metadata["annotations"],
        &["deployment.kubernetes.io/revision"],
    );
    if let Some(copy) = metadata["annotations"].get_mut(LAST_APPLIED) {
        *copy = match tolerance.last_applied {
            true => Value::Null,
            false => serde_json::from_str(copy.as_str().unwrap()).unwrap(),
        };
    }
    metadata["managedFields"] = match tolerance.ownership {
        true => Value::Null,
        false => owners(&metadata["managedFields"], tolerates_replicas),
    };
    object
}

/// The fields of each manager. Their order and times depend on when each last wrote.
fn owners(entries: &Value, tolerates_replicas: bool) -> Value {
    let mut owners = Map::new();
    for entry in entries.as_array().expect("managedFields") {
        let is_the_hpas = entry["manager"] == "kube-controller-manager"
            && entry["fieldsV1"] == json!({"f:spec": {"f:replicas": {}}});
        if entry["subresource"] == "status" || (tolerates_replicas && is_the_hpas) {
            continue;
        }
        let mut fields = entry["fieldsV1"].clone();
        if tolerates_replicas {
            // A client-side apply owns the default too, until the HPA first writes.
            remove(&mut fields["f:spec"], &["f:replicas"]);
        }
        let key =
            ["manager", "operation", "apiVersion", "subresource"].map(|key| entry[key].as_str());
        owners.insert(
            key.into_iter().flatten().collect::<Vec<_>>().join(" "),
            fields,
        );
    }
    Value::Object(owners)
}

fn remove(object: &mut Value, keys: &[&str]) {
    if let Value::Object(fields) = object {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
