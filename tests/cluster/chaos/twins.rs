//! Two namespaces that get the same deploys, of which only one has an operator.

use kube::api::{DeleteParams, ListParams};
use serde_json::Value;

use super::comparison::{Tolerance, differences};
use super::kubelet::report_pods_ready;
use super::manifests::{Manifests, middlewares};
use super::tools::{Tool, identity};
use crate::support::*;

pub const ROUTES: [&str; 3] = ["Service", "Ingress", "IngressRoute"];
const AUTOSCALERS: [&str; 2] = ["HorizontalPodAutoscaler", "ScaledObject"];

pub struct Twins {
    pub operated: Namespace,
    pub control: Namespace,
    tool: Tool,
    pub manifests: Manifests,
}

impl Twins {
    pub async fn install(name: &str, tool: Tool, manifests: &Manifests) -> Self {
        let twins = Self {
            operated: Namespace::named(Cluster::lab(), &format!("operated-{name}")).await,
            control: Namespace::named(Cluster::lab(), &format!("control-{name}")).await,
            tool,
            manifests: manifests.clone(),
        };
        report_pods_ready(&twins.operated);
        for ns in twins.both() {
            for middleware in middlewares() {
                ns.apply(&middleware.to_string()).await;
            }
            let installed = tool.install(ns, manifests.objects(ns.name())).await;
            installed.unwrap_or_else(|error| panic!("the first deploy to {ns}: {error}"));
        }
        twins.operated.wait_until_ready("orders").await;
        twins
    }

    pub fn both(&self) -> [&Namespace; 2] {
        [&self.operated, &self.control]
    }

    pub async fn deploy(&mut self, manifests: &Manifests) {
        self.manifests = manifests.clone();
        self.deploy_objects(self.both().map(|ns| manifests.objects(ns.name())))
            .await;
        // Helm 3 and Flux send no request for the count that the operator holds, which is never 1.
        let kind = manifests
            .autoscaler
            .as_ref()
            .map_or("Deployment", |autoscaler| autoscaler.kind);
        let label = self.raised_label(kind).await;
        let is_held = |count: &&mut u32| {
            ["via", "to"]
                .iter()
                .any(|part| label.contains(&format!("{part}-{count}")))
        };
        if let Some(count) = self.manifests.count().filter(is_held)
            && matches!(self.tool, Tool::Helm3 | Tool::Flux)
        {
            *count = 1;
            self.deploy_objects(self.both().map(|ns| self.manifests.objects(ns.name())))
                .await;
        }
    }

    /// The mark on the object `orders`. It is empty if the object has none.
    pub async fn raised_label(&self, kind: &str) -> String {
        let object = self.operated.get(kind, "orders").await;
        let label = object["metadata"]["labels"]["unstarve.io/raised"].as_str();
        label.unwrap_or_default().to_owned()
    }

    /// Deploys the current manifests, with the objects of [`Self::save_routes`] in place of theirs.
    pub async fn deploy_saved(&self, saved: &[Vec<Value>; 2]) {
        let objects = [0, 1].map(|side| {
            let mut objects = self.manifests.objects(self.both()[side].name());
            objects.retain(|object| !ROUTES.iter().any(|kind| object["kind"] == *kind));
            [objects, saved[side].clone()].concat()
        });
        self.deploy_objects(objects).await;
    }

    async fn deploy_objects(&self, objects: [Vec<Value>; 2]) {
        for (ns, objects) in self.both().into_iter().zip(objects) {
            let deployed = self.tool.deploy(ns, objects).await;
            deployed.unwrap_or_else(|error| panic!("a deploy to {ns} failed: {error}"));
        }
    }

    /// The Service and the routes of each side, without what the server and the tools fill in.
    pub async fn save_routes(&self) -> [Vec<Value>; 2] {
        let mut saved = [Vec::new(), Vec::new()];
        for (ns, saved) in self.both().into_iter().zip(&mut saved) {
            for mut object in self.manifests.objects(ns.name()) {
                let (kind, name) = identity(&object);
                if !ROUTES.contains(&kind.as_str()) {
                    continue;
                }
                let mut live = ns.get(&kind, &name).await;
                let annotations = live["metadata"]["annotations"].as_object();
                for (key, value) in annotations.into_iter().flatten() {
                    if key.starts_with("traefik.") || key.starts_with("unstarve.io/") {
                        object["metadata"]["annotations"][key] = value.clone();
                    }
                }
                if kind == "IngressRoute" {
                    object["spec"] = live["spec"].take();
                }
                saved.push(object);
            }
        }
        saved
    }

    pub async fn is_limited(&self) -> bool {
        for kind in ROUTES {
            if refers_to_a_limit(&self.operated.get(kind, "orders").await) {
                return true;
            }
        }
        false
    }

    /// Whether the private route refers to a Middleware that is for that route alone.
    pub async fn is_limited_by_route(&self) -> bool {
        let private = self.operated.get("Ingress", "private").await;
        let annotations = private["metadata"]["annotations"].to_string();
        annotations.contains("unstarve-route-")
    }

    /// The replicas of the Deployment, or the minimum of its autoscaler if it has one.
    pub async fn fewest_replicas(&self, deployment: &str) -> u32 {
        let autoscaler = self.manifests.autoscaler.as_ref();
        let autoscaler = autoscaler.filter(|_| deployment == "orders");
        let kind = autoscaler.map_or("Deployment", |autoscaler| autoscaler.kind);
        let object = self.operated.get(kind, deployment).await;
        let fields = ["replicas", "minReplicas", "minReplicaCount"];
        let count = fields
            .iter()
            .find_map(|field| object["spec"][field].as_u64());
        count.unwrap() as u32
    }

    /// The names of the operator's Middlewares.
    pub async fn limits(&self) -> Vec<String> {
        let middlewares = self.operated.list("Middleware").await;
        let names = middlewares.iter().map(|middleware| identity(middleware).1);
        names.filter(|name| name.starts_with("unstarve-")).collect()
    }

    pub async fn are_equal(&self, tolerance: Tolerance) -> Result<(), String> {
        let mut found = Vec::new();
        for object in self.manifests.objects("any") {
            let (kind, name) = identity(&object);
            let operated = self.operated.get(&kind, &name).await;
            let control = self.control.get(&kind, &name).await;
            let lines = differences(&operated, &control, tolerance).into_iter();
            found.extend(lines.map(|line| format!("{kind} {name}: {line}")));
        }
        ensure(found.is_empty(), found.join("\n"))
    }

    /// Deletes the routes and autoscalers, or Traefik and the controllers would have more and more of them.
    pub async fn clear(self) {
        let (how, all) = (DeleteParams::default(), ListParams::default());
        for ns in self.both() {
            for kind in [&ROUTES[..], &AUTOSCALERS, &["Middleware"]].concat() {
                let api = ns.api(kind).await;
                api.delete_collection(&how, &all).await.unwrap();
            }
        }
    }
}

pub fn refers_to_a_limit(route: &Value) -> bool {
    let annotations = route["metadata"]["annotations"].as_object();
    let mut lists = (annotations.into_iter().flatten())
        .filter(|(key, _)| key.ends_with(".middlewares"))
        .map(|(_, list)| list)
        .chain([&route["spec"]]);
    lists.any(|list| list.to_string().contains("unstarve-"))
}
