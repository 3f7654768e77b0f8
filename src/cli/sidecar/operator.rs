//! Finds the DNS name of the operator's pods, from which alone the sidecar accepts a limit.

use std::net::IpAddr;

use anyhow::bail;
use kube::core::params::ListParams;
use serde_json::Value;

use super::target::is_dns_name;
use crate::cli::listing::{self, Fields};

/// The label of the chart's headless Service.
const LABEL: &str = "unstarve.io/operator-addresses";
/// The annotation in which the Service of a confined release lists the release's namespaces.
const NAMESPACES: &str = "unstarve.io/namespaces";
/// The Service of `helm install unstarve -n unstarve`.
const USUAL_SERVICE: &str = "unstarve-addresses.unstarve";
const USUAL_DOMAIN: &str = "cluster.local";

pub fn parse(text: &str) -> Result<String, &'static str> {
    let name = text.strip_suffix('.').unwrap_or(text);
    // HAProxy does not use the search domains of the pod's resolv.conf.
    let is_qualified = is_dns_name(name) && name.contains('.') && !name.ends_with(".svc");
    (is_qualified || name.parse::<IpAddr>().is_ok())
        .then(|| name.into())
        .ok_or("expected an IP address, or a full name such as SERVICE.NAMESPACE.svc.cluster.local")
}

pub async fn find(client: &kube::Client, notes: &mut Vec<String>) -> anyhow::Result<String> {
    let labelled = ListParams::default().labels(LABEL);
    let core_dns = ListParams::default().fields("metadata.name=coredns");
    let (services, domains) = futures::join!(
        listing::SERVICES.list_with(client, None, labelled, |service| service),
        listing::CONFIG_MAPS.list_with(client, Some("kube-system"), core_dns, |map| {
            cluster_domain(map["data"]["Corefile"].text()).map(String::from)
        }),
    );
    let namespace = client.default_namespace();
    let (service, doubt) = match services {
        Err(error) => (None, error.to_string()),
        Ok(services) => (
            serving(&services, namespace)?,
            format!("no operator that serves the namespace {namespace} was found"),
        ),
    };
    let domain = domains.into_iter().flatten().flatten().next();
    let name = format!(
        "{}.svc.{}",
        service.as_deref().unwrap_or(USUAL_SERVICE),
        domain.as_deref().unwrap_or(USUAL_DOMAIN)
    );
    if service.is_none() {
        notes.push(format!(
            "{doubt}, so the sidecar accepts a limit from {name}. If the operator is elsewhere, \
             pass --operator."
        ));
    } else if domain.is_none() {
        notes.push(format!(
            "the sidecar accepts a limit from {name}. If the cluster has another domain, pass \
             --operator."
        ));
    }
    Ok(name)
}

/// `NAME.NAMESPACE` of the Service whose operator serves `namespace`.
pub fn serving(services: &[Value], namespace: &str) -> anyhow::Result<Option<String>> {
    let serves = |service: &&Value| {
        let confined = service["metadata"]["annotations"][NAMESPACES].text();
        confined.is_empty() || confined.split(',').any(|name| name == namespace)
    };
    let name = |service: &Value| format!("{}.{}", service.name(), service.namespace());
    let mut names = Vec::from_iter(services.iter().filter(serves).map(name));
    if names.len() > 1 {
        bail!(
            "several operators serve the namespace {namespace}: {}. Pass one, with the cluster's \
             domain, as in --operator {}.svc.{USUAL_DOMAIN}",
            names.join(", "),
            names[0]
        );
    }
    Ok(names.pop())
}

/// The first zone of CoreDNS's `kubernetes` plugin that is not for reverse lookups.
pub fn cluster_domain(corefile: &str) -> Option<&str> {
    let mut lines = corefile.lines().map(str::trim);
    let zones = lines.find_map(|line| line.strip_prefix("kubernetes "))?;
    let mut zones = (zones.split_whitespace()).map(|zone| zone.trim_end_matches('.'));
    zones.find(|zone| is_dns_name(zone) && !zone.ends_with(".arpa"))
}
