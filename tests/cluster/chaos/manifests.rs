//! What the team keeps in Git.

use serde_json::{Value, json};

use super::kubelet::SCHEDULER;

/// Below what the operator asks for in the end.
pub const MOST_REPLICAS: u32 = 3;

/// Two Deployments, and a Service that an Ingress and an IngressRoute lead to.
#[derive(Clone, Debug)]
pub struct Manifests {
    pub replicas: Option<u32>,
    pub autoscaler: Option<Autoscaler>,
    /// Of the pod template.
    pub revision: u32,
    /// Whether the Service and the routes have a middleware without which requests are refused.
    pub has_auth: bool,
    pub has_second_route: bool,
    pub has_second_middleware: bool,
}

#[derive(Clone, Debug)]
pub struct Autoscaler {
    pub kind: &'static str,
    pub minimum: u32,
}

impl Manifests {
    pub fn objects(&self, namespace: &str) -> Vec<Value> {
        let mut objects = vec![
            deployment("orders", self.replicas, self.revision),
            deployment("cart", Some(1), 0),
            self.service(namespace),
            self.ingress(namespace),
            self.ingress_route(namespace),
        ];
        objects.extend(self.autoscaler.as_ref().map(Autoscaler::object));
        objects
    }

    /// The replicas, or the autoscaler's minimum.
    pub fn count(&mut self) -> Option<&mut u32> {
        let minimum = self
            .autoscaler
            .as_mut()
            .map(|autoscaler| &mut autoscaler.minimum);
        minimum.or(self.replicas.as_mut())
    }

    fn middlewares(&self, auth: &'static str) -> Vec<&'static str> {
        let auth = self.has_auth.then_some(auth);
        let second = self.has_second_middleware.then_some("trace");
        auth.into_iter().chain(second).collect()
    }

    fn paths(&self) -> &[&str] {
        &["/", "/admin"][..1 + usize::from(self.has_second_route)]
    }

    fn annotate(&self, object: &mut Value, namespace: &str, place: &'static str) {
        let names = self.middlewares(place).into_iter();
        let names: Vec<_> = names
            .map(|name| format!("{namespace}-{name}@kubernetescrd"))
            .collect();
        if !names.is_empty() {
            let key = format!("traefik.ingress.kubernetes.io/{place}.middlewares");
            object["metadata"]["annotations"][key] = json!(names.join(","));
        }
    }

    fn service(&self, namespace: &str) -> Value {
        let spec = json!({"ports": [{"name": "http", "port": 80}]});
        let mut service = object("v1", "Service", "orders", spec);
        self.annotate(&mut service, namespace, "service");
        service
    }

    fn ingress(&self, namespace: &str) -> Value {
        let backend = json!({"service": {"name": "orders", "port": {"number": 80}}});
        let path = |path| json!({"path": path, "pathType": "Prefix", "backend": backend});
        let paths: Vec<_> = self.paths().iter().map(path).collect();
        let rule = json!({"host": format!("ingress.{namespace}.lab"), "http": {"paths": paths}});
        let spec = json!({"rules": [rule]});
        let mut ingress = object("networking.k8s.io/v1", "Ingress", "orders", spec);
        self.annotate(&mut ingress, namespace, "router");
        ingress
    }

    fn ingress_route(&self, namespace: &str) -> Value {
        let route = |path| {
            let mut route = json!({
                "kind": "Rule",
                "match": format!("Host(`route.{namespace}.lab`) && PathPrefix(`{path}`)"),
                "services": [{"name": "orders", "port": 80}],
            });
            let names = self.middlewares("router");
            if !names.is_empty() {
                route["middlewares"] = names.iter().map(|name| json!({"name": name})).collect();
            }
            route
        };
        let spec = json!({"routes": self.paths().iter().map(route).collect::<Value>()});
        object("traefik.io/v1alpha1", "IngressRoute", "orders", spec)
    }
}

impl Autoscaler {
    fn object(&self) -> Value {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "orders"});
        let (api_version, spec) = match self.kind {
            "ScaledObject" => (
                "keda.sh/v1alpha1",
                json!({
                    "scaleTargetRef": target,
                    "minReplicaCount": self.minimum,
                    "maxReplicaCount": 9,
                    "triggers": [{"type": "cpu", "metadata": {"value": "60"}}],
                }),
            ),
            _ => (
                "autoscaling/v2",
                json!({"scaleTargetRef": target, "minReplicas": self.minimum, "maxReplicas": 9}),
            ),
        };
        object(api_version, self.kind, "orders", spec)
    }
}

/// The team's Middlewares, each of which sets a header of its own name. They are there before any
/// deploy: Traefik answers 404 if it happens to see a reference before its Middleware.
pub fn middlewares() -> [Value; 3] {
    ["service", "router", "trace"].map(|name| {
        let spec = json!({"headers": {"customRequestHeaders": {name: "passed"}}});
        object("traefik.io/v1alpha1", "Middleware", name, spec)
    })
}

fn deployment(name: &str, replicas: Option<u32>, revision: u32) -> Value {
    let mut spec = json!({
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {
                "schedulerName": SCHEDULER,
                "automountServiceAccountToken": false,
                "containers": [{"name": "app", "image": format!("lab.local/{name}:{revision}")}],
            },
        },
    });
    if let Some(replicas) = replicas {
        spec["replicas"] = json!(replicas);
    }
    object("apps/v1", "Deployment", name, spec)
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
