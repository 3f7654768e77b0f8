//! The StarvationPolicy of a sequence.

use serde_json::{Value, json};

use super::manifests::{MOST_REPLICAS, object};
use crate::support::Script;

pub const POLICY: &str = "StarvationPolicy";
pub const RAISED_REPLICAS: u32 = MOST_REPLICAS + 1;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub enforces: bool,
    pub workload: &'static str,
    pub route_kind: &'static str,
    /// The traffic is read from Traefik, which tells the routes apart, and not from the script.
    pub reads_routes: bool,
}

impl Policy {
    pub fn on(route_kind: &'static str) -> Self {
        Self {
            enforces: true,
            workload: "orders",
            route_kind,
            reads_routes: false,
        }
    }

    pub fn object(&self) -> Value {
        let mut signals = vec!["cpu", "busy", "completed"];
        signals.extend(match self.reads_routes {
            true => &["queueWait"][..],
            false => &["latency", "queue", "offered", "admitted", "served"],
        });
        let spec = json!({
            "mode": if self.enforces { "Enforce" } else { "Observe" },
            "targetRef": {"kind": "Deployment", "name": self.workload},
            "latencyObjective": "1s",
            "ingress": {"provider": "Traefik", "targetRefs": [{"kind": self.route_kind, "name": "orders"}]},
            "scaling": {"maxReplicas": RAISED_REPLICAS, "scaleInAfter": "3s"},
            "rateLimit": {},
            "eviction": {"after": "10s"},
            "metrics": {"queries": Script::queries(&signals)},
        });
        object("unstarve.io/v1alpha1", POLICY, "orders", spec)
    }
}
