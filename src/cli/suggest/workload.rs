//! A workload, with the Services, pods, autoscaler and policy that belong to it.

use std::fmt;

use serde_json::Value;

use super::inventory::Inventory;
use crate::cli::listing::{self, Fields, ListableKind};
pub const KINDS: [ListableKind; 3] = [
    listing::DEPLOYMENTS,
    listing::STATEFUL_SETS,
    listing::ROLLOUTS,
];

/// The label that Argo Rollouts adds to a Rollout's pods and to its Services' selectors. The pod
/// template lacks this label.
const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub object: &'a Value,
    /// The pod template. A Rollout with a `workloadRef` uses the template of that Deployment.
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
    /// Lists all workloads, in order of namespace and name.
    pub fn all(inventory: &'a Inventory) -> Vec<Self> {
        let of = |object: &'a Value| {
            let referenced = object["spec"]["workloadRef"]["name"].text();
            let referenced = inventory.get(listing::DEPLOYMENTS, object.namespace(), referenced);
            Self {
                object,
                template: &referenced.unwrap_or(object)["spec"]["template"],
                inventory,
            }
        };
        let objects = KINDS.into_iter().flat_map(|kind| inventory.all(kind));
        let mut all: Vec<_> = objects.map(of).collect();
        all.sort_by_key(|workload| (workload.namespace(), workload.name()));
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

    /// The pods' containers, including the sidecars that are declared as init containers.
    pub fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let spec = &self.template["spec"];
        let sidecars = spec["initContainers"].items();
        (spec["containers"].items())
            .chain(sidecars.filter(|container| container["restartPolicy"] == "Always"))
    }

    fn in_namespace(&self, kind: ListableKind) -> std::slice::Iter<'a, Value> {
        self.inventory.within(kind, self.namespace()).iter()
    }

    fn is_named_by(&self, reference: &Value) -> bool {
        // A ScaledObject's reference may leave out the kind, which then is Deployment.
        let kind = reference["kind"].as_str().unwrap_or("Deployment");
        reference["name"] == self.name() && kind == self.kind()
    }

    fn is_selected_by(&self, service: &Value) -> bool {
        let selector = service["spec"]["selector"].as_object().into_iter();
        let mut selector = (selector.flatten().filter(|(key, _)| *key != ROLLOUT_HASH)).peekable();
        selector.peek().is_some() && selector.all(|(key, value)| self.labels()[key] == *value)
    }

    /// Whether the Service sends these pods the traffic of `port`, which is a name or a number.
    /// With no `port`, any port counts. Kubernetes sends nothing to a pod that does not declare a
    /// named `targetPort`.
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
        let all = self.in_namespace(listing::SERVICES);
        all.filter(|service| self.receives(service, None)).collect()
    }

    /// The workload's running pods. A Deployment or a Rollout owns its pods through a ReplicaSet,
    /// whose name is the workload's name and a hash.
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
        self.in_namespace(listing::PODS).filter(is_own).collect()
    }

    pub fn policy(&self) -> Option<&'a str> {
        let mut policies = self.in_namespace(listing::POLICIES);
        let found = policies.find(|policy| self.is_named_by(&policy["spec"]["targetRef"]));
        found.map(Fields::name)
    }

    /// The Rollout that runs this Deployment's pods in its place.
    pub fn running_rollout(&self) -> Option<&'a str> {
        let mut rollouts = self.in_namespace(listing::ROLLOUTS);
        let found = rollouts.find(|rollout| self.is_named_by(&rollout["spec"]["workloadRef"]));
        found.map(Fields::name)
    }

    /// The workload's autoscaler. A ScaledObject is preferred to the HPA that KEDA derives from it.
    pub fn autoscaler(&self) -> Option<Autoscaler> {
        let kinds = [
            (listing::SCALED_OBJECTS, "ReplicaCount", 0),
            (listing::HPAS, "Replicas", 1),
        ];
        kinds.into_iter().find_map(|(kind, suffix, usual_minimum)| {
            let mut all = self.in_namespace(kind);
            let found =
                all.find(|autoscaler| self.is_named_by(&autoscaler["spec"]["scaleTargetRef"]))?;
            let bound = |end| found["spec"][format!("{end}{suffix}")].as_u64();
            Some(Autoscaler {
                title: format!("{} {}", kind.kind, found.name()),
                minimum: bound("min").unwrap_or(usual_minimum),
                // 100 is KEDA's default. An HPA always states its maximum.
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
    owners.find(|owner| owner["controller"] == true)
}
