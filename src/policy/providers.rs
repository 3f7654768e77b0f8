//! What the CRD says about providers: their names, their kinds of route, and what each can limit.

use std::fmt;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::rules::{self, require_at};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum ProviderName {
    Traefik,
    EnvoyGateway,
    Istio,
    IngressNginx,
    PodProxy,
}

impl ProviderName {
    /// Of several providers that reach a workload, `suggest` chooses the first in this order.
    /// The operator's sidecar sees every caller, and ingress-nginx cannot limit a total.
    pub const ALL: [Self; 5] = [
        Self::PodProxy,
        Self::Traefik,
        Self::EnvoyGateway,
        Self::Istio,
        Self::IngressNginx,
    ];

    /// The kinds that `ingress.targetRefs` may name.
    pub fn route_kinds(self) -> &'static [RouteKind] {
        match self {
            Self::Traefik => &RouteKind::ALL,
            Self::EnvoyGateway => &[RouteKind::HttpRoute, RouteKind::GrpcRoute],
            Self::Istio | Self::PodProxy => &[RouteKind::Service],
            Self::IngressNginx => &[RouteKind::Ingress],
        }
    }
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct RouteRef {
    /// Traefik takes any of these, but not `Service` and `Ingress` together. EnvoyGateway takes
    /// `HTTPRoute` and `GRPCRoute`, Istio one `Service`, IngressNginx `Ingress`, and PodProxy `Service`.
    pub kind: RouteKind,
    /// The object's name.
    #[schemars(transform = rules::object_name)]
    pub name: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum RouteKind {
    Service,
    Ingress,
    IngressRoute,
    #[serde(rename = "HTTPRoute")]
    HttpRoute,
    #[serde(rename = "GRPCRoute")]
    GrpcRoute,
}

impl RouteKind {
    const ALL: [Self; 5] = [
        Self::Service,
        Self::Ingress,
        Self::IngressRoute,
        Self::HttpRoute,
        Self::GrpcRoute,
    ];
}

impl fmt::Display for RouteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Adds the rules for `ingress.targetRefs` to the schema of `ingress`.
pub fn target_rules(schema: &mut Schema) {
    for provider in ProviderName::ALL {
        if provider.route_kinds() == RouteKind::ALL {
            continue;
        }
        let kinds = Vec::from_iter(provider.route_kinds().iter().map(RouteKind::to_string));
        let listed = kinds.join("', '");
        require_at(
            schema,
            ".targetRefs",
            &format!(
                "self.provider != '{provider:?}' || self.targetRefs.all(r, r.kind in ['{listed}'])"
            ),
            &format!(
                "{provider:?} attaches only to the kind {}",
                kinds.join(" or ")
            ),
        );
    }
    require_at(
        schema,
        ".targetRefs",
        "self.provider != 'Istio' || size(self.targetRefs) == 1",
        "Istio limits the pods behind one Service: name exactly one",
    );
    require_at(
        schema,
        ".targetRefs",
        "self.provider != 'Traefik' || !self.targetRefs.exists(r, r.kind == 'Service') \
         || !self.targetRefs.exists(r, r.kind == 'Ingress')",
        "name the Service or its Ingresses, not both: each request would be counted twice",
    );
}

/// Adds the rules for `rateLimit` that depend on the provider to the schema of the spec.
pub fn limit_rules(schema: &mut Schema) {
    let not_limiting = "!has(self.rateLimit) || !has(self.ingress)";
    require_at(
        schema,
        ".rateLimit.perClient",
        &format!(
            "{not_limiting} || self.ingress.provider != 'IngressNginx' || self.rateLimit.perClient"
        ),
        "IngressNginx can only limit each client address: set perClient to true to accept that, \
         or remove rateLimit",
    );
    require_at(
        schema,
        ".rateLimit.perClient",
        &format!(
            "{not_limiting} || self.ingress.provider == 'IngressNginx' || !self.rateLimit.perClient"
        ),
        "only IngressNginx limits each client address, the others limit the total: remove perClient",
    );
    for provider in [ProviderName::Istio, ProviderName::PodProxy] {
        require_at(
            schema,
            ".rateLimit.by",
            &format!(
                "{not_limiting} || self.ingress.provider != '{provider:?}' || self.rateLimit.by != 'Rate'"
            ),
            &format!("{provider:?} can only limit requests in flight: use Auto or Concurrency"),
        );
    }
}
