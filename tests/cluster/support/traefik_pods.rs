//! Traefik as users run it: a Deployment with the labels, ports and arguments that version 41 of its
//! official chart gives a release named `traefik`.

use std::net::SocketAddr;

use serde_json::json;

use super::http::Connection;
use super::{Namespace, Traefik, ensure, eventually, load_image, promql, secs};

/// A Deployment, a Service and a ServiceAccount, all named `traefik`. As with the chart, it serves every
/// namespace unless told otherwise, and has no router metrics.
#[derive(Clone)]
pub struct TraefikPods {
    version: &'static str,
    replicas: u32,
    cpu_request: &'static str,
    args: Vec<String>,
}

impl TraefikPods {
    pub fn new() -> Self {
        Self {
            version: "3.7.1",
            replicas: 1,
            cpu_request: "20m",
            args: Vec::new(),
        }
    }

    /// One that `tests/lab/packages` lists. The image is `lab.local/traefik:vVERSION`.
    pub fn version(mut self, version: &'static str) -> Self {
        self.version = version;
        self
    }

    pub fn replicas(mut self, replicas: u32) -> Self {
        self.replicas = replicas;
        self
    }

    pub fn cpu_request(mut self, quantity: &'static str) -> Self {
        self.cpu_request = quantity;
        self
    }

    /// Goes after the chart's arguments, as its `additionalArguments` do.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Serves the routes of `ns` alone, so that other tests' changes do not reset its limiters.
    pub fn watching(self, ns: &Namespace) -> Self {
        self.arg(format!("--providers.kubernetescrd.namespaces={ns}"))
            .arg(format!("--providers.kubernetesingress.namespaces={ns}"))
    }

    /// Returns once the pods are ready and scraped, as the job `pods`. The address is the Service's.
    pub async fn deploy(&self, ns: &Namespace) -> Traefik {
        load_image(&["traefik", self.version]).await;
        ns.apply(&self.manifest(ns)).await;
        ns.wait_until_ready("traefik").await;

        let service = ns.get("Service", "traefik").await;
        let ip = service["spec"]["clusterIP"].as_str().unwrap();
        let address = SocketAddr::new(ip.parse().unwrap(), 80);
        eventually("Traefik's Service answers", secs(60), async || {
            let opened = tokio::time::timeout(secs(2), Connection::open(address)).await;
            ensure(matches!(opened, Ok(Ok(_))), "no connection")
        })
        .await;
        let scraped = format!(r#"sum(up{{namespace="{ns}",pod=~"traefik-.*"}})"#);
        eventually(&scraped, secs(120), async || {
            let pods = promql(&scraped).await.unwrap_or_default();
            ensure(pods == f64::from(self.replicas), pods)
        })
        .await;
        Traefik::at(address)
    }

    /// The IngressClass of a release in the namespace `traefik`. Without it, an operator with default
    /// settings does not trust that namespace.
    pub fn ingress_class() -> serde_json::Value {
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "IngressClass",
            "metadata": {"name": "traefik", "annotations": {"meta.helm.sh/release-namespace": "traefik"}},
            "spec": {"controller": "traefik.io/ingress-controller"},
        })
    }

    pub fn args(&self, ns: &str) -> Vec<String> {
        let of_the_chart = [
            "--entryPoints.metrics.address=:9100/tcp",
            "--entryPoints.traefik.address=:8080/tcp",
            "--entryPoints.web.address=:8000/tcp",
            "--entryPoints.websecure.address=:8443/tcp",
            "--api.dashboard=true",
            "--ping=true",
            "--metrics.prometheus=true",
            "--metrics.prometheus.entrypoint=metrics",
            "--providers.kubernetescrd",
            "--providers.kubernetescrd.allowEmptyServices=true",
            "--providers.kubernetesingress",
            "--providers.kubernetesingress.allowEmptyServices=true",
            &format!("--providers.kubernetesingress.ingressendpoint.publishedservice={ns}/traefik"),
            "--entryPoints.websecure.http.tls=true",
            "--log.level=INFO",
        ];
        let mut args = of_the_chart.map(String::from).to_vec();
        args.push("--global.checkNewVersion=false".into());
        args.extend_from_slice(&self.args);
        args
    }

    /// It leaves out the chart's default IngressClass, which would be written into every test's Ingresses.
    fn manifest(&self, ns: &Namespace) -> String {
        let Self {
            version,
            replicas,
            cpu_request,
            ..
        } = self;
        let args = json!(self.args(ns.name()));
        let selector = json!({
            "app.kubernetes.io/name": "traefik",
            "app.kubernetes.io/instance": format!("traefik-{ns}"),
        });
        let mut labels = selector.clone();
        labels["app.kubernetes.io/managed-by"] = json!("Helm");
        labels["helm.sh/chart"] = json!("traefik-41.3.0");
        format!(
            "
apiVersion: v1
kind: ServiceAccount
metadata: {{name: traefik, labels: {labels}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: traefik-{ns}, labels: {labels}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lab-traefik}}
subjects: [{{kind: ServiceAccount, name: traefik, namespace: {ns}}}]
---
apiVersion: v1
kind: Service
metadata: {{name: traefik, labels: {labels}}}
spec:
  type: LoadBalancer
  selector: {selector}
  ports:
    - {{name: web, port: 80, targetPort: web}}
    - {{name: websecure, port: 443, targetPort: websecure}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: traefik, labels: {labels}}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {selector}}}
  template:
    metadata:
      labels: {labels}
      annotations: {{prometheus.io/scrape: 'true', prometheus.io/port: '9100', prometheus.io/path: /metrics}}
    spec:
      serviceAccountName: traefik
      terminationGracePeriodSeconds: 1
      securityContext: {{runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532}}
      containers:
        - name: traefik
          image: lab.local/traefik:v{version}
          args: {args}
          env:
            - {{name: USER, value: traefik}}
            # On a small machine, idle threads and frequent collections cost the most.
            - {{name: GOMAXPROCS, value: '1'}}
            - {{name: GOGC, value: '400'}}
          resources: {{requests: {{cpu: {cpu_request}}}}}
          ports:
            - {{name: metrics, containerPort: 9100}}
            - {{name: traefik, containerPort: 8080}}
            - {{name: web, containerPort: 8000}}
            - {{name: websecure, containerPort: 8443}}
          readinessProbe: {{httpGet: {{path: /ping, port: 8080}}, periodSeconds: 2, timeoutSeconds: 5}}
"
        )
    }
}
