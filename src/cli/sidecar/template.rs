//! The changes to a pod template, and their reversal.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    port::{ApplicationPort, PROBES},
    target::containers,
};
use crate::{
    cli::listing::Fields,
    ingress::pod_proxy::sidecar::{
        self, APPLICATION_PORT_NAME, CONFIG_FOLDER, CONTAINER, CONTROL_PORT, CONTROL_PORT_NAME,
        TRAFFIC_PORT,
    },
};

/// The names for a port that had none, by HTTP/1 and by HTTP/2.
const GIVEN_NAMES: [&str; 2] = ["unstarve-http", "unstarve-grpc"];
/// Annotations of the pod template that record what was added, so that it can be removed.
const ADDED_PORT: &str = "unstarve.io/added-port";
const ADDED_PAUSE: &str = "unstarve.io/added-pause";
const PROBE_PORT: &str = "unstarve.io/probe-port";

const PAUSE_SECONDS: u64 = 5;
/// `/dev/shm` is writable without an `emptyDir`, which would make `kubectl drain` refuse the pod.
const PID_FILE: &str = "/dev/shm/unstarve-proxy.pid";
/// The user `haproxy` of the official image. The kubelet cannot tell from a name that it is not root.
const USER: u32 = 99;

pub fn config_files() -> BTreeMap<&'static str, String> {
    let mut files = sidecar::files();
    files.insert("drain.sh", include_str!("drain.sh").into());
    files
}

/// The settings of a template's sidecar.
pub struct Installed {
    pub image: String,
    pub operator: String,
    pub application_port: String,
    /// The address on which HAProxy listens.
    pub listen: String,
    /// The name that the sidecar has taken from the application's port.
    pub port_name: String,
    pub config_map: String,
}

impl Installed {
    pub fn find(template: &Value) -> Option<Self> {
        let container = containers(template).find(|container| container["name"] == CONTAINER)?;
        let variable = |name| named(&container["env"], name)["value"].text().into();
        let mut ports = container["ports"].items();
        let traffic = ports.find(|port| port["containerPort"] == TRAFFIC_PORT)?;
        let volume = named(&template["spec"]["volumes"], CONTAINER);
        Some(Self {
            image: container["image"].text().into(),
            operator: variable("OPERATOR"),
            application_port: variable("APPLICATION_PORT"),
            listen: variable("LISTEN"),
            port_name: traffic["name"].text().into(),
            config_map: volume["configMap"]["name"].text().into(),
        })
    }

    fn container(&self, has_cpu_limit: bool) -> Value {
        let mut limits = json!({"memory": "256Mi"});
        // A quota on CPU limits refuses a pod in which one container has none.
        if has_cpu_limit {
            limits["cpu"] = "500m".into();
        }
        json!({
            "name": CONTAINER,
            "image": self.image,
            "restartPolicy": "Always",
            "command": ["haproxy", "-W", "-db", "-p", PID_FILE, "-f", CONFIG_FOLDER],
            "env": [
                {"name": "POD_IP", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}}},
                {"name": "APPLICATION_PORT", "value": self.application_port},
                {"name": "OPERATOR", "value": self.operator},
                {"name": "LISTEN", "value": self.listen},
            ],
            "ports": [
                {"name": self.port_name, "containerPort": TRAFFIC_PORT, "protocol": "TCP"},
                {"name": CONTROL_PORT_NAME, "containerPort": CONTROL_PORT, "protocol": "TCP"},
            ],
            // A startup probe would delay the application, and so every scale-out.
            "readinessProbe": {
                "httpGet": {"path": "/healthz", "port": CONTROL_PORT},
                "periodSeconds": 1,
                "timeoutSeconds": 3,
                "failureThreshold": 10,
            },
            "lifecycle": {"preStop": {"exec": {"command": ["sh", format!("{CONFIG_FOLDER}/drain.sh"), PID_FILE]}}},
            "resources": {"requests": {"cpu": "25m", "memory": "20Mi"}, "limits": limits},
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumeMounts": [{"name": CONTAINER, "mountPath": CONFIG_FOLDER, "readOnly": true}],
        })
    }

    /// Adds the sidecar to a template whose container at `index` has the port named `port_name`.
    pub fn add_to(&self, template: &mut Value, index: usize) {
        rename_port(template, &self.port_name, APPLICATION_PORT_NAME);
        let grace = template["spec"]["terminationGracePeriodSeconds"].as_u64();
        let application = &mut template["spec"]["containers"][index];
        let container = self.container(!application["resources"]["limits"]["cpu"].is_null());
        // The callers must have left the sidecar before the application stops listening.
        if application["lifecycle"]["preStop"].is_null()
            && grace.is_none_or(|grace| grace >= 2 * PAUSE_SECONDS)
        {
            application["lifecycle"]["preStop"] = json!({"sleep": {"seconds": PAUSE_SECONDS}});
            template["metadata"]["annotations"][ADDED_PAUSE] = application["name"].clone();
        }
        push(&mut template["spec"]["initContainers"], container);
        let volume = json!({"name": CONTAINER, "configMap": {"name": self.config_map}});
        push(&mut template["spec"]["volumes"], volume);
    }
}

/// The template as it was before it got the sidecar. A name that `name_port` gave stays.
pub fn without_sidecar(template: &Value) -> Value {
    let mut template = template.clone();
    let Some(installed) = Installed::find(&template) else {
        return template;
    };
    for list in ["initContainers", "containers", "volumes"] {
        remove_items(&mut template["spec"], list, |item| {
            item["name"] == CONTAINER
        });
    }
    rename_port(&mut template, APPLICATION_PORT_NAME, &installed.port_name);
    let paused = remove_nested(&mut template["metadata"], "annotations", ADDED_PAUSE);
    for container in items_mut(&mut template["spec"], "containers") {
        if paused.as_ref() == container.get("name") {
            remove_nested(container, "lifecycle", "preStop");
        }
    }
    template
}

/// Names a port that has no name, and declares the port if need be. Returns the name.
pub fn name_port(template: &mut Value, port: &ApplicationPort) -> &'static str {
    let name = GIVEN_NAMES[usize::from(port.is_http2)];
    let container = &mut template["spec"]["containers"][port.container];
    let declared = items_mut(container, "ports").find(|own| own["containerPort"] == port.number);
    if let Some(declared) = declared {
        declared["name"] = name.into();
    } else {
        let declared = json!({"name": name, "containerPort": port.number, "protocol": "TCP"});
        push(&mut container["ports"], declared);
        template["metadata"]["annotations"][ADDED_PORT] = name.into();
    }
    name
}

pub fn is_given_name(name: &Value) -> bool {
    GIVEN_NAMES.contains(&name.text())
}

/// Reverses `name_port`.
pub fn unname_port(template: &mut Value) {
    let added = remove_nested(&mut template["metadata"], "annotations", ADDED_PORT);
    for container in items_mut(&mut template["spec"], "containers") {
        remove_items(container, "ports", |port| {
            added.as_ref() == Some(&port["name"])
        });
        for port in items_mut(container, "ports").filter(|port| is_given_name(&port["name"])) {
            remove(port, "name");
        }
    }
}

/// Renames an application's port, with the probes and hooks that refer to the port by name.
fn rename_port(template: &mut Value, from: &str, to: &str) {
    let replace = |value: Option<&mut Value>| {
        if let Some(value) = value.filter(|value| value.as_str() == Some(from)) {
            *value = to.into();
        }
    };
    let annotations = template.pointer_mut("/metadata/annotations");
    replace(annotations.and_then(|annotations| annotations.get_mut(PROBE_PORT)));
    for container in items_mut(&mut template["spec"], "containers") {
        items_mut(container, "ports").for_each(|port| replace(port.get_mut("name")));
        for handler in PROBES
            .into_iter()
            .chain(["lifecycle/postStart", "lifecycle/preStop"])
        {
            for action in ["httpGet", "tcpSocket"] {
                replace(container.pointer_mut(&format!("/{handler}/{action}/port")));
            }
        }
    }
}

/// The item of a list that has this name, or `null`.
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.items().find(|item| item["name"] == name);
    found.unwrap_or(&Value::Null)
}

pub fn items_mut<'a>(parent: &'a mut Value, list: &str) -> std::slice::IterMut<'a, Value> {
    let list = parent.get_mut(list).and_then(Value::as_array_mut);
    list.map(|items| items.iter_mut()).unwrap_or_default()
}

fn push(list: &mut Value, item: Value) {
    *list = list.items().cloned().chain([item]).collect();
}

fn remove(parent: &mut Value, key: &str) -> Option<Value> {
    parent.as_object_mut()?.remove(key)
}

/// Removes a key from a map, and the map too if that empties it.
pub fn remove_nested(parent: &mut Value, map: &str, key: &str) -> Option<Value> {
    let removed = remove(parent.get_mut(map)?, key)?;
    if parent[map] == json!({}) {
        remove(parent, map);
    }
    Some(removed)
}

/// Removes items from a list, and the list too if that empties it.
fn remove_items(parent: &mut Value, list: &str, is_unwanted: impl Fn(&Value) -> bool) {
    if let Some(Value::Array(items)) = parent.get_mut(list) {
        items.retain(|item| !is_unwanted(item));
        if items.is_empty() {
            remove(parent, list);
        }
    }
}
