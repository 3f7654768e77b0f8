//! Chooses the application's port in front of which the sidecar goes.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;

use super::target::{is_headless, is_tcp, port_number};
use crate::{
    cli::listing::Fields,
    policy::{HttpVersion, PortName},
};

pub const PROBES: [&str; 3] = ["startupProbe", "readinessProbe", "livenessProbe"];

/// Well-known protocols other than HTTP, with their usual ports.
const OTHER_PROTOCOLS: [(&str, u64); 11] = [
    ("amqp", 5672),
    ("fastcgi", 0),
    ("kafka", 9092),
    ("memcached", 11211),
    ("mongodb", 27017),
    ("mqtt", 1883),
    ("mysql", 3306),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
    ("smtp", 25),
];

pub struct ApplicationPort {
    /// The index in the pod's `containers`.
    pub container: usize,
    pub number: u64,
    pub name: Option<String>,
    pub is_http2: bool,
}

/// `wanted` is the user's choice, and also the user's word that the port speaks HTTP.
pub fn choose(
    template: &Value,
    services: &[&Value],
    wanted: Option<&str>,
) -> anyhow::Result<ApplicationPort> {
    let entries = services.iter().flat_map(|service| {
        let entries = service["spec"]["ports"].items();
        entries.filter(|entry| can_reach_sidecar(service, entry))
    });
    let entries = Vec::from_iter(entries);
    let target = |entry: &&Value| port_number(template, target_port(entry));
    let evidence = |number| Evidence {
        template,
        number,
        entries: (entries.iter().copied())
            .filter(|entry| target(entry) == Some(number))
            .collect(),
    };
    let numbers = BTreeSet::from_iter(entries.iter().filter_map(target));
    if let Some(wanted) = wanted {
        let reference = wanted.parse::<u64>().map_or(wanted.into(), Value::from);
        let number = port_number(template, &reference)
            .with_context(|| format!("its pods declare no port named {wanted}"))?;
        ensure!(
            numbers.contains(&number),
            no_service(&format!("port {wanted}"))
        );
        return evidence(number).accept(true);
    }
    let serving = numbers.into_iter().map(evidence);
    let serving = serving.filter(|port| !port.names().any(PortName::is_for_management));
    let (mut usable, unusable): (Vec<_>, Vec<_>) = serving
        .map(|port| port.accept(false))
        .partition(Result::is_ok);
    if usable.len() > 1 {
        let numbers = usable.iter().flatten().map(|port| port.number.to_string());
        bail!(
            "its Services send HTTP to the ports {}, and the sidecar serves one. Choose it with --port",
            Vec::from_iter(numbers).join(" and ")
        );
    }
    let best = usable.pop().or(unusable.into_iter().next());
    best.unwrap_or_else(|| Err(anyhow!(no_service("its pods"))))
}

fn no_service(place: &str) -> String {
    format!(
        "no Service sends TCP traffic to {place}, so no request would pass through the sidecar. \
         Create a Service that is not headless, and let the callers use it"
    )
}

pub fn target_port(entry: &Value) -> &Value {
    entry.get("targetPort").unwrap_or(&entry["port"])
}

/// Whether an entry of the Service's `ports` follows the port's name, or can be made to. Callers of
/// a headless Service dial a number, and a port for metrics should stay out of the queue.
pub fn can_reach_sidecar(service: &Value, entry: &Value) -> bool {
    let stays_numeric = is_headless(service) || PortName(entry["name"].text()).is_for_management();
    is_tcp(entry) && (entry["targetPort"].is_string() || !stays_numeric)
}

/// What the pod and its Services say about one port.
struct Evidence<'a> {
    template: &'a Value,
    number: u64,
    /// The entries of the Services' `ports` that lead to the port.
    entries: Vec<&'a Value>,
}

impl<'a> Evidence<'a> {
    fn containers(&self) -> std::slice::Iter<'a, Value> {
        self.template["spec"]["containers"].items()
    }

    fn declarations(&self, container: &'a Value) -> impl Iterator<Item = &'a Value> {
        let ports = container["ports"].items();
        ports.filter(|port| port["containerPort"] == self.number)
    }

    fn own_name(&self) -> Option<&'a str> {
        let mut ports = self
            .containers()
            .flat_map(|container| self.declarations(container));
        ports.next()?["name"].as_str()
    }

    fn entry_fields(&self, field: &'static str) -> impl Iterator<Item = PortName<'a>> {
        (self.entries.iter()).filter_map(move |&entry| entry[field].as_str().map(PortName))
    }

    /// The pod's own name for the port, or else the Services' names.
    fn names(&self) -> impl Iterator<Item = PortName<'a>> {
        let own = self.own_name().map(PortName);
        let others = self.entry_fields("name").filter(move |_| own.is_none());
        own.into_iter().chain(others)
    }

    /// The container's probes of one kind, such as `httpGet`, that go to the port.
    fn probes(&self, container: &'a Value, kind: &'static str) -> impl Iterator<Item = &'a Value> {
        let actions = PROBES.into_iter().map(move |probe| &container[probe][kind]);
        actions.filter(|action| port_number(self.template, &action["port"]) == Some(self.number))
    }

    fn container(&self) -> anyhow::Result<usize> {
        let declares = |container| self.declarations(container).next().is_some();
        let only = (self.containers().len() == 1).then_some(0);
        self.containers().position(declares).or(only).with_context(|| {
            format!(
                "none of its containers declares port {}. Add it to the `ports` of the one that \
                 listens there",
                self.number
            )
        })
    }

    fn accept(&self, is_said_to_be_http: bool) -> anyhow::Result<ApplicationPort> {
        let (number, index) = (self.number, self.container()?);
        let container = &self.template["spec"]["containers"][index];
        ensure!(
            self.declarations(container).count() <= 1,
            "it declares port {number} twice, and `kubectl apply` cannot tell the two apart. Add \
             the sidecar in the workload's own manifest"
        );
        let own_name = self.own_name().map(PortName);
        let stated = || self.entry_fields("appProtocol").chain(own_name);
        let names = || stated().chain(self.entry_fields("name"));
        let has_service_port = |numbers: [u64; 2]| {
            (self.entries.iter()).any(|entry| numbers.iter().any(|number| entry["port"] == *number))
        };
        let is_grpc = self.probes(container, "grpc").next().is_some();
        let is_http = is_grpc
            || self.probes(container, "httpGet").next().is_some()
            || names().any(|name| name.http_version().is_some())
            || has_service_port([80, 8080]);
        // A load balancer may end the TLS that a Service's port is named or numbered after.
        let may_be_tls = names().any(PortName::is_encrypted) || has_service_port([443, 8443]);
        let is_tls = stated().any(PortName::is_encrypted)
            || (self.probes(container, "httpGet")).any(|probe| probe["scheme"] == "HTTPS");
        ensure!(
            !is_tls && (is_http || !may_be_tls),
            "port {number} takes TLS, in which the sidecar sees no requests. Limit the service at \
             its ingress, or end TLS before the pod. If the port speaks plain HTTP, name it http"
        );
        let other = OTHER_PROTOCOLS.into_iter().find(|(protocol, usual)| {
            names().any(|name| name.0.split('-').any(|word| word == *protocol))
                || (number == *usual && !is_http && !is_said_to_be_http)
        });
        if let Some((protocol, _)) = other {
            bail!(
                "port {number} speaks {protocol}, and the sidecar only HTTP and gRPC. Protect the \
                 services that call this one"
            );
        }
        ensure!(
            is_http || is_said_to_be_http,
            "nothing shows that port {number} speaks HTTP, and the sidecar would break any other \
             protocol. If it speaks plain HTTP or gRPC, pass --port {number}"
        );
        Ok(ApplicationPort {
            container: index,
            number,
            name: self.own_name().map(String::from),
            is_http2: is_grpc
                || names().any(|name| name.http_version() == Some(HttpVersion::Http2)),
        })
    }
}
