//! The standard kinds through which several proxies route traffic.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::IngressSpec;
use kube::core::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    json::{self, OtherFields},
    pruning::{keep_last_editor, kind},
};
use crate::{
    cluster::{Kind, Object},
    metrics::Backend,
    policy::Problem,
};

/// A Service can be looked up by the values of its selector.
pub const SERVICE: Kind = Kind {
    prune: keep_selector,
    refers_to: |service| {
        let selector = service.data["selector"].as_object().into_iter().flatten();
        selector.filter_map(|(_, value)| value.as_str()).collect()
    },
    ..kind("", "v1", "Service", "services")
};

/// The index key of an Ingress that has no rules. No Service can have this name.
pub const ONLY_A_DEFAULT: &str = "@default";

/// An Ingress can be looked up by the Services behind it.
pub const INGRESS: Kind = Kind {
    prune: keep_backends,
    refers_to: |ingress| {
        let services = backends(ingress).map(|(service, _)| service);
        services
            .chain(has_only_a_default(ingress).then_some(ONLY_A_DEFAULT))
            .collect()
    },
    ..kind("networking.k8s.io", "v1", "Ingress", "ingresses")
};

/// An HTTPRoute's status is kept too, because it shows which proxies serve the route.
pub const HTTP_ROUTE: Kind = Kind {
    prune: keep_last_editor,
    ..kind("gateway.networking.k8s.io", "v1", "HTTPRoute", "httproutes")
};
/// The fields of a GRPCRoute that are read here have the shape of an HTTPRoute's.
pub const GRPC_ROUTE: Kind = Kind {
    prune: keep_last_editor,
    ..kind("gateway.networking.k8s.io", "v1", "GRPCRoute", "grpcroutes")
};

pub fn is_gateway_route(kind: &Kind) -> bool {
    [HTTP_ROUTE, GRPC_ROUTE].contains(kind)
}

/// An existing object through which traffic reaches the workload.
#[derive(Clone)]
pub struct Route {
    pub kind: Kind,
    pub object: Object,
}

impl Route {
    pub fn is(&self, other: &Self) -> bool {
        self.kind == other.kind && self.object.metadata.name == other.object.metadata.name
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpRouteSpec {
    pub parent_refs: Option<Vec<ParentRef>>,
    pub hostnames: Option<Vec<String>>,
    pub rules: Option<Vec<HttpRule>>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: String,
    pub section_name: Option<String>,
    #[serde(flatten)]
    pub other: OtherFields,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpRule {
    pub name: Option<String>,
    pub matches: Option<Vec<Value>>,
    pub filters: Option<Vec<HttpFilter>>,
    pub backend_refs: Option<Vec<BackendRef>>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpFilter {
    pub r#type: String,
    pub extension_ref: Option<LocalRef>,
    #[serde(flatten)]
    pub other: OtherFields,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct LocalRef {
    pub group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct BackendRef {
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: String,
    pub port: Option<u16>,
    pub weight: Option<u32>,
    pub filters: Option<Vec<Value>>,
    #[serde(flatten)]
    other: OtherFields,
}

impl HttpRouteSpec {
    /// The rules that have backends. A rule that only redirects has none.
    pub fn forwarding_rules(&self) -> impl Iterator<Item = &HttpRule> {
        self.rules.iter().flatten().filter(|rule| rule.forwards())
    }
}

impl HttpRule {
    pub fn forwards(&self) -> bool {
        self.backend_refs
            .as_ref()
            .is_some_and(|refs| !refs.is_empty())
    }
}

/// The labels of a Service's pods.
pub fn selector(service: &DynamicObject) -> Result<BTreeMap<String, String>, Problem> {
    json::parse(service, &service.data["selector"])
}

/// The Service and the port behind each of an Ingress's paths.
pub fn backends(ingress: &DynamicObject) -> impl Iterator<Item = (&str, &str)> {
    let backends = ingress.data["backends"].as_array().into_iter().flatten();
    backends.filter_map(|backend| Some((backend[0].as_str()?, backend[1].as_str()?)))
}

/// The host, the path and the Service of each of an Ingress's paths.
pub fn paths(ingress: &DynamicObject) -> impl Iterator<Item = [&str; 3]> {
    let backends = ingress.data["backends"].as_array().into_iter().flatten();
    backends.filter_map(|backend| {
        Some([
            backend[2].as_str()?,
            backend[3].as_str()?,
            backend[0].as_str()?,
        ])
    })
}

/// An Ingress's [`backends`], in the form that a source of metrics takes.
pub fn services(ingress: &DynamicObject) -> Vec<Backend> {
    let backend = |(service, port): (&str, &str)| Backend {
        service: service.into(),
        port: Some(port.into()),
        ..Backend::default()
    };
    backends(ingress).map(backend).collect()
}

/// Returns a test for whether a Service of the Ingresses among `routes` is measured. If some
/// Services are named after the workload, only those are.
pub fn workloads_services<'a>(
    routes: &[Route],
    workload: &'a str,
) -> impl Fn(&str) -> bool + use<'a> {
    let mut all = routes.iter().flat_map(|route| backends(&route.object));
    let is_any_named = all.any(|(service, _)| service.starts_with(workload));
    move |service| !is_any_named || service.starts_with(workload)
}

pub fn has_only_a_default(ingress: &DynamicObject) -> bool {
    ingress.data["hasRules"] == false
}

/// The class of an Ingress or an IngressRoute.
pub fn class(route: &DynamicObject) -> Option<&str> {
    let annotations = route.metadata.annotations.as_ref();
    let annotated = annotations.and_then(|all| all.get("kubernetes.io/ingress.class"));
    (route.data["class"].as_str())
        .or(route.data["spec"]["ingressClassName"].as_str())
        .or(annotated.map(String::as_str))
}

/// Whether an Ingress names an IngressClass, and does not just have the older annotation.
pub fn has_class_name(ingress: &DynamicObject) -> bool {
    ingress.data["class"].is_string()
}

fn keep_selector(service: &mut DynamicObject) {
    keep_last_editor(service);
    service.metadata.labels = None;
    let spec = &service.data["spec"];
    service.data = json!({"selector": spec["selector"], "ports": spec["ports"]});
}

fn keep_backends(ingress: &mut DynamicObject) {
    keep_last_editor(ingress);
    let spec: IngressSpec = json::spec(ingress).unwrap_or_default();
    let has_rules = spec.rules.as_ref().is_some_and(|rules| !rules.is_empty());
    let rules = spec.rules.into_iter().flatten();
    let paths = rules.flat_map(|rule| {
        let host = rule.host.unwrap_or_default();
        let paths = rule.http.into_iter().flat_map(|http| http.paths);
        paths.map(move |entry| {
            (
                entry.backend,
                Some((host.clone(), entry.path.unwrap_or_default())),
            )
        })
    });
    let backends = paths.chain(spec.default_backend.map(|backend| (backend, None)));
    let backends = backends.filter_map(|(backend, place)| {
        let (service, (host, path)) = (backend.service?, place.unzip());
        let port = service.port.unwrap_or_default();
        let number = port.number.map(|number| number.to_string());
        Some((
            service.name,
            port.name.or(number).unwrap_or_default(),
            host,
            path,
        ))
    });
    ingress.data = json!({
        "backends": backends.collect::<Vec<_>>(),
        "class": spec.ingress_class_name,
        "hasRules": has_rules,
    });
}
