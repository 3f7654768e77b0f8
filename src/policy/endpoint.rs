//! Where a pod can be reached. `cluster` supplies these types, and `metrics` uses them.

use std::fmt;
use std::net::IpAddr;

use serde::Deserialize;

/// The address and ports of a pod that runs and is not being deleted. The pod's owner controls
/// everything here except the address.
#[derive(Clone, Debug, PartialEq)]
pub struct PodEndpoint {
    /// `status.podIP`.
    pub ip: IpAddr,
    /// The second entry of `status.podIPs`, which a dual-stack pod has.
    pub secondary_ip: Option<IpAddr>,
    pub uses_host_network: bool,
    /// The TCP ports that its containers declare, as they would be without the operator's sidecar.
    pub ports: Box<[DeclaredPort]>,
    /// The name of the port that the operator's sidecar has taken over, if the pod has that sidecar.
    pub sidecar_port_name: Option<Box<str>>,
    pub annotations: ScrapeAnnotations,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredPort {
    pub name: Option<Box<str>>,
    pub number: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct ScrapeAnnotations {
    #[serde(rename = "prometheus.io/scrape")]
    pub scrape: Option<Box<str>>,
    #[serde(rename = "prometheus.io/port")]
    pub port: Option<Box<str>>,
    #[serde(rename = "prometheus.io/path")]
    pub path: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(untagged, expecting = "a port's name, or its number from 1 to 65535")]
pub enum Port {
    Number(u16),
    Name(String),
}

/// A port that speaks HTTP without TLS.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HttpPort {
    pub number: u16,
    pub version: HttpVersion,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HttpVersion {
    Http1,
    /// HTTP/2 from the first byte, with no upgrade, as gRPC uses it.
    Http2,
}

/// A port's name or `appProtocol`, such as `http-metrics` or `kubernetes.io/h2c`.
#[derive(Clone, Copy, Debug)]
pub struct PortName<'a>(pub &'a str);

impl PortName<'_> {
    pub fn http_version(self) -> Option<HttpVersion> {
        if self.has_word("grpc h2c http2") {
            return Some(HttpVersion::Http2);
        }
        self.has_word("http").then_some(HttpVersion::Http1)
    }

    pub fn is_encrypted(self) -> bool {
        self.has_word("https grpcs wss tls mtls ssl")
    }

    /// Whether the port is for metrics, health checks or administration, and not for the traffic.
    pub fn is_for_management(self) -> bool {
        self.has_word(
            "actuator admin debug diag exporter health healthz jmx liveness management metric \
             metrics mgmt monitor monitoring pprof probe probes prom prometheus readiness stats \
             status telemetry",
        )
    }

    fn has_word(self, words: &str) -> bool {
        let mut parts = self.0.split(['-', '/']);
        parts.any(|part| words.split(' ').any(|word| part.eq_ignore_ascii_case(word)))
    }
}

impl PodEndpoint {
    /// The number of a port that the pod declares.
    pub fn declared(&self, port: &Port) -> Option<u16> {
        let found = self.ports.iter().find(|declared| match port {
            Port::Number(number) => declared.number == *number,
            Port::Name(name) => {
                declared.name.as_deref() == Some(name) || name.parse() == Ok(declared.number)
            }
        });
        found.map(|declared| declared.number)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
