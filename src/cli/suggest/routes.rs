//! Finds the proxy in front of a workload, and the objects through which it sends traffic there.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{inventory::Inventory, proxies::PROVIDERS, workload::Workload};
use crate::cli::hazards;
use crate::cli::listing::{self, Fields};
use crate::cli::manifest_routes::{self, custom_routes, edits_routes, listed_kind};
use crate::ingress::{Discovery, Sidecar, discovery};
use crate::metrics::{Backend, BackendRole};
use crate::policy::{Ingress, ProviderName, RouteKind, RouteRef};

/// The most entries that `ingress.targetRefs` takes.
const MOST_REFERENCES: usize = 16;

/// The provider that serves a route, with the words that say how that is known. The error says why
/// no provider serves the route.
type ServedBy = Result<(ProviderName, String), String>;

/// An Ingress, an HTTPRoute, a GRPCRoute, or a route of a provider's own kind.
struct Route<'a> {
    kind: RouteKind,
    object: &'a Value,
    provider: ServedBy,
    /// The namespaces and names of the Services behind the route.
    services: BTreeSet<(String, String)>,
    /// Those Services, with the ports that the route uses.
    backends: Vec<Backend>,
}

impl<'a> Route<'a> {
    fn new(
        inventory: &'a Inventory,
        kind: RouteKind,
        object: &'a Value,
        provider: ServedBy,
    ) -> Self {
        // A route that no provider serves has backends too, so any provider of its kind reads them.
        let reader = PROVIDERS
            .into_iter()
            .find(|provider| provider.route_kinds().contains(&kind));
        let ingress = ingress(
            reader.expect("every kind has a provider"),
            [(kind, object.name())],
        );
        // Services that are named after the workload are preferred, and none starts with a space.
        let mut backends = backends(inventory, object.namespace(), " ", &ingress, [object]);
        backends.retain(|backend| {
            !backend.is_on_the_way() && backend.role != BackendRole::OtherProvider
        });
        let services = backends.iter().map(|backend| {
            let namespace = backend.namespace.as_deref().unwrap_or(object.namespace());
            (namespace.to_owned(), backend.service.clone())
        });
        Self {
            kind,
            object,
            provider,
            services: services.collect(),
            backends,
        }
    }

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
    /// Why the policy should have no `rateLimit`, as a sentence.
    pub why_no_rate_limit: Option<String>,
}

impl<'a> Routes<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let mut all = Vec::new();
        let mut add =
            |kind, object, provider| all.push(Route::new(inventory, kind, object, provider));
        for ingress in inventory.all(listing::INGRESSES) {
            add(
                RouteKind::Ingress,
                ingress,
                provider_of_ingress(inventory, ingress),
            );
        }
        for (provider, custom) in custom_routes() {
            let routes = inventory.all(listed_kind(custom, custom.kind));
            for route in routes.filter(|route| !(custom.is_child)(route)) {
                add(custom.route_kind, route, Ok((provider, String::new())));
            }
        }
        for (kind, listed) in [
            (RouteKind::HttpRoute, listing::HTTP_ROUTES),
            (RouteKind::GrpcRoute, listing::GRPC_ROUTES),
        ] {
            for route in inventory.all(listed) {
                add(kind, route, provider_of_gateway_route(inventory, route));
            }
        }
        Self { inventory, all }
    }

    /// `others` are the workloads that run. The error says why no proxy that can be read is in front.
    pub fn find(&self, workload: &Workload, others: &[Workload]) -> Result<FoundIngress, String> {
        let (namespace, services) = (workload.namespace(), workload.services());
        let own = services
            .iter()
            .map(|service| (namespace.into(), service.name().into()));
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
        let meshed_service = |provider| {
            self.meshed_service(discovery(provider).sidecar.as_ref()?, workload, &services)
        };
        for provider in PROVIDERS
            .into_iter()
            .filter(|provider| meshed_service(*provider).is_some())
        {
            by_provider.entry(provider).or_default();
        }
        let mut providers = PROVIDERS
            .into_iter()
            .filter(|provider| by_provider.contains_key(provider));
        let provider = providers.next().ok_or(obstacle)?;
        let routes = &by_provider[&provider];

        let (mut references, mut reached) = (BTreeSet::new(), BTreeSet::new());
        for (route, _) in routes {
            // A limit on the Service spares the Ingress's other backends.
            if route.kind == RouteKind::Ingress && discovery(provider).limits_service_behind_ingress
            {
                let names = route
                    .services
                    .iter()
                    .filter(|service| own.contains(service));
                references.extend(
                    names
                        .clone()
                        .map(|service| (RouteKind::Service, service.1.as_str())),
                );
                reached.extend(names.map(|service| service.1.as_str()));
            } else {
                references.insert((route.kind, route.object.name()));
                reached.extend(route.services.iter().map(|service| service.1.as_str()));
            }
        }
        let mut reason = match (routes.first(), meshed_service(provider)) {
            (Some((route, how)), _) => {
                let service = route.services.intersection(&own).next();
                let service = service.map_or("", |service| &service.1);
                let (kind, name) = (route.kind, route.object.name());
                format!("{kind} {name}{how} leads to its Service {service}.")
            }
            (None, service) => {
                references.extend(service.map(|name| (RouteKind::Service, name)));
                reached.extend(service);
                format!("Its pods have {provider:?}'s sidecar.")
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
        let gets_traffic = |other: &Workload, service: &Value| match routes.is_empty() {
            true => other.receives(service, None),
            false => self.all.iter().any(|route| route.reaches(other, service)),
        };
        let mut edited_routes = routes.iter().filter(|_| edits_routes(provider));
        let why_no_rate_limit = shared_with(workload, &services, &reached, others, gets_traffic)
            // The operator's sidecars limit only their own pods.
            .filter(|_| provider != ProviderName::PodProxy)
            .map(|other| format!("a limit there would also hit {other}."))
            .or(discovery(provider).why_no_rate_limit.map(String::from))
            .or_else(|| edited_routes.find_map(|(route, _)| hazards::reverted_limit(route.object)));
        Ok(FoundIngress {
            backends: backends(
                self.inventory,
                namespace,
                workload.name(),
                &ingress,
                objects,
            ),
            ingress,
            reason,
            why_no_rate_limit,
        })
    }

    /// The Service whose requests the sidecars of the workload's pods see.
    fn meshed_service<'s>(
        &self,
        sidecar: &Sidecar,
        workload: &Workload,
        services: &[&'s Value],
    ) -> Option<&'s str> {
        let is_sidecar = |container: &Value| container["name"] == sidecar.container;
        let has_sidecar = match workload.pods().first() {
            Some(pod) => pod["spec"]["containers"].items().any(is_sidecar),
            None => {
                let namespace = (self.inventory).get(listing::NAMESPACES, "", workload.namespace());
                let labels = &namespace.unwrap_or(&Value::Null)["metadata"]["labels"];
                (sidecar.is_injected)(labels, workload.template)
                    || workload.containers().any(is_sidecar)
            }
        };
        let seen = services.iter().filter(|service| {
            has_sidecar
                && service["spec"]["ports"]
                    .items()
                    .any(sidecar.may_see_requests)
        });
        let best = seen.min_by_key(|service| {
            let is_headless = service["spec"]["clusterIP"] == "None";
            (service.name() != workload.name(), is_headless)
        });
        best.map(|service| service.name())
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
    let mut objects = Vec::from_iter(objects);
    for (_, custom) in custom_routes() {
        let routes = inventory.within(listed_kind(custom, custom.kind), namespace);
        objects.extend(routes.iter().filter(|route| (custom.is_child)(route)));
        let balancer = custom.balancer.map(|kind| listed_kind(custom, kind));
        objects.extend(balancer.into_iter().flat_map(|kind| inventory.all(kind)));
    }
    manifest_routes::behind(namespace, workload, ingress, objects)
}

fn shared_with(
    workload: &Workload,
    services: &[&Value],
    reached: &BTreeSet<&str>,
    others: &[Workload],
    gets_traffic: impl Fn(&Workload, &Value) -> bool,
) -> Option<String> {
    reached.iter().find_map(|name| {
        let Some(service) = services.iter().find(|service| service.name() == *name) else {
            return Some(format!("Service {name}"));
        };
        let mut others = others.iter().filter(|other| {
            other.namespace() == workload.namespace()
                && !std::ptr::eq(other.object, workload.object)
        });
        let other =
            others.find(|other| other.receives(service, None) && gets_traffic(other, service))?;
        Some(format!("{} {}", other.kind(), other.name()))
    })
}

fn find_provider(is_wanted: impl Fn(&Discovery) -> bool) -> Option<ProviderName> {
    PROVIDERS
        .into_iter()
        .find(|provider| is_wanted(discovery(*provider)))
}

fn provider_of_ingress(inventory: &Inventory, ingress: &Value) -> ServedBy {
    let of_class = |class: &Value| {
        find_provider(|facts| facts.ingress_controller == Some(class["spec"]["controller"].text()))
    };
    let classes = inventory.within(listing::INGRESS_CLASSES, "");
    let is_default = |class: &&Value| {
        class["metadata"]["annotations"]["ingressclass.kubernetes.io/is-default-class"] == "true"
    };
    let class = (ingress["spec"]["ingressClassName"].as_str())
        .or(ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"].as_str())
        .or(classes.iter().find(is_default).map(Fields::name));
    let Some(class) = class else {
        let has_crds = |facts: &Discovery| {
            let custom = facts.custom_routes.as_ref();
            custom.is_some_and(|custom| inventory.serves(listed_kind(custom, custom.kind)))
        };
        let provider = find_provider(|facts| {
            facts.serves_ingress_without_class && (classes.is_empty() || has_crds(facts))
        });
        // Any other proxy serves such an Ingress only if it is told to.
        let provider = provider.or(classes.iter().filter_map(of_class).min());
        let provider = provider.ok_or("names no class, and the cluster has no default")?;
        return Ok((
            provider,
            format!(", which names no class and is taken to be {provider:?}'s,"),
        ));
    };
    let provider = match classes.iter().find(|known| known.name() == class) {
        Some(class) => of_class(class),
        None => find_provider(|facts| facts.usual_ingress_class == Some(class)),
    };
    let unknown = || format!("is of the class {class}, whose proxy unstarve cannot read");
    Ok((provider.ok_or_else(unknown)?, format!(" (class {class})")))
}

fn provider_of_gateway_route(inventory: &Inventory, route: &Value) -> ServedBy {
    let mut outcome = Err("is attached to no Gateway that was found".to_owned());
    for parent in route["spec"]["parentRefs"].items() {
        let namespace = parent["namespace"].as_str().unwrap_or(route.namespace());
        let gateway = inventory.get(listing::GATEWAYS, namespace, parent["name"].text());
        let is_gateway = parent["kind"].as_str().is_none_or(|kind| kind == "Gateway");
        let Some(gateway) = gateway.filter(|_| is_gateway) else {
            continue;
        };
        let name = gateway["spec"]["gatewayClassName"].text();
        let class = inventory.get(listing::GATEWAY_CLASSES, "", name);
        let how = format!(" (Gateway {}, class {name})", gateway.name());
        let controller = class.map_or("", |class| class["spec"]["controllerName"].text());
        if let Some(provider) = find_provider(|facts| facts.gateway_controller == Some(controller))
        {
            return Ok((provider, how));
        }
        outcome = Err(format!(
            "is attached to a Gateway of the class {name}, whose proxy unstarve cannot read"
        ));
    }
    outcome
}
