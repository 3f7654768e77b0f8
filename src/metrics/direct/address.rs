//! The address of a pod's metrics page. Tenants write pods and policies, and so can steer these
//! requests. Each part of a URL is therefore checked, and set separately from the other parts.

use std::net::IpAddr;

use url::Url;

use crate::policy::{PodEndpoint, Port};
use crate::runtimes::PageLocation;

const LONGEST_PATH: usize = 200;
/// Istio's injector points a pod's annotations at this port and path of its agent.
const MESH_PAGE: (&str, &str) = ("15020", "/stats/prometheus");
const MESH_PORTS: [u16; 3] = [15020, 15021, 15090];
/// The path at which most exporters serve their page.
const COMMON_PATH: &str = "/metrics";

/// The addresses at which a pod may serve its runtime's metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct PageUrls {
    pub first: Url,
    /// The same page at a dual-stack pod's other address, since some exporters bind IPv4 alone.
    pub other_ip_family: Option<Url>,
    /// Another page, which is tried for as long as the first has none of the runtime's metrics.
    pub fallback: Option<Url>,
}

impl PageUrls {
    /// `chosen` is the policy's `metrics.port`. The error says what to change.
    pub fn of(
        pod: &PodEndpoint,
        chosen: Option<&Port>,
        page: &PageLocation,
    ) -> Result<Self, String> {
        let (port, annotated_path) = port_and_annotated_path(pod, chosen)?;
        let (path, query) = (annotated_path.unwrap_or(&page.path), page.query.as_deref());
        let annotated = (pod.annotations.port.as_deref()).zip(annotated_path);
        // A mesh's page has the application's metrics only if the pod was annotated before the mesh
        // rewrote the annotations.
        let fallback = if chosen.is_none() && annotated == Some(MESH_PAGE) {
            declared_port(pod)
                .ok()
                .map(|port| (port, page.path.as_str()))
        } else {
            (annotated_path.is_none() && path != COMMON_PATH).then_some((port, COMMON_PATH))
        };
        Ok(Self {
            first: of_tenant(pod, port, path, query)?,
            other_ip_family: (pod.secondary_ip).and_then(|ip| at(ip, port, path, query).ok()),
            fallback: fallback.and_then(|(port, path)| of_tenant(pod, port, path, query).ok()),
        })
    }
}

fn port_and_annotated_path<'a>(
    pod: &'a PodEndpoint,
    chosen: Option<&Port>,
) -> Result<(u16, Option<&'a str>), String> {
    if pod.annotations.scrape.as_deref() == Some("false") {
        return Err("the pod has the annotation prometheus.io/scrape: \"false\"".into());
    }
    let port = application_port(pod, chosen)?;
    // The two annotations describe one page, so the path says nothing about another port.
    let is_annotated = (pod.annotations.port.as_ref()).is_none_or(|text| text.parse() == Ok(port));
    let path = pod.annotations.path.as_deref().filter(|_| is_annotated);
    if !path.is_none_or(is_plain_path) {
        return Err(
            "the annotation prometheus.io/path must be a plain path, such as /metrics".into(),
        );
    }
    Ok((port, path))
}

pub fn of_tenant(
    pod: &PodEndpoint,
    port: u16,
    path: &str,
    query: Option<&str>,
) -> Result<Url, String> {
    check_tenant(pod)?;
    at(pod.ip, port, path, query)
}

/// Refuses a pod on the node's network, where a port could belong to any program of the node.
pub fn check_tenant(pod: &PodEndpoint) -> Result<(), String> {
    if pod.uses_host_network {
        return Err("pods with hostNetwork are not read".into());
    }
    check_ip(pod.ip)
}

fn check_ip(ip: IpAddr) -> Result<(), String> {
    match may_be_pod_address(ip) {
        true => Ok(()),
        false => Err(format!("{ip} is not an address that a pod may have")),
    }
}

pub fn at(ip: IpAddr, port: u16, path: &str, query: Option<&str>) -> Result<Url, String> {
    check_ip(ip)?;
    let mut url = Url::parse("http://pod").expect("a valid URL");
    (url.set_ip_host(ip).and(url.set_port(Some(port)))).expect("an HTTP URL has host and port");
    url.set_path(path);
    url.set_query(query);
    Ok(url)
}

fn application_port(pod: &PodEndpoint, chosen: Option<&Port>) -> Result<u16, String> {
    if let Some(port) = chosen {
        let undeclared = || format!("metrics.port is {port}, which the pod does not declare");
        return pod.declared(port).ok_or_else(undeclared);
    }
    if let Some(text) = &pod.annotations.port {
        let number = text.parse().ok().filter(|number| *number > 0);
        return number.ok_or("the annotation prometheus.io/port is not a port's number".into());
    }
    declared_port(pod)
}

fn declared_port(pod: &PodEndpoint) -> Result<u16, String> {
    let numbers = pod.ports.iter().map(|port| port.number);
    let own: Vec<_> = numbers
        .filter(|number| !MESH_PORTS.contains(number))
        .collect();
    match (pod.declared(&Port::Name("metrics".into())), &own[..]) {
        (Some(named), _) => Ok(named),
        (None, [only]) => Ok(*only),
        (None, []) => Err(
            "the pod declares no port: add `ports: [{name: metrics, containerPort: PORT}]`".into(),
        ),
        (None, _) => Err("the pod declares several ports: set the policy's metrics.port".into()),
    }
}

fn may_be_pod_address(ip: IpAddr) -> bool {
    let is_special = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.to_ipv4().is_some(),
    };
    !(is_special || ip.is_loopback() || ip.is_multicast())
}

pub fn is_plain_path(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~".contains(c);
    path.starts_with('/')
        && path.len() <= LONGEST_PATH
        && path.chars().all(is_plain)
        && !path.contains("//")
        && !path.contains("..")
}
