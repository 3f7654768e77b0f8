//! The workloads that could have a policy, and what stands around each.

use std::fmt;

use serde_json::Value;

use super::inventory::Inventory;
use crate::cli::listing::{self, Fields};

/// Argo Rollouts adds it to the selectors of a Rollout's Services, and to the pods.
const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub object: &'a Value,
    /// Its pods' metadata and spec.
    pub template: &'a Value,
    inventory: &'a Inventory,
}

/// An HPA or a ScaledObject.
pub struct Autoscaler {
    pub title: String,
    pub minimum: u64,
    pub maximum: u64,
}

impl<'a> Workload<'a> {
    /// In order of namespace and name.
    pub fn all(inventory: &'a Inventory) -> Vec<Self> {
        let kinds = [
            listing::DEPLOYMENTS,
            listing::STATEFUL_SETS,
            listing::ROLLOUTS,
        ];
        let of = |object: &'a Value| {
            let lender = object["spec"]["workloadRef"]["name"].text();
            let lender = inventory.get(listing::DEPLOYMENTS, object.namespace(), lender);
            Self {
                object,
                template: &lender.unwrap_or(object)["spec"]["template"],
                inventory,
            }
        };
        let objects = kinds.into_iter().flat_map(|kind| inventory.all(kind));
        let mut all: Vec<_> = objects.map(of).collect();
        all.sort_by_key(|it| (it.namespace(), it.name()));
        all
    }

    pub fn kind(&self) -> &'a str {
        self.object["kind"].text()
    }

    pub fn name(&self) -> &'a str {
        self.object.name()
    }

    pub fn namespace(&self) -> &'a str {
        self.object.namespace()
    }

    pub fn labels(&self) -> &'a Value {
        &self.template["metadata"]["labels"]
    }

    pub fn replicas(&self) -> u64 {
        self.object["spec"]["replicas"].as_u64().unwrap_or(1)
    }

    /// Sidecars that are declared as init containers too.
    pub fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let spec = &self.template["spec"];
        let sidecars = spec["initContainers"].items();
        (spec["containers"].items()).chain(sidecars.filter(|it| it["restartPolicy"] == "Always"))
    }

    fn nearby(&self, kind: listing::Listed) -> std::slice::Iter<'a, Value> {
        self.inventory.within(kind, self.namespace()).iter()
    }

    fn is_named_by(&self, reference: &Value) -> bool {
        // KEDA's default.
        let kind = reference["kind"].as_str().unwrap_or("Deployment");
        reference["name"] == self.name() && kind == self.kind()
    }

    fn is_selected_by(&self, service: &Value) -> bool {
        let selector = service["spec"]["selector"].as_object().into_iter();
        let mut selector = (selector.flatten().filter(|(key, _)| *key != ROLLOUT_HASH)).peekable();
        selector.peek().is_some() && selector.all(|(key, value)| self.labels()[key] == *value)
    }

    /// Whether the Service sends these pods the traffic of `port`, a name or a number, or else of
    /// any port. Kubernetes leaves out the pods that do not declare a named `targetPort`.
    pub fn receives(&self, service: &Value, port: Option<&str>) -> bool {
        let is_meant = |entry: &&Value| {
            port.is_none_or(|port| {
                entry["name"] == port || entry["port"].as_u64() == Some(port.parse().unwrap_or(0))
            })
        };
        let is_declared = |entry: &Value| {
            let mut declared = self
                .containers()
                .flat_map(|container| container["ports"].items());
            !entry["targetPort"].is_string()
                || declared.any(|own| own["name"] == entry["targetPort"])
        };
        let mut entries = service["spec"]["ports"].items().filter(is_meant).peekable();
        self.is_selected_by(service) && (entries.peek().is_none() || entries.any(is_declared))
    }

    pub fn services(&self) -> Vec<&'a Value> {
        let all = self.nearby(listing::SERVICES);
        all.filter(|service| self.receives(service, None)).collect()
    }

    /// Those that run. A pod is named after its controller, which may be a ReplicaSet in between.
    pub fn pods(&self) -> Vec<&'a Value> {
        let is_own = |pod: &&Value| {
            let owner = controller(pod).unwrap_or(&Value::Null);
            let name = match (self.kind(), owner["kind"].text(), owner["name"].text()) {
                ("StatefulSet", "StatefulSet", name) => name,
                ("Deployment" | "Rollout", "ReplicaSet", name) => {
                    name.rsplit_once('-').unwrap_or_default().0
                }
                _ => "",
            };
            name == self.name() && pod["metadata"]["deletionTimestamp"].is_null()
        };
        self.nearby(listing::PODS).filter(is_own).collect()
    }

    pub fn policy(&self) -> Option<&'a str> {
        let mut policies = self.nearby(listing::POLICIES);
        let found = policies.find(|it| self.is_named_by(&it["spec"]["targetRef"]));
        found.map(Fields::name)
    }

    /// The Rollout that runs this Deployment's pods in its place.
    pub fn borrower(&self) -> Option<&'a str> {
        let mut rollouts = self.nearby(listing::ROLLOUTS);
        let found = rollouts.find(|it| self.is_named_by(&it["spec"]["workloadRef"]));
        found.map(Fields::name)
    }

    /// A ScaledObject outranks the HPA that KEDA derives from it.
    pub fn autoscaler(&self) -> Option<Autoscaler> {
        let kinds = [
            (listing::SCALED_OBJECTS, "ReplicaCount", 0),
            (listing::HPAS, "Replicas", 1),
        ];
        kinds.into_iter().find_map(|(kind, suffix, usual_minimum)| {
            let mut all = self.nearby(kind);
            let found = all.find(|it| self.is_named_by(&it["spec"]["scaleTargetRef"]))?;
            let bound = |end| found["spec"][format!("{end}{suffix}")].as_u64();
            Some(Autoscaler {
                title: format!("{} {}", kind.kind, found.name()),
                minimum: bound("min").unwrap_or(usual_minimum),
                // KEDA's default. An HPA always states its maximum.
                maximum: bound("max").unwrap_or(100),
            })
        })
    }
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind(), self.namespace(), self.name())
    }
}

/// The reference to the object that manages this one.
pub fn controller(object: &Value) -> Option<&Value> {
    let mut owners = object["metadata"]["ownerReferences"].items();
    owners.find(|it| it["controller"] == true)
}
