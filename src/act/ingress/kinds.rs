//! The kinds that providers read and write, and how much of each is kept in memory.

use std::{fmt, sync::Arc};

use kube::core::DynamicObject;
use serde::Serialize;
use serde_json::{Value, json};

use super::{references, undo::ObjectKind};
use crate::{
    act::{
        cache::{Caches, Kind},
        write::FIELD_MANAGER,
    },
    policy::{Problem, RouteKind},
};

/// Where objects are looked up.
pub trait Objects {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Object>, Problem>;
    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>, Problem>;
    fn referring_to(
        &self,
        kind: &Kind,
        namespace: &str,
        names: &[&str],
    ) -> Result<Vec<Object>, Problem>;
}

pub type Object = Arc<DynamicObject>;

impl Objects for Caches {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Object>, Problem> {
        Caches::get(self, kind, namespace, name)
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>, Problem> {
        Caches::list(self, kind, namespace)
    }

    fn referring_to(
        &self,
        kind: &Kind,
        namespace: &str,
        names: &[&str],
    ) -> Result<Vec<Object>, Problem> {
        Caches::referring_to(self, kind, namespace, names)
    }
}

const fn kind(
    (group, version): (&'static str, &'static str),
    kind: &'static str,
    plural: &'static str,
    prune: fn(&mut DynamicObject),
) -> Kind {
    Kind {
        group,
        version,
        kind,
        plural,
        prune,
        refers_to: |_| Vec::new(),
    }
}

const TRAEFIK: (&str, &str) = ("traefik.io", "v1alpha1");
const ISTIO: (&str, &str) = ("networking.istio.io", "v1");

/// What an Ingress refers to if it shows how Traefik names Middlewares. No Service has this name.
pub const A_MIDDLEWARE: &str = "@middleware";

pub const DESTINATION_RULE: Kind = kind(ISTIO, "DestinationRule", "destinationrules", keep_spec);

impl ObjectKind {
    pub fn api(self) -> Kind {
        match self {
            Self::Service => kind(("", "v1"), "Service", "services", keep_selector),
            Self::Ingress => {
                let group = ("networking.k8s.io", "v1");
                Kind {
                    refers_to: referred_to_by_ingress,
                    ..kind(group, "Ingress", "ingresses", keep_backends)
                }
            }
            Self::IngressRoute => kind(TRAEFIK, "IngressRoute", "ingressroutes", keep_spec),
            Self::HttpRoute => {
                let group = ("gateway.networking.k8s.io", "v1");
                kind(group, "HTTPRoute", "httproutes", keep_spec)
            }
            Self::Middleware => kind(TRAEFIK, "Middleware", "middlewares", keep_spec),
            Self::BackendTrafficPolicy => {
                let group = ("gateway.envoyproxy.io", "v1alpha1");
                let plural = "backendtrafficpolicies";
                kind(group, "BackendTrafficPolicy", plural, keep_last_editor)
            }
            Self::Sidecar => kind(ISTIO, "Sidecar", "sidecars", keep_spec),
        }
    }
}

impl From<RouteKind> for ObjectKind {
    fn from(kind: RouteKind) -> Self {
        match kind {
            RouteKind::Service => Self::Service,
            RouteKind::Ingress => Self::Ingress,
            RouteKind::IngressRoute => Self::IngressRoute,
            RouteKind::HttpRoute => Self::HttpRoute,
        }
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The elements of a JSON array, or none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The Service and the port behind each of an Ingress's paths.
pub fn backends(ingress: &DynamicObject) -> impl Iterator<Item = (&str, &str)> {
    let backends = items(&ingress.data["backends"]).iter();
    backends.filter_map(|backend| backend.as_str()?.split_once(':'))
}

fn referred_to_by_ingress(ingress: &DynamicObject) -> Vec<&str> {
    let middleware = references::shows_safe_naming(ingress).map(|_| A_MIDDLEWARE);
    let services = backends(ingress).map(|(service, _)| service);
    services.chain(middleware).collect()
}

/// The field manager, other than the operator, that last changed the object. Removing a field
/// leaves no trace, so for a removal this is the likeliest one and no more.
pub fn last_editor(object: &DynamicObject) -> Option<&str> {
    let entries = object.metadata.managed_fields.as_ref()?;
    entries.first()?.manager.as_deref()
}

fn keep_last_editor(object: &mut DynamicObject) {
    let entries = object.metadata.managed_fields.take().into_iter().flatten();
    let last = entries
        .filter(|entry| entry.subresource.is_none())
        .filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER))
        .max_by_key(|entry| entry.time.clone());
    object.metadata.managed_fields = last.map(|mut entry| {
        entry.fields_v1 = None;
        vec![entry]
    });
}

/// Lists in a spec are written back whole, so nothing in it may be dropped.
fn keep_spec(object: &mut DynamicObject) {
    keep_last_editor(object);
    object.data = json!({"spec": object.data["spec"]});
}

fn keep_selector(service: &mut DynamicObject) {
    keep_last_editor(service);
    service.metadata.labels = None;
    service.data = json!({"selector": service.data["spec"]["selector"]});
}

fn keep_backends(ingress: &mut DynamicObject) {
    keep_last_editor(ingress);
    ingress.metadata.labels = None;
    let spec = &ingress.data["spec"];
    let rules = items(&spec["rules"]).iter();
    let paths = rules.flat_map(|rule| items(&rule["http"]["paths"]));
    let backends: Vec<String> = paths
        .map(|path| &path["backend"]["service"])
        .chain([&spec["defaultBackend"]["service"]])
        .filter_map(|service| {
            let (name, port) = (service["name"].as_str()?, &service["port"]);
            Some(match port["name"].as_str() {
                Some(port) => format!("{name}:{port}"),
                None => format!("{name}:{}", port["number"]),
            })
        })
        .collect();
    ingress.data = json!({"backends": backends});
}
