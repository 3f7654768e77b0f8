//! Chooses the port for a pod's queue probes: one that speaks plain HTTP, and serves the traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use serde::Deserialize;

use crate::{
    cluster::{Objects, PodSummary},
    ingress::SERVICE,
    metrics::Backend,
    policy::{HttpPort, HttpVersion, PodEndpoint, Port, PortName, Problem},
};

/// A Service that may select some of a workload's pods.
#[derive(Debug, Deserialize)]
pub struct SelectingService {
    #[serde(default)]
    name: String,
    selector: BTreeMap<String, String>,
    ports: Vec<ServicePort>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServicePort {
    name: Option<String>,
    port: u16,
    target_port: Option<Port>,
    protocol: Option<String>,
    app_protocol: Option<String>,
}

/// A port of the pod, with what Services and the pod itself say about that port.
struct Candidate<'a> {
    number: u16,
    /// The `appProtocol` first, then the Service's name for the port, then the container's.
    names: Vec<PortName<'a>>,
    origin: PortOrigin,
}

/// Where a port was found, in order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PortOrigin {
    IngressBackend,
    Service,
    Container,
}

impl SelectingService {
    pub fn candidates_for(
        objects: &dyn Objects,
        namespace: &str,
        pods: &[Arc<PodSummary>],
    ) -> Result<Vec<Self>, Problem> {
        let values = pods.iter().flat_map(|pod| pod.labels.values());
        let values = Vec::from_iter(BTreeSet::from_iter(values.map(String::as_str)));
        let found = objects.peek(&SERVICE, namespace, Some(&values))?;
        let services = found.iter().filter_map(|object| {
            Some(Self {
                name: object.name_any(),
                ..Self::deserialize(&object.data).ok()?
            })
        });
        Ok(services.collect())
    }

    fn selects(&self, pod: &PodSummary) -> bool {
        let has_label = |(key, value)| pod.labels.get(key) == Some(value);
        !self.selector.is_empty() && self.selector.iter().all(has_label)
    }

    fn is_backend(&self, port: &ServicePort, backend: &Backend) -> bool {
        let is_this_port = match &backend.port {
            Some(named) => port.name.as_ref() == Some(named) || named.parse() == Ok(port.port),
            None => self.ports.len() == 1,
        };
        let is_here = backend.namespace.is_none() && !backend.is_on_the_way();
        is_here && backend.service == self.name && is_this_port
    }
}

impl Candidate<'_> {
    fn version(&self) -> Option<HttpVersion> {
        self.names.iter().find_map(|name| name.http_version())
    }

    fn is_for_management(&self) -> bool {
        self.names.iter().any(|name| name.is_for_management())
    }

    fn is_plain_http(&self) -> bool {
        let is_http = self.origin == PortOrigin::IngressBackend || self.version().is_some();
        is_http && !self.names.iter().any(|name| name.is_encrypted())
    }
}

/// Chooses the port to probe. `readiness` is the port of the application's readiness probe. The
/// error tells the user what to change.
pub fn choose(
    pod: &PodSummary,
    endpoint: &PodEndpoint,
    readiness: Option<HttpPort>,
    services: &[SelectingService],
    backends: &[Backend],
) -> Result<HttpPort, String> {
    if pod.probe.enabled.as_deref() == Some("false") {
        return Err("it has the annotation unstarve.io/probe: \"false\"".into());
    }
    let candidates = candidates(pod, endpoint, services, backends);
    let at = |number| candidates.iter().filter(move |port| port.number == number);
    let http_port = |number| HttpPort {
        number,
        version: (at(number).find_map(Candidate::version)).unwrap_or(HttpVersion::Http1),
    };
    if let Some(text) = &pod.probe.port {
        let number = text.parse().ok().filter(|number| *number > 0);
        let number = number.or_else(|| endpoint.declared(&Port::Name(text.to_string())));
        return number.map(http_port).ok_or_else(|| {
            "the annotation unstarve.io/probe-port must be a port's number, or the name of a port \
             that the pod declares"
                .into()
        });
    }
    let serving = || candidates.iter().filter(|port| !port.is_for_management());
    let scraped = endpoint.annotations.port.as_ref();
    let scraped = scraped.and_then(|text| text.parse::<u16>().ok());
    let named = serving()
        .filter(|port| port.is_plain_http())
        .min_by_key(|port| (port.origin, Some(port.number) == scraped));
    // A port that carries no traffic usually has threads of its own, and so would show no queue.
    let best_origin = serving().map(|port| port.origin).min();
    let carries_traffic = |number| {
        let is_behind_service = |port: &Candidate| port.origin != PortOrigin::Container;
        match best_origin {
            None => true,
            Some(PortOrigin::Container) => at(number).any(|port| !port.is_for_management()),
            Some(_) => at(number).any(|port| is_behind_service(port) && !port.is_for_management()),
        }
    };
    let found = named.map(|port| http_port(port.number)).into_iter();
    let mut found = found.chain(readiness);
    found
        .find(|port| carries_traffic(port.number))
        .ok_or_else(|| {
            "no port that serves its traffic is known to speak plain HTTP or gRPC; name one in the \
         annotation unstarve.io/probe-port"
                .into()
        })
}

fn candidates<'a>(
    pod: &PodSummary,
    endpoint: &'a PodEndpoint,
    services: &'a [SelectingService],
    backends: &[Backend],
) -> Vec<Candidate<'a>> {
    let declared_name = |number| {
        let declared = endpoint.ports.iter().find(|port| port.number == number)?;
        declared.name.as_deref()
    };
    let mut candidates = Vec::new();
    for service in services.iter().filter(|service| service.selects(pod)) {
        let is_tcp = |port: &&ServicePort| port.protocol.as_ref().is_none_or(|name| name == "TCP");
        for port in service.ports.iter().filter(is_tcp) {
            let number = match &port.target_port {
                None => Some(port.port),
                Some(Port::Number(number)) => Some(*number),
                Some(name) => endpoint.declared(name),
            };
            let Some(number) = number else {
                continue;
            };
            let names = [
                port.app_protocol.as_deref(),
                port.name.as_deref(),
                declared_name(number),
                (port.port == 443 && port.name.is_none()).then_some("https"),
            ];
            let is_behind_sidecar = endpoint.sidecar_port_name.is_some()
                && endpoint.sidecar_port_name.as_deref() == declared_name(number);
            let is_backend = |backend| service.is_backend(port, backend);
            candidates.push(Candidate {
                number,
                names: names.into_iter().flatten().map(PortName).collect(),
                origin: match is_behind_sidecar || backends.iter().any(is_backend) {
                    true => PortOrigin::IngressBackend,
                    false => PortOrigin::Service,
                },
            });
        }
    }
    candidates.extend(endpoint.ports.iter().map(|port| Candidate {
        number: port.number,
        names: Vec::from_iter(port.name.as_deref().map(PortName)),
        origin: PortOrigin::Container,
    }));
    candidates
}
