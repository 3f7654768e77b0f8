//! One of the lab's servers as a Deployment, a Service and an Ingress, with no metrics and no example.

use serde_json::{Value, json};

use super::{Namespace, load_image};

/// All three objects have one name, and the Ingress has the host `NAME.lab`.
pub struct PlainService {
    name: String,
    deployment: Value,
}

impl PlainService {
    /// `image` is one that `tests/lab/servers/build` names.
    pub async fn new(name: &str, image: &str) -> Self {
        load_image(&["server", image]).await;
        let container = json!({
            "name": "app",
            "image": format!("lab.local/{image}:1"),
            "ports": [{"name": "http", "containerPort": 8080}],
            "resources": {"requests": {"cpu": "20m"}},
            "readinessProbe": {"tcpSocket": {"port": "http"}, "periodSeconds": 2},
            // Traefik goes on routing to a pod for a moment after its deletion.
            "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
        });
        let pod = json!({
            "terminationGracePeriodSeconds": 10,
            "automountServiceAccountToken": false,
            "containers": [container],
        });
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
            },
        });
        let name = name.into();
        Self { name, deployment }
    }

    pub fn set_replicas(&mut self, replicas: u32) {
        self.deployment["spec"]["replicas"] = json!(replicas);
    }

    pub fn pod(&mut self) -> &mut Value {
        &mut self.deployment["spec"]["template"]["spec"]
    }

    pub fn container(&mut self) -> &mut Value {
        &mut self.deployment["spec"]["template"]["spec"]["containers"][0]
    }

    /// Annotates the pods.
    pub fn annotate(&mut self, key: &str, value: &str) {
        self.deployment["spec"]["template"]["metadata"]["annotations"][key] = json!(value);
    }

    /// Creates the objects, and does not wait.
    pub async fn apply(&self, ns: &Namespace) {
        let name = &self.name;
        ns.apply(&self.deployment.to_string()).await;
        ns.apply(&format!(
            "
apiVersion: v1
kind: Service
metadata: {{name: {name}}}
spec:
  selector: {{app: {name}}}
  ports: [{{port: 80, targetPort: http}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{name: {name}}}
spec:
  rules:
    - host: {name}.lab
      http:
        paths: [{{path: /, pathType: Prefix, backend: {{service: {{name: {name}, port: {{number: 80}}}}}}}}]
"
        ))
        .await;
    }
}

/// Whether a policy's status says that queue probes measure the wait.
pub fn is_probed(policy: &Value) -> bool {
    let mut sources = policy["status"]["sources"].as_array().into_iter().flatten();
    sources.any(|source| source["source"] == "Probes" && source["signals"][0] == "queueWait")
}
