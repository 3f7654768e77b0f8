//! How Traefik is recognised in a cluster.

use super::objects::{INGRESS_ROUTE, TRAEFIK_SERVICE};
use crate::{
    ingress::discovery::{CustomRoutes, Discovery},
    policy::RouteKind,
};

pub const INGRESS_CONTROLLER: &str = "traefik.io/ingress-controller";
pub const GATEWAY_CONTROLLER: &str = "traefik.io/gateway-controller";
/// The class that a Traefik without the option `ingressClass` serves.
pub const DEFAULT_CLASS: &str = "traefik";

pub const DISCOVERY: Discovery = Discovery {
    ingress_controller: Some(INGRESS_CONTROLLER),
    usual_ingress_class: Some(DEFAULT_CLASS),
    serves_ingress_without_class: true,
    gateway_controller: Some(GATEWAY_CONTROLLER),
    custom_routes: Some(CustomRoutes {
        api_version: "traefik.io/v1alpha1",
        route_kind: RouteKind::IngressRoute,
        kind: INGRESS_ROUTE,
        balancer: Some(TRAEFIK_SERVICE),
        is_child: |route| !route["spec"]["parentRefs"][0].is_null(),
    }),
    limits_service_behind_ingress: true,
    is_enabled_by_default: true,
    ..Discovery::NONE
};
