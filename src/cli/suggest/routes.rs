//! Finds the proxy in front of a workload, and the objects through which it sends traffic there.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{inventory::Inventory, proxies::PROVIDERS, workload::Workload};
use crate::cli::listing::{self, Fields};
use crate::cli::{hazards, manifest_routes};
use crate::metrics::{Backend, BackendRole};
use crate::policy::{Ingress, ProviderName, RouteKind, RouteRef};

/// The most that `ingress.targetRefs` takes.
const MOST_REFERENCES: usize = 16;
/// Protocols that Istio does not see requests in, as ports are named and numbered.
const OPAQUE: [&str; 7] = ["tcp", "tls", "https", "udp", "mongo", "mysql", "redis"];
const OPAQUE_PORTS: [u64; 7] = [3306, 5432, 5672, 6379, 9092, 11211, 27017];

/// An Ingress, an IngressRoute, an HTTPRoute or a GRPCRoute.
struct Route<'a> {
    kind: RouteKind,
    object: &'a Value,
    /// With how that is known. The error says why no provider serves it.
    provider: Result<(ProviderName, String), String>,
    /// The namespaces and names of the Services behind it.
    services: BTreeSet<(String, String)>,
    /// With the ports that it uses.
    backends: Vec<Backend>,
}

impl Route<'_> {
    fn reaches(&self, workload: &Workload, service: &Value) -> bool {
        self.backends.iter().any(|backend| {
            let namespace = backend.namespace.as_deref();
            namespace.unwrap_or(self.object.namespace()) == service.namespace()
                && backend.service == service.name()
                && workload.receives(service, backend.port.as_deref())
        })
    }
}

pub struct Routes<'a> {
    inventory: &'a Inventory,
    all: Vec<Route<'a>>,
}

pub struct FoundIngress {
    pub ingress: Ingress,
    pub reason: String,
    pub backends: Vec<Backend>,
    /// What else a limit there would hit.
    pub shared_with: Option<String>,
    /// Why a limit there would not last.
    pub reverted_limit: Option<String>,
}

impl<'a> Routes<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let ingresses = inventory.all(listing::INGRESSES);
        let ingresses = ingresses.map(|it| (RouteKind::Ingress, it, of_ingress(inventory, it)));
        // A child's requests are counted and limited at its parent.
        let own = inventory.all(listing::INGRESS_ROUTES);
        let own = own.filter(|it| it["spec"]["parentRefs"][0].is_null());
        let traefik = || Ok((ProviderName::Traefik, String::new()));
        let own = own.map(|it| (RouteKind::IngressRoute, it, traefik()));
        let kinds = [
            (RouteKind::HttpRoute, listing::HTTP_ROUTES),
            (RouteKind::GrpcRoute, listing::GRPC_ROUTES),
        ];
        let gateways = kinds.into_iter().flat_map(|(kind, listed)| {
            (inventory.all(listed)).map(move |it| (kind, it, of_gateway_route(inventory, it)))
        });

        let route = |(kind, object, provider): (RouteKind, &'a Value, _)| {
            // Traefik reads every kind. No Service's name starts with a space, so none is preferred.
            let ingress = ingress(ProviderName::Traefik, [(kind, object.name())]);
            let mut backends = backends(inventory, object.namespace(), " ", &ingress, [object]);
            backends.retain(|backend| {
                !backend.is_on_the_way() && backend.role != BackendRole::OtherProvider
            });
            let services = backends.iter().map(|backend| {
                let namespace = backend.namespace.as_deref().unwrap_or(object.namespace());
                (namespace.to_owned(), backend.service.clone())
            });
            Route {
                kind,
                object,
                provider,
                services: services.collect(),
                backends,
            }
        };
        let all = ingresses.chain(own).chain(gateways).map(route).collect();
        Self { inventory, all }
    }

    /// `others` are the workloads that run. The error says why no proxy that can be read is in front.
    pub fn find(&self, workload: &Workload, others: &[Workload]) -> Result<FoundIngress, String> {
        let (namespace, services) = (workload.namespace(), workload.services());
        let own = services
            .iter()
            .map(|it| (namespace.into(), it.name().into()));
        let own: BTreeSet<(String, String)> = own.collect();
        let mut obstacle = match services.first() {
            Some(service) => format!("no route leads to its Service {}", service.name()),
            None => "no Service sends traffic to its pods".into(),
        };
        let mut by_provider = BTreeMap::<_, Vec<(&Route, &str)>>::new();
        let leads_here = |route: &&Route| {
            services
                .iter()
                .any(|service| route.reaches(workload, service))
        };
        for route in self.all.iter().filter(leads_here) {
            let (kind, home, name) = (route.kind, route.object.namespace(), route.object.name());
            match &route.provider {
                _ if home != namespace => {
                    obstacle = format!("its {kind} {name} is in another namespace, {home}");
                }
                Ok((provider, how)) => by_provider.entry(*provider).or_default().push((route, how)),
                Err(why) => obstacle = format!("its {kind} {name} {why}"),
            }
        }
        let meshed = self.meshed_service(workload, &services);
        by_provider.extend(meshed.map(|_| (ProviderName::Istio, Vec::new())));
        let mut providers = PROVIDERS
            .into_iter()
            .filter(|it| by_provider.contains_key(it));
        let provider = providers.next().ok_or(obstacle)?;
        let routes = &by_provider[&provider];

        let (mut references, mut reached) = (BTreeSet::new(), BTreeSet::new());
        for (route, _) in routes {
            // A limit on the Service spares the Ingress's other backends.
            if (provider, route.kind) == (ProviderName::Traefik, RouteKind::Ingress) {
                let names = route.services.iter().filter(|it| own.contains(it));
                references.extend(names.clone().map(|it| (RouteKind::Service, it.1.as_str())));
                reached.extend(names.map(|it| it.1.as_str()));
            } else {
                references.insert((route.kind, route.object.name()));
                reached.extend(route.services.iter().map(|it| it.1.as_str()));
            }
        }
        let mut reason = match (routes.first(), meshed) {
            (Some((route, how)), _) => {
                let service = route.services.intersection(&own).next();
                let service = service.map_or("", |it| &it.1);
                let (kind, name) = (route.kind, route.object.name());
                format!("{kind} {name}{how} leads to its Service {service}.")
            }
            (None, service) => {
                references.extend(service.map(|it| (RouteKind::Service, it)));
                reached.extend(service);
                "Its pods have Istio's sidecar.".into()
            }
        };
        if references.len() > MOST_REFERENCES {
            let all = references.len();
            reason += &format!(" A policy can name only {MOST_REFERENCES} of its {all} routes.");
        }
        if let Some(other) = providers.next() {
            reason += &format!(" {other:?} reaches it too, but a policy has one provider.");
        }
        let ingress = ingress(provider, references.into_iter().take(MOST_REFERENCES));
        let objects = routes.iter().map(|(route, _)| route.object);
        let objects = objects.chain(services.iter().copied());
        let gets_traffic = |other: &Workload, service: &Value| match provider {
            ProviderName::Istio => other.receives(service, None),
            _ => self.all.iter().any(|route| route.reaches(other, service)),
        };
        let reverted_limit = routes
            .iter()
            .find_map(|(route, _)| hazards::reverted_limit(route.object));
        Ok(FoundIngress {
            reverted_limit: reverted_limit.filter(|_| provider == ProviderName::Traefik),
            backends: backends(
                self.inventory,
                namespace,
                workload.name(),
                &ingress,
                objects,
            ),
            shared_with: shared_with(workload, &services, &reached, others, gets_traffic),
            ingress,
            reason,
        })
    }

    /// The Service whose requests the pods' sidecars see.
    fn meshed_service<'s>(&self, workload: &Workload, services: &[&'s Value]) -> Option<&'s str> {
        let has_sidecar = match workload.pods().first() {
            Some(pod) => (pod["spec"]["containers"].items()).any(|it| it["name"] == "istio-proxy"),
            None => self.would_get_sidecar(workload),
        };
        let may_be_http = |port: &Value| {
            let named = port["appProtocol"].as_str().unwrap_or(port["name"].text());
            let protocol = named.split('-').next().unwrap_or_default().to_lowercase();
            let number = port["port"].as_u64().unwrap_or_default();
            !OPAQUE.contains(&protocol.as_str()) && !OPAQUE_PORTS.contains(&number)
        };
        let http = services.iter().filter(|_| has_sidecar);
        let http = http.filter(|it| it["spec"]["ports"].items().any(may_be_http));
        let rank = |it: &&&Value| {
            (
                it.name() != workload.name(),
                it["spec"]["clusterIP"] == "None",
            )
        };
        http.min_by_key(rank).map(|it| it.name())
    }

    fn would_get_sidecar(&self, workload: &Workload) -> bool {
        let namespace = (self.inventory).get(listing::NAMESPACES, "", workload.namespace());
        let around = &namespace.unwrap_or(&Value::Null)["metadata"]["labels"];
        let metadata = &workload.template["metadata"];
        let [label, annotation] =
            ["labels", "annotations"].map(|it| metadata[it]["sidecar.istio.io/inject"].as_str());
        let is_asked = around["istio-injection"] == "enabled"
            || label == Some("true")
            || [around, workload.labels()]
                .iter()
                .any(|it| it["istio.io/rev"].is_string());
        let is_refused = around["istio-injection"] == "disabled"
            || label.or(annotation) == Some("false")
            || workload.template["spec"]["hostNetwork"] == true;
        is_asked && !is_refused || workload.containers().any(|it| it["name"] == "istio-proxy")
    }
}

fn ingress<'a>(
    provider: ProviderName,
    references: impl IntoIterator<Item = (RouteKind, &'a str)>,
) -> Ingress {
    let reference = |(kind, name): (_, &str)| RouteRef {
        kind,
        name: name.into(),
    };
    Ingress {
        provider,
        target_refs: references.into_iter().map(reference).collect(),
        routes: Vec::new(),
    }
}

/// What the operator would find behind `ingress`, among `objects` and what they may refer to.
fn backends<'a>(
    inventory: &'a Inventory,
    namespace: &str,
    workload: &str,
    ingress: &Ingress,
    objects: impl IntoIterator<Item = &'a Value>,
) -> Vec<Backend> {
    let children = inventory.within(listing::INGRESS_ROUTES, namespace).iter();
    let children = children.filter(|it| !it["spec"]["parentRefs"][0].is_null());
    let objects = objects.into_iter().chain(children);
    let objects = objects.chain(inventory.all(listing::TRAEFIK_SERVICES));
    manifest_routes::behind(namespace, workload, ingress, objects.collect())
}

fn shared_with(
    workload: &Workload,
    services: &[&Value],
    reached: &BTreeSet<&str>,
    others: &[Workload],
    gets_traffic: impl Fn(&Workload, &Value) -> bool,
) -> Option<String> {
    reached.iter().find_map(|name| {
        let Some(service) = services.iter().find(|it| it.name() == *name) else {
            return Some(format!("Service {name}"));
        };
        let mut others = others.iter().filter(|it| {
            it.namespace() == workload.namespace() && !std::ptr::eq(it.object, workload.object)
        });
        let other =
            others.find(|other| other.receives(service, None) && gets_traffic(other, service))?;
        Some(format!("{} {}", other.kind(), other.name()))
    })
}

fn of_ingress(inventory: &Inventory, ingress: &Value) -> Result<(ProviderName, String), String> {
    let of_class = |class: &Value| match class["spec"]["controller"].text() {
        "traefik.io/ingress-controller" => Some(ProviderName::Traefik),
        "k8s.io/ingress-nginx" => Some(ProviderName::IngressNginx),
        _ => None,
    };
    let classes = inventory.within(listing::INGRESS_CLASSES, "");
    let is_default = |class: &&Value| {
        class["metadata"]["annotations"]["ingressclass.kubernetes.io/is-default-class"] == "true"
    };
    let class = (ingress["spec"]["ingressClassName"].as_str())
        .or(ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"].as_str())
        .or(classes.iter().find(is_default).map(Fields::name));
    let Some(class) = class else {
        // Traefik serves an Ingress with no class. The others do so only if told to.
        let known: BTreeSet<_> = classes.iter().filter_map(of_class).collect();
        let may_be_traefik = classes.is_empty() || inventory.serves(listing::INGRESS_ROUTES);
        let provider = may_be_traefik.then_some(ProviderName::Traefik);
        let provider = provider.or(known.first().copied());
        let provider = provider.ok_or("names no class, and the cluster has no default")?;
        return Ok((
            provider,
            format!(", which names no class and is taken to be {provider:?}'s,"),
        ));
    };
    let provider = match (classes.iter().find(|it| it.name() == class), class) {
        (Some(class), _) => of_class(class),
        (None, "traefik") => Some(ProviderName::Traefik),
        (None, "nginx") => Some(ProviderName::IngressNginx),
        (None, _) => None,
    };
    let unknown = || format!("is of the class {class}, whose proxy unstarve cannot read");
    Ok((provider.ok_or_else(unknown)?, format!(" (class {class})")))
}

fn of_gateway_route(
    inventory: &Inventory,
    route: &Value,
) -> Result<(ProviderName, String), String> {
    let mut outcome = Err("is attached to no Gateway that was found".to_owned());
    for parent in route["spec"]["parentRefs"].items() {
        let namespace = parent["namespace"].as_str().unwrap_or(route.namespace());
        let gateway = inventory.get(listing::GATEWAYS, namespace, parent["name"].text());
        let is_gateway = parent["kind"].as_str().is_none_or(|it| it == "Gateway");
        let Some(gateway) = gateway.filter(|_| is_gateway) else {
            continue;
        };
        let name = gateway["spec"]["gatewayClassName"].text();
        let class = inventory.get(listing::GATEWAY_CLASSES, "", name);
        let how = format!(" (Gateway {}, class {name})", gateway.name());
        match class.map(|it| it["spec"]["controllerName"].text()) {
            Some("traefik.io/gateway-controller") => return Ok((ProviderName::Traefik, how)),
            Some("gateway.envoyproxy.io/gatewayclass-controller") => {
                return Ok((ProviderName::EnvoyGateway, how));
            }
            _ => {
                outcome = Err(format!(
                    "is attached to a Gateway of the class {name}, whose proxy unstarve cannot read"
                ));
            }
        }
    }
    outcome
}
