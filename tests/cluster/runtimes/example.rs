//! One of `examples/runtime-*.yaml` at work, with the lab's images in place of its own.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

/// The examples leave CPU to the user, and a pod with no request can take minutes to start.
const CPU_DEFAULTS: &str = "
apiVersion: v1
kind: LimitRange
metadata: {name: cpu}
spec: {limits: [{type: Container, defaultRequest: {cpu: 10m}, default: {cpu: 1}}]}
";

pub struct Example {
    /// As in `examples/runtime-NAME.yaml`.
    pub runtime: &'static str,
    /// The lab's image for each container, sidecars first.
    pub images: &'static [&'static str],
    /// Part of the name of the metrics that are to be found.
    pub family: &'static str,
    /// The requests that one pod can answer in a second.
    pub capacity: f64,
}

/// The operator's only source.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Direct,
    Prometheus,
}

pub struct Deployed {
    _operator: Operator,
    traefik: Traefik,
    pub ns: Namespace,
    /// Of each of the example's objects.
    pub name: String,
    /// As the example has it, and not yet applied.
    pub policy: Value,
    host: String,
}

impl Example {
    /// Applies all of the example but its policy, and gives that policy.
    pub async fn apply_workload(&self, ns: &Namespace) -> Value {
        let file = repository().join(format!("examples/runtime-{}.yaml", self.runtime));
        let text = std::fs::read_to_string(file).unwrap();
        let documents = serde_yaml::Deserializer::from_str(&text);
        let mut objects: Vec<_> =
            (documents.map(|document| Value::deserialize(document).unwrap())).collect();
        let policy = objects.pop().unwrap();
        ns.apply(CPU_DEFAULTS).await;
        for mut object in objects {
            if let Some(pod) = object.pointer_mut("/spec/template/spec") {
                self.replace_images(pod).await;
            }
            ns.apply(&object.to_string()).await;
        }
        policy
    }

    pub async fn deploy(&self, source: Source) -> Deployed {
        let ns = Namespace::new(&format!("{}-{source:?}", self.runtime).to_lowercase()).await;
        let policy = self.apply_workload(&ns).await;
        let name = policy["metadata"]["name"].as_str().unwrap().to_owned();
        let (traefik, operator) = match source {
            Source::Direct => {
                let traefik = Traefik::stock(&ns);
                let page = format!("http://{}/metrics", traefik.instance());
                let config = json!({"providers": {"traefik": {"metricsUrls": [page]}}});
                let operator = Operator::start_with_config(&ns, &config.to_string()).await;
                (traefik, operator)
            }
            Source::Prometheus => {
                let sources = json!({"default": {"url": prometheus_url()}});
                let config = json!({"direct": {"enabled": false}, "sources": sources});
                let operator = Operator::start_with_config(&ns, &config.to_string()).await;
                (Traefik::start(&ns).await, operator)
            }
        };
        ns.wait_until_ready(&name).await;
        let ingress = ns.get("Ingress", &name).await;
        let host = ingress["spec"]["rules"][0]["host"].as_str().unwrap().into();
        Deployed {
            _operator: operator,
            traefik,
            ns,
            name,
            policy,
            host,
        }
    }

    async fn replace_images(&self, pod: &mut Value) {
        let mut images = self.images.iter();
        for list in ["initContainers", "containers"] {
            let containers = pod.get_mut(list).and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten() {
                let image = images.next().expect("an image for each container");
                // The lab has its sample service from the start.
                if *image != "orders" {
                    load_image(&["server", image]).await;
                }
                container["image"] = json!(format!("lab.local/{image}:1"));
            }
        }
    }
}

impl Deployed {
    pub async fn wait_for_route(&self) {
        self.traefik.wait_for_route(&self.host).await;
    }

    pub fn load(&self) -> Load {
        Load::to_host(self.traefik.address(), &self.host)
    }

    pub async fn apply_policy(&self) {
        self.ns.apply(&self.policy.to_string()).await;
    }

    pub async fn change_policy(&self, spec: Value) {
        let patch = json!({"spec": spec});
        self.ns.patch("StarvationPolicy", &self.name, patch).await;
    }

    pub async fn wait_for_status(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let wanted = |policy: &Value| wanted(&policy["status"]);
        let waiting = (self.ns).wait_for("StarvationPolicy", &self.name, what, secs(120), wanted);
        waiting.await["status"].take()
    }
}
