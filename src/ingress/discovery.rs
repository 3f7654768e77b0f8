//! The facts from which `suggest` finds out which provider is in front of a workload.

use serde_json::Value;

use crate::{cluster::Kind, policy::RouteKind};

/// A provider states the fields that apply to it, and takes the others from [`Discovery::NONE`].
pub struct Discovery {
    /// The `spec.controller` of the provider's IngressClasses.
    pub ingress_controller: Option<&'static str>,
    /// The class that is taken to mean this provider where no IngressClass has that name.
    pub usual_ingress_class: Option<&'static str>,
    /// Whether the proxy by default serves an Ingress that names no class.
    pub serves_ingress_without_class: bool,
    /// The `spec.controllerName` of the provider's GatewayClasses.
    pub gateway_controller: Option<&'static str>,
    pub custom_routes: Option<CustomRoutes>,
    pub sidecar: Option<Sidecar>,
    /// Whether a policy can name the Service in place of an Ingress that leads to the Service.
    pub limits_service_behind_ingress: bool,
    /// Why `suggest` never proposes a `rateLimit` for this provider.
    pub why_no_rate_limit: Option<&'static str>,
    /// A namespace that holds only the provider's own workloads, and that `suggest -A` skips.
    pub system_namespace: Option<&'static str>,
    /// Whether the chart's default values enable the provider.
    pub is_enabled_by_default: bool,
}

/// A kind of route that the provider's own CRDs define.
pub struct CustomRoutes {
    /// The API version of both `kind` and `balancer`.
    pub api_version: &'static str,
    pub route_kind: RouteKind,
    pub kind: Kind,
    /// A kind that may stand between a route and its Services.
    pub balancer: Option<Kind>,
    /// Whether a route gets its requests from another route, where they are counted and limited.
    pub is_child: fn(route: &Value) -> bool,
}

/// A proxy that runs inside each of the workload's pods.
pub struct Sidecar {
    /// The name of the proxy's container.
    pub container: &'static str,
    /// Whether the pods of a template would get the sidecar, in a namespace with these labels.
    pub is_injected: fn(namespace_labels: &Value, template: &Value) -> bool,
    /// Whether the sidecar may see single requests on an entry of a Service's `ports`.
    pub may_see_requests: fn(port: &Value) -> bool,
}

impl Discovery {
    pub const NONE: Self = Self {
        ingress_controller: None,
        usual_ingress_class: None,
        serves_ingress_without_class: false,
        gateway_controller: None,
        custom_routes: None,
        sidecar: None,
        limits_service_behind_ingress: false,
        why_no_rate_limit: None,
        system_namespace: None,
        is_enabled_by_default: false,
    };
}
