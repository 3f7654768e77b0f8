//! What the operator and its sidecar say to each other. One request carries the orders, and its
//! answer is the report. The sidecar's side is `control.lua`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use crate::metrics::sidecar_counts::RouteCounts;
use crate::policy::sidecar::{Orders, is_usable_path};
use crate::policy::{PolicySpec, Priority};

/// The objective of a policy that has none. No request takes this many milliseconds.
const NO_OBJECTIVE: u128 = u32::MAX as u128;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The request did not come from an address that the sidecar knows as the operator's.
    pub refused: bool,
    /// 0 if there is no limit.
    pub limit: u32,
    pub queue_ms: u32,
    pub spared: BTreeSet<String>,
    /// The counts since the sidecar started.
    pub routes: BTreeMap<String, RouteCounts>,
}

/// The body of a request. Without `orders` the body only names the policy's routes, and the sidecar
/// ignores it while it has another policy's orders.
pub fn request(spec: &PolicySpec, orders: Option<&Orders>) -> String {
    let milliseconds = |objective| Duration::from(objective).as_millis();
    let objective = spec.latency_objective.map_or(NO_OBJECTIVE, milliseconds);
    let mut text = match orders {
        Some(orders) => format!(
            "{} {} {objective}\n",
            orders.limit.unwrap_or(0),
            orders.queue_ms
        ),
        None => format!("- - {objective}\n"),
    };
    for route in spec.ingress.iter().flat_map(|ingress| &ingress.routes) {
        let Some(path) = route.path.as_ref().filter(|path| is_usable_path(path)) else {
            continue;
        };
        // HAProxy serves the lowest class first.
        let class = match route.priority {
            Priority::High => -1,
            Priority::Normal => 0,
            Priority::Low => 1,
        };
        let objective = route.latency_objective.map_or(objective, milliseconds);
        text += &format!("route {class} {objective} {path}\n");
    }
    let spared = orders.iter().flat_map(|orders| &orders.spared);
    for route in spared.filter(|route| is_usable_path(route)) {
        text += &format!("spare {route}\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_add_a_line_to_the_orders() {
        let spec = r#"{targetRef: {kind: Deployment, name: a}, latencyObjective: 2s, ingress: {provider: PodProxy, targetRefs: [],
            routes: [{path: /pay, priority: High, latencyObjective: 300ms}, {path: "/a\nspare /"}, {path: /export, priority: Low}]}}"#;
        let spec = serde_yaml::from_str(spec).unwrap();
        let orders = Orders {
            limit: Some(12),
            queue_ms: 500,
            spared: ["/cheap".into(), "/b\nspare /".into()].into(),
        };
        let routes = "route -1 300 /pay\nroute 1 2000 /export\n";
        assert_eq!(
            request(&spec, Some(&orders)),
            format!("12 500 2000\n{routes}spare /cheap\n")
        );
        assert_eq!(request(&spec, None), format!("- - 2000\n{routes}"));
    }
}
