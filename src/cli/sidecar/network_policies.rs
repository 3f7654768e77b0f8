//! Finds the NetworkPolicies that do not admit the sidecar's ports.

use serde_json::Value;

use super::{
    port::ApplicationPort,
    target::{is_tcp, matches},
};
use crate::{
    cli::listing::Fields,
    ingress::pod_proxy::sidecar::{CONTROL_PORT, TRAFFIC_PORT},
};

#[derive(Default)]
pub struct Findings {
    /// The rules under which callers would certainly lose the service.
    pub blocking: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn examine(policies: &[Value], template: &Value, port: &ApplicationPort) -> Findings {
    let (traffic, control) = (u64::from(TRAFFIC_PORT), u64::from(CONTROL_PORT));
    let isolating = |direction: &'static str| {
        policies.iter().filter(move |policy| {
            matches(&policy["spec"]["podSelector"], template)
                && (policy["spec"]["policyTypes"].items()).any(|kind| kind == direction)
        })
    };
    let inbound = Vec::from_iter(isolating("Ingress").flat_map(|policy| rules(policy, "ingress")));
    let mut findings = Findings::default();
    for (policy, rule) in &inbound {
        let is_covered = inbound.iter().any(|(_, other)| {
            admits(other, traffic)
                && (other["from"].items().len() == 0 || other["from"] == rule["from"])
        });
        let has_name = |entry: &Value| {
            port.name
                .as_deref()
                .is_some_and(|name| entry["port"] == name)
        };
        if is_covered {
            continue;
        } else if rule["ports"].items().any(has_name) {
            findings.warnings.push(format!(
                "NetworkPolicy {policy} admits the port by name, and some network plugins do not \
                 find the names of a sidecar's ports. Add the ports {} and {traffic} to that rule.",
                port.number
            ));
        } else if admits(rule, port.number) {
            findings.blocking.push(format!(
                "NetworkPolicy {policy} admits callers to port {}, and not to the sidecar's. Add \
                 port {traffic} to that rule",
                port.number
            ));
        }
    }
    if let Some(policy) = isolating("Ingress").next()
        && !inbound.iter().any(|(_, rule)| admits(rule, control))
    {
        findings.warnings.push(format!(
            "NetworkPolicy {} keeps the operator from the sidecar, so there will be no limit. \
             Admit the operator's pods to the ports {control} and {}.",
            policy.name(),
            port.number
        ));
    }
    let mut outbound = isolating("Egress").flat_map(|policy| rules(policy, "egress"));
    let is_dns = |entry: &Value| !is_tcp(entry) || entry["port"] == 53;
    if let Some(policy) = isolating("Egress").next()
        && !outbound.any(|(_, rule)| rule["ports"].is_null() || rule["ports"].items().any(is_dns))
    {
        findings.warnings.push(format!(
            "NetworkPolicy {} keeps the pods from DNS, where the sidecar looks up the operator. \
             Admit UDP port 53.",
            policy.name()
        ));
    }
    for (policy, rule) in policies.iter().flat_map(|policy| rules(policy, "egress")) {
        if admits(rule, port.number) && !admits(rule, traffic) {
            findings.warnings.push(format!(
                "NetworkPolicy {policy} lets pods call port {}, and not the sidecar's. If they \
                 call this service, add port {traffic} to that rule.",
                port.number
            ));
        }
    }
    findings
}

/// A policy's `ingress` or `egress` rules, each with the policy's name.
fn rules<'a>(policy: &'a Value, field: &'static str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    (policy["spec"][field].items()).map(|rule| (policy.name(), rule))
}

fn admits(rule: &Value, number: u64) -> bool {
    let has_number = |entry: &Value| match entry["port"].as_u64() {
        Some(first) => (first..=entry["endPort"].as_u64().unwrap_or(first)).contains(&number),
        None => entry["port"].is_null(),
    };
    let mut entries = rule["ports"].items();
    entries.len() == 0 || entries.any(|entry| is_tcp(entry) && has_number(entry))
}
