//! A namespace with a workload named `orders`, and readings that the test dictates.

use std::ops::Deref;

use axum::Router;
use serde_json::{Value, json};

use crate::support::*;

pub const POLICY: &str = "StarvationPolicy";
pub const ATTACHMENT: &str = "traefik.ingress.kubernetes.io/router.middlewares";
/// How long anything may take on a machine that runs many tests at once.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(90);

pub struct Scene {
    pub ns: Namespace,
    pub script: Script,
}

impl Scene {
    /// A scene with healthy readings and no workload.
    pub async fn empty(name: &str) -> Self {
        Self::within(Namespace::new(name).await).await
    }

    pub async fn within(ns: Namespace) -> Self {
        let script = Script::start(&ns).await;
        script.play(&[HEALTHY, &traffic(10.0, 10.0)].concat());
        Self { ns, script }
    }

    /// A scene with a Deployment of two ready pods.
    pub async fn new(name: &str) -> Self {
        let scene = Self::empty(name).await;
        scene.run_two_pods("Deployment").await;
        scene
    }

    /// Applies [`workload`], and gives a node to its first two pods.
    pub async fn run_two_pods(&self, kind: &str) {
        self.apply(&workload(2).replace("Deployment", kind)).await;
        self.run_pods(kind, "orders", 2).await;
    }

    /// Gives a node to every pod that no scheduler places, until a workload has `count` ready.
    pub async fn run_pods(&self, kind: &str, name: &str, count: u32) {
        let nodes = self.list("Node").await;
        let node = nodes.iter().find(|node| node["spec"]["taints"].is_null());
        let target = json!({"name": node.expect("a ready node")["metadata"]["name"]});
        eventually("the pods are ready", PATIENCE, async || {
            for pod in self.list("Pod").await {
                if pod["spec"]["schedulerName"] == "nobody" && pod["spec"]["nodeName"].is_null() {
                    let name = pod["metadata"]["name"].as_str().unwrap();
                    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target});
                    let (pods, params) = (self.api("Pod").await, Default::default());
                    let _: kube::Result<Value> = pods.create_subresource("binding", name, &params, &binding).await;
                }
            }
            let status = &self.get(kind, name).await["status"];
            ensure(status["readyReplicas"] == count, status)
        })
        .await;
    }

    /// Like [`Self::new`], with a Service and an Ingress that lead to a server of the test's own.
    pub async fn routed(name: &str) -> Self {
        let scene = Self::new(name).await;
        let (address, _) = serve(Router::new().fallback(async || "ok")).await;
        let (ns, ip, port) = (&scene.ns, address.ip(), address.port());
        ns.apply(SERVICE).await;
        ns.apply(&format!(
            "
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: orders, labels: {{kubernetes.io/service-name: orders}}}}
addressType: IPv4
ports: [{{name: http, port: {port}}}]
endpoints: [{{addresses: [{ip}], conditions: {{ready: true, serving: true}}}}]
"
        ))
        .await;
        ns.apply(&ingress(ns)).await;
        scene
    }

    /// Plays starvation. Its traffic calls for four replicas, which is also the step that the
    /// operator takes if it has not read the traffic yet.
    pub fn starve(&self) {
        self.script.play(&[STARVED, &traffic(15.0, 10.0)].concat());
    }

    pub fn recover(&self) {
        self.script.play(&[HEALTHY, &traffic(2.0, 2.0)].concat());
    }

    /// Applies the policy `orders`, and returns once it has been found healthy.
    pub async fn watch_over(&self, spec: Value) {
        self.apply(&policy("orders", spec)).await;
        self.wait_for_verdict("orders", "Healthy", PATIENCE).await;
    }

    /// A scene in an episode, with a limit in force and replicas added. Also returns the replica
    /// count.
    pub async fn mid_episode(name: &str) -> (Self, Operator, u64) {
        let scene = Self::routed(name).await;
        let operator = Operator::start(&scene).await;
        scene.watch_over(both_remedies()).await;
        scene.starve();
        let replicas = scene.until_scaled_out("Deployment").await;
        scene.until_limited().await;
        (scene, operator, replicas)
    }

    /// Changes the pod template of the Deployment, which starts a rollout.
    pub async fn patch_template(&self, template: Value) {
        let patch = json!({"spec": {"template": template}});
        self.patch("Deployment", "orders", patch).await;
    }

    pub async fn edit(&self, spec: Value) {
        self.patch(POLICY, "orders", json!({"spec": spec})).await;
    }

    pub async fn until(&self, kind: &str, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.wait_for(kind, "orders", what, PATIENCE, wanted).await
    }

    /// Waits until the workload has more than two replicas, and returns the count.
    pub async fn until_scaled_out(&self, kind: &str) -> u64 {
        let replicas = |object: &Value| object["spec"]["replicas"].as_u64().unwrap();
        replicas(&self.until(kind, "scaled out", |o| replicas(o) > 2).await)
    }

    pub async fn until_replicas(&self, kind: &str, count: u64) {
        let what = format!("{count} replicas");
        self.until(kind, &what, |o| o["spec"]["replicas"] == count)
            .await;
    }

    /// Waits until the condition has this reason, and returns its message.
    pub async fn until_reason(&self, kind: &str, reason: &str) -> String {
        until_reason(&self.ns, "orders", kind, reason).await
    }

    pub async fn until_limited(&self) {
        self.until("Ingress", "limited", is_limited).await;
        self.until_reason("RateLimited", "LimitInForce").await;
    }

    pub async fn until_gone(&self, kind: &str) {
        self.until(kind, "gone", Value::is_null).await;
    }

    pub async fn stays_at(&self, count: u64, seconds: u32) {
        consistently(&format!("{count} replicas"), secs(seconds), async || {
            let replicas = self.replicas("orders").await;
            ensure(replicas == count, replicas)
        })
        .await;
    }

    pub async fn until_ingress_is_clean(&self) {
        self.until("Ingress", "clean", |ingress| !is_limited(ingress))
            .await;
        eventually("no Middleware is left", PATIENCE, async || {
            let left = self.list("Middleware").await;
            ensure(left.is_empty(), json!(left))
        })
        .await;
    }

    /// Waits until the object shows nothing of the operator's, in its `managedFields` either.
    pub async fn until_untouched(&self, kind: &str) -> Value {
        self.until(kind, "untouched", |object| {
            let text = object.to_string();
            !text.contains("unstarve") && !text.contains("#held")
        })
        .await
    }

    /// Waits for an event about the policy, and gives its message.
    pub async fn until_event(&self, reason: &str) -> String {
        eventually(&format!("an event {reason}"), PATIENCE, async || {
            let events = self.list("Event").await;
            let mut ours = events
                .iter()
                .filter(|e| e["involvedObject"]["kind"] == POLICY);
            let found = ours.find(|event| event["reason"] == reason).ok_or("none")?;
            Ok(found["message"].as_str().unwrap().to_owned())
        })
        .await
    }
}

impl Deref for Scene {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.ns
    }
}

/// All traffic signals are scripted, because otherwise the test's own requests to the route would
/// count.
fn traffic(offered: f64, served: f64) -> [(&'static str, f64); 3] {
    [
        ("offered", offered),
        ("admitted", served),
        ("served", served),
    ]
}

pub const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: orders}, spec: {ports: [{name: http, port: 80}]}}";

/// The Deployment `orders`. No scheduler places its pods: that keeps the tests cheap, and holds an
/// episode at its first step, because the operator waits for the new pods.
pub fn workload(replicas: u32) -> String {
    idle_deployment("orders", replicas) + "      schedulerName: nobody\n"
}

/// The Ingress of `orders`. The limit is attached to it and not to the Service, because the
/// operator cannot see the version of the lab's shared Traefik.
pub fn ingress(ns: &Namespace) -> String {
    format!(
        "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{name: orders}}
spec:
  rules:
    - host: {ns}.lab
      http:
        paths:
          - {{path: /, pathType: Prefix, backend: {{service: {{name: orders, port: {{number: 80}}}}}}}}
"
    )
}

/// A policy that scales `orders`, with the top-level fields of `spec` laid over it.
pub fn policy(name: &str, spec: Value) -> String {
    let mut base = json!({
        "targetRef": {"kind": "Deployment", "name": "orders"},
        "latencyObjective": "1s",
        "scaling": {"maxReplicas": 20, "scaleInAfter": "3s"},
        "metrics": {"queries": Script::queries(&["latency", "queue", "cpu", "offered", "admitted", "served"])},
    });
    for (field, value) in spec.as_object().unwrap() {
        base[field] = value.clone();
    }
    base.as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    let metadata = json!({"name": name});
    json!({"apiVersion": "unstarve.io/v1alpha1", "kind": POLICY, "metadata": metadata, "spec": base}).to_string()
}

pub fn scaling() -> Value {
    json!({})
}

pub fn both_remedies() -> Value {
    json!({
        "ingress": {"provider": "Traefik", "targetRefs": [{"kind": "Service", "name": "orders"}]},
        "rateLimit": {},
    })
}

pub fn hpa(minimum: u32, maximum: u32) -> String {
    format!(
        "
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{name: orders}}
spec:
  scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: orders}}
  minReplicas: {minimum}
  maxReplicas: {maximum}
"
    )
}

pub fn is_limited(ingress: &Value) -> bool {
    let attached = ingress["metadata"]["annotations"][ATTACHMENT].as_str();
    attached.is_some_and(|names| names.contains("unstarve"))
}

pub async fn until_reason(ns: &Namespace, policy: &str, kind: &str, reason: &str) -> String {
    let has_reason = |policy: &Value| condition(policy, kind)["reason"] == reason;
    let policy = ns
        .wait_for(POLICY, policy, reason, PATIENCE, has_reason)
        .await;
    condition(&policy, kind)["message"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in: {text}");
    }
}
