//! What the tests deploy.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Namespace, Traefik, load_image};

/// A Deployment whose pods only sleep, in a container named `app`, labelled `app: NAME`.
pub fn idle_deployment(name: &str, replicas: u32) -> String {
    format!(
        "
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      # With no request, a pod on a busy node can take minutes to start.
      containers: [{{name: app, image: 'lab.local/pause:1', resources: {{requests: {{cpu: 5m}}}}}}]
"
    )
}

/// The sample .NET service as a Deployment, a Service and an Ingress, all named `orders`, under the
/// host `NAMESPACE.lab`. By default a pod has 8 threads and blocks for 400 ms: 20 requests a second.
#[derive(Clone)]
pub struct Orders {
    replicas: u32,
    ready_after: u32,
    cpu_limit: &'static str,
    has_http_probes: bool,
    is_scraped: bool,
    paths: Vec<&'static str>,
    path_apart: Option<&'static str>,
    env: BTreeMap<&'static str, String>,
    front: Front,
}

/// What takes a pod's requests before the application does.
#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    Nothing,
    /// Nothing yet, but the Service names its port, so that one rollout can add the sidecar.
    NamedPort,
    /// unstarve's sidecar, for an operator that runs as a process beside the cluster.
    Sidecar,
    /// A plain HAProxy with this fixed `maxconn`, and a queue of 500 ms.
    FixedCap(u32),
}

const FIXED_CAP_CONTAINER: &str = "
        - name: cap
          image: lab.local/haproxy:1
          args: [-f, /etc/cap]
          resources: {requests: {cpu: 20m}}
          volumeMounts: [{name: cap, mountPath: /etc/cap}]
          lifecycle: {preStop: {sleep: {seconds: 3}}}
      volumes: [{name: cap, configMap: {name: cap}}]";

fn fixed_cap_config(cap: u32) -> String {
    let config = format!(
        "global
  nbthread 1
  maxconn 2000
listen orders
  mode http
  bind :8081
  timeout connect 1m
  timeout client 1h
  timeout server 1h
  timeout queue 500ms
  server orders 127.0.0.1:8080 maxconn {cap}
"
    );
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cap"}, "data": {"haproxy.cfg": config}}).to_string()
}

impl Orders {
    pub fn new() -> Self {
        Self {
            replicas: 2,
            ready_after: 0,
            cpu_limit: "500m",
            has_http_probes: false,
            is_scraped: true,
            paths: vec!["/"],
            path_apart: None,
            front: Front::Nothing,
            // Idle threads that spin would cost more CPU than the requests do.
            env: [("DOTNET_ThreadPool_UnfairSemaphoreSpinLimit", "0".into())].into(),
        }
    }

    pub fn replicas(mut self, replicas: u32) -> Self {
        self.replicas = replicas;
        self
    }

    /// The seconds from a pod's start to its first readiness probe.
    pub fn ready_after(mut self, seconds: u32) -> Self {
        self.ready_after = seconds;
        self
    }

    pub fn cpu_limit(mut self, quantity: &'static str) -> Self {
        self.cpu_limit = quantity;
        self
    }

    /// Readiness and liveness probes that need a thread of the pool, in place of one by TCP.
    pub fn http_probes(mut self) -> Self {
        self.has_http_probes = true;
        self
    }

    pub fn has_http_probes(&self) -> bool {
        self.has_http_probes
    }

    /// Leaves out the `prometheus.io` annotations.
    pub fn unscraped(mut self) -> Self {
        self.is_scraped = false;
        self
    }

    /// Another path of the Ingress, to the same Service.
    pub fn path(mut self, path: &'static str) -> Self {
        self.paths.push(path);
        self
    }

    /// Another path to the same Service, in an Ingress of its own.
    pub fn path_apart(mut self, path: &'static str) -> Self {
        self.path_apart = Some(path);
        self
    }

    pub fn behind(mut self, front: Front) -> Self {
        self.front = front;
        self
    }

    /// The threads of a pod, or `None` for .NET's default pool.
    pub fn threads(&self) -> Option<u32> {
        let threads = self
            .env
            .get("THREADS")
            .map_or(8, |text| text.parse().unwrap());
        (threads > 0).then_some(threads)
    }

    pub fn resting_replicas(&self) -> u32 {
        self.replicas
    }

    /// `tests/lab/orders/Settings.cs` lists the variables.
    pub fn env(mut self, name: &'static str, value: impl ToString) -> Self {
        self.env.insert(name, value.to_string());
        self
    }

    /// Returns once the pods are ready and the shared Traefik routes to them.
    pub async fn deploy(&self, ns: &Namespace) {
        self.deploy_behind(ns, &Traefik::shared()).await;
    }

    pub async fn deploy_behind(&self, ns: &Namespace, traefik: &Traefik) {
        self.apply(ns).await;
        ns.wait_until_ready("orders").await;
        traefik.wait_for_route(&format!("{ns}.lab")).await;
    }

    /// Creates the objects, and does not wait.
    pub async fn apply(&self, ns: &Namespace) {
        match self.front {
            Front::Nothing | Front::NamedPort => ns.apply(&self.workload()).await,
            Front::Sidecar => {
                // Adding the sidecar before there are pods saves a rollout.
                ns.apply(&self.clone().replicas(0).workload()).await;
                ns.add_sidecar("orders").await;
                ns.patch(
                    "Deployment",
                    "orders",
                    json!({"spec": {"replicas": self.replicas}}),
                )
                .await;
            }
            Front::FixedCap(cap) => {
                load_image(&["server", "haproxy"]).await;
                ns.apply(&fixed_cap_config(cap)).await;
                ns.apply(&self.workload()).await;
            }
        }
        Self::route(ns, "orders", &self.paths).await;
        if let Some(path) = self.path_apart {
            Self::route(ns, "apart", &[path]).await;
        }
    }

    async fn route(ns: &Namespace, name: &str, paths: &[&str]) {
        let backend = json!({"service": {"name": "orders", "port": {"number": 80}}});
        let path = |path| json!({"path": path, "pathType": "Prefix", "backend": backend});
        let paths = json!(paths.iter().map(path).collect::<Vec<_>>());
        ns.apply(&format!(
            "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{name: {name}}}
spec:
  rules:
    - host: {ns}.lab
      http:
        paths: {paths}
"
        ))
        .await;
    }

    /// The Deployment and the Service alone, for a test that brings its own route.
    pub fn workload(&self) -> String {
        let Self {
            replicas,
            ready_after,
            cpu_limit,
            has_http_probes,
            env,
            ..
        } = self;
        let healthz = "httpGet: {path: /healthz, port: 8080}";
        let (readiness, liveness) = match has_http_probes {
            true => (
                format!("{healthz}, periodSeconds: 5"),
                format!("livenessProbe: {{{healthz}}}"),
            ),
            false => (
                "tcpSocket: {port: 8080}, periodSeconds: 2".into(),
                String::new(),
            ),
        };
        let annotations = match self.is_scraped {
            true => "{prometheus.io/scrape: 'true', prometheus.io/port: '8080'}",
            false => "{}",
        };
        let env = env
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}));
        let env = json!(env.collect::<Vec<_>>());
        let (target_port, proxy) = match self.front {
            Front::Nothing => ("8080", ""),
            Front::NamedPort | Front::Sidecar => ("http", ""),
            Front::FixedCap(_) => ("8081", FIXED_CAP_CONTAINER),
        };
        format!(
            "
apiVersion: apps/v1
kind: Deployment
metadata: {{name: orders}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: orders}}}}
  template:
    metadata:
      labels: {{app: orders}}
      annotations: {annotations}
    spec:
      terminationGracePeriodSeconds: 10
      automountServiceAccountToken: false
      containers:
        - name: orders
          image: lab.local/orders:1
          env: {env}
          ports: [{{name: http, containerPort: 8080}}]
          resources:
            requests: {{cpu: 20m, memory: 32Mi}}
            limits: {{cpu: {cpu_limit}, memory: 512Mi}}
          readinessProbe: {{{readiness}, initialDelaySeconds: {ready_after}}}
          {liveness}
          # Traefik goes on routing to a pod for a moment after its deletion.
          lifecycle: {{preStop: {{sleep: {{seconds: 3}}}}}}{proxy}
---
apiVersion: v1
kind: Service
metadata: {{name: orders}}
spec:
  selector: {{app: orders}}
  ports: [{{port: 80, targetPort: {target_port}}}]
"
        )
    }
}
